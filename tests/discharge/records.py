"""FHIR for an infant, and reading it as the service does."""

import base64
import json

from app.fhir.parsing import ParsedBatch
from app.fhir.payloads import take_body
from app.fhir.readers import read_events
from app.fhir.record import Record
from tests.support.charts import bundle


def note(text, **fields):
    data = base64.b64encode(text.encode()).decode()
    return {"status": "current", "content": [attachment(data)], **fields}


def attachment(data, content_type="text/plain"):
    return {"attachment": {"contentType": content_type, "data": data}}


def taken(resources, site):
    intake = ParsedBatch(site)
    take_body(json.dumps(bundle(resources)).encode(), intake)
    return intake


def events_of(resources, site):
    intake = taken(resources, site)
    assert intake.problems == []
    return read_events(Record([entry.resource for entry in intake.entries], site))
