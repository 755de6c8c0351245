"""Sending FHIR as senders do. Every reply is checked against R4B."""

import json

from app.fhir.parsing import ParsedBatch
from app.fhir.payloads import take_body
from app.fhir.readers import read_events
from app.fhir.record import Record
from app.site import Site
from tests.support.conformance import assert_valid_fhir

MRN = "http://hospital.example/mrn"


def send(service, body, method="POST", path="/fhir", status=200, **headers):
    content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    response = service.http.request(method, path, content=content, headers=headers)
    assert response.status_code == status, response.text
    assert response.headers["content-type"].startswith("application/fhir+json")
    assert_valid_fhir(response.json())
    return response.json()


def refusal(service, body, status=422, **options):
    return said(send(service, body, status=status, **options))


def said(outcome):
    return "; ".join(issue["diagnostics"] for issue in outcome["issue"])


def key(resource):
    return f"{resource['resourceType']}/{resource['id']}"


def put(service, resource):
    return send(service, resource, "PUT", f"/fhir/{key(resource)}")


def delete(service, resource):
    return send(service, None, "DELETE", f"/fhir/{key(resource)}")


def entry(resource=None, method="POST", url=None, full_url=None, **request):
    made = {"request": {"method": method, "url": url or resource["resourceType"], **request}}
    return made | {n: v for n, v in {"resource": resource, "fullUrl": full_url}.items() if v}


def envelope(kind, *entries):
    return {"resourceType": "Bundle", "type": kind, "entry": list(entries)}


def without(resource, *fields):
    return {name: value for name, value in resource.items() if name not in fields}


def ndjson(resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources).encode()


def events_in(resources):
    """Read as the service would, with no store between."""
    parsed = ParsedBatch(Site())
    take_body(ndjson(resources), parsed)
    return read_events(Record([entry.resource for entry in parsed.entries], parsed.site))


def with_mrn(chart):
    chart.patient["identifier"] = [{"system": MRN, "value": f"mrn-{chart.id}"}]
    return chart.patient["identifier"][0]


def values(service, chart, **params):
    return [event["value"] for event in service.events(chart, "result", **params)]


def drugs(service, chart):
    return [event["code"] for event in service.events(chart, "medication_order")]


def is_unknown(service, chart):
    return service.http.get(f"/patients/{chart.id}/timeline").status_code == 404


def egfr(service, chart):
    """From encoded state, where the timeline comes straight from the store."""
    return (service.get(f"/patients/{chart.id}/dose-risk")["kidney"] or {}).get("egfr")
