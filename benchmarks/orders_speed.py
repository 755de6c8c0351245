"""An order prediction's CPU time at the papers' sizes, beside a medication prediction's.

python -m benchmarks.orders_speed [--like BUNDLE]

The weights are random and the records are made up. BUNDLE gives the medications vocabulary.
"""

import argparse
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import torch

from app.models import STARTER, ModelBundle, locate
from app.order_sets import Member, Orderable, OrderSet
from app.safety import Safety
from app.site import Site
from app.site.profile import OrderSetSettings
from app.tasks.advice import Hook
from app.tasks.medications import MedicationsTask
from app.tasks.medications.ranker import read_description
from app.tasks.orders import OrdersTask
from app.tasks.orders.answers import OrderOptions, SetOptions
from app.tasks.orders.associations import counts
from app.tasks.orders.features import CHANNELS, CONTEXT_SIZE, OrderFeatures
from app.tasks.orders.learned_sets import SETS_FILE, LearnedSet, LearnedSets
from app.tasks.orders.networks import ORDER_SETS, ORDERS
from app.tasks.orders.tokens import OrdersVocabulary
from app.tasks.task import PatientView
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, DAY, HOUR, YEAR
from app.timeline.events import Event, Kind, in_known_order
from app.timeline.replay import Cursor
from benchmarks.medications_bundle import paper_scale_bundle
from benchmarks.tables import Target, print_table
from training.bundling import TrainedModels, install
from training.tasks.orders.model import OrderNetwork, OrdersEnsemble, OrdersShape, write_network

# The paper's sizes.
ITEMS, ORDER_COUNT, SET_COUNT, PATIENTS = 6_231, 1_639, 610, 57_624
NOW = 1_800_000_000.0
# The paper has about 600 entries a patient; this reaches that in three days, and goes on.
EVENTS_AN_HOUR = 8
_RATIO = Target(3)
_HEADER = ["Days in hospital", "Medications", "Orders", f"Orders over medications: {_RATIO}"]
_HEADER += ["Order sets", "Cards", "A write", "Memory, bytes"]
_random = np.random.default_rng(0)


def vocabulary_of(bundle: ModelBundle, site: Site) -> OrdersVocabulary:
    orders = [
        Orderable.of(site.lexicon.describe(c)) for c in read_description(bundle).vocabulary.drugs
    ]
    orders += [
        Orderable(f"order:{n}", f"Test {n}", "lab") for n in range(ORDER_COUNT - len(orders))
    ]
    others = [f"done result:{n}" for n in range(ITEMS - ORDER_COUNT)]
    return OrdersVocabulary(orders, others, ["adults"])


def write_random_network(vocabulary: OrdersVocabulary, outputs: int, folder: Path) -> None:
    shape, prior = OrdersShape.for_patients(PATIENTS), torch.full([outputs], -3.0)
    network = OrderNetwork(len(vocabulary.tokens), ORDER_COUNT, prior, shape, 0.1)
    torch.nn.init.normal_(network.output, std=0.1)
    rows = [
        OrderFeatures(
            np.arange(n, dtype=np.int16), np.ones((n, len(CHANNELS))), np.ones(CONTEXT_SIZE, "f")
        )
        for n in range(1, 30)
    ]
    folder.mkdir()
    write_network(
        OrdersEnsemble([network], torch.ones(outputs), torch.zeros(outputs)),
        vocabulary,
        rows,
        folder,
    )


def write_random_sets(orders: list[Orderable], folder: Path) -> None:
    sets = []
    for number in range(SET_COUNT):
        members = tuple(Member(orders[n]) for n in _random.choice(len(orders), 30, replace=False))
        definition = OrderSet(f"set-{number}", f"Set {number}", members, "discovered")
        sets.append(LearnedSet(definition, 100, dict.fromkeys(definition.codes, 0.5)))
    learned = LearnedSets(sets, "inferred", [0.5, 0.5, 0, 0])
    (folder / SETS_FILE).write_bytes(msgspec.json.encode(learned))


def write_random_counts(orders: list[Orderable], folder: Path) -> None:
    facts = [counts.AssociationItem(order.code, order.display, "order", 1_000) for order in orders]
    index = counts.AssociationIndex(PATIENTS, facts, orders, [2_000] * len(orders))
    run = np.arange(0, len(orders), 4, dtype=np.uint16)
    following = np.tile(_random.integers(5, 900, len(run) * len(facts), np.uint32), (5, 1))
    pairs = counts.Pairs(np.arange(len(facts) + 1) * len(run), np.tile(run, len(facts)), following)
    folder.mkdir()
    (folder / counts.ITEMS_FILE).write_bytes(msgspec.json.encode(index))
    (folder / counts.PAIRS_FILE).write_bytes(pairs.to_bytes())


