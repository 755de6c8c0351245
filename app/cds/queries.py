"""The parts of a record that a hook call can use, and the query for each."""

import re
from dataclasses import dataclass

# Not medical history, nor the doses given, dispensed or taken at home.
_MEDICATION_ORDERS = r"^(?!.*(admin|dispens|statement|home|hist)).*med(?!ical)"


@dataclass(frozen=True)
class PrefetchQuery:
    key: str
    resource_type: str
    query: str
    label: str
    key_pattern: str
    """For telling what an empty result was a result of, under a key that is not ours."""
    essential: bool = True
    """An answer without it says so."""
    must_be_whole: bool = False
    """Even for a patient in the store, a part of it is no use."""

    @property
    def template(self) -> str:
        return self.url("{{context.patientId}}")

    def url(self, patient_id: str) -> str:
        return self.resource_type + self.query.format(patient_id)


PREFETCH_QUERIES = (
    PrefetchQuery(
        "allergies", "AllergyIntolerance", "?patient={}", "allergies", "allerg", must_be_whole=True
    ),
    PrefetchQuery(
        "medications",
        "MedicationRequest",
        "?patient={}&_include=MedicationRequest:medication",
        "medication orders",
        _MEDICATION_ORDERS,
        must_be_whole=True,
    ),
    PrefetchQuery("encounters", "Encounter", "?patient={}", "encounters", "encounter|visit"),
    PrefetchQuery(
        "observations",
        "Observation",
        "?patient={}&category=laboratory,vital-signs&_sort=-date&_count=200",
        "results and vital signs",
        "obs|lab|vital|result",
    ),
    PrefetchQuery(
        "conditions", "Condition", "?patient={}", "diagnoses", "condition|problem", False
    ),
    PrefetchQuery("procedures", "Procedure", "?patient={}", "procedures", "procedure", False),
    PrefetchQuery(
        "orders", "ServiceRequest", "?patient={}", "other orders", "service|^orders$", False
    ),
    PrefetchQuery("patient", "Patient", "/{}", "age and sex", "patient"),
)
QUERY_FOR_TYPE = {query.resource_type: query for query in PREFETCH_QUERIES}


def query_for_key(key: str) -> PrefetchQuery | None:
    return next(
        (query for query in PREFETCH_QUERIES if re.search(query.key_pattern, key.lower())), None
    )
