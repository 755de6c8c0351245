import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.tasks.renal.diagnoses import elixhauser_score, groups_of
from app.tasks.renal.encoder import RenalEncoder
from app.timeline.chart import Chart
from app.timeline.clock import DAY, HOUR
from app.timeline.events import Event, Kind, in_known_order
from app.timeline.replay import count_known_before, replay

FACTS = [
    (Kind.ENCOUNTER_START, "inpatient", {}),
    (Kind.ENCOUNTER_START, "emergency", {}),
    (Kind.ENCOUNTER_END, "home", {}),
    (Kind.CONDITION, "icd10:N184", {}),
    (Kind.CONDITION, "icd9:4280", {}),
    (Kind.HOME_MEDICATION, "metformin|oral", {}),
    (Kind.ADMINISTRATION, "ibuprofen|oral", {}),
    (Kind.RESULT, "loinc:2160-0", {"concept": "creatinine", "value": 3.0}),
    (Kind.RESULT, "loinc:98979-8", {"concept": "egfr", "value": 41.0}),
]


def folded(*parts):
    chart, saved = Chart(), None
    for events in parts:
        encoder = RenalEncoder(saved)
        replay(events, chart, [encoder])
        saved = encoder.save()
    return saved


@given(
    st.lists(st.tuples(st.integers(0, 100), st.sampled_from(FACTS)), max_size=30),
    st.integers(0, 100),
)
def test_the_memory_does_not_depend_on_where_it_was_saved(facts, hour):
    events = in_known_order(
        Event(h * HOUR, kind, code, "x", **more) for h, (kind, code, more) in facts
    )
    cut = count_known_before(events, hour * HOUR)
    assert folded(events[:cut], events[cut:]) == folded(events)


def test_the_memory_is_bounded():
    def history(stays):
        for n in range(stays):
            yield Event(n * 5 * DAY, Kind.ENCOUNTER_START, "inpatient", f"e{n}")
            yield Event(n * 5 * DAY + 1, Kind.HOME_MEDICATION, f"drug {n:04}|oral", "m")

    assert len(folded(history(900))) == len(folded(history(300))) < 6000


@pytest.mark.parametrize(
    ("codes", "score"),
    [
        (["icd10:C780", "icd10:C189"], 14),
        (["icd9:1539"], 7),
        (["icd9:4019", "icd9:40390"], -1),
        (["icd10:E119", "icd10:E1122", "icd10:E669"], -8),
        (["icd9:E8490", "snomed:42343007"], 0),
    ],
)
def test_elixhauser_scores(codes, score):
    assert elixhauser_score({group for code in codes for group in groups_of(code)}) == score


def test_every_published_prefix_is_in_its_group(reference_data):
    with (reference_data / "terminology/elixhauser/ELIXHAUSER_QUAN.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 31
    for row in rows:
        group = "hypertension" if "Hypertension" in row["category"] else row["category"].lower()
        for system in ("icd9", "icd10"):
            for prefix in row[f"{system}_codes"].split("|"):
                assert group in groups_of(f"{system}:{prefix}"), prefix
