"""The paper's way of counting inappropriate doses, and who is in its cohort."""

from datetime import UTC, datetime

import pytest

from app.timeline.clock import HOUR
from tests.safety.bedside import SITE, events_of
from tests.support.charts import Chart
from training.dataset.cohort import Timeline
from training.tasks.renal.dataset import admissions_in
from training.tasks.renal.outcomes import DoseCounter, Outcome

COUNTER = DoseCounter(SITE)
MIDNIGHT = datetime(2024, 3, 4, tzinfo=UTC)


def admitted(egfr=25, until=96, **patient):
    """Three days of follow-up, from the midnight after the one of admission."""
    chart = Chart(admitted_at=MIDNIGHT, **patient)
    report(chart, egfr, 1)
    give(chart, "acetaminophen", 650, 2)
    if until is not None:
        chart.discharge(until)
    return chart


def report(chart, egfr, hour, **fields):
    chart.result("98979-8", egfr, "mL/min", hour, **fields)


def give(chart, drug, mg, *hours, **fields):
    for hour in hours:
        dosage = {"dose": {"value": mg, "unit": "mg"}, "route": {"text": "oral"}}
        defaults = {"status": "completed", "dosage": dosage, "effectiveDateTime": chart.time(hour)}
        chart.add(
            "MedicationAdministration",
            medicationCodeableConcept={"text": drug},
            **defaults | fields,
        )


def admissions(chart):
    return list(admissions_in(Timeline(chart.id, events_of(chart)), SITE, COUNTER))


@pytest.mark.parametrize(
    ("drug", "mg", "doses"), [("Eliquis", 5, 3), ("apixaban", 2.5, 0), ("metformin", 500, 6)]
)
def test_twice_daily_for_three_days(drug, mg, doses):
    chart = admitted()
    give(chart, drug, mg, 32, 44, 56, 68, 80, 92)
    assert admissions(chart)[0].outcome == Outcome(doses, 3.0)


def test_doses_before_the_prediction_are_features_and_never_outcomes():
    chart = admitted()
    give(chart, "ibuprofen", 400, 6, 12, 23.9)
    [admission] = admissions(chart)
    assert admission.outcome.doses == 0
    assert admission.features["nsaid in the first day"] == 1
    give(chart, "ibuprofen", 400, 24)
    assert admissions(chart)[0].outcome.doses == 1


def test_an_earlier_dose_is_part_of_its_calendar_days_total():
    chart = admitted()
    chart.stay["period"]["start"] = chart.time(-12)
    give(chart, "apixaban", 5, 8, 20)
    assert admissions(chart)[0].outcome.doses == 1


def test_an_egfr_holds_until_the_next():
    chart = admitted(egfr=30)
    report(chart, 31, 48)
    report(chart, 28, 84)
    give(chart, "lithium", 300, 47, 49, 83, 85)
    assert admissions(chart)[0].outcome == Outcome(2, 1.5)


def test_follow_up_is_capped_at_30_days():
    chart = admitted(until=24 * 40)
    give(chart, "celecoxib", 200, 24 * 30, 24 * 32)
    assert admissions(chart)[0].outcome == Outcome(1, 30.0)


def test_doses_not_given_and_gels_do_not_count():
    chart = admitted()
    give(chart, "metformin", 500, 30, status="not-done")
    give(chart, "ibuprofen gel", 50, 30, dosage={"route": {"text": "topical"}})
    assert admissions(chart)[0].outcome.doses == 0


def test_a_dose_charted_in_tablets_is_the_one_ordered():
    chart = admitted()
    order = {"reference": f"MedicationRequest/{chart.order('apixaban', 3, 5, 'BID')['id']}"}
    give(
        chart, "apixaban", None, 32, 44, request=order, dosage={"dose": {"value": 1, "unit": "tab"}}
    )
    assert admissions(chart)[0].outcome.doses == 1


@pytest.mark.parametrize(
    ("doses", "days", "passed"), [(0, 0, 0), (1, 3, 1), (3, 3, 2), (8, 3, 3), (9, 3, 4), (15, 3, 5)]
)
def test_the_five_thresholds(doses, days, passed):
    assert Outcome(doses, days).labels == [place < passed for place in range(5)]


@pytest.mark.parametrize(
    "outside", [{"egfr": 30.1}, {"age": 17}, {"until": 23}, {"until": None}], ids=str
)
def test_who_is_not_in_the_cohort(outside):
    assert admissions(admitted(**outside)) == []


@pytest.mark.parametrize("days", [4, 40])
def test_an_expected_discharge_does_not_close_an_open_stay(days):
    chart = admitted(until=None)
    chart.stay["period"]["end"] = chart.time(24 * days)
    assert admissions(chart) == []


def test_a_death_ends_the_follow_up_of_a_stay_that_nobody_closed():
    chart = admitted(until=None)
    chart.patient["deceasedDateTime"] = chart.time(72)
    assert admissions(chart)[0].outcome == Outcome(0, 2.0)


def test_a_result_reported_after_the_first_day_does_not_admit_to_the_cohort():
    chart = admitted(egfr=50)
    report(chart, 20, 23, issued=chart.time(24))
    assert admissions(chart) == []


def test_features_hold_five_years_of_history_and_nothing_later():
    chart = admitted(age=77)
    for days, code in ((6 * 365, "C78.0"), (400, "I50.9"), (30, "N18.4")):
        chart.encounter(-24 * days, until=-24 * days + 12)
        chart.diagnosis(code, -24 * days)
    chart.diagnosis("I10", 3)
    chart.diagnosis("I12.9", 3)
    before = admissions(chart)[0]
    assert before.predicted_at == MIDNIGHT.timestamp() + 24 * HOUR
    # Heart failure 9, renal failure 6, and hypertension of either kind -1, once.
    assert before.features["Elixhauser score"] == 14
    expected = {"age": 77, "stays in the past 5 years": 2, "hours between arrival and noon": 12}
    expected |= {"arrived on a Monday": 1, "history of chronic kidney disease": 1}
    assert expected.items() <= before.features.items()
    chart.diagnosis("K70.3", 24)
    give(chart, "furosemide", 40, 24)
    report(chart, 12, 24)
    assert admissions(chart)[0].features == before.features
