"""A tiny made-up hospital, as events. What foretells discharge in it is planted, so is known."""

from random import Random

from app.site import Site
from app.site.profile import DataOrigin, SiteProfile
from app.timeline.clock import ALWAYS, DAY, HOUR, YEAR
from app.timeline.events import Event, Kind, in_known_order
from training.dataset.cohort import Cohort, Subject
from training.dataset.shards import write_shard

SITE = Site(SiteProfile(data=DataOrigin(name="Made up", simulated=True)))
START = 19_700 * DAY


def stay(start, end, unit="Medicine", disposition="home", source="Encounter/e"):
    events = [
        Event(start, Kind.ENCOUNTER_START, "inpatient", source),
        Event(start, Kind.TRANSFER, unit, source, unit),
    ]
    return events + ([Event(end, Kind.ENCOUNTER_END, disposition, source)] if end else [])


def born(at):
    return Event(ALWAYS, Kind.PATIENT, "female", "Patient/p", at=at)


def adult(number, *, shuffled=False):
    """On intravenous ceftriaxone, with daily tests, until a day or two before going home.

    With `shuffled`, the stay ends on a day that has nothing to do with the treatment.
    """
    rng = Random(f"adult {number}")
    day = START + rng.randrange(20) * DAY
    ill_for = 1 + int(rng.expovariate(1 / 3))
    days = 1 + int(rng.expovariate(1 / 4)) if shuffled else ill_for + rng.choice([1, 1, 2])
    start, end = day + 10 * HOUR, day + days * DAY + rng.uniform(12, 17) * HOUR
    well_at = day + ill_for * DAY + 9 * HOUR
    care = [
        Event(start + 60, Kind.MEDICATION_ORDER, "ceftriaxone|injection", "MedicationRequest/1"),
        Event(well_at, Kind.MEDICATION_STOP, "ceftriaxone|injection", "MedicationRequest/1"),
        Event(well_at, Kind.MEDICATION_ORDER, "amoxicillin|oral", "MedicationRequest/2"),
        Event(end - 2 * HOUR, Kind.ORDER, "snomed:58000006", "ServiceRequest/d", "Go",
              category="discharge"),
    ]  # fmt: skip
    for today in range(ill_for):
        at, value = day + today * DAY + 11 * HOUR, rng.uniform(0.6, 2)
        care += [
            Event(at, Kind.ORDER, "loinc:2160-0", f"ServiceRequest/{today}", "Creatinine",
                  category="lab"),
            Event(at + HOUR, Kind.RESULT, "loinc:2160-0", f"Observation/{today}", "Creatinine",
                  at, "high" if value > 1.3 else "", value=value, unit="mg/dL"),
        ]  # fmt: skip
    care = [event for event in care if event.known_at < end]
    unit = rng.choice(["Medicine", "Surgery"])
    return in_known_order([born(day - rng.uniform(30, 90) * YEAR), *stay(start, end, unit), *care])


def infant(number):
    """Goes home three days after reaching full feeds by mouth."""
    rng = Random(f"infant {number}")
    day, learning = START + rng.randrange(20) * DAY, rng.randrange(4, 22)
    events = [born(day), *stay(day + HOUR, day + (learning + 3) * DAY + 14 * HOUR, "NICU")]

    def measure(at, concept, value):
        events.append(Event(at, Kind.RESULT, concept, str(at), at=at, concept=concept, value=value))

    measure(day + 2 * HOUR, "birth_weight", weight := rng.uniform(1.2, 3))
    measure(day + 2 * HOUR, "gestational_age_at_birth", rng.uniform(29, 38))
    if number % 2:
        events.append(Event(day + 2 * HOUR, Kind.CONDITION, "icd10:P0734", "Condition/1"))
    for today in range(learning + 4):
        at, by_mouth = day + today * DAY + 5 * HOUR, min(today / learning, 1)
        measure(at, "weight", weight + 0.02 * today)
        measure(at, "oral_intake", 300 * by_mouth)
        measure(at, "tube_intake", 300 * (1 - by_mouth))
    return in_known_order(events)


def cohort_of(timelines, folder):
    write_shard(folder / "0.parquet", list(enumerate(timelines)))
    subjects = (Subject(n, f"patient-{n}", "0.parquet", START) for n in range(len(timelines)))
    return Cohort(folder, SITE, tuple(subjects))
