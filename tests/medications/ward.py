"""A toy ward whose ordering follows three rules, so that tests know what a model should learn.

A low potassium is followed by potassium chloride; each patient has one drug that is reordered;
insulin comes with glucagon. The other orders are noise.
"""

import random
from itertools import count

from app.safety import Safety
from app.site import Site
from app.tasks.medications import MedicationsTask
from app.tasks.task import PatientView
from app.timeline.clock import ALWAYS, HOUR, MINUTE, YEAR
from app.timeline.events import Event, Kind, in_known_order
from app.timeline.replay import Cursor
from training.bundling import TrainedModels, install, train_bundle
from training.dataset.cohort import Cohort, Subject
from training.dataset.shards import write_shard
from training.options import Options

SITE = Site()
START = 1_700_000_000.0
POTASSIUM = "potassium chloride|oral"
INSULIN, GLUCAGON = "insulin glargine|injection", "glucagon|injection"
FLUSH, UNRECOGNISED = "sodium chloride|flush", "ward mixture|oral"
HABITS = [f"{name}|oral" for name in ("furosemide", "metoprolol", "lisinopril", "amlodipine")]
_ORAL = (
    "amoxicillin cephalexin acetaminophen docusate ondansetron pantoprazole famotidine omeprazole "
    "atorvastatin simvastatin aspirin gabapentin sertraline trazodone melatonin prednisone "
    "allopurinol levothyroxine thiamine tamsulosin loratadine bisacodyl lactulose digoxin "
    "diltiazem hydralazine clopidogrel doxycycline azithromycin quetiapine"
)
NOISE = [FLUSH, UNRECOGNISED, *(f"{name}|oral" for name in _ORAL.split())]

_serial = count()


def at(hour):
    return START + hour * HOUR


def order(code, hour, kind=Kind.MEDICATION_ORDER):
    source = f"MedicationRequest/{next(_serial)}"
    return Event(at(hour), kind, code, source, SITE.lexicon.describe(code).display)


def stop(placed, hour):
    return Event(at(hour), Kind.MEDICATION_STOP, placed.code, placed.source, placed.display)


def potassium(value, hour):
    return Event(
        at(hour), Kind.RESULT, "loinc:2823-3", f"Observation/{next(_serial)}", "Potassium",
        category="low" if value < 3.5 else "", concept="potassium", value=value, unit="mmol/L",
    )  # fmt: skip


def creatinine(value, hour):
    return Event(
        at(hour), Kind.RESULT, "loinc:2160-0", f"Observation/{next(_serial)}", "Creatinine",
        concept="creatinine", value=value, unit="mg/dL",
    )  # fmt: skip


def admission(age=60, hour=0):
    return [
        Event(ALWAYS, Kind.PATIENT, "female", "Patient/1", at=START - age * YEAR),
        Event(at(hour), Kind.ENCOUNTER_START, "inpatient", "Encounter/1"),
        Event(at(hour), Kind.SERVICE, "Medicine", "Encounter/1"),
    ]


def discharge(hour):
    return Event(at(hour), Kind.ENCOUNTER_END, "home", "Encounter/1")


def stay(seed, rounds=16):
    draw = random.Random(seed)
    events, habit, hour = admission(), draw.choice(HABITS), 0
    events.append(creatinine(0.8, hour))
    for _ in range(rounds):
        hour += draw.uniform(3, 8)
        is_low = draw.random() < 0.25
        events.append(potassium(draw.uniform(2.8, 3.4) if is_low else draw.uniform(3.6, 4.9), hour))
        basket = {draw.choice(NOISE), *[POTASSIUM] * is_low, *[habit] * (draw.random() < 0.5)}
        events += [order(code, hour + 0.5) for code in sorted(basket)]
        if draw.random() < 0.15:
            events += [order(INSULIN, hour + 0.5), order(GLUCAGON, hour + 0.5 + MINUTE / HOUR)]
    return in_known_order([*events, discharge(hour + 2)])


def cohort_of(timelines, folder):
    folder.mkdir(exist_ok=True)
    write_shard(folder / "0.parquet", list(enumerate(timelines)))
    subjects = [Subject(n, f"patient-{n}", "0.parquet", START) for n in range(len(timelines))]
    return Cohort(folder, SITE, tuple(subjects))


def trained(cohort, out, **options):
    return train_bundle(cohort, out, ["medications"], Options(**options))


def task_of(bundle):
    return MedicationsTask(bundle, SITE, Safety(SITE))


def view(task, events, hour, drafts=()):
    encoder = task.encoder(None)
    chart = Cursor(in_known_order(events), [encoder] if encoder else []).advance_to(at(hour))
    memory = {task.name: encoder.save()} if encoder else {}
    drafted = [order(code, hour) for code in drafts]
    return PatientView("1", at(hour), chart, chart, memory, drafted)


def bundle_around(folder, like):
    """A bundle of the files in `folder/medications`, described as `like` is."""
    return install(TrainedModels(folder, like.manifest.tasks), folder / "bundle", SITE.profile)
