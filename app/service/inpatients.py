"""Everyone who is in hospital, with their state."""

from collections.abc import Iterator

from app.errors import NotFound
from app.fhir.readers.encounter import setting_of
from app.fhir.resources.administrative import Encounter
from app.service import metrics
from app.service.engine import Engine
from app.state.states import Work, view_of
from app.storage import identity
from app.storage.database import Database
from app.storage.reads import Snapshot
from app.tasks.task import PatientView
from app.timeline.moment import Moment


def inpatients(
    database: Database, engine: Engine, moment: Moment, batch: int = 256
) -> Iterator[list[PatientView]]:
    """Batches of patients in order of id. Stale state is rebuilt on the way, so this blocks."""
    candidates = _with_an_open_encounter(database, engine, moment)
    for start in range(0, len(candidates), batch):
        patient_ids = candidates[start : start + batch]
        heads = engine.states.current(patient_ids)
        views, hits = [], 0
        for patient_id in patient_ids:
            head = heads.get(patient_id)
            if head is not None and head.holds_at(moment.cutoff):
                hits += 1
            else:
                try:
                    head, work = engine.states.refresh(patient_id, moment)
                except NotFound:
                    continue
                metrics.state_reads.labels(work).inc()
            views.append(view_of(patient_id, head, moment, ()))
        metrics.state_reads.labels(Work.HIT).inc(hits)
        yield [view for view in views if view.why_not_in_hospital is None]


def _with_an_open_encounter(database: Database, engine: Engine, moment: Moment) -> list[str]:
    def may_be_open(encounter: Encounter) -> bool:
        start = encounter.period.start if encounter.period else None
        begun = start is None or start.earliest(engine.site.zone) < moment.cutoff
        return begun and not encounter.retracted and bool(setting_of(encounter, engine.site))

    with database.snapshot() as connection:
        encounters = Snapshot(connection).open_encounters(moment.time)
        owners = {e.owner for e in encounters if isinstance(e, Encounter) and may_be_open(e)}
        keys = identity.survivors(connection, identity.keys_for(connection, owners))
    return sorted(map(identity.patient_id_of, keys))
