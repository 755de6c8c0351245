"""Allergies to events: one for each ingredient or class that a record names.

One that is told only in a note or as a diagnosis is a `reading`, which models do not see.
"""

from collections.abc import Iterator

from app.fhir.reactions import word_among
from app.fhir.record import Known, Record
from app.fhir.resources.clinical import AllergyIntolerance, Condition
from app.terminology.codes import Coded
from app.terminology.drugs import Allergens
from app.terminology.drugs.allergy_notes import NotedAllergen, allergens_noted, classes_diagnosed
from app.terminology.icd import is_icd_diagnosis
from app.timeline.clock import ALWAYS, UNDATED
from app.timeline.details import AllergyDetails, ReactionClass
from app.timeline.events import AllergyMatch, Event, Kind

_NOT_DRUGS = {"food", "environment"}


def read_allergy(allergy: AllergyIntolerance, record: Record) -> Iterator[Event]:
    if allergy.resolved:
        return
    # An allergy precedes the stay that records it, so an undated one counts at every time.
    known = record.known(allergy, allergy.recorded_date)
    known_at = ALWAYS if known.at == UNDATED else known.at
    concepts = [c for c in (allergy.code, *(r.substance for r in allergy.reaction)) if c]
    codings = tuple(coding for concept in concepts for coding in concept.coding)
    names = tuple(name for concept in concepts for name in concept.names)
    display = next(iter([*names, *(coding.code for coding in codings)]), "unnamed substance")
    found = record.site.lexicon.allergens(codings, names)
    matches = [(name, AllergyMatch.INGREDIENT) for name in found.ingredients]
    matches += [(name, AllergyMatch.CLASS) for name in found.classes]
    if found.incomplete or not matches:
        matches.append((display.lower(), _other_match(allergy, found)))
    tolerates, taken_for, substances = (
        tuple(sorted(each)) for each in (found.tolerated, found.taken_for, found.substances)
    )
    details = AllergyDetails(_reactions(allergy, found), tolerates, taken_for, substances)
    for code, match in matches:
        yield Event(
            known_at, Kind.ALLERGY, code, allergy.key, display,
            category=match.value, vague=known.vague, allergy=details,
        )  # fmt: skip
    members_of = record.site.lexicon.members_of
    for noted in allergy.noted:
        # "Rash after an antibiotic", on the record of amoxicillin, is about amoxicillin.
        own = members_of(found.ingredients | found.classes)
        if not (own and own <= members_of(frozenset([noted.name]))):
            yield _reading(noted, allergy.key, Known(known_at, known.vague))


def diagnosed_allergies(
    condition: Condition, coded: Coded, known: Known, record: Record
) -> Iterator[Event]:
    """Those of a diagnosis such as Z88.0, or "Penicillin allergy" on the problem list."""
    found = [NotedAllergen(name, is_class=True) for name in classes_diagnosed(coded.code)]
    if "allergy" in coded.display.lower() and not is_icd_diagnosis(coded.code):
        found += allergens_noted(coded.display, record.site.lexicon.allergens_in)
    known = Known(ALWAYS, True) if known.at == UNDATED else known
    for noted in () if not found or condition.resolved else found:
        yield _reading(noted, condition.key, known, diagnosed=True)


def _reading(noted: NotedAllergen, source: str, known: Known, *, diagnosed: bool = False) -> Event:
    match = AllergyMatch.CLASS if noted.is_class else AllergyMatch.INGREDIENT
    details = AllergyDetails(noted.reactions or (ReactionClass.UNKNOWN,), diagnosed=diagnosed)
    return Event(
        known.at, Kind.READING, noted.name, source, f"Allergy to {noted.name}",
        category=match.value, vague=known.vague, allergy=details,
    )  # fmt: skip


def _other_match(allergy: AllergyIntolerance, found: Allergens) -> AllergyMatch:
    if found.incomplete or found.taken_for:
        return AllergyMatch.UNMAPPED
    categories = {allergy.category} if isinstance(allergy.category, str) else set(allergy.category)
    is_no_drug = bool(categories) and categories <= _NOT_DRUGS
    if found.none_known:
        # "No known allergies" filed under food says nothing of drugs.
        return AllergyMatch.DENIED if is_no_drug else AllergyMatch.NONE_KNOWN
    if found.denied:
        return AllergyMatch.DENIED
    if found.non_drug or is_no_drug:
        return AllergyMatch.NON_DRUG
    return AllergyMatch.NOT_ASKED if found.not_asked else AllergyMatch.UNMAPPED


def _reactions(allergy: AllergyIntolerance, found: Allergens) -> tuple[ReactionClass, ...]:
    """The reaction decides. Type and criticality stand in for it, or make it graver."""
    classes = allergy.reaction_classes | found.reactions
    grades = {reaction.grade for reaction in allergy.reaction} | {allergy.risk}
    if not classes and word_among(allergy.type, ("allergy", "intolerance")) == "intolerance":
        classes = {ReactionClass.INTOLERANCE}
    elif not classes and grades & {"low", "mild"}:
        classes = {ReactionClass.MILD}
    read = classes - {ReactionClass.UNREAD}
    is_slight = read <= {ReactionClass.INTOLERANCE, ReactionClass.MILD}
    may_be_more = read != classes and read == {ReactionClass.INTOLERANCE}
    if not read or may_be_more or (is_slight and grades & {"high", "severe"}):
        classes.add(ReactionClass.UNKNOWN)
    return tuple(each for each in ReactionClass if each in classes)
