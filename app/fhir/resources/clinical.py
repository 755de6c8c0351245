"""Diagnoses, allergies, procedures, and orders other than for drugs."""

from typing import Literal

import msgspec

from app.fhir.elements import Concept, Concepts, Element, Period, Reference
from app.fhir.resources.base import Fact
from app.fhir.times import FhirTime

RequestStatus = Literal[
    "", "draft", "active", "on-hold", "revoked", "completed", "entered-in-error", "unknown",
    "cancelled",
]  # fmt: skip


def _status_words(status: Concept | str | None) -> set[str]:
    words = [*status.codes, status.text] if isinstance(status, Concept) else [status or ""]
    return {word.lower().replace(" ", "-") for word in words}


class Assertion(Fact):
    code: Concept | None = None
    clinical_status: Concept | str | None = None
    verification_status: Concept | str | None = None
    onset_date_time: FhirTime | None = None
    recorded_date: FhirTime | None = None

    @property
    def retracted(self) -> bool:
        return bool(_status_words(self.verification_status) & {"refuted", "entered-in-error"})

    @property
    def resolved(self) -> bool:
        is_over = _status_words(self.clinical_status) & {"inactive", "resolved"}
        return bool(is_over) and self.can_clear


class Condition(Assertion):
    """A diagnosis or a problem."""

    abatement_date_time: FhirTime | None = None

    @property
    def resolved(self) -> bool:
        """With no status, an abatement says so. A relapse may have one from the time before."""
        return super().resolved if self.clinical_status else self.abatement_date_time is not None


class Reaction(Element):
    substance: Concept | None = None


class AllergyIntolerance(Assertion):
    subject: Reference | None = msgspec.field(default=None, name="patient")
    category: list[str] | str = ""
    reaction: list[Reaction] = []

    @property
    def retracted(self) -> bool:
        is_refuted = "refuted" in _status_words(self.verification_status)
        return self.can_clear if is_refuted else super().retracted

    def missing_field(self) -> str | None:
        return "patient" if self.subject is None else None


class Procedure(Fact):
    code: Concept | None = None
    performed_date_time: FhirTime | None = None
    performed_period: Period | None = None


class Request(Fact):
    status: RequestStatus = ""
    intent: str = ""
    do_not_perform: bool = False
    authored_on: FhirTime | None = None
    instantiates_canonical: list[str] = []

    @property
    def retracted(self) -> bool:
        return self.do_not_perform or super().retracted


class ServiceRequest(Request):
    category: Concepts | None = None
    code: Concept | None = None


class RequestGroup(Request):
    """The record that an order set was used."""


class OralDiet(Element):
    type: Concepts | None = None


class Supplement(Element):
    type: Concept | None = None


class EnteralFormula(Element):
    base_formula_type: Concept | None = None


class NutritionOrder(Request):
    subject: Reference | None = msgspec.field(default=None, name="patient")
    authored_on: FhirTime | None = msgspec.field(default=None, name="dateTime")
    oral_diet: OralDiet | None = None
    supplement: list[Supplement] = []
    enteral_formula: EnteralFormula | None = None

    def missing_field(self) -> str | None:
        return "patient" if self.subject is None else None
