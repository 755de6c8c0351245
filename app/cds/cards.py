"""Choosing the few cards that a call shows, and writing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from app.cds import markdown
from app.cds.prefetch import MissingPrefetch
from app.cds.responses import Card, Source, Suggestion
from app.cds.suggestions import SuggestionWriter
from app.fhir.references import digest
from app.models import ModelStamp
from app.safety.findings import SEVERITIES
from app.serving.requests import new_id
from app.tasks.advice import Advice, Passage
from app.tasks.task import PatientView
from app.timeline.clock import ALWAYS, DAY, HOUR, MINUTE, to_datetime
from app.timeline.coding import Coding

MOST_CARDS = 3
_FINDINGS = ("renal", "allergy")
_REASON_SYSTEM = "urn:wardcast:override-reason"
_RECORD_IS_WRONG = Coding(_REASON_SYSTEM, "record-is-wrong", "The record is wrong or out of date")
_SAFETY_REASONS = [
    Coding(_REASON_SYSTEM, "benefit-outweighs-risk", "The benefit outweighs the risk"),
    Coding(_REASON_SYSTEM, "will-monitor", "Aware, and will monitor"),
    _RECORD_IS_WRONG,
]
_SUGGESTION_REASONS = [
    Coding(_REASON_SYSTEM, "not-indicated", "Not indicated for this patient"),
    Coding(_REASON_SYSTEM, "already-addressed", "Already addressed"),
    _RECORD_IS_WRONG,
]


@dataclass(frozen=True)
class WrittenCard:
    kind: str
    card: Card
    facts: str
    suggested: dict[str, str]


def facts_digest(advice: Advice) -> str:
    return digest(repr((advice.kind, advice.severity, sorted(advice.facts))).encode())


def gap_advice(gaps: Sequence[MissingPrefetch]) -> Advice:
    labels = dict.fromkeys(gap.label for gap in gaps)
    return Advice(
        kind="unchecked",
        summary=f"Could not check {', '.join(labels)}",
        facts=[str(gap) for gap in gaps],
    )


def choose(advice: Sequence[Advice]) -> list[Advice]:
    """Safety findings, then what could not be checked, then suggestions."""
    ranked = sorted(advice, key=_rank)
    chosen, rest = ranked[:MOST_CARDS], ranked[MOST_CARDS:]
    # A finding that gets no card of its own is still said.
    if also := [each for each in rest if each.kind in _FINDINGS]:
        last = chosen[-1]
        passage = Passage("Also found", [each.summary for each in also])
        chosen[-1] = replace(last, passages=[*last.passages, passage])
    return chosen


def _rank(advice: Advice) -> tuple[int, bool, bool]:
    is_finding, is_gap = advice.kind in _FINDINGS, advice.kind == "unchecked"
    return -SEVERITIES.index(advice.severity), not is_finding, not is_gap


def about_the_record(
    patient: PatientView, gaps: Sequence[MissingPrefetch], zone: tzinfo
) -> list[Passage]:
    latest = patient.chart.latest_known_at
    if latest == ALWAYS:
        freshness = "It holds no dated entry."
    else:
        clock = f"{to_datetime(latest).astimezone(zone):%Y-%m-%d %H:%M %Z}"
        freshness = f"Latest entry {_span(patient.time - latest)} ago ({clock})."
    return [Passage("Not checked", [str(gap) for gap in gaps]), Passage("Record", [freshness])]


def write(
    advice: Advice, footer: Sequence[Passage], bundle: ModelStamp, writer: SuggestionWriter
) -> WrittenCard:
    model = advice.model or bundle
    is_demonstration = model.intended_use == "demonstration"
    offers = {new_id(): offer for offer in map(writer.offer, advice.proposals) if offer}
    suggestions = [
        Suggestion(label=offer.action.description, uuid=uuid, actions=[offer.action])
        for uuid, offer in offers.items()
    ]
    # Removing a draft and changing it exclude each other, but Epic accepts only "any".
    exclusive = len({offer.code for offer in offers.values()}) == 1 < len(offers)
    card = Card(
        uuid=new_id(),
        summary=markdown.one_line(
            ("[Demonstration] " if is_demonstration else "") + advice.summary
        ),
        indicator=advice.severity,
        source=Source(
            label="Wardcast (demonstration only)" if is_demonstration else "Wardcast",
            topic=Coding("urn:wardcast:topic", advice.kind.replace("-", ""), advice.kind),
        ),
        detail=markdown.render([*advice.passages, *footer, _provenance(advice, model)]),
        suggestions=suggestions,
        selection_behavior=("at-most-one" if exclusive else "any") if suggestions else None,
        override_reasons=_SUGGESTION_REASONS if advice.severity == "info" else _SAFETY_REASONS,
    )
    suggested = {uuid: offer.code for uuid, offer in offers.items()}
    return WrittenCard(advice.kind, card, facts_digest(advice), suggested)


def _provenance(advice: Advice, model: ModelStamp) -> Passage:
    made_by = f"Model {model.version}" if advice.model else f"Rules, with bundle {model.version}"
    simulated = ", trained on simulated patients" if advice.model and model.simulated else ""
    lines = [f"{made_by}{simulated}."]
    if model.intended_use == "demonstration":
        lines.append("For demonstration only, not for patient care.")
    return Passage("Source", lines)


def _span(seconds: float) -> str:
    for length, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if count := int(seconds // length):
            return f"{count} {unit}{'s' if count > 1 else ''}"
    return "under a minute"
