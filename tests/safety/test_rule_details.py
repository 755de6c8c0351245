"""Built-in rules that turn on an order's reason, its volume, or what is signed with it."""

import pytest

from tests.safety.bedside import Bedside
from tests.safety.stories import dosage, interruptions, patient


def because(reason):
    return {"reasonCode": [{"text": reason}]}


@pytest.mark.parametrize(
    ("order", "harmful", "proper"),
    [
        ("epinephrine, 1 mg, once, IV", "anaphylaxis", "cardiac arrest"),
        ("vecuronium, 10 mg, Q4H, PRN, IV", "agitation", "ventilator dyssynchrony"),
    ],
)
def test_the_reason_for_an_order_can_make_it_harmful(order, harmful, proper):
    assert interruptions(patient(), order, fields=because(harmful))
    assert not interruptions(patient(), order, fields=because(proper))


@pytest.mark.parametrize(
    ("reason", "hour", "interrupts"),
    [("stroke", 40, True), ("stroke", 22, False), ("pulmonary embolism", 40, False)],
)
def test_aspirin_waits_a_day_after_thrombolysis_for_a_stroke(reason, hour, interrupts):
    chart = patient("I63.9" if hour < 24 else "")
    chart.order(hour=hour, **dosage("alteplase, 63 mg, once, IV"), **because(reason))
    assert bool(interruptions(chart, "aspirin, 81 mg")) == interrupts


@pytest.mark.parametrize(
    ("first", "second", "interrupts"),
    [
        ("warfarin, 5 mg", "Coumadin, 5 mg", True),
        ("Lantus, 40 units, SC", "Basaglar, 40 units, SC", True),
        ("metoprolol tartrate, 100 mg, BID", "Toprol XL, 200 mg", True),
        ("warfarin, 5 mg", "warfarin, 2 mg", False),
        ("famotidine, 20 mg, BID", "famotidine, 20 mg, BID, IV", False),
        ("quetiapine, 25 mg", "quetiapine XR, 200 mg", False),
    ],
)
def test_signing_together_excuses_only_the_parts_of_one_prescription(first, second, interrupts):
    chart = patient("inr = 2.0; glucose = 150")
    assert bool(interruptions(chart, first, chart.draft(**dosage(second)))) == interrupts


@pytest.mark.parametrize(
    ("fluid", "amount", "unit", "interrupts"),
    [
        ("sterile water", 1000, "mL", True),
        ("sterile water", 125, "mL/h", True),
        ("sterile water", 10, "mL", False),
        ("sodium chloride 23.4%", 1000, "mL", True),
        ("sodium chloride 23.4%", 30, "mL", False),
        ("sodium chloride 3%", 250, "mL/h", True),
        ("sodium chloride 3%", 50, "mL/h", False),
        ("sodium chloride 3%", 500, "mL", False),
        ("sodium chloride 0.9%", 3000, "mL", False),
        ("sodium chloride .45%", 500, "mL/h", False),
    ],
)
def test_water_and_hypertonic_saline_harm_only_in_bulk(fluid, amount, unit, interrupts):
    field = "rateQuantity" if "/" in unit else "doseQuantity"
    given = {"route": {"text": "IV"}, "doseAndRate": [{field: {"value": amount, "unit": unit}}]}
    chart = patient("sodium = 135")
    draft = chart.draft(drug=fluid, dosageInstruction=[given])
    assert bool(Bedside(chart, draft).verdicts[0].results["rules"].findings) == interrupts


def test_aspirin_waits_for_a_thrombolytic_that_is_signed_with_it_or_is_completed():
    alteplase = dosage("alteplase, 63 mg, once, IV")
    chart = patient()
    assert interruptions(chart, "aspirin", chart.draft(**alteplase, **because("ischemic stroke")))
    chart = patient("I63.9")
    chart.order(hour=40, status="completed", meta={"lastUpdated": chart.time(41)}, **alteplase)
    assert interruptions(chart, "aspirin")


@pytest.mark.parametrize(("other_time", "interrupts"), [("BREAKFAST", False), ("QHS", True)])
def test_a_morning_dose_does_not_repeat_an_equal_one_at_night(other_time, interrupts):
    chart = patient("glucose = 150")
    drafts = []
    for time in ("at bedtime", other_time):
        order = dosage("Lantus, 20 units, SC")
        repeat = {"frequency": 1, "period": 1, "periodUnit": "d"}
        order["dosageInstruction"][0]["timing"] = {"repeat": repeat, "code": {"text": time}}
        drafts.append(chart.draft(**order))
    findings = Bedside(chart, *drafts).verdicts[0].results["rules"].findings
    assert any(found.severity == "warning" for found in findings) == interrupts
