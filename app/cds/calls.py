"""Answering a hook call: gather what it brings, ask every task, and write the cards."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from app.cds import cards
from app.cds.cards import WrittenCard
from app.cds.draft_updates import complete_updates
from app.cds.feedback import count_card
from app.cds.fetching import Fetch
from app.cds.outbound import Outbound
from app.cds.prefetch import NOT_SUPPLIED, MissingPrefetch, Prefetched, read_prefetch
from app.cds.queries import QUERY_FOR_TYPE
from app.cds.requests import HookRequest
from app.cds.responses import Cards
from app.cds.safety_cards import safety_advice
from app.cds.suggestions import SuggestionWriter
from app.errors import MissingData, NotFound
from app.fhir.decoding import Json
from app.fhir.entries import Entry
from app.fhir.envelopes import RawEntry
from app.fhir.parsing import UNNAMED_DRAFT
from app.serving.drafts import hides_a_drug, take_drafts
from app.serving.engine import Engine
from app.serving.requests import CardsAnswer, PredictionRequest, to_json
from app.serving.service import Service
from app.state.overlay import owners_among
from app.storage import identity
from app.storage.audit import AuditRow
from app.storage.cards import ServedCard, overridden_facts
from app.storage.reads import Snapshot
from app.tasks.advice import Advice
from app.tasks.task import Answer, PatientView, TaskAdvice
from app.timeline.as_of import AsOf

_UNREAD_DRAFT = MissingPrefetch(
    QUERY_FOR_TYPE["MedicationRequest"], "a draft is not an R4 MedicationRequest"
)


@dataclass
class _Call:
    request: HookRequest
    prefetched: Prefetched
    drafts: list[Entry]
    drafts_as_sent: dict[str, Json]
    owners: list[str] = field(default_factory=list)
    stored: bool = False
    overridden: set[str] = field(default_factory=set)
    gaps: list[MissingPrefetch] = field(default_factory=list)


@dataclass(kw_only=True)
class HookAnswer(CardsAnswer):
    """What a hook call leaves in the audit log."""

    hook: str
    hook_instance: str
    cards: list[WrittenCard]
    answers: list[Answer]
    """The rankings and forecasts that were worked out, whether or not they led to a card."""

    def served_cards(self, call: AuditRow) -> list[ServedCard]:
        served = (time.time(), self.prediction_id, self.hook, self.patient_id, call.user_id or "")
        return [
            ServedCard(w.card.uuid, *served, w.kind, w.facts, to_json(w.suggested).decode())
            for w in self.cards
        ]


class Hooks:
    """Answers CDS Hooks calls from the store, the prefetch and the EHR's FHIR server."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._fhir = Outbound(service.settings.fhir_servers)

    async def answer(
        self, caller: str, request: HookRequest, only_task: str | None = None
    ) -> Cards:
        service, engine = self._service, self._service.engine
        pool = service.readers if request.prefetch else service.checks
        call = await pool.run(partial(self._gather, request, engine))
        await self._fill_gaps(call)
        # No cards would read as "nothing found" to someone who is trying the service out.
        silent = engine.site.profile.cards.silent and not request.from_console
        prediction = PredictionRequest(
            caller=caller,
            action=f"predict/{only_task}" if only_task else f"cds-services/{request.hook}",
            patient_id=request.patient_id,
            as_of=AsOf(time.time(), request.at),
            scorer=_HookScorer(only_task),
            options=call,
            drafts=call.drafts,
            supplied=call.prefetched.parsed.entries,
            user_id=request.context.user_id,
            shown=not silent,
        )
        try:
            written = (await service.ask(prediction, engine)).answer.cards
        except NotFound:
            raise MissingData(self._why_nothing_is_known(call)) from None
        for card in written:
            count_card(request.context.user_id, card.kind, "silent" if silent else "shown")
        shown = [] if silent else [each.card for each in written]
        complete_updates(shown, call.drafts_as_sent)
        return Cards(cards=shown)

    async def close(self) -> None:
        await self._fhir.close()

    def _gather(self, request: HookRequest, engine: Engine) -> _Call:
        raw_entries = list(request.draft_entries())
        drafts = take_drafts(raw_entries, engine.site)
        sent = {p.position: p.json for p in raw_entries if isinstance(p, RawEntry) and p.json}
        as_sent = {e.key: sent[e.position] for e in drafts if UNNAMED_DRAFT not in e.key}
        call = _Call(request, read_prefetch(request, engine.site), drafts, as_sent)
        if any(map(hides_a_drug, raw_entries)):
            call.gaps.append(_UNREAD_DRAFT)
        with self._service.database.connect() as connection:
            call.stored = Snapshot(connection).revision(request.patient_id) is not None
            call.overridden = overridden_facts(
                connection, request.patient_id, request.context.user_id
            )
            call.owners = [identity.patient_key(request.patient_id)]
            if call.stored and call.prefetched.parsed.entries:
                call.owners = identity.owners_of(connection, request.patient_id)
        return call

    async def _fill_gaps(self, call: _Call) -> None:
        request, parsed = call.request, call.prefetched.parsed
        gaps = call.prefetched.gaps(call.stored)
        if (gaps or not call.stored) and self._fhir.allows(request.fhir_server):
            budget = self._service.settings.fhir_budget_ms / 1000
            gaps = await Fetch(self._fhir, request, parsed).fill(gaps, budget)
        call.gaps += [g for g in gaps if g.cause != NOT_SUPPLIED or (g.query and g.query.essential)]
        owners = {"", *owners_among(parsed.entries, call.owners)}
        if any(entry.resource and entry.resource.owner not in owners for entry in parsed.entries):
            call.gaps.append(MissingPrefetch(None, "it names another patient, and was left out"))

    def _why_nothing_is_known(self, call: _Call) -> str:
        server = call.request.fhir_server
        if not server:
            rest = "the call names no fhirServer"
        elif not self._fhir.allows(server):
            rest = "the call's fhirServer is not listed in WARDCAST_FHIR_SERVERS"
        else:
            rest = call.gaps[-1].cause if call.gaps else "the FHIR server has no record either"
        return f"The patient is in neither the store nor the prefetch, and {rest}"


