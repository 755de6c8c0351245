"""A request about one patient, and its audited answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic
from uuid import uuid4

import msgspec
import numpy as np

from app.fhir.entries import Entry
from app.serving.engine import A, Options, Scorer
from app.storage.audit import AuditRow
from app.storage.cards import ServedCard
from app.tasks.task import Answer, PatientView
from app.timeline.as_of import AsOf
from app.timeline.clock import to_datetime


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise NotImplementedError(type(value).__name__)


to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def new_id() -> str:
    return str(uuid4())


@dataclass(slots=True, kw_only=True)
class PredictionRequest(Generic[Options, A]):
    """One caller's request about one patient. Requests with equal scorers share a batch."""

    caller: str
    action: str
    patient_id: str
    as_of: AsOf
    scorer: Scorer[Options, A]
    options: Options
    drafts: Sequence[Entry] = ()
    supplied: Sequence[Entry] = ()
    """Prefetched resources, which count for this request alone."""
    user_id: str | None = None
    shown: bool = True


class CardsAnswer(Answer, ABC):
    """An answer that shows cards. They are stored with its audit row, to await feedback."""

    @abstractmethod
    def served_cards(self, call: AuditRow) -> list[ServedCard]: ...


@dataclass(slots=True)
class AuditedResponse(Generic[A]):
    """An answer, with the rows that are committed before it is sent."""

    answer: A
    json: bytes
    audit: AuditRow
    cards: Sequence[ServedCard]


def serve(
    request: PredictionRequest[Options, A], patient: PatientView, answer: A
) -> AuditedResponse[A]:
    as_of = request.as_of
    answer.patient_id = request.patient_id
    answer.at = to_datetime(as_of.time)
    answer.prediction_id = new_id()
    answer.feed_warning = as_of.feed_warning
    json = to_json(answer)
    drafts = to_json([draft.code for draft in patient.drafts]).decode() if patient.drafts else None
    row = AuditRow(
        as_of.now, request.caller, answer.model.version, answer.prediction_id, request.action,
        request.patient_id, request.user_id, as_of.at, request.shown, drafts, json.decode(),
    )  # fmt: skip
    cards = answer.served_cards(row) if request.shown and isinstance(answer, CardsAnswer) else ()
    return AuditedResponse(answer, json, row, cards)
