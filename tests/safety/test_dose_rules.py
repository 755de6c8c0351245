"""Adding orders up, indications, as-needed and loading doses, and suggested changes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.safety.gaps import Gap
from tests.safety.bedside import Bedside, adult, outcome, verdict
from tests.support.charts import ICD10


def bounded(order, chart, **hours):
    period = {end: chart.time(hour) for end, hour in hours.items()}
    order["dosageInstruction"][0]["timing"]["repeat"] = {"boundsPeriod": period}
    return order


def test_a_flag_gives_the_value_the_limit_and_the_source():
    [flag] = verdict(adult(), "gabapentin", 300, "TID").flags
    assert flag.message == "Gabapentin: 900 mg a day; the limit at CrCl 19.2 is 700 mg a day."
    assert (flag.drug, flag.source) == ("gabapentin", "US label")
    assert str(flag.suggestion) == "300 mg every 24 h"


def test_overlapping_orders_are_added_across_brands_and_routes():
    chart = adult()
    chart.order("Keppra", 2, 500, "BID", route="IV")
    [flag] = verdict(chart, "levetiracetam", 250, "BID").flags
    assert "1,500 mg a day across 2 orders" in flag.message
    assert flag.suggestion is None


def test_drafts_are_added_to_each_other():
    chart = adult()
    drafts = [chart.draft("gabapentin", 400, when) for when in ("QAM", "QHS")]
    assert list(map(outcome, Bedside(chart, *drafts).verdicts)) == ["warning", "warning"]


def test_a_replaced_or_revised_order_is_not_added():
    chart = adult()
    old = chart.order("gabapentin", 2, 600, "daily")
    prior = {"reference": f"MedicationRequest/{old['id']}"}
    assert outcome(verdict(chart, "gabapentin", 400, "daily", priorPrescription=prior)) == "pass"
    assert outcome(verdict(chart, "gabapentin", 400, "daily", id=old["id"])) == "pass"
    chart.order("gabapentin", 3, 400, "daily", priorPrescription=prior)
    assert list(map(outcome, Bedside(chart).verdicts)) == ["pass", "pass"]


@pytest.mark.parametrize(("start", "expected"), [(71, "warning"), (72, "pass")])
def test_orders_are_added_only_while_their_periods_overlap(start, expected):
    chart = adult()
    bounded(chart.order("gabapentin", 2, 600, "daily"), chart, end=72)
    draft = bounded(chart.draft("gabapentin", 400, "daily"), chart, start=start)
    assert outcome(Bedside(chart, draft).verdicts[0]) == expected


@pytest.mark.parametrize(("hour", "expected"), [(40, "info"), (2, "pass")])
def test_a_single_dose_counts_for_a_day(hour, expected):
    chart = adult()
    chart.order("gabapentin", hour, 600, "once")
    assert outcome(verdict(chart, "gabapentin", 400, "daily")) == expected


def test_unclosed_single_doses_do_not_crowd_out_a_standing_order():
    chart = adult()
    chart.order("gabapentin", 1, 600, "TID")
    for hour in range(2, 14):
        chart.order("gabapentin", hour, 100, "once")
    assert "1,800 mg a day" in Bedside(chart).verdicts[0].flags[0].message


def test_an_unreadable_neighbour_gives_no_pass():
    chart = adult()
    chart.order("gabapentin")
    assert outcome(verdict(chart, "gabapentin", 100, "daily")) == Gap.OTHER_ORDER


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (("gabapentin", None, "TID"), Gap.NO_DOSE),
        (("gabapentin", 300, None), Gap.NO_FREQUENCY),
        (("gabapentin", 900, None), "warning"),
        (("levofloxacin", 750, None), Gap.NO_FREQUENCY),
        (("levofloxacin", 1000, None), "warning"),
        (("tramadol", None, "Q6H"), "warning"),
        (("metformin", None, None), "critical"),
        (("zorblex", 5, "daily"), Gap.UNRECOGNISED),
        (("gabapentin", 300, "TID PRN"), "info"),
        (("ketorolac", 15, "Q6H:PRN", "IV"), "critical"),
        (("cefepime", 500, "Q6H", "IV"), "pass"),
        (("cefepime", 2000, "once", "IV"), "pass"),
        (("cefepime", 4000, "once", "IV"), "warning"),
        (("gabapentin", 600, "TID PRN"), "warning"),
        (("levofloxacin", 750, "once"), "pass"),
        (("levofloxacin", 1000, "once"), "warning"),
        (("levofloxacin", 500, "Q48H"), "pass"),
        (("gabapentin", 900, "once"), "warning"),
        (("enoxaparin", 40, "daily", "SC"), "warning"),
        (("enoxaparin", 60, "Q12H", "SC"), "warning"),
        (("rivaroxaban", 20, "daily"), "info"),
    ],
)
def test_orders_at_a_clearance_of_19(order, expected):
    assert outcome(verdict(adult(), *order)) == expected


def test_good_kidneys_need_no_dose():
    assert outcome(verdict(adult(0.5), "gabapentin")) == "pass"


def test_a_known_part_of_an_unknown_product_is_still_checked():
    found = verdict(adult(), "metformin / zorblex tablet")
    assert (outcome(found), found.gaps[0]) == ("critical", Gap.UNRECOGNISED)


@pytest.mark.parametrize(("count", "expected"), [(4, "pass"), (5, "critical")])
def test_a_load_may_be_divided_over_one_day(count, expected):
    chart = adult()
    draft = chart.draft("digoxin", 0.25, "Q6H", "IV")
    draft["dosageInstruction"][0]["timing"]["repeat"] = {"count": count}
    assert outcome(Bedside(chart, draft).verdicts[0]) == expected


def test_a_taper_is_judged_step_by_step():
    chart = adult()
    steps = [chart.draft("levofloxacin", *step) for step in ((750, "once"), (500, "Q48H"))]
    taper = [step["dosageInstruction"][0] | {"sequence": n} for n, step in enumerate(steps, 1)]
    assert outcome(verdict(chart, "levofloxacin", dosageInstruction=taper)) == "pass"
    taper[1]["timing"] = {"code": {"text": "daily"}}
    assert outcome(verdict(chart, "levofloxacin", dosageInstruction=taper)) == "warning"


def test_the_orders_reason_comes_before_the_diagnoses():
    chart = adult()
    chart.diagnosis("I48.0")
    embolism = [{"coding": [{"system": ICD10, "code": "I26.99"}]}]
    assert outcome(verdict(chart, "rivaroxaban", 20, "daily")) == "warning"
    assert outcome(verdict(chart, "rivaroxaban", 20, "daily", reasonCode=embolism)) == "pass"


def test_an_old_thrombosis_no_longer_explains_a_dose():
    chart = adult(kg=45)
    chart.diagnosis("I82.401", hour=-24 * 400)
    [flag] = verdict(chart, "enoxaparin", 40, "daily", "SC").flags
    assert "for thromboprophylaxis" in flag.message
    assert "only if that is the indication" in flag.message


@pytest.mark.parametrize("kg", [60, None])
def test_with_no_indication_a_treatment_dose_is_not_cut_to_prophylaxis(kg):
    [flag] = verdict(adult(kg=kg), "enoxaparin", 60, "Q12H", "SC").flags
    assert "is 1 mg/kg once daily for" in flag.message
    assert "For thromboprophylaxis, the limit is 30 mg once daily." in flag.message
    assert (flag.severity, flag.suggestion) == ("warning", None)


def test_a_ban_for_another_possible_indication_is_said_too():
    [flag] = verdict(adult(), "dabigatran", 150, "BID").flags
    assert flag.message.endswith("For thromboembolism or thromboprophylaxis, avoid it.")


def test_a_history_of_fibrillation_does_not_pass_a_prophylactic_dose_as_treatment():
    chart = adult()
    chart.diagnosis("I48.0", hour=-9000)
    [flag] = verdict(chart, "enoxaparin", 40, "daily", "SC").flags
    assert "30 mg a day. That is the limit for prophylaxis" in flag.message
    for mg in (30, 60):
        assert outcome(verdict(chart, "enoxaparin", mg, "daily", "SC")) == "pass"


def test_cotrimoxazole_is_counted_as_trimethoprim():
    chart = adult()
    cystitis = [{"coding": [{"system": ICD10, "code": "N30.00"}]}]
    draft = chart.draft("Bactrim DS", None, "BID", reasonCode=cystitis)
    draft["dosageInstruction"][0]["doseAndRate"] = [{"doseQuantity": {"value": 1, "unit": "tab"}}]
    [flag] = Bedside(chart, draft).verdicts[0].flags
    assert (flag.severity, "320 mg a day" in flag.message) == ("warning", True)


@settings(max_examples=60)
@given(
    st.sampled_from(["gabapentin", "cefepime", "levofloxacin", "tramadol", "enoxaparin", "Zosyn"]),
    st.integers(10, 5000),
    st.sampled_from([4, 6, 8, 12, 24, 48]),
    st.floats(1.5, 8),
)
def test_a_suggestion_keeps_the_limit_and_never_adds_drug(drug, mg, hours, creatinine):
    chart = adult(creatinine)
    for flag in verdict(chart, drug, mg, f"Q{hours}H", "").flags:
        if change := flag.suggestion:
            assert change.mg <= mg
            assert change.every_hours >= hours
            changed = verdict(chart, drug, change.mg, f"Q{change.every_hours:g}H", "")
            assert outcome(changed) in ("pass", "info")


@pytest.mark.parametrize(("start", "end"), [(60, 60), (60, 50), (10, 20)])
def test_an_empty_or_past_period_hides_no_dose(start, end):
    chart = adult()
    draft = bounded(chart.draft("gabapentin", 600, "TID"), chart, start=start, end=end)
    assert outcome(Bedside(chart, draft).verdicts[0]) == "warning"


def test_more_orders_than_can_be_added_give_no_pass():
    chart = adult()
    drafts = [chart.draft("gabapentin", 1, "daily") for _ in range(30)]
    assert set(map(outcome, Bedside(chart, *drafts).verdicts)) == {Gap.OTHER_ORDER}
