"""The parts of a record that a hook call can use, and the FHIR query for each."""

import re
from dataclasses import dataclass

from app.timeline.clock import DAY, to_datetime

# Not medical history, nor the doses given, dispensed or taken at home.
_MEDICATION_ORDERS = r"^(?!.*(admin|dispens|statement|home|hist)).*med(?!ical)"
_NEWEST_FIRST = "&_sort=-date&_count=200"
_RECENT_DAYS = {"laboratory": 7, "vital-signs": 1}


@dataclass(frozen=True)
class PrefetchQuery:
    """One prefetch template of the discovery document."""

    key: str
    resource_type: str
    search: str
    label: str
    key_pattern: str
    """For telling what an empty result was a result of, under a key that is not ours."""
    essential: bool = False
    """When it was not supplied for a patient who is not stored, a card says so."""
    must_be_whole: bool = False
    """Even for a patient in the store, a part of it is no use."""
    refreshed: bool = False
    """It is read again for a stored patient, unless a live feed carries it."""
    for_safety: bool = True
    """The safety checks read it, and not just the models."""

    @property
    def template(self) -> str:
        return self.url("{{context.patientId}}")

    def url(self, patient_id: str) -> str:
        return self.resource_type + self.search.format(patient_id)

    def refresh_urls(self, patient_id: str, time: float) -> list[str]:
        """For a stored patient. Results are asked for apart, lest vital signs crowd them out."""
        if self.resource_type != "Observation":
            return [self.url(patient_id)]
        return [
            f"Observation?patient={patient_id}&category={category}"
            f"&date=ge{to_datetime(time - days * DAY):%Y-%m-%dT%H:%M:%SZ}{_NEWEST_FIRST}"
            for category, days in _RECENT_DAYS.items()
        ]


PREFETCH_QUERIES = (
    PrefetchQuery(
        "allergies", "AllergyIntolerance", "?patient={}", "allergies", "allerg",
        essential=True, must_be_whole=True, refreshed=True,
    ),
    PrefetchQuery(
        "medications", "MedicationRequest", "?patient={}&_include=MedicationRequest:medication",
        "medication orders", _MEDICATION_ORDERS, essential=True, must_be_whole=True, refreshed=True,
    ),
    PrefetchQuery(
        "encounters", "Encounter", "?patient={}", "encounters", "encounter|visit", essential=True
    ),
    PrefetchQuery(
        "observations", "Observation",
        "?patient={}&category=laboratory,vital-signs" + _NEWEST_FIRST,
        "results and vital signs", "obs|lab|vital|result", essential=True, refreshed=True,
    ),
    PrefetchQuery(
        "conditions", "Condition", "?patient={}", "diagnoses", "condition|problem|diagnos(?!tic)",
        essential=True, must_be_whole=True, refreshed=True,
    ),
    PrefetchQuery(
        "homeMedications", "MedicationStatement", "?patient={}", "home medicines",
        "home|statement", must_be_whole=True, refreshed=True,
    ),
    PrefetchQuery("procedures", "Procedure", "?patient={}", "procedures", "procedure"),
    PrefetchQuery(
        "orders", "ServiceRequest", "?patient={}", "other orders", "service|^orders$",
        for_safety=False,
    ),
    PrefetchQuery(
        "patient", "Patient", "/{}", "age and sex", "patient", essential=True, refreshed=True
    ),
)  # fmt: skip
QUERY_FOR_TYPE = {query.resource_type: query for query in PREFETCH_QUERIES}


def query_for_key(key: str) -> PrefetchQuery | None:
    return next((q for q in PREFETCH_QUERIES if re.search(q.key_pattern, key.lower())), None)


@dataclass(frozen=True)
class MissingPrefetch:
    """A part of the record that could not be had whole, and why."""

    query: PrefetchQuery | None
    cause: str
    next_url: str = ""
    """Where the rest is."""

    @property
    def label(self) -> str:
        return self.query.label if self.query else "part of the record"

    def __str__(self) -> str:
        return f"{self.label.capitalize()}: {self.cause}."
