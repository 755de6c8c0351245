"""The ratios and limits that hold for one call at a time."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from random import Random

from app.state.states import CacheOutcome
from app.storage.erasure import patient_digest
from app.tasks.advice import Hook
from benchmarks.serving import calls
from benchmarks.serving.agreement import require_same_ranking
from benchmarks.serving.calls import Call, WrongAnswer
from benchmarks.serving.deployment import Deployment, Setup, deploy
from benchmarks.serving.histories import LONG, SHORT, many_stays, one_long_stay
from benchmarks.serving.machine import CpuClock
from benchmarks.serving.routes.catalogue import cold, prefetch_only
from benchmarks.serving.routes.timing import Case, Cost, measure
from benchmarks.serving.ward import Ward
from benchmarks.tables import Target, cell, print_table

Row = Sequence[object]

_HEADER = ["Measure", "Target", "By wall time", "By CPU time", "ms", "CPU ms", "State"]
_SHAPES = {"many stays": many_stays, "one long stay": one_long_stay}
_SAMPLE = 300


def _ratio(name: str, target: Target, cost: Cost, base: Cost) -> Row:
    ratios = (cost.wall_ms / base.wall_ms, cost.cpu_ms / base.cpu_ms)
    judged = [target.judge(r) if cost.scored and base.scored else "no model" for r in ratios]
    wall = f"{cell(cost.wall_ms)} / {cell(base.wall_ms)}"
    return name, target, *judged, wall, f"{cell(cost.cpu_ms)} / {cell(base.cpu_ms)}", cost.state


def _limit(name: str, milliseconds: int, cost: Cost) -> Row:
    target, figures = Target(milliseconds, "ms"), (cost.wall_ms, cost.cpu_ms)
    return name, target, *map(target.judge, figures), *figures, cost.state


def _admit(deployment: Deployment, ward: Ward, size: int, shape: str = "many stays") -> str:
    patient_id = f"{shape.replace(' ', '-')}-{size}"
    deployment.connection.ask(calls.feed(*_SHAPES[shape](patient_id, size, ward.now, ward.seed)))
    return patient_id


def report_history(setup: Setup) -> None:
    with deploy(setup) as deployment:
        title = f"{LONG:,} resources against {SHORT}"
        print_table(title, _HEADER, _history_rows(deployment, setup))


def _history_rows(deployment: Deployment, setup: Setup) -> Iterator[Row]:
    short = _admit(deployment, setup.ward, SHORT)
    longs = {shape: _admit(deployment, setup.ward, LONG, shape) for shape in _SHAPES}

    def predicting(ask: Callable[[str], Call]) -> Callable[[str], Case]:
        return lambda patient_id: Case.reading("", ask(patient_id))

    def after_a_result(patient_id: str) -> Case:
        step = [calls.feed(calls.result(patient_id)), calls.medications(patient_id)]
        return Case("", [step], most=25)

    makers = {
        "medications": predicting(calls.medications),
        "orders": predicting(calls.orders),
        "dose risk": predicting(calls.dose_risk),
        "discharge risk": predicting(calls.discharge_risk),
        "a new result, then medications": after_a_result,
    }
    for name, make in makers.items():
        cases = [make(patient_id) for patient_id in (short, *longs.values())]
        base, *costs = measure(deployment, cases, setup.seconds / 6)
        for shape, cost in zip(longs, costs, strict=True):
            yield _ratio(f"{name}; {shape}", Target(1.3), cost, base)
    at = datetime.now(UTC).isoformat()
    for shape, patient_id in longs.items():
        cached = deployment.connection.ask(check := calls.medications(patient_id, at=at))
        case = cold(deployment, "", calls.hook("order-select", patient_id))
        (cost,) = measure(deployment, [case], setup.seconds / 3)
        if cost.state_reads[CacheOutcome.REBUILT] < len(cost.walls):
            raise WrongAnswer("Emptying Redis did not make the service rebuild its state")
        require_same_ranking(cached, deployment.connection.ask(check), "cached and rebuilt state")
        yield _limit(f"a hook call with no cached state; {shape}", 500, cost)


def report_tasks(setup: Setup) -> None:
    adults = setup.ward.adults
    sample = Random(setup.ward.seed).sample(adults, min(len(adults), _SAMPLE))
    limits = {"orders": 3, "dose check": 2} | {f"hook {hook}": 4 for hook in Hook}
    asks = [calls.medications, calls.orders, calls.dose_check]
    cases = [Case.reading("", *map(ask, sample)) for ask in asks]
    cases += [Case.reading("", *(calls.hook(hook, each) for each in sample)) for hook in Hook]
    cases += [Case.reading("", prefetch_only(500, setup.ward))]
    with deploy(setup) as deployment:
        base, *costs, prefetched = measure(deployment, cases, setup.seconds / 3)
    rows = [
        _ratio(name, Target(limit), cost, base)
        for (name, limit), cost in zip(limits.items(), costs, strict=True)
    ]
    rows += [_limit("a prefetch-only hook call with 500 resources", 50, prefetched)]
    print_table("Against a medication prediction", _HEADER, rows)


def report_census(setup: Setup) -> None:
    ward, census = setup.ward, calls.census("?limit=10000")
    singles = [calls.discharge_risk(patient_id) for patient_id in ward.everyone]
    with deploy(setup) as deployment:
        deployment.redis.client.flushall()
        clock = CpuClock([deployment.service])
        before = clock()
        status, content, wall = deployment.connection.send(census)
        first = Cost([wall], clock() - before)
        if (counted := census.check(status, content)["in_hospital"]) != ward.patients:
            raise WrongAnswer(f"The census found {counted} of {ward.patients} patients")
        cases = [Case("", [singles], most=1), Case.reading("", census)]
        apart, together = measure(deployment, cases, setup.seconds / 3)
    rows = [
        _ratio("single forecasts / a warm census", Target(5, at_least=True), apart, together),
        ("a census with no cached state", "", "", "", first.wall_ms, first.cpu_ms, "rebuilt"),
    ]
    print_table(f"A census of {ward.patients:,}", _HEADER, rows)


def report_footprint(setup: Setup) -> None:
    ward = setup.ward
    with deploy(setup) as deployment:
        deployment.connection.ask(calls.census("?limit=10000"))
        for patient_id in ward.everyone[:_SAMPLE]:
            deployment.connection.ask(calls.hook("order-select", patient_id))
        resident = deployment.service.resident_bytes() / 1e6
        longs = {
            (shape, size): _admit(deployment, ward, size, shape)
            for shape in _SHAPES
            for size in (LONG // 4, LONG)
        }
        for patient_id in longs.values():
            deployment.connection.ask(calls.medications(patient_id))
        afterwards = deployment.service.resident_bytes() / 1e6
        sizes = _state_kilobytes(deployment, ward.everyone)
        long_sizes = _state_kilobytes(deployment, list(longs.values()))
    quick, small, light = Target(3, "s"), Target(400, "MB"), Target(64, "KB")
    rows: list[Row] = [
        ("ready after", quick, quick.judge(deployment.ready.seconds)),
        ("CPU time until ready", quick, quick.judge(deployment.ready.cpu_seconds)),
        ("every inpatient's state built after, s", "", deployment.warm.seconds),
        ("resident after a census and hook calls", small, small.judge(resident)),
        (f"resident after Bundles of {LONG:,} resources too", small, small.judge(afterwards)),
        ("state of the median patient", light, light.judge(statistics.median(sizes))),
        ("the largest state on the ward, KB", "bounded", max(sizes)),
    ]
    rows += [
        (f"state with {size:,} resources in {shape}, KB", "bounded", kilobytes)
        for (shape, size), kilobytes in zip(longs, long_sizes, strict=True)
    ]
    print_table("One worker, and a patient's state", ["Measure", "Target", "Figure"], rows)


def _state_kilobytes(deployment: Deployment, patient_ids: Sequence[str]) -> list[float]:
    """What Redis spends on all of each patient's keys, with its own overhead."""
    client = deployment.redis.client
    sizes = dict.fromkeys(map(patient_digest, patient_ids), 0.0)
    for key in client.scan_iter("*{*}*", count=1000):
        if (digest := key.decode().partition("{")[2].partition("}")[0]) in sizes:
            sizes[digest] += client.memory_usage(key) / 1000
    if not all(sizes.values()):
        raise WrongAnswer("A patient who was just asked about has no state in Redis")
    return list(sizes.values())