def with_paper_scale_orders(
    bundle: ModelBundle, vocabulary: OrdersVocabulary, scratch: Path
) -> ModelBundle:
    write_random_network(vocabulary, ORDER_COUNT, scratch / ORDERS)
    write_random_network(vocabulary, ORDER_COUNT + SET_COUNT, scratch / ORDER_SETS)
    write_random_sets(vocabulary.orders, scratch / ORDER_SETS)
    write_random_counts(vocabulary.orders, scratch / counts.TASK)
    tasks = dict.fromkeys((ORDERS, ORDER_SETS, counts.TASK), bundle.manifest.tasks["medications"])
    approved = {"order_sets": OrderSetSettings(approve_discovered=True)}
    return install(
        TrainedModels(scratch, tasks),
        bundle.folder,
        bundle.manifest.site.model_copy(update=approved),
    )


def record_of(days: int, vocabulary: OrdersVocabulary) -> list[Event]:
    """One stay of that length. Items are drawn by Zipf's law, and drugs stop after two days."""
    start = NOW - days * DAY
    events = [
        Event(ALWAYS, Kind.PATIENT, "female", "Patient/1", at=NOW - 60 * YEAR),
        Event(start, Kind.ENCOUNTER_START, "inpatient", "Encounter/1"),
    ]
    weights = _random.permutation(1 / np.arange(1, ITEMS + 1))
    for n, item in enumerate(
        _random.choice(ITEMS, days * 24 * EVENTS_AN_HOUR, p=weights / weights.sum())
    ):
        at, source = start + n // EVENTS_AN_HOUR * HOUR, f"Resource/{n}"
        if item >= ORDER_COUNT:
            events.append(Event(at, Kind.RESULT, f"result:{item - ORDER_COUNT}", source))
        elif (order := vocabulary.orders[item]).kind == "lab":
            events.append(Event(at, Kind.ORDER, order.code, source, category="lab"))
        else:
            events.append(Event(at, Kind.MEDICATION_ORDER, order.code, source))
            events.append(Event(at + 2 * DAY, Kind.MEDICATION_STOP, order.code, source))
    return in_known_order(events)


def write(task: OrdersTask, saved: bytes) -> None:
    encoder = task.encoder(saved)
    assert encoder is not None
    encoder.observe(NOW, [Event(NOW, Kind.RESULT, "result:1", "")], Chart())
    encoder.save()


def microseconds(call: Callable[..., object], *arguments: object) -> float:
    """The mean CPU time of a call, in the quickest of three rounds."""
    timer, calls = timeit.Timer(partial(call, *arguments), timer=time.process_time), 40
    return min(timer.repeat(3, calls)) / calls * 1e6


def costs_by_stay(bundle: ModelBundle, vocabulary: OrdersVocabulary) -> Iterator[Sequence[object]]:
    site = Site(bundle.manifest.site)
    safety = Safety(site)
    medications, orders = MedicationsTask(bundle, site, safety), OrdersTask(bundle, site, safety)
    for days in (2, 7, 30, 180, 720):
        encoders = {t.name: e for t in (medications, orders) if (e := t.encoder(None))}
        chart = Cursor(record_of(days, vocabulary), list(encoders.values())).advance_to(NOW)
        memory = {name: encoder.save() for name, encoder in encoders.items()}
        patient = PatientView("1", NOW, chart, chart, memory)
        drugs = microseconds(medications.rank, [patient], [10])
        ranked = microseconds(orders.rank_orders, [patient], [OrderOptions(evidence=True)])
        yield (
            days,
            drugs,
            ranked,
            _RATIO.judge(ranked / drugs),
            microseconds(orders.rank_sets, [patient], [SetOptions()]),
            microseconds(orders.advise, patient, Hook.PATIENT_VIEW),
            microseconds(write, orders, memory[ORDERS]),
            len(memory[ORDERS]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--like", default=STARTER)
    like = ModelBundle(locate(parser.parse_args().like))
    with TemporaryDirectory() as scratch:
        bundle = paper_scale_bundle(like, Path(scratch, "bundle"))
        vocabulary = vocabulary_of(bundle, Site(bundle.manifest.site))
        bundle = with_paper_scale_orders(bundle, vocabulary, Path(scratch))
        print_table("Microseconds of CPU a call", _HEADER, costs_by_stay(bundle, vocabulary))


if __name__ == "__main__":
    main()
