"""The specification's and validators' own examples. No server that they name is listed."""

import json

import pytest

from tests.support.conformance import assert_conforming_cards, discovery_faults, response_faults

# Their only prefetch is in the wrapper of an older CDS Hooks.
UNREADABLE_PREFETCH = {
    f"hl7validator-request-{name}"
    for name in ("order-select-bad", "order-sign-bad-2", "patient-view-bad")
}
INVALID_REQUESTS = {
    "spec-2.0.1-request-2": "patientId",
}


@pytest.fixture
def samples(reference_data):
    def read(folder):
        files = sorted((reference_data / "samples" / folder).glob("*.json"))
        assert files
        return {file.stem: json.loads(file.read_text("utf-8-sig")) for file in files}

    return read


def test_each_request_is_answered_or_refused_for_the_right_reason(start_service, samples):
    service = start_service()
    for name, request in samples("hook-requests").items():
        if "feedback" in request:
            service.post("/cds-services/patient-view/feedback", request)
            continue
        reply = service.http.post(f"/cds-services/{request['hook']}", json=request)
        if name in INVALID_REQUESTS:
            assert (reply.status_code, INVALID_REQUESTS[name] in reply.text) == (422, True), name
        elif name in UNREADABLE_PREFETCH:
            assert (reply.status_code, "prefetch.item1" in reply.text) == (412, True), name
        elif any(request.get("prefetch", {}).values()):
            assert reply.status_code == 200, name
            assert_conforming_cards(reply.json())
            assert reply.json()["cards"], name
        else:
            assert reply.status_code == 412, name


def test_the_requests_without_a_prefetch_are_answered_once_the_patient_is_stored(
    start_service, samples
):
    service = start_service()
    for name, request in samples("hook-requests").items():
        if "hook" in request and name not in INVALID_REQUESTS:
            patient_id = request["context"]["patientId"].removeprefix("Patient/")
            service.feed({"resourceType": "Patient", "id": patient_id, "birthDate": "1950-01-01"})
            cards = service.cards(request)
            assert service.get("/admin/audit", patient_id=patient_id)["entries"], name
            assert all(card["summary"].startswith("[Demonstration]") for card in cards)


def test_the_checker_tells_the_good_responses_from_the_bad(samples):
    faults = {
        name: (discovery_faults if "services" in sample else response_faults)(sample)
        for name, sample in samples("hook-responses").items()
    }
    expected = {
        "hl7validator-response-empty-bad": "cards is missing",
        "hl7validator-response-empty2": "cards is missing",
        "hl7validator-response-empty-source": "cards[0].source.label is missing",
        "hl7validator-response-source-link": "cards[0].links.type is not absolute or smart",
        "hl7validator-response-suggestion": "cards[0].selectionBehavior is missing",
        # The specification's own example leaves out this required field.
        "spec-2.0.1-response-4": "cards[0].indicator is not info, warning or critical",
    }
    assert {name for name, found in faults.items() if found} == expected.keys()
    for name, fault in expected.items():
        assert fault in faults[name]
