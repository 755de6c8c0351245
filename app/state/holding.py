"""Holding the models at the last good moment while a feed is silent.

To a model, a day with nothing charted looks like a patient who is ready to go home.
"""

from collections.abc import Sequence
from dataclasses import replace

from app.fhir.entries import Entry
from app.state.encoded import CurrentState
from app.state.states import StateStore
from app.tasks.task import PatientView
from app.timeline.as_of import AsOf


def needs_earlier_state(state: CurrentState, as_of: AsOf) -> bool:
    """Whether something has become known since, through another feed or by a schedule."""
    return as_of.feed_warning is not None and not state.holds_at(as_of.last_good.cutoff)


def held_back(
    view: PatientView,
    state: CurrentState,
    as_of: AsOf,
    states: StateStore,
    supplied: Sequence[Entry] = (),
) -> PatientView:
    """The models' side of `view` as it was when the feed stopped. Safety checks still use now.

    It reads the database when `needs_earlier_state`.
    """
    if as_of.feed_warning is None:
        return view
    encoded = state.encoded
    if needs_earlier_state(state, as_of):
        earlier = states.refresh(view.patient_id, as_of.last_good, supplied)[0].encoded
        then, now = earlier.chart.stay, encoded.chart.stay
        # A stay that began since has no good moment, and is held at its latest entry.
        if then and now and then.started_at == now.started_at:
            encoded = earlier
    return replace(
        view,
        time=max(as_of.feed_warning.silent_since.timestamp(), encoded.chart.latest_known_at),
        chart=encoded.chart,
        encoder_state=encoded.encoder_state,
        safety_time=view.time,
    )
