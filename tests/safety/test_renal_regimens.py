"""Each dose and the worst day, dialysis, acute injury, and changes that must be right."""

import pytest

from app.safety.gaps import Gap
from tests.safety.bedside import (
    SNOMED,
    Bedside,
    adult,
    dialyse,
    outcome,
    verdict,
    with_crcl,
    with_egfr,
)


def reason(text):
    return {"reasonCode": [{"text": text}]}


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (("dofetilide", 0.25, "BID"), "pass"),
        (("dofetilide", 0.5, "daily"), "warning"),
        (("dofetilide", 0.5, "once"), "warning"),
        (("levofloxacin", 750, "MWF"), "pass"),
        (("levofloxacin", 1000, "weekly"), "warning"),
        (("levofloxacin", 500, "daily"), "warning"),
        (("gentamicin", 470, "once", "IV"), "pass"),
        (("gentamicin", 470, "Q36H", "IV"), "pass"),
        (("gentamicin", 470, "daily", "IV"), "warning"),
    ],
)
def test_days_without_a_dose_do_not_make_up_for_a_large_one(order, expected):
    assert outcome(verdict(with_crcl(45), *order)) == expected


def test_a_limit_can_be_by_adjusted_weight():
    chart = adult(2.4, age=60, sex="male", kg=140)
    chart.result("8302-2", 175, "cm")
    assert outcome(verdict(chart, "acyclovir", 1000, "Q12H", "IV")) == "pass"
    [flag] = verdict(chart, "acyclovir", 1400, "Q12H", "IV").flags
    assert "10 mg/kg (adjusted weight) every 12 h" in flag.message


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (("cefepime", 2000, "MWF", "IV"), "pass"),
        (("cefepime", 1000, "daily", "IV"), "pass"),
        (("cefepime", 2000, "Q12H", "IV"), "warning"),
        (("fluconazole", 400, "MWF"), "pass"),
        (("oseltamivir", 75, "BID"), "warning"),
    ],
)
def test_dialysis_has_its_own_regimens_whatever_the_creatinine(order, expected):
    chart = adult(1.0)
    dialyse(chart, 10)
    found = verdict(chart, *order)
    assert (outcome(found), found.gaps) == (expected, [])


@pytest.mark.parametrize(
    ("mg", "expected"), [(400, Gap.DIALYSIS), (600, "info"), (1200, "warning")]
)
def test_continuous_dialysis_is_taken_for_moderate_impairment(mg, expected):
    chart = adult(4.0)
    dialyse(chart, 10, "714749008")
    assert outcome(verdict(chart, "gabapentin", mg, "TID")) == expected


@pytest.mark.parametrize(("hour", "on_dialysis"), [(-100, False), (-2000, True), (-3000, True)])
def test_a_later_transplant_ends_dependence_on_dialysis(hour, on_dialysis):
    chart = adult(1.0)
    chart.diagnosis("Z99.2", hour=-2000)
    chart.diagnosis("Z94.0", hour=hour)
    assert Bedside(chart).kidney.dialysis == on_dialysis


@pytest.mark.parametrize(
    ("drug", "expected"),
    [("ibuprofen", "warning"), ("fondaparinux", "warning"), ("dofetilide", Gap.RISING)],
)
def test_in_acute_injury_a_drug_to_be_avoided_warns_before_its_threshold(drug, expected):
    chart = with_crcl(55)
    chart.creatinine(0.7, -20)
    assert outcome(verdict(chart, drug, 0.125, "BID", "")) == expected
    withheld = Bedside(chart).withholds(f"{drug}|unknown")
    assert ("acute kidney injury" in withheld) == (expected == "warning")


def test_a_dose_that_suits_any_kidneys_needs_no_card_for_a_missing_creatinine():
    small, large = (verdict(adult(None), "gabapentin", mg, "daily") for mg in (100, 900))
    assert (small.gaps, outcome(small), outcome(large)) == ([Gap.NO_RESULT], "pass", Gap.NO_RESULT)


@pytest.mark.parametrize(("crcl", "expected"), [(95, "pass"), (95.1, "warning")])
def test_edoxaban_is_not_for_fibrillation_above_95(crcl, expected):
    assert outcome(verdict(with_crcl(crcl), "edoxaban", 60, "daily", **reason("AF"))) == expected


@pytest.mark.parametrize(
    ("text", "expected", "suggested"),
    [
        ("Acute pulmonary embolism", "pass", None),
        ("new DVT of the left calf", "pass", None),
        ("Lungenembolie", "info", None),
        ("history of AF", "info", None),
        ("AF and PE", "info", None),
        ("Paroxysmal atrial fibrillation", "warning", "15 mg every 24 h"),
        ("AF with a new stent", "warning", None),
        (None, "warning", None),
    ],
)
def test_only_a_reason_that_is_understood_proves_the_indication(text, expected, suggested):
    chart = with_crcl(45)
    chart.diagnosis("I48.0")
    found = verdict(chart, "rivaroxaban", 20, "daily", **(reason(text) if text else {}))
    assert outcome(found) == expected
    assert [f.suggestion and str(f.suggestion) for f in found.flags] in ([], [suggested])


@pytest.mark.parametrize(
    ("fields", "suggested"),
    [
        (reason("bacterial meningitis"), "2,000 mg every 12 h"),
        (reason("pyelonephritis"), "1,000 mg every 12 h"),
        (reason("infected shunt"), "None"),
        ({"reasonCode": [{"coding": [{"system": SNOMED, "code": "192644005"}]}]}, "None"),
        ({}, "None"),
    ],
)
def test_meropenem_is_not_halved_unless_meningitis_is_ruled_out(fields, suggested):
    [flag] = verdict(with_crcl(45), "meropenem", 2000, "Q8H", "IV", **fields).flags
    assert (flag.severity, str(flag.suggestion)) == ("warning", suggested)


@pytest.mark.parametrize("text", ["VTE ppx", "prevention of DVT", "prophylaxis"])
def test_prevention_is_not_read_as_treatment(text):
    [flag] = verdict(adult(kg=45), "enoxaparin", 40, "daily", "SC", **reason(text)).flags
    assert (flag.severity, str(flag.suggestion)) == ("warning", "30 mg every 24 h")


@pytest.mark.parametrize(("mg", "expected"), [(160, "info"), (300, "warning")])
def test_a_rare_indication_does_not_mute_a_gross_excess(mg, expected):
    assert outcome(verdict(adult(), "trimethoprim", mg, "BID")) == expected


def test_a_change_that_another_order_would_push_over_the_limit_is_not_offered():
    chart = adult()
    chart.order("gabapentin", 2, 300, "BID")
    [flag] = verdict(chart, "gabapentin", 600, "TID").flags
    assert (flag.message.count("orders"), flag.suggestion) == (0, None)


def test_a_home_medicine_is_continued_and_not_started():
    chart = with_egfr(40)
    assert outcome(verdict(chart, "metformin", 500, "BID")) == "warning"
    at_home = {"medicationCodeableConcept": {"text": "metformin"}, "dateAsserted": chart.time(0)}
    chart.add("MedicationStatement", status="active", **at_home)
    assert outcome(verdict(chart, "metformin", 500, "BID")) == "pass"
