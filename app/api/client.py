"""What a route is handed: the service, on behalf of an admitted caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Response

from app.api.auth import Caller, Doorkeeper
from app.api.parameters import PatientQuery, moment
from app.cds.calls import Hooks
from app.service.drafts import take_drafts
from app.service.engine import A, Options, T, TaskMethod
from app.service.questions import Question, Served, to_json
from app.service.service import Service
from app.tasks.task import PatientView
from app.timeline.moment import Moment


@dataclass(frozen=True)
class Running:
    """What lives as long as the worker does."""

    service: Service
    hooks: Hooks
    doorkeeper: Doorkeeper


@dataclass(slots=True)
class Session:
    running: Running
    caller: Caller
    action: str
    body: bytes

    @property
    def service(self) -> Service:
        return self.running.service

    async def ask(
        self,
        task: type[T],
        method: Callable[[T, Sequence[PatientView], Sequence[Options]], list[A]],
        patient: PatientQuery,
        options: Options,
    ) -> Served[A]:
        """Scores one patient, in a batch with whoever else is waiting, and audits the answer."""
        engine = self.service.engine
        drafts = take_drafts(patient.draft_parcels(), engine.site) if patient.draft_orders else ()
        question = Question(
            caller=self.caller.name,
            action=self.action,
            patient_id=patient.patient_id,
            moment=moment(patient.at),
            scorer=TaskMethod(task, method),
            options=options,
            drafts=drafts,
        )
        return await self.service.ask(question, engine)

    async def audit(self, when: Moment, shown: Sequence[tuple[str | None, object]]) -> None:
        """For answers that do not come from `ask`: what was shown about each patient."""
        record = partial(self.service.audit, self.caller.name, self.action, when, shown)
        await self.service.checks.run(record)


def respond(content: object, media_type: str = "application/json") -> Response:
    json = content.json if isinstance(content, Served) else to_json(content)
    return Response(json, media_type=media_type)


async def _session(request: Request) -> Session:
    session: Session = request.scope["session_of_caller"]
    return session


Client = Annotated[Session, Depends(_session)]
