"""A hook call, as a CDS client sends it."""

import re
from datetime import datetime
from typing import Annotated, Any

import msgspec

from app.errors import InvalidInput
from app.fhir.decoding import NULL, decode
from app.fhir.elements import ID_PATTERN, Element
from app.fhir.references import name_in_url
from app.storage.cards import is_console
from app.tasks.advice import Hook
from app.timeline.clock import from_datetime

_EPIC_TRIGGER = "com.epic.cdshooks.request.bpa-trigger-action"
_EPIC_HOOKS = {"26": Hook.ENCOUNTER_START, "27": Hook.ENCOUNTER_DISCHARGE}
_ID = re.compile(ID_PATTERN)

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1024, pattern=r"^[^\x00]*$")]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]


class Context(Element):
    patient_id: Text
    user_id: Text
    encounter_id: str = ""
    selections: list[str] = []
    draft_orders: msgspec.Raw = msgspec.field(default_factory=lambda: NULL)


class Authorization(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[\x21-\x7e]+$(?!\n)")]

    def __repr__(self) -> str:
        return "Authorization(…)"


class HookExtension(msgspec.Struct):
    at: Instant | None = msgspec.field(default=None, name="wardcast.at")
    epic_trigger: Any = msgspec.field(default=None, name=_EPIC_TRIGGER)


class HookRequest(Element):
    """A CDS Hooks 2.0 call."""

    hook: Hook
    hook_instance: Text
    context: Context
    prefetch: dict[str, msgspec.Raw] = {}
    fhir_server: str = ""
    fhir_authorization: Authorization | None = None
    extension: HookExtension = msgspec.field(default_factory=HookExtension)

    @property
    def occasion(self) -> Hook:
        """Epic has no encounter hooks, and marks a patient-view as one instead."""
        if self.hook is not Hook.PATIENT_VIEW:
            return self.hook
        return _EPIC_HOOKS.get(str(self.extension.epic_trigger), self.hook)

    @property
    def from_console(self) -> bool:
        return is_console(self.context.user_id)

    @property
    def at(self) -> float | None:
        at = self.extension.at
        return None if at is None else from_datetime(at)

    @property
    def patient_id(self) -> str:
        given = self.context.patient_id
        return (name_in_url(given) or given).removeprefix("Patient/")


def read_hook_request(body: bytes, service: Hook | None) -> HookRequest:
    request = decode(body, HookRequest, "")
    if service not in (None, request.hook):
        raise InvalidInput(f"hook: this service answers {service}, not {request.hook}")
    if not _ID.fullmatch(request.patient_id):
        raise InvalidInput("context.patientId: expected an id, bare or as Patient/id")
    if request.fhir_authorization and not request.fhir_server:
        raise InvalidInput("fhirServer: this field is required with fhirAuthorization")
    return request
