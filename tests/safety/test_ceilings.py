"""Dose ceilings, which hold at any kidney function."""

import pytest

from app.safety.gaps import Gap
from tests.safety.bedside import Bedside, adult, outcome, verdict


def well(age=50, kg=70):
    return adult(0.7, age=age, sex="male", kg=kg)


def judged(chart, drug, amount, frequency=None, route="oral", **fields):
    """`amount` is a dose such as "40 mEq", or a rate such as "18 units/kg/h"."""
    value, unit = amount.split()
    key = "rateQuantity" if unit.endswith(("/h", "/min")) else "doseQuantity"
    draft = chart.draft(drug, None, frequency, route, **fields)
    dose = {key: {"value": float(value), "unit": unit}}
    draft["dosageInstruction"][0]["doseAndRate"] = [dose]
    return Bedside(chart, draft).verdicts[0]


@pytest.mark.parametrize(
    ("drug", "route", "frequency", "accepted", "overdose"),
    [
        ("amlodipine", "oral", "daily", "10 mg", "100 mg"),
        ("metoprolol", "IV", "once", "15 mg", "50 mg"),
        ("clopidogrel", "oral", "once", "600 mg", "6000 mg"),
        ("clopidogrel", "oral", "daily", "75 mg", "600 mg"),
        ("methylprednisolone", "IV", "daily", "1 g", "10 g"),
        ("levetiracetam", "IV", "once", "60 mg/kg", "600 mg/kg"),
        ("phenytoin", "IV", "once", "1400 mg", "4000 mg"),
        ("levothyroxine", "oral", "daily", "200 mcg", "100 mg"),
        ("ibuprofen", "oral", "Q6H", "800 mg", "1200 mg"),
        ("vancomycin", "IV", "once", "2500 mg", "10 g"),
        ("insulin lispro", "SC", "once", "15 units", "100 units"),
        ("Humulin 70/30", "SC", "BID", "40 units", "400 units"),
        ("heparin", "IV", "once", "80 units/kg", "800 units/kg"),
        ("heparin", "IV", None, "18 units/kg/h", "180 units/kg/h"),
        ("norepinephrine", "IV", None, "0.5 mcg/kg/min", "8 mcg/kg/min"),
        ("potassium chloride", "IV", None, "20 mEq/h", "100 mEq/h"),
        ("sodium phosphate", "IV", "once", "30 mmol", "300 mmol"),
        ("epinephrine", "IM", "once", "0.5 mg", "3 mg"),
        ("albuterol", "inhalation", "Q4H", "5 mg", "50 mg"),
        ("amphotericin B", "IV", "daily", "1 mg/kg", "5 mg/kg"),
        ("amphotericin B liposomal", "IV", "daily", "5 mg/kg", "50 mg/kg"),
    ],
)
def test_the_highest_accepted_dose_passes_and_a_slip_interrupts(
    drug, route, frequency, accepted, overdose
):
    passed = judged(well(), drug, accepted, frequency, route)
    assert (passed.flags, passed.gaps) == ([], [])
    [flag] = judged(well(), drug, overdose, frequency, route).flags
    assert (flag.kind, flag.rank > 0, flag.suggestion) == ("dose", True, None)


@pytest.mark.parametrize(
    ("drug", "mg", "route"),
    [("methotrexate", 2.5, "oral"), ("alendronate", 70, "oral"), ("semaglutide", 0.25, "SC")],
)
def test_a_weekly_drug_is_not_given_daily(drug, mg, route):
    assert outcome(verdict(well(), drug, mg, "weekly", route)) == "pass"
    assert " a week; the" in verdict(well(), drug, mg, "daily", route).flags[0].message


def test_acetaminophen_is_added_across_products_and_routes():
    chart = well()
    chart.order("Ofirmev", 2, 1000, "Q8H", "IV")
    [flag] = judged(chart, "oxycodone-acetaminophen 5-325 mg tablet", "1 tablet", "Q6H").flags
    assert flag.message.startswith(
        "Acetaminophen: 4,300 mg a day across 2 orders; the ceiling is 4,000 mg a day."
    )


@pytest.mark.parametrize(
    ("beside", "mg", "frequency", "expected"),
    [
        (None, 1000, "Q4H PRN", "warning"),
        (None, 750, "Q4H PRN", "info"),
        (None, 5000, "daily PRN", "warning"),
        ((1000, "Q6H"), 325, "Q8H PRN", "warning"),
        ((650, "Q4H PRN"), 650, "Q4H PRN", "info"),
        ((1000, "once"), 1000, "Q6H", "info"),
    ],
)
def test_only_a_slight_excess_of_optional_doses_is_a_remark(beside, mg, frequency, expected):
    chart = well()
    if beside:
        chart.order("acetaminophen", 40, *beside)
    assert outcome(verdict(chart, "acetaminophen", mg, frequency)) == expected


