"""Plain FastAPI that keeps no encoded state, and folds the whole history on each call.

Arguments: the port, and where the history's events come from, `redis` or `sql`.
"""

import sys
from collections.abc import Sequence

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response

from app.fhir.readers import read_events
from app.fhir.record import Record
from app.state.encoded import CurrentState, EncodedState, ReplayLog, state_at
from app.storage.reads import Snapshot, list_patients, read_revisions
from app.tasks.medications import MedicationsTask
from app.timeline.as_of import AsOf
from app.timeline.events import Event
from benchmarks.servers.processes import LOOPBACK
from benchmarks.serving.peers.scorer import Scorer, read_query

_EVENTS = msgspec.msgpack.Decoder(list[Event])


class ReplayingScorer(Scorer):
    def __init__(self, keep_events: bool) -> None:
        super().__init__()
        self._keep_events = keep_events
        if keep_events:
            for patient_id in list(list_patients(self.database)):
                self._replay_log(patient_id)

    def current_states(self, wanted: Sequence[tuple[str, AsOf]]) -> list[CurrentState]:
        # The other tasks' encoders would be work that this route does not need.
        tasks = [self.engine.task(MedicationsTask)]
        return [state_at(self._replay_log(who), when.cutoff, tasks, None) for who, when in wanted]

    def _replay_log(self, patient_id: str) -> ReplayLog:
        revision = read_revisions(self.database, [patient_id])[patient_id]
        key = f"replay:{patient_id}:{revision}"
        if self._keep_events and (kept := self.cache.get([key])[0]):
            return ReplayLog(revision, [], EncodedState(), _EVENTS.decode(kept))
        with self.database.snapshot() as connection:
            snapshot = Snapshot(connection)
            resources = snapshot.record(snapshot.owners(patient_id), {})
        events = read_events(Record(resources, self.engine.site))
        if self._keep_events:
            self.cache.put({key: msgspec.msgpack.encode(events)})
        return ReplayLog(revision, [], EncodedState(), events)


def main(port: str, source: str) -> None:
    app, scorer = FastAPI(), ReplayingScorer(keep_events=source == "redis")

    @app.post("/inference")
    async def predict(request: Request) -> Response:
        (answer,) = scorer.answer([read_query(await request.body())])
        return Response(answer, media_type="application/json")

    uvicorn.run(app, host=LOOPBACK, port=int(port), access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
