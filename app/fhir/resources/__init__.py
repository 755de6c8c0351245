"""The FHIR resources that Wardcast reads. They are also the list of what it stores."""

from app.fhir.resources.administrative import Encounter, Location, Patient
from app.fhir.resources.base import Fact, Resource
from app.fhir.resources.clinical import (
    AllergyIntolerance,
    Condition,
    NutritionOrder,
    Procedure,
    RequestGroup,
    ServiceRequest,
)
from app.fhir.resources.medications import (
    Medication,
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
    MedicationStatement,
)
from app.fhir.resources.notes import DocumentReference
from app.fhir.resources.observation import DiagnosticReport, Observation

__all__ = ["RESOURCE_TYPES", "Fact", "Resource"]

RESOURCE_TYPES: dict[str, type[Resource]] = {
    resource_type.__name__: resource_type
    for resource_type in (
        AllergyIntolerance,
        Condition,
        DiagnosticReport,
        DocumentReference,
        Encounter,
        Location,
        Medication,
        MedicationAdministration,
        MedicationDispense,
        MedicationRequest,
        MedicationStatement,
        NutritionOrder,
        Observation,
        Patient,
        Procedure,
        RequestGroup,
        ServiceRequest,
    )
}
