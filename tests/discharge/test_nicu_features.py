"""One infant's first week, worked by hand. The clocks change on day 4."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from app.site import Site
from app.site.fields import SiteFile
from app.site.profile import Maps, SiteProfile
from app.tasks.forecast.nicu.features import nicu_features
from app.tasks.forecast.nicu.inputs import NicuInputs
from app.tasks.forecast.nicu.subpopulations import subpopulations_of
from app.terminology.codes import standard_code
from app.timeline.replay import Cursor
from tests.discharge.records import events_of, note
from tests.support.charts import Chart

ZONE = ZoneInfo("America/New_York")
AUTUMN, SPRING = datetime(2024, 10, 30, tzinfo=ZONE), datetime(2024, 3, 6, tzinfo=ZONE)
CODE_MAP = "system,code,standard\nurn:local,ab,apnea_bradycardia\nurn:local,po,oral_intake_24h\n"
SITE = Site(SiteProfile(timezone=ZONE, maps=Maps(codes=SiteFile(name="codes.csv", text=CODE_MAP))))

# By day of life: each of eight feeds by mouth and by tube in mL, and that day's events.
FEEDS = {1: (0, 10), 2: (5, 15), 3: (24, 1), 4: (27, 3), 5: (33, 2), 6: (38, 2)}
APNEAS = {2: [14, 20], 4: [12]}
# By day of life, just after midnight.
GRAMS = {1: 1600, 2: 1560, 3: 1520, 4: 1540, 5: 1580, 6: 1630, 7: 1680}
OXYGEN = {3: 0.5, 4: 0.5, 5: 0.25}


class Infant(Chart):
    """Born at 22:30 on day 0, when it is already day 1 in UTC. Hours are on the wall clock."""

    def __init__(self, day_0=AUTUMN):
        self.day_0 = day_0
        super().__init__(admitted=False)
        self.patient["birthDate"] = day_0.date().isoformat()
        self.encounter(22.5, unit="NICU")

    def time(self, hour):
        return (self.day_0 + timedelta(hours=hour)).astimezone(UTC).isoformat()

    def local(self, code, hour, **value):
        coded = {"coding": [{"system": "urn:local", "code": code}]}
        self.add("Observation", code=coded, effectiveDateTime=self.time(hour), **value)

    def total(self, loinc, ml, start, end):
        period = {"start": self.time(start), "end": self.time(end)}
        self.result(loinc, ml, "mL", effectiveDateTime=None, effectivePeriod=period)

    def course(self, drug, start, end, route):
        bounds = {"repeat": {"boundsPeriod": {"end": self.time(end)}}}
        dosage = [{"route": {"text": route}, "timing": bounds}]
        return self.order(drug, start, status="completed", dosageInstruction=dosage)

    def infuse(self, drug, start, end):
        order = self.course(drug, start, end, "intravenous")
        self.add(
            "MedicationAdministration",
            status="completed",
            medicationCodeableConcept={"text": drug},
            effectiveDateTime=self.time(start + 0.5),
            request={"reference": f"MedicationRequest/{order['id']}"},
            dosage={"rateQuantity": {"value": 1, "unit": "mL/h"}},
        )

    def write(self, hour, text):
        self.add("DocumentReference", **note(text, date=self.time(hour)))

    def features(self, day, hour=1 / 3):
        time = datetime.fromisoformat(self.time(24 * day + hour)).timestamp()
        encoder = NicuInputs(SITE).encoder(b"")
        chart = Cursor(events_of(self.resources, SITE), [encoder]).advance_to(time)
        return nicu_features(encoder.save(), chart, time, ZONE)


def diagnosed(day_0):
    infant = Infant(day_0)
    infant.diagnosis("P07.35", 23)
    icd9 = {"coding": [{"system": "http://hl7.org/fhir/sid/icd-9-cm", "code": "756.73"}]}
    infant.add("Condition", code=icd9, recordedDate=infant.time(24 * 5))
    return infant


def from_flowsheets(day_0=AUTUMN):
    infant = diagnosed(day_0)
    infant.result("8339-4", 1600, "g", 23)
    infant.result("76516-4", 32 * 7 + 3, "d", 23)
    for day, (oral, tube) in FEEDS.items():
        for hour in range(0, 24, 3):
            infant.result("9000-1", oral, "mL", 24 * day + hour + 0.5)
            infant.result("8953-2", tube, "mL", 24 * day + hour + 0.5)
        for hour in APNEAS.get(day, ()):
            infant.local("ab", 24 * day + hour, valueInteger=1)
    for day, grams in GRAMS.items():
        infant.result("29463-7", grams, "g", 24 * day + 0.1)
        infant.result("3151-8", OXYGEN.get(day, 0), "L/min", 24 * day + 0.1)
    infant.local("ab", 24, valueInteger=0)
    ventilation = {"coding": [{"system": "http://snomed.info/sct", "code": "40617009"}]}
    period = {"start": infant.time(23), "end": infant.time(24 * 2 + 15)}
    infant.add("Procedure", status="completed", code=ventilation, performedPeriod=period)
    infant.course("caffeine citrate", 23.5, 24 * 3 + 10, "oral")
    infant.infuse("dopamine", 24 + 8, 24 * 4 + 23.5)
    infant.infuse("dextrose 10%", 23, 24 * 9)
    return infant


def from_notes(day_0=AUTUMN):
    infant = diagnosed(day_0)
    for day in range(2, 8):
        oral, tube = FEEDS[day - 1]
        infant.write(
            24 * day + 1 / 6,
            f"""NICU progress note
            Gestational age at birth: 32 weeks 3 days
            Birth weight: 1,600 g
            Weight: {GRAMS[day] / 1000} kg
            Oral feeds (24 h): {8 * oral} mL
            Tube feeds (24 h): {8 * tube} mL
            A&B events (24 h): {len(APNEAS.get(day - 1, ()))}
            Oxygen: {f"{OXYGEN[day]} L/min" if day in OXYGEN else "room air"}
            Ventilator: {"yes" if day <= 2 else "no"}
            Caffeine: {"yes" if day <= 3 else "no"}
            Infusions: {"yes" if day <= 4 else "no"}""",
        )
    return infant


# Each feature at 00:20 on days 2, 3 and 7.
WORKED = {
    "weight": (1.56, 1.52, 1.68),
    "birth_weight": (1.6, 1.6, 1.6),
    "apnea_bradycardia_events": (0, 2, 0),
    "oral_feeds": (0, 40, 304),
    "tube_feeds": (80, 120, 16),
    "oral_percent": (0, 25, 95),
    "gestational_age": (32.714, 32.857, 33.429),
    "gestational_age_at_birth": (32.429, 32.429, 32.429),
    "day_of_life": (2, 3, 7),
    "oxygen_flow": (0, 0.5, 0),
    "on_infusion": (1, 1, 0),
    "on_caffeine": (1, 1, 0),
    "on_ventilator": (1, 0, 0),
    "days_since_apnea_bradycardia": (2, 1, 3),
    "days_off_infusion": (0, 0, 3),
    "days_off_caffeine": (0, 0, 4),
    "days_off_ventilator": (0, 1, 5),
    "days_off_oxygen": (2, 0, 2),
    # Day 4 was exactly 90%, which ends the run that day 3 began.
    "days_oral_above_90": (0, 0, 2),
    "total_feeds": (80, 160, 320),
    "weight_to_birth_weight": (0.975, 0.95, 1.05),
    "oral_feeds_per_kg": (0, 26.316, 180.952),
    "premature": (1, 1, 1),
    "cardiac": (0, 0, 0),
    "gi_surgery": (0, 0, 1),
    "neurosurgery": (0, 0, 0),
}


@pytest.mark.parametrize("day_0", [AUTUMN, SPRING], ids=["clocks back", "clocks forward"])
@pytest.mark.parametrize("record", [from_flowsheets, from_notes])
def test_all_26_features_match_the_worked_week(record, day_0):
    infant = record(day_0)
    assert len(WORKED) == 26
    for column, day in enumerate((2, 3, 7)):
        expected = {name: values[column] for name, values in WORKED.items()}
        assert infant.features(day)._asdict() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("record", [from_flowsheets, from_notes])
def test_counters_turn_at_local_midnight_on_the_25_hour_day(record):
    before, after = record().features(4, 23.9), record().features(5, 0.05)
    assert (before.day_of_life, after.day_of_life) == (4, 5)
    assert (before.days_off_caffeine, after.days_off_caffeine) == (1, 2)
    assert (before.days_off_ventilator, after.days_off_ventilator) == (2, 3)


def test_amounts_cover_24_elapsed_hours_when_the_day_has_25_or_23():
    assert from_flowsheets(AUTUMN).features(5).oral_feeds == 7 * 27
    assert from_flowsheets(SPRING).features(5).oral_feeds == 8 * 27


def test_structured_data_wins_over_a_note():
    infant = from_flowsheets()
    infant.local("ab", 24 * 7, valueInteger=0)
    expected = infant.features(7)
    infant.write(
        24 * 7 + 0.2,
        "Weight: 3 kg\nBirth weight: 2 kg\nGA at birth: 38\nOral feeds: 1 mL\nTube feeds: 99 mL\n"
        "A&B: 7\nOxygen: 2 L/min\nVentilator: yes\nCaffeine: yes\nInfusions: yes",
    )
    assert infant.features(7) == expected


def test_a_note_fills_only_what_is_not_charted():
    infant = Infant()
    infant.result("9000-1", 30, "mL", 40)
    infant.write(41, "Weight: 1.5 kg\nOral feeds: 99 mL\nTube feeds: 90 mL")
    features = infant.features(1, 18)
    assert (features.weight, features.oral_feeds, features.oral_percent) == (1.5, 30, 25)


def test_totals_are_added_neither_to_single_feeds_nor_to_longer_totals():
    infant = Infant()
    infant.local("po", 48, valueQuantity={"value": 100, "unit": "mL"})
    infant.total("9000-1", 100, 24, 48)
    assert infant.features(2).oral_feeds == 100
    for start in (24, 32, 40):
        infant.total("9000-1", 30, start, start + 8)
    assert infant.features(2).oral_feeds == 90
    for hour in (30, 36, 42, 47):
        infant.result("9000-1", 20, "mL", hour)
    assert infant.features(2).oral_feeds == 80


def test_a_feed_charted_late_counts_for_when_it_was_given():
    infant = Infant()
    infant.result("9000-1", 20, "mL", 30, issued=infant.time(60))
    infant.result("8953-2", 20, "mL", 59)
    features = infant.features(2, 13)
    assert (features.oral_feeds, features.days_oral_above_90) == (0, 1)


def test_what_is_missing_or_stale_is_unknown_and_not_zero():
    features = from_flowsheets().features(10)
    assert math.isnan(features.total_feeds)
    assert math.isnan(features.oxygen_flow)
    assert features.weight == 1.68


def test_the_mothers_weight_is_not_the_infants():
    infant = Infant()
    infant.weight(68, 23)
    assert math.isnan(infant.features(1).weight)


@pytest.mark.parametrize(
    ("system", "code", "groups"),
    [
        ("icd10", "P07.32", {"premature"}),
        ("icd9", "765.27", {"premature"}),
        ("icd9", "765.29", set()),
        ("icd10", "Q21.3", {"cardiac"}),
        ("icd9", "745.2", {"cardiac"}),
        ("icd10", "P77.9", {"gi_surgery"}),
        ("icd9", "777.53", {"gi_surgery"}),
        ("icd10", "Q05.7", {"neurosurgery"}),
        ("icd9", "742.3", {"neurosurgery"}),
        ("icd10", "P59.9", set()),
    ],
)
def test_sub_populations_come_from_either_revision(system, code, groups):
    assert subpopulations_of(standard_code(system, code)) == groups