def test_doses_minutes_apart_as_needed_are_one_episode():
    assert outcome(verdict(well(), "hydralazine", 10, "Q10MIN PRN", "IV")) == "pass"


def test_an_opioid_has_a_lower_ceiling_until_one_is_taken_regularly():
    chart, dose = well(), ("hydromorphone", 4, "Q3H PRN", "IV")
    chart.order("oxycodone", 2, 5, "Q6H PRN")
    assert "no regular opioid on record is 2 mg" in verdict(chart, *dose).flags[0].message
    chart.order("MS Contin", 3, 60, "BID")
    assert verdict(chart, *dose).flags == []


@pytest.mark.parametrize(("age", "expected"), [(64, "pass"), (65, "warning")])
def test_older_adults_have_the_labels_lower_ceiling(age, expected):
    assert outcome(verdict(well(age), "eszopiclone", 3, "QHS")) == expected


def test_a_ceiling_for_one_indication_needs_the_orders_own_word():
    chart = well()
    chart.diagnosis("I48.0")
    assert verdict(chart, "apixaban", 10, "BID").flags == []
    assert verdict(chart, "apixaban", 10, "BID", reasonCode=[{"text": "AF"}]).flags


def test_a_ceiling_and_a_renal_limit_are_said_once_and_nothing_is_suggested():
    [flag] = verdict(adult(), "cefepime", 20000, "Q8H", "IV").flags
    assert (flag.kind, flag.suggestion) == ("renal", None)


def test_with_no_route_a_dose_must_be_too_much_by_every_route():
    assert outcome(verdict(well(), "hydralazine", 100, "TID", "")) == Gap.NO_ROUTE
    assert outcome(verdict(well(), "hydralazine", 1000, "TID", "")) == "warning"


@pytest.mark.parametrize(
    ("order", "gap", "needs_card"),
    [
        (("senna",), Gap.NO_DOSE, False),
        (("insulin lispro", None, "TID", "SC"), Gap.NO_DOSE, False),
        (("propofol", 1000, None, "IV"), Gap.NO_RATE, False),
        (("fentanyl", 2.5, None, "IV"), Gap.NO_RATE, True),
        (("apixaban", None, "BID"), Gap.NO_DOSE, True),
    ],
)
def test_a_ceiling_that_was_not_applied_is_worth_a_card_for_a_high_risk_drug(
    order, gap, needs_card
):
    found = verdict(well(), *order)
    assert found.flags == []
    assert (found.unchecked[0].cause, found.unchecked[0].needs_card) == (gap, needs_card)


@pytest.mark.parametrize(
    ("age", "kg", "order", "expected"),
    [
        (2, 12, ("acetaminophen", 180, "Q6H"), "pass"),
        (2, 12, ("acetaminophen", 650, "Q6H"), "warning"),
        (2, 12, ("amoxicillin", 540, "BID"), "pass"),
        (2, None, ("acetaminophen", 650, "Q6H"), Gap.NO_WEIGHT),
        (0, 5, ("acetaminophen", 60, "Q6H"), Gap.INFANT),
        (8, 25, ("lisinopril", 40, "daily"), Gap.CHILD),
        (8, 25, ("lisinopril", 400, "daily"), "warning"),
    ],
)
def test_a_child_is_judged_by_weight_or_said_to_be_not_checked(age, kg, order, expected):
    assert outcome(verdict(adult(0.3, age=age, kg=kg), *order)) == expected


def test_a_message_does_not_change_as_time_passes():
    chart = adult()
    chart.order("gabapentin", 40, 300, "once")
    messages = {
        verdict(chart, "gabapentin", 600, "TID", hour=h).flags[0].message for h in (48, 400)
    }
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("drug", "route", "amount", "ingredient"),
    [
        ("Percocet 10-325 mg tablet", "oral", "3 tablet", "acetaminophen"),
        ("hydrocodone-acetaminophen", "oral", "50 mg", "hydrocodone"),
        ("imipenem-cilastatin", "IV", "1 g", "imipenem"),
        ("sulfamethoxazole-trimethoprim", "IV", "5 mg/kg", "trimethoprim"),
    ],
)
def test_a_combination_is_read_as_it_is_customarily_dosed(drug, route, amount, ingredient):
    assert ingredient in [flag.drug for flag in judged(well(), drug, amount, "Q4H", route).flags]


def test_a_maintenance_dose_of_methadone_passes_in_opioid_dependence():
    chart = well()
    assert outcome(verdict(chart, "methadone", 100, "daily")) == "critical"
    assert verdict(chart, "methadone", 100, "daily", reasonCode=[{"text": "OUD"}]).flags == []
    chart.diagnosis("F11.20")
    assert verdict(chart, "methadone", 100, "daily").flags == []
