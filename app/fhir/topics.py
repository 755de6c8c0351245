"""What a resource is about, to tell a new version of it from another resource with its id."""

from collections.abc import Iterable

from app.fhir.elements import Concept
from app.fhir.entries import contained_in
from app.fhir.resources import Fact, Resource
from app.fhir.resources.base import target_of
from app.fhir.resources.clinical import (
    AllergyIntolerance,
    Assertion,
    Procedure,
    Request,
    ServiceRequest,
)
from app.fhir.resources.medications import (
    DrugFact,
    Medication,
    MedicationAdministration,
    MedicationDispense,
    MedicationRequest,
)
from app.fhir.resources.observation import Observation, Panel
from app.fhir.times import FhirTime

_Coded = Assertion | Procedure | ServiceRequest | Observation | Medication


def are_different_facts(one: Resource, other: Resource) -> bool:
    """Whether to write `one` over `other` would lose a fact, rather than bring it up to date."""
    return not other.retracted and (_topics_differ(one, other) or _are_separate_events(one, other))


def _topics_differ(one: Resource, other: Resource) -> bool:
    """Whether both say which substance, test, drug or diagnosis they are about, and disagree."""
    mine, theirs = _topic(one), _topic(other)
    if mine and theirs and mine.isdisjoint(theirs):
        return True
    # A general code, such as "drug allergy", leaves it to the reactions to name the substance.
    mine, theirs = _substances(one), _substances(other)
    return bool(mine and theirs) and mine.isdisjoint(theirs)


def _are_separate_events(one: Resource, other: Resource) -> bool:
    """Two results or doses at different times. With a new status, a new time is a correction."""
    if not (isinstance(one, Panel | MedicationAdministration) and isinstance(other, Fact)):
        return False
    times = {time_of(one), time_of(other)}
    is_correction = one.status != other.status or one.status in ("amended", "corrected")
    return len(times) == 2 and None not in times and not is_correction


def time_of(resource: Resource) -> float | None:
    """When it was drawn, given or ordered. None for what a patient simply has, as an allergy."""
    time: FhirTime | None = None
    if isinstance(resource, Panel):
        time = resource.effective
    elif isinstance(resource, MedicationAdministration):
        period = resource.effective_period
        time = resource.effective_date_time or (period.start if period else None)
    elif isinstance(resource, Procedure):
        period = resource.performed_period
        time = resource.performed_date_time or (period.start if period else None)
    elif isinstance(resource, MedicationDispense):
        time = resource.when_prepared or resource.when_handed_over
    elif isinstance(resource, MedicationRequest | Request):
        time = resource.authored_on
    return time.earliest() if time else None


def have_one_topic(one: Resource, other: Resource) -> bool:
    mine, theirs = _topic(one) | _substances(one), _topic(other) | _substances(other)
    return not (mine.isdisjoint(theirs) or _topics_differ(one, other))


def _topic(resource: Resource) -> set[str]:
    concepts = [resource.code] if isinstance(resource, _Coded) else []
    if isinstance(resource, Panel):
        concepts += [member.code for member in resource.members]
    if not isinstance(resource, DrugFact):
        return _terms(concepts)
    terms = _terms([resource.medication_codeable_concept])
    terms |= {resource.drug_name.casefold(), target_of(resource.medication_reference)}
    # A contained Medication's id means nothing outside its holder.
    terms = {term for term in terms if term and not term.startswith("#")}
    return terms.union(*map(_topic, contained_in(resource)))


def _substances(resource: Resource) -> set[str]:
    reactions = resource.reaction if isinstance(resource, AllergyIntolerance) else []
    return _terms(reaction.substance for reaction in reactions)


def _terms(concepts: Iterable[Concept | None]) -> set[str]:
    return {term.casefold() for each in concepts if each for term in (*each.codes, *each.names)}
