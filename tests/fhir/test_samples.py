"""HL7's examples and Synthea's files, checked against what the files say."""

import json
from collections import Counter
from datetime import datetime

import pytest

from tests.fhir.feeding import send

FAR = "2100-01-01T00:00:00Z"


def by_source(events):
    grouped = {}
    for event in events:
        grouped.setdefault(event["source"], []).append(event)
    return grouped


def test_every_hl7_example_is_accepted_and_read(start_service, reference_data):
    service = start_service()
    files = sorted((reference_data / "samples/hl7-r4-examples").glob("*.json"))
    assert len(files) > 70
    for file in files:
        # That one has two servers' Observation/14, about different patients.
        send(service, file.read_bytes(), status=409 if "bundle-references" in file.name else 200)
    read = by_source(
        e for p in ("example", "f001", "f201", "pat1", "mom") for e in service.events(p)
    )

    def said(source, *fields):
        return [tuple(event[field] for field in fields) for event in read.get(source, [])]

    assert said("Observation/example", "value") == [(pytest.approx(185 * 0.45359237),)]
    assert said("Observation/body-height", "value") == [(pytest.approx(66.9 * 2.54),)]
    assert said("Observation/blood-pressure", "value") == [(60,), (107,)]
    assert said("Observation/blood-pressure-dar", "value") == [(107,)]
    assert (60, ">") in said("Observation/f205", "value", "comparator")
    assert ("penicillin g",) in said("AllergyIntolerance/medication", "code")
    assert said("AllergyIntolerance/example", "category") == [("non_drug",)]
    assert said("AllergyIntolerance/nkda", "category") == [("none_known",)]
    starts = [e["code"] for e in read["Encounter/emerg"] if e["kind"] == "encounter_start"]
    assert starts == ["emergency", "inpatient"]
    assert said("MedicationRequest/medrx0302", "code")[0] == ("azithromycin|oral",)
    assert said("MedicationRequest/medrx0319", "code")[0] == ("piperacillin+tazobactam|injection",)
    assert said("MedicationAdministration/medadmin0301", "value", "unit") == [(500, "mg")]
    assert said("NutritionOrder/renaldiet", "category") == [("diet",)]
    retracted = [
        "Observation/blood-pressure-cancel",
        "Observation/f202",
        "MedicationAdministration/medadminexample03",
        "ServiceRequest/do-not-turn",
        "Procedure/ambulation",
    ]
    assert read.keys().isdisjoint(retracted)


def resources_in(file):
    if file.suffix == ".ndjson":
        return [json.loads(line) for line in file.read_text().splitlines()]
    return [entry["resource"] for entry in json.loads(file.read_text())["entry"]]


def check_reading(resource, events):
    """Returns whether this is a resource that must give events."""
    kind = resource["resourceType"]
    if kind == "Observation" and "valueQuantity" in resource:
        (event,) = events
        assert event["code"] == f"loinc:{resource['code']['coding'][0]['code']}"
        assert event["value"] in (None, pytest.approx(resource["valueQuantity"]["value"]))
        assert (event["value"] is None) == bool(event["note"])
        stamp = resource["issued"]
    elif kind == "Observation" and "valueQuantity" in resource.get("component", [{}])[0]:
        assert len(events) == len(resource["component"])
        stamp = resource["issued"]
    elif kind in ("Condition", "Procedure"):
        assert events[0]["code"].endswith(resource["code"]["coding"][0]["code"])
        started = resource.get("performedPeriod", {}).get("start")
        stamp = resource.get("recordedDate") or started or resource["performedDateTime"]
    elif kind == "MedicationRequest":
        assert events[0]["kind"] in ("medication_order", "home_medication")
        assert not events[0]["code"].startswith("unnamed")
        stamp = resource["authoredOn"]
    elif kind == "AllergyIntolerance":
        stamp = resource["recordedDate"]
    elif kind == "Encounter" and resource["class"]["code"] in ("IMP", "EMER"):
        assert (events[0]["kind"], events[-1]["kind"]) == ("encounter_start", "encounter_end")
        stamp = resource["period"]["start"]
    else:
        return False
    assert datetime.fromisoformat(events[0]["known_at"]) == datetime.fromisoformat(stamp)
    return True


def test_every_synthea_fact_is_read_as_its_file_gives_it(start_service, reference_data):
    service, resources = start_service(), []
    for file in sorted((reference_data / "samples/synthea").rglob("*.*json")):
        send(service, file.read_bytes())
        resources += resources_in(file)
    patients = [r["id"] for r in resources if r["resourceType"] == "Patient"]
    read = by_source(event for patient in patients for event in service.events(patient, at=FAR))
    checked = Counter(
        r["resourceType"]
        for r in resources
        if check_reading(r, read.get(f"{r['resourceType']}/{r['id']}", []))
    )
    assert len(checked) == 6
    assert checked.total() == 796
