"""FHIR Dosage as it comes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.terminology.drugs.frequencies import frequency_in
from app.terminology.drugs.strengths import strength_in
from tests.safety.bedside import Bedside, adult, outcome
from tests.support.charts import Chart


def amount(value, unit):
    return {"value": value, "unit": unit}


def dose(value, unit):
    return {"doseAndRate": [{"doseQuantity": amount(value, unit)}]}


def steps(name, *dosages, chart=None, **fields):
    chart = chart or Chart()
    draft = chart.draft(name, dosageInstruction=list(dosages), **fields)
    return Bedside(chart, draft).drafts[0].dosing.steps


@pytest.mark.parametrize(
    ("text", "per_day", "count"),
    [
        ("BID", 2, None),
        ("t.i.d.", 3, None),
        ("Q12H", 2, None),
        ("Q 8H", 3, None),
        ("q4-6h prn pain", 6, None),
        ("every 48 hours", 0.5, None),
        ("Every eight hours scheduled", 3, None),
        ("twice daily", 2, None),
        ("once daily", 1, None),
        ("2 times a day", 2, None),
        ("TID W/MEALS", 3, None),
        ("3X/WEEK", 3 / 7, None),
        ("EVERY OTHER DAY", 0.5, None),
        ("ONCE", None, 1),
        ("NOW X1", None, 1),
        ("ONCE MR1", None, 2),
        ("daily, then BID", None, None),
        ("Q0H", None, None),
        ("q1.5h", None, None),
        ("HD PROTOCOL", None, None),
    ],
)
def test_written_frequencies(text, per_day, count):
    frequency = frequency_in(text)
    assert (frequency.per_day, frequency.count) == (pytest.approx(per_day), count)


@pytest.mark.parametrize(
    ("repeat", "per_day"),
    [
        ({"frequency": 3, "period": 1, "periodUnit": "d"}, 3),
        ({"frequency": 1, "period": 4, "periodMax": 6, "periodUnit": "h"}, 6),
        ({"frequency": 1, "frequencyMax": 2, "period": 1, "periodUnit": "d"}, 2),
        ({"period": 2, "periodUnit": "d"}, 0.5),
        ({"timeOfDay": ["08:00:00", "20:00:00"]}, 2),
        ({"when": ["AC", "HS"]}, 4),
        ({"frequency": 1, "period": 1, "periodUnit": "d", "when": ["MORN", "EVE"]}, 2),
        ({"frequency": 1, "period": 1, "periodUnit": "d", "dayOfWeek": ["mon", "thu"]}, 2 / 7),
        (
            {"frequency": 3, "period": 1, "periodUnit": "wk", "dayOfWeek": ["mon", "wed", "fri"]},
            3 / 7,
        ),
        ({"frequency": 1, "period": 0, "periodUnit": "h"}, None),
    ],
)
def test_structured_timing(repeat, per_day):
    assert steps("gabapentin", {"timing": {"repeat": repeat}})[0].per_day == pytest.approx(per_day)


@pytest.mark.parametrize(
    ("name", "value", "unit", "mg", "parts"),
    [
        ("cefepime", 2, "G", 2000, ()),
        ("dofetilide", 250, "µg", 0.25, ()),
        ("gabapentin 300 MG Oral Capsule", 2, "{capsule}", 600, ()),
        ("24 HR metformin 1,000 mg tablet", 1.5, "TAB", 1500, ()),
        ("gabapentin 250 mg/5 mL solution", 10, "mL", 500, ()),
        ("gabapentin 250 mg/5 mL solution", 1, "each", None, ()),
        ("0.4 ML enoxaparin sodium 100 MG/ML Prefilled Syringe", 1, "syringe", 40, ()),
        ("enoxaparin", 4000, "[iU]", None, ()),
        ("gabapentin", 2, "tablets", None, ()),
        ("gabapentin", 300, "", None, ()),
        ("gabapentin", 0, "mg", None, ()),
        ("piperacillin-tazobactam", 4.5, "g", 4500, ()),
        ("Janumet 50 mg-1,000 mg", 1, "tablet", 1050, (1000, 50)),
        ("trimethoprim-sulfamethoxazole 800-160 mg tab", 2, "tab", 1920, (1600, 320)),
        ("Bactrim DS", 160, "mg", 960, (800, 160)),
        ("sulfamethoxazole-trimethoprim 200 mg-40 mg/5 mL", 20, "mL", 960, (800, 160)),
        ("rosuvastatin 20 MG / ezetimibe 10 MG Oral Tablet", 1, "tab", 30, (10, 20)),
    ],
)
def test_doses_in_milligrams(name, value, unit, mg, parts):
    [step] = steps(name, dose(value, unit))
    assert (step.mg, step.parts) == (mg, parts)


@given(st.text("0123456789.,-/ mgMGlkin", max_size=40))
def test_any_name_gives_a_positive_strength_or_none(text):
    strength = strength_in(text, ("gabapentin",))
    assert strength is None or strength.mg[0] > 0
    assert (frequency_in(text).per_day or 1) > 0


def test_a_range_and_an_older_dosage_are_read():
    ranged = {"doseRange": {"low": amount(50, "mg"), "high": amount(100, "mg")}}
    assert steps("tramadol", {"doseAndRate": [ranged]})[0].mg == 100
    assert steps("tramadol", {"doseQuantity": amount(50, "mg")})[0].mg == 50


def test_of_three_entries_the_ordered_one_counts_and_the_others_fill_in():
    entries = [
        {"type": {"coding": [{"code": kind}]}, "doseQuantity": amount(*quantity)}
        for kind, quantity in [
            ("calculated", (62, "mg")),
            ("admin-amount", (0.6, "mL")),
            ("ordered", (1, "mg/kg")),
        ]
    ]
    [step] = steps("enoxaparin", {"doseAndRate": entries})
    assert (step.mg, step.per_kg) == (1, True)
    entries[2]["doseQuantity"] = amount(1, "dose pack")
    assert steps("enoxaparin", {"doseAndRate": entries})[0].mg == 62


def test_a_dose_by_weight_meets_a_limit_in_milligrams():
    chart = adult()
    dosage = dose(10, "mg/kg") | {"timing": {"code": {"coding": [{"code": "BID"}]}}}
    [found] = Bedside(chart, chart.draft("gabapentin", dosageInstruction=[dosage])).verdicts
    assert "1,200 mg a day" in found.flags[0].message


def test_daily_amounts_infusions_and_caps():
    thrice = {"timing": {"code": {"text": "TID"}}}
    cap = {"maxDosePerPeriod": {"numerator": amount(600, "mg"), "denominator": amount(24, "h")}}
    cap["asNeededBoolean"] = True
    infusion = {"doseAndRate": [{"rateQuantity": amount(250, "mg/h")}]}
    given = [dose(900, "mg/day") | thrice, dose(300, "mg") | thrice | cap, infusion]
    read = [steps("gabapentin", dosage)[0] for dosage in given]
    assert [(step.mg, step.per_day) for step in read] == [(300, 3), (300, 2), (6000, 1)]


def test_strength_comes_from_the_medication():
    chart = Chart()
    strength = {"numerator": amount(400, "mg"), "denominator": amount(1, "capsule")}
    ingredient = {"itemCodeableConcept": {"text": "gabapentin"}, "strength": strength}
    chart.resources.append({"resourceType": "Medication", "id": "m", "ingredient": [ingredient]})
    reference = {
        "medicationCodeableConcept": None,
        "medicationReference": {"reference": "Medication/m"},
    }
    assert steps("", dose(2, "capsule"), chart=chart, **reference)[0].mg == 800


def test_morning_and_evening_doses_add_up_though_numbered():
    parts = [
        dose(400, "mg") | {"sequence": number, "timing": {"repeat": {"when": [when]}}}
        for number, when in enumerate(["MORN", "NIGHT"], 1)
    ]
    chart = adult()
    draft = chart.draft("gabapentin", dosageInstruction=parts)
    assert "800 mg a day" in Bedside(chart, draft).verdicts[0].flags[0].message


def test_a_frequency_on_the_dispense_completes_the_order():
    chart = adult()
    order = chart.order("gabapentin", 2, 300)
    chart.add(
        "MedicationDispense",
        status="completed",
        medicationCodeableConcept={"text": "gabapentin"},
        authorizingPrescription=[{"reference": f"MedicationRequest/{order['id']}"}],
        dosageInstruction=[{"timing": {"code": {"coding": [{"code": "Q8H"}]}}}],
    )
    assert outcome(Bedside(chart).verdicts[0]) == "warning"


def test_an_order_does_not_carry_the_time_it_was_later_stopped():
    chart = Chart()
    timing = {"timing": {"repeat": {"boundsPeriod": {"end": chart.time(90)}}}}
    assert steps("gabapentin", timing, chart=chart, status="stopped")[0].ends_at is None
    assert steps("gabapentin", timing, chart=chart, status="active")[0].ends_at is not None


@pytest.mark.parametrize(("example", "daily"), [("0318", 2000), ("0319", 18000)])
def test_the_specifications_examples(reference_data, example, daily):
    path = reference_data / f"samples/hl7-r4-examples/MedicationRequest-medrx{example}.json"
    [step] = steps("cefepime", *json.loads(path.read_text())["dosageInstruction"])
    assert step.mg * step.per_day == daily