@dataclass(frozen=True)
class _HookScorer:
    """Writes the cards for a batch of calls. With `only_task`, that task alone is asked."""

    only_task: str | None

    def __call__(
        self, engine: Engine, patients: Sequence[PatientView], calls: Sequence[_Call]
    ) -> list[HookAnswer]:
        advised = engine.advise(patients, [call.request.occasion for call in calls], self.only_task)
        return [self._answer(engine, *each) for each in zip(patients, calls, advised, strict=True)]

    def _answer(
        self, engine: Engine, patient: PatientView, call: _Call, given: TaskAdvice
    ) -> HookAnswer:
        advice = [cards.gap_advice(call.gaps)] if call.gaps else []
        if self.only_task is None:
            advice += safety_advice(engine.safety, patient.safety, call.request.occasion)
        return _cards_for(engine, patient, call, [*advice, *given.advice], list(given.answers))


def _cards_for(
    engine: Engine, patient: PatientView, call: _Call, advice: list[Advice], answers: list[Answer]
) -> HookAnswer:
    request, site, stamp = call.request, engine.site, engine.bundle.stamp()
    wanted = [
        each
        for each in advice
        if each.kind not in site.profile.cards.off
        and not (call.overridden and cards.facts_digest(each) in call.overridden)
    ]
    footer = cards.about_the_record(patient, call.gaps, site.zone)
    writer = SuggestionWriter(
        site, engine.safety, patient.patient_id, request.context.encounter_id, call.drafts_as_sent
    )
    written = [cards.write(each, footer, stamp, writer) for each in cards.choose(wanted)]
    return HookAnswer(
        model=stamp,
        hook=request.hook.value,
        hook_instance=request.hook_instance,
        cards=written,
        answers=answers,
    )
