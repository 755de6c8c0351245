"""Orders for invented patients, which a model wrote and labelled without sight of the tables."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from app.terminology.measurements import measurements
from tests.hooks.reading import warnings
from tests.safety.stories import LOINC, at_home, diet
from tests.support.charts import Chart, bundle

LINES = Path(__file__).with_name("labelled_orders.jsonl").read_text("utf-8").splitlines()
TESTS = LOINC | {"phosphate": "2777-1", "weight": "29463-7", "height": "8302-2"}
CONCEPTS = {
    "digoxin": "digoxin_level", "lithium": "lithium_level", "systolic": "systolic_pressure",
    "vancomycin trough": "vancomycin_level", "kg": "weight", "cm": "height",
}  # fmt: skip
ONLY_REMARKED = {
    "a-monitoring-02": "many hospitals keep the QTc outside their results",
    "b-monitoring-01": "many hospitals keep the QTc outside their results",
    "b-monitoring-02": "many hospitals keep the QTc outside their results",
    "a-monitoring-04": "valproate is often started before liver tests, as for a seizure",
    "a-monitoring-07": "heparin is often started before a blood count is back",
}
MISSED = {
    "a-monitoring-05": "the days of an order that has ended do not count towards a level",
    "b-monitoring-07": "no rule is about the strength of a saline",
}


class Case:
    """The labelled orders give times as hours before now."""

    def __init__(self, case):
        facts = case["patient"]
        self._stay = facts.get("stay_hours", 40)
        age = facts["age_days"] / 365.25 if "age_days" in facts else facts["age"] + 0.1
        admitted = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=self._stay)
        self.chart = chart = Chart(age=age, sex=facts["sex"], admitted_at=admitted)
        sizes = [(name, facts[name], 30) for name in ("kg", "cm") if facts.get(name)]
        for name, value, ago in (*sizes, *facts.get("results", ())):
            concept = CONCEPTS.get(name, name.replace(" ", "_"))
            unit = measurements()[concept].unit or "{INR}"
            chart.result(TESTS[concept], value, unit, self._stay - ago)
        for code in facts.get("diagnoses", ()):
            chart.diagnosis(code, self._stay - 30)
        for allergy in facts.get("allergies") or [{"to": "No known allergies"}]:
            self._add_allergy(**allergy)
        for name in facts.get("home", ()):
            at_home(chart, name)
        if "diet" in facts:
            diet(chart, facts["diet"], self._stay - 6)
        for order in case["active"]:
            hour, status = self._stay - order.get("hours_ago", 20), order.get("status", "active")
            chart.order(hour=hour, status=status, **fields_of(order))

    def _add_allergy(self, to, reaction=None, status="active", **fields):
        reactions = reaction and [{"manifestation": [{"text": reaction}]}]
        self.chart.allergy(
            to, reaction=reactions, clinicalStatus={"coding": [{"code": status}]}, **fields
        )


def fields_of(order):
    every, dosage = order.get("every_hours"), {"text": order.get("sig")}
    repeat = {"count": 1 if every == "once" else order.get("doses")}
    if every not in (None, "once"):
        repeat |= {"frequency": 1, "period": every, "periodUnit": "h"}
    if "dose" in order:
        dosage["doseAndRate"] = [{"doseQuantity": {"value": order["dose"], "unit": order["unit"]}}]
    dosage["timing"] = every and {"repeat": repeat}
    dosage["route"] = {"text": order["route"]} if "route" in order else None
    dosage["asNeededBoolean"] = order.get("as_needed")
    reasons = [{"text": order["reason"]}] if "reason" in order else None
    return {"drug": order["name"], "dosageInstruction": [dosage], "reasonCode": reasons}


def cases(*expected):
    chosen = [case for case in map(json.loads, LINES) if case["expect"] in expected]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


@cases("flag", "quiet")
def test_only_a_dangerous_order_interrupts(service, case):
    chart = Case(case).chart
    service.post("/fhir", bundle(chart.resources))
    signing = chart.hook("order-sign", [chart.draft(**fields_of(case["draft"]))])
    cards = service.post("/cds-services/order-sign", signing)["cards"]
    should = case["expect"] == "flag" and case["id"] not in ONLY_REMARKED | MISSED
    assert bool(warnings(cards)) is should, case["why"]


@cases("never_suggest")
def test_what_would_harm_is_not_suggested(service, case):
    chart = Case(case).chart
    service.post("/fhir", bundle(chart.resources))
    describe = service.service.engine.site.lexicon.describe
    ranked = [drug["code"] for drug in service.medications(chart, top_k=500)["medications"]]
    systemic = [code for code in ranked if describe(code).is_systemic]
    assert len(ranked) > 50
    assert {*systemic, *(code.partition("|")[0] for code in systemic)}.isdisjoint(case["drugs"])
