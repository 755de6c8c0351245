"""A patient and an order in a few words each, for the tests of the rule tables."""

import re

from app.terminology.measurements import measurements
from tests.safety.bedside import Bedside, adult

LOINC = {
    "potassium": "2823-3", "sodium": "2951-2", "magnesium": "19123-9", "calcium": "17861-6",
    "glucose": "2345-7", "lactate": "2524-7", "alt": "1742-6", "hemoglobin": "718-7",
    "platelets": "777-3", "neutrophils": "751-8", "inr": "6301-6", "qtc": "8636-3",
    "digoxin_level": "10535-3", "lithium_level": "14334-7", "vancomycin_level": "4092-3",
    "phenytoin_level": "3968-5", "heart_rate": "8867-4", "systolic_pressure": "8480-6",
    "respiratory_rate": "9279-1", "creatinine": "2160-0",
}  # fmt: skip
_ICD_10 = re.compile(r"[A-Z]\d[\dA-Z](\.\w+)?")


def measure(chart, test, value, hour=44):
    return chart.result(LOINC[test], value, measurements()[test].unit or "{INR}", hour)


def dosage(text):
    """From "metoprolol, 25 mg, BID, IV". All but the name may be left out."""
    name, *parts = text.split(", ")
    fields = {"route": {"text": "oral"}, "timing": {"code": {"text": "daily"}}}
    for part in parts:
        if dose := re.fullmatch(r"([\d.]+) (\w+)", part):
            fields["doseAndRate"] = [{"doseQuantity": {"value": float(dose[1]), "unit": dose[2]}}]
        elif part == "once":
            fields["timing"] = {"repeat": {"count": 1}}
        elif part == "PRN":
            fields["asNeededBoolean"] = True
        elif re.fullmatch(r"BID|TID|Q\d+H", part):
            fields["timing"] = {"code": {"text": part}}
        else:
            fields["route"] = {"text": part}
    return {"drug": name, "dosageInstruction": [fields]}


def at_home(chart, name, **fields):
    defaults = {"status": "active", "dateAsserted": chart.time(0)}
    drug = {"medicationCodeableConcept": {"text": name}}
    return chart.add("MedicationStatement", **defaults | drug | fields)


def diet(chart, name, hour, status="active"):
    fields = {"status": status, "intent": "order", "dateTime": chart.time(hour)}
    return chart.add("NutritionOrder", "patient", oralDiet={"type": [{"text": name}]}, **fields)


def patient(story=""):
    """From facts such as "age 4; J45.909; inr = 5; home: tadalafil; dx: GI bleed; warfarin"."""
    facts = list(filter(None, story.split("; ")))
    age = next((float(fact[4:]) for fact in facts if fact.startswith("age ")), 50)
    chart = adult(0.7, age=age, kg=70)
    chart.potassium(4.0, hour=20)
    for fact in facts:
        label, _, rest = fact.partition(": ")
        if " = " in fact:
            test, value = fact.split(" = ")
            measure(chart, test, float(value))
        elif _ICD_10.fullmatch(fact):
            chart.diagnosis(fact, hour=20)
        elif label == "dx":
            chart.diagnosis("", hour=20, code={"text": rest})
        elif label == "home":
            at_home(chart, rest)
        elif label == "diet":
            diet(chart, rest, 30)
        elif not fact.startswith("age "):
            chart.order(hour=30, **dosage(fact))
    return chart


def result_of(chart, order, *also, fields=None, **options):
    """What the rules say of a draft."""
    draft = chart.draft(**dosage(order), **fields or {})
    return Bedside(chart, draft, *also, **options).verdicts[0].results["rules"]


def interruptions(chart, order, *also, **options):
    findings = result_of(chart, order, *also, **options).findings
    return [finding for finding in findings if finding.severity != "info"]
