import json
from dataclasses import make_dataclass

import pytest
import schemathesis
from fastapi import FastAPI
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from app.api.routing import guarded_router
from app.api.spec import describe_api, documented
from tests.support.charts import Chart
from tests.support.openapi import SPEC, current_spec

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
PUBLISHED = json.loads(SPEC.read_text("utf-8"))
OPERATIONS = [(method, path) for path, methods in PUBLISHED["paths"].items() for method in methods]


def test_the_published_spec_is_current():
    assert json.loads(json.dumps(current_spec())) == PUBLISHED, "Run: make openapi"


def test_the_spec_is_valid_openapi():
    schemathesis.openapi.from_dict(PUBLISHED).validate()


def test_a_renal_driver_is_described_with_its_value_and_its_words():
    schemas = PUBLISHED["components"]["schemas"]
    driver = schemas["DoseRisk"]["properties"]["drivers"]["items"]["$ref"].rpartition("/")[2]
    assert {"value", "in_words"} <= schemas[driver]["properties"].keys()


def test_two_classes_of_one_name_are_refused():
    app, router = FastAPI(), guarded_router(None, "Trial")
    for field in ("effect", "value"):
        driver = make_dataclass("Driver", [(field, float)])
        router.get(f"/{field}", **documented(gives=[driver]))(lambda: None)
    app.router.routes.extend(router.routes)
    with pytest.raises(ValueError, match="named Driver"):
        describe_api(app)


def aim_at(case, patient_id):
    """Random ids find nobody, which would leave the scoring code untried."""
    if "patient_id" in (case.path_parameters or {}):
        case.path_parameters["patient_id"] = patient_id
    if isinstance(case.body, dict) and "patient_id" in case.body:
        case.body["patient_id"] = patient_id
    if isinstance(case.body, dict) and isinstance(case.body.get("context"), dict):
        case.body["context"]["patientId"] = patient_id
        case.body["hook"] = case.path.partition("/cds-services/")[2] or "order-select"


@pytest.mark.slow
@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_generated_requests_get_documented_answers_and_no_server_error(start_service, method, path):
    service, chart = start_service(), Chart()
    chart.creatinine(2.4)
    chart.order("gabapentin", 2, 600, "TID")
    service.feed(chart)
    operation = schemathesis.openapi.from_dict(PUBLISHED)[path][method]
    cases = st.one_of(*(operation.as_strategy(generation_mode=m) for m in modes_of(operation)))

    @settings(max_examples=40, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(case=cases, aimed=st.booleans())
    def send(case, aimed):
        if aimed:
            aim_at(case, chart.id)
        sent = case.as_transport_kwargs(base_url="http://testserver")
        body = json.dumps(sent["json"]) if "json" in sent else sent.get("data")
        content = body if isinstance(body, str | bytes) else None
        query = {name: str(value) for name, value in (sent.get("params") or {}).items()}
        reply = service.http.request(method, sent["url"], params=query, content=content)
        case.validate_response(reply, checks=CHECKS)

    send()


def modes_of(operation):
    takes_input = operation.body or operation.query or operation.path_parameters
    modes = schemathesis.GenerationMode
    return list(modes) if takes_input else [modes.POSITIVE]
