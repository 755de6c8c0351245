"""Depots, brand strengths, rare uses of large doses, and changes that would underdose."""

import pytest

from app.safety.findings import Regimen
from tests.safety.bedside import adult, outcome, verdict, with_crcl
from tests.safety.test_ceilings import judged, well
from tests.safety.test_renal_regimens import reason
from tests.support.charts import ICD10


@pytest.mark.parametrize(
    ("mg", "off", "shown"),
    [
        (20_000, [], ["renal"]),
        (20_000, ["renal"], ["dose"]),
        (20_000, ["dose"], ["renal"]),
        (20_000, ["renal", "dose"], []),
        (2000, ["renal"], []),
    ],
)
def test_switching_off_one_kind_of_limit_leaves_the_other(mg, off, shown):
    [flag] = verdict(adult(4), "cefepime", mg, "Q8H", "IV").flags
    assert [each.kind for each in filter(None, [flag.unless_off(off)])] == shown


@pytest.mark.parametrize(
    ("drug", "mg", "often"), [("apixaban", 5, "BID"), ("Xarelto", 20, "daily")]
)
def test_a_dose_is_not_cut_when_another_diagnosis_needs_it(drug, mg, often):
    chart, why = adult(1.6, age=85, kg=55), reason("atrial fibrillation")
    assert verdict(chart, drug, mg, often, **why).flags[0].suggestion
    code = {"coding": [{"system": ICD10, "code": "I26.99"}]}
    chart.add("Condition", code=code, recordedDate=chart.time(2))
    [flag] = verdict(chart, drug, mg, often, **why).flags
    assert (flag.severity, flag.suggestion) == ("warning", None)


@pytest.mark.parametrize(
    ("crcl", "order", "why", "change"),
    [
        (23, ("enoxaparin", 40, "Q12H", "SC"), "DVT", None),
        (23, ("enoxaparin", 65, "Q12H", "SC"), "DVT", Regimen(65, 24)),
        (42, ("Xarelto", 10, "Q12H"), "AF", None),
        (42, ("Xarelto", 20, "daily"), "AF", Regimen(15, 24)),
        (29, ("oseltamivir", 75, "daily"), "influenza prophylaxis", Regimen(30, 48)),
        (29, ("oseltamivir", 75, "daily"), "prophylaxis", None),
        (29, ("oseltamivir", 75, "BID"), "influenza", Regimen(30, 24)),
    ],
)
def test_a_change_is_the_labels_regimen_or_is_not_offered(crcl, order, why, change):
    [flag] = verdict(with_crcl(crcl), *order, **reason(why)).flags
    assert (flag.severity, flag.suggestion) == ("warning", change)


@pytest.mark.parametrize(
    ("drug", "amount", "route"),
    [
        ("Butrans", "20 mcg/h", "transdermal"),
        ("Butrans", "1 patch", "transdermal"),
        ("Catapres-TTS-3", "1 patch", "transdermal"),
        ("Invega Sustenna", "234 mg", "IM"),
        ("Vivitrol", "380 mg", "IM"),
        ("Abilify Maintena", "400 mg", "IM"),
        ("haloperidol decanoate", "50 mg", "IM"),
    ],
)
def test_a_weekly_patch_or_a_depot_is_not_given_daily(drug, amount, route):
    assert outcome(judged(well(), drug, amount, "weekly", route)) == "pass"
    assert outcome(judged(well(), drug, amount, "daily", route)) == "warning"


@pytest.mark.parametrize(
    ("drug", "route", "often", "usual", "too_much"),
    [
        ("vasopressin", "IV", None, "0.04 units/min", "0.4 units/min"),
        ("hydromorphone", "IV", None, "0.5 mg/h", "2 mg/h"),
        ("morphine", "IV", None, "2 mg/h", "10 mg/h"),
        ("Humulin R U-500", "SC", "Q8H", "0.1 mL", "1 mL"),
        ("Tylenol Extra Strength", "oral", "Q6H", "2 tablet", "3 tablet"),
        ("Tylenol #3", "oral", "Q4H", "1 tablet", "4 tablet"),
        ("Percocet 10-325", "oral", "Q4H", "1 tablet", "3 tablet"),
        ("Norco 10/325", "oral", "Q4H", "1 tablet", "4 tablet"),
        ("Norco 7.5/325", "oral", "Q4H", "1 tablet", "4 tablet"),
    ],
)
def test_rates_and_the_strengths_that_names_imply_are_judged(drug, route, often, usual, too_much):
    passed = judged(well(), drug, usual, often, route)
    assert (passed.flags, passed.gaps) == ([], [])
    assert judged(well(), drug, too_much, often, route).flags[0].rank


@pytest.mark.parametrize(
    ("drug", "often", "large", "slip", "why"),
    [
        ("heparin", "once", "30000 units", "300000 units", "cardiopulmonary bypass"),
        ("insulin regular", None, "1 units/kg/h", "70 units/kg/h", "beta blocker overdose"),
        ("insulin regular", "once", "70 units", "700 units", "calcium channel blocker overdose"),
        ("vasopressin", None, "0.4 units/min", "4 units/min", "variceal bleeding"),
        ("hydromorphone", None, "2 mg/h", "20 mg/h", "sedation"),
        ("morphine", None, "8 mg/h", "80 mg/h", "comfort care"),
    ],
)
def test_a_rare_use_has_its_own_ceiling(drug, often, large, slip, why):
    assert outcome(judged(well(), drug, large, often, "IV", **reason(why))) == "pass"
    assert judged(well(), drug, slip, often, "IV", **reason(why)).flags[0].rank
    for other in ({}, reason("as discussed"), reason(f"history of {why}")):
        assert judged(well(), drug, large, often, "IV", **other).flags[0].rank


def test_a_check_that_lacked_the_amount_is_not_listed_as_run():
    assert {"dose", "renal"} <= set(judged(adult(), "gabapentin", "100 mg", "daily").ran)
    assert {"dose", "renal"}.isdisjoint(judged(adult(), "gabapentin", "1 tablet", "daily").ran)
    assert "renal" in judged(adult(), "metformin", "1 tablet", "daily").ran
    assert "dose" not in judged(well(), "Norco 1-2", "1 tablet", "Q4H").ran


@pytest.mark.parametrize("code", ["Z99.11", "Z51.5"])
def test_an_opioid_infusion_may_run_faster_on_a_ventilator_or_in_palliation(code):
    chart = well()
    coded = {"coding": [{"system": ICD10, "code": code}]}
    chart.add("Condition", code=coded, recordedDate=chart.time(2))
    assert outcome(judged(chart, "hydromorphone", "2 mg/h", None, "IV")) == "pass"
