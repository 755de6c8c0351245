"""A question about one patient, and its audited answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic
from uuid import uuid4

import msgspec
import numpy as np

from app.fhir.entries import Entry
from app.service.engine import A, Options, Scorer
from app.storage.audit import AuditRow
from app.storage.cards import ServedCard
from app.tasks.task import PatientView
from app.timeline.clock import to_datetime
from app.timeline.moment import Moment


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise NotImplementedError(type(value).__name__)


to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def new_id() -> str:
    return str(uuid4())


@dataclass(slots=True, kw_only=True)
class Question(Generic[Options, A]):
    caller: str
    action: str
    patient_id: str
    moment: Moment
    scorer: Scorer[Options, A]
    options: Options
    drafts: Sequence[Entry] = ()
    supplied: Sequence[Entry] = ()
    """Prefetched resources, which count for this question alone."""
    user_id: str | None = None
    shown: bool = True
    cards_of: Callable[[A], Sequence[ServedCard]] | None = None


@dataclass(slots=True)
class Served(Generic[A]):
    answer: A
    json: bytes
    audit: AuditRow


def serve(question: Question[Options, A], patient: PatientView, answer: A) -> Served[A]:
    moment = question.moment
    answer.patient_id = question.patient_id
    answer.at = to_datetime(moment.time)
    answer.prediction_id = new_id()
    json = to_json(answer)
    drafts = to_json([draft.code for draft in patient.drafts]).decode() if patient.drafts else None
    row = AuditRow(
        moment.now, question.caller, answer.model.version, answer.prediction_id, question.action,
        question.patient_id, question.user_id, moment.at, question.shown, drafts, json.decode(),
    )  # fmt: skip
    return Served(answer, json, row)
