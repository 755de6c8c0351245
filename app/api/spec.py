"""The OpenAPI description, also of the routes that read their own bodies."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.api.problems import FHIR_JSON, PROBLEM_JSON, Problem, speaks_fhir
from app.errors import InvalidInput, MalformedJson, explain

Model = TypeVar("Model", bound=BaseModel)

_REFERENCE = "#/components/schemas/{model}"
_OPEN_PATHS = ("/health/live", "/health/ready")
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "An API key or, on hook calls, the EHR's JWT.",
}
FHIR_RESOURCE = {
    "type": "object",
    "required": ["resourceType"],
    "properties": {"resourceType": {"type": "string"}},
    "description": "A FHIR R4 resource.",
}
# Schemas are slow to make, so routes only name their bodies here until the spec is asked for.
_bodies: list[tuple[Sequence[Any], Sequence[Any], str]] = []


def parse(body: bytes, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        malformed = error.errors()[0]["type"] == "json_invalid"
        raise (MalformedJson if malformed else InvalidInput)(explain(error.errors())) from None


def documented(
    takes: Sequence[Any] = (), gives: Sequence[Any] = (), media_type: str = "application/json"
) -> dict[str, Any]:
    """Route options that describe bodies by pydantic model, dataclass, struct or plain schema."""
    _bodies.append((takes, gives, media_type))
    return {"openapi_extra": {"x-bodies": len(_bodies) - 1}}


def describe_api(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas = _Schemas()
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            _complete(operation, path, schemas)
    found = schemas.by_name | spec["components"]["schemas"]
    spec["components"] = {
        "schemas": {name: found[name] for name in sorted(found) if "ValidationError" not in name},
        "securitySchemes": {"bearer": _BEARER},
    }
    return spec


class _Schemas:
    def __init__(self) -> None:
        self.by_name: dict[str, Any] = {}

    def content(self, kinds: Sequence[Any], media_type: str) -> dict[str, Any]:
        schemas = list(map(self._schema_of, kinds))
        return {media_type: {"schema": schemas[0] if len(schemas) == 1 else {"anyOf": schemas}}}

    def _schema_of(self, kind: Any) -> dict[str, Any]:
        if isinstance(kind, dict):
            return kind
        if issubclass(kind, msgspec.Struct):
            template = _REFERENCE.format(model="Cds{name}")
            _, definitions = msgspec.json.schema_components([kind], ref_template=template)
            self.by_name |= {f"Cds{name}": schema for name, schema in definitions.items()}
            return {"$ref": template.format(name=kind.__name__)}
        schema = TypeAdapter(kind).json_schema(
            ref_template=_REFERENCE,
            mode="validation" if issubclass(kind, BaseModel) else "serialization",
        )
        self.by_name |= schema.pop("$defs", {}) | {kind.__name__: schema}
        return {"$ref": _REFERENCE.format(model=kind.__name__)}


def _complete(operation: dict[str, Any], path: str, schemas: _Schemas) -> None:
    responses = operation["responses"]
    if "x-bodies" in operation:
        takes, gives, media_type = _bodies[operation.pop("x-bodies")]
        if takes:
            content = schemas.content(takes, media_type)
            operation["requestBody"] = {"required": True, "content": content}
        if gives:
            responses["200"]["content"] = schemas.content(gives, media_type)
    kind, media_type = (FHIR_RESOURCE, FHIR_JSON) if speaks_fhir(path) else (Problem, PROBLEM_JSON)
    failure = schemas.content([kind], media_type)
    responses.pop("422", None)
    responses["4XX"] = {"description": "Refused, with the cause", "content": failure}
    responses["503"] = {"description": "Try again after Retry-After", "content": failure}
    if path not in _OPEN_PATHS:
        operation["security"] = [{"bearer": []}]
