"""The parts of a record that a hook call can use, and the query for each."""

import re
from dataclasses import dataclass

# Not medical history, nor the doses given, dispensed or taken at home.
_MEDICATION_ORDERS = r"^(?!.*(admin|dispens|statement|home|hist)).*med(?!ical)"


@dataclass(frozen=True)
class Need:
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


NEEDS = (
    Need(
        "allergies", "AllergyIntolerance", "?patient={}", "allergies", "allerg", must_be_whole=True
    ),
    Need(
        "medications", "MedicationRequest", "?patient={}&_include=MedicationRequest:medication",
        "medication orders", _MEDICATION_ORDERS, must_be_whole=True,
    ),
    Need("encounters", "Encounter", "?patient={}", "encounters", "encounter|visit"),
    Need(
        "observations", "Observation",
        "?patient={}&category=laboratory,vital-signs&_sort=-date&_count=200",
        "results and vital signs", "obs|lab|vital|result",
    ),
    Need("conditions", "Condition", "?patient={}", "diagnoses", "condition|problem", False),
    Need("procedures", "Procedure", "?patient={}", "procedures", "procedure", False),
    Need("orders", "ServiceRequest", "?patient={}", "other orders", "service|^orders$", False),
    Need("patient", "Patient", "/{}", "age and sex", "patient"),
)  # fmt: skip
NEED_FOR_TYPE = {need.resource_type: need for need in NEEDS}


def need_for_key(key: str) -> Need | None:
    return next((need for need in NEEDS if re.search(need.key_pattern, key.lower())), None)
