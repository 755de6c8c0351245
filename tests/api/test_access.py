import gzip
import re

import pytest

from app.storage.scopes import Scope

OPEN = {"/health/live", "/health/ready"}


def operations(service):
    return [
        (
            method.upper(),
            re.sub("[{}]", "", path.replace("{resource_type}", "Patient"))
            + "?identifier=1" * path.endswith("{resource_type}"),
        )
        for path, methods in service.app.openapi()["paths"].items()
        for method in methods
    ]


def needed_scope(method, path):
    if path.startswith("/fhir"):
        return Scope.INGEST
    if path.startswith("/admin") or method == "DELETE":
        return Scope.ADMIN
    return None if path in ("/model", "/metrics") else Scope.PREDICT


@pytest.mark.parametrize("credential", ["", "Bearer ", "Bearer wc_unknown", "Basic dXNlcjpwYXNz"])
def test_every_route_but_the_probes_needs_a_key(service, credential):
    for method, path in operations(service):
        reply = service.http.request(method, path, headers={"Authorization": credential})
        assert reply.status_code == (200 if path in OPEN else 401), path


@pytest.mark.parametrize("scope", [Scope.INGEST, Scope.PREDICT])
def test_a_key_reaches_only_the_routes_of_its_scope(service, scope):
    key = service.key(scope)
    for method, path in operations(service):
        allowed = path in OPEN or needed_scope(method, path) in (scope, None)
        status = service.http.request(method, path, headers=key).status_code
        assert (status not in (401, 403)) is allowed, path


def test_errors_are_outcomes_under_fhir_and_hooks_and_problems_elsewhere(service):
    for path, status in (
        ("/fhir", 400),
        ("/cds-services/order-sign", 400),
        ("/cds-services/x", 404),
    ):
        reply = service.http.post(path, content=b"{")
        assert (reply.status_code, reply.json()["resourceType"]) == (status, "OperationOutcome")
    for path, status in (("/predict/medications", 400), ("/admin/model", 400), ("/model", 405)):
        reply = service.http.post(path, content=b"{")
        assert (reply.status_code, reply.json()["status"]) == (status, status)


def test_a_body_past_the_limit_is_refused_also_when_zipped_or_chunked(start_service):
    service, large = start_service(max_body_mb=1), b" " * (2**20 + 1)
    for path in ("/fhir", "/predict/medications", "/cds-services/order-sign"):
        replies = [
            service.http.post(path, content=large),
            service.http.post(path, content=iter([large])),
            service.http.post(
                path, content=gzip.compress(large), headers={"Content-Encoding": "gzip"}
            ),
        ]
        assert [reply.status_code for reply in replies] == [413] * 3


def test_deep_nesting_is_refused_on_every_route_with_a_body(service):
    deep = b'{"resourceType": "Patient", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}"
    for method, path in operations(service):
        if method in ("POST", "PUT"):
            reply = service.http.request(method, path, content=deep)
            assert (reply.status_code, "nested" in reply.text) == (422, True), path


def test_too_many_drafts_are_refused(service, chart):
    request = chart.hook("order-sign", [chart.draft("senna") for _ in range(501)])
    assert service.http.post("/cds-services/order-sign", json=request).status_code == 413


def test_one_key_past_its_rate_does_not_hold_up_another(start_service):
    service = start_service(rate_limit=1)
    other = service.key(Scope.PREDICT)
    replies = [service.http.get("/cds-services") for _ in range(20)]
    refused = [reply for reply in replies if reply.status_code == 429]
    assert replies[0].status_code == 200
    assert refused[0].headers["retry-after"] == "1"
    assert service.http.get("/cds-services", headers=other).status_code == 200


def test_a_body_that_is_not_json_is_400_on_every_route_that_reads_one(service):
    for method, path in operations(service):
        if method in ("POST", "PUT") and not path.endswith("/rollback"):
            assert service.http.request(method, path, content=b"{").status_code == 400, path


def test_a_misspelt_model_choice_is_not_taken_for_a_reload(service):
    reply = service.http.post("/admin/model", json={"model": "starter"})
    assert (reply.status_code, reply.json()["detail"][:6]) == (422, "model:")
