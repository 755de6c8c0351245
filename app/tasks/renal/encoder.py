"""What the risk model remembers: five years of history, and the first day of the latest stay."""

from collections.abc import Sequence

import msgspec

from app.safety.kidney import egfr_of, whole_years
from app.tasks.renal.diagnoses import groups_of
from app.timeline.chart import Chart
from app.timeline.clock import ALWAYS, DAY, YEAR
from app.timeline.events import Event, Kind

FIRST_DAY = DAY
HISTORY = 5 * YEAR
HOME_MEDICINE_COUNTS_FOR = YEAR
_MOST_STAYS = 50
_MOST_DRUGS = 80
_KIDNEY_RESULTS = ("creatinine", "egfr")


class FirstDay(msgspec.Struct, array_like=True):
    """What was known in the first 24 hours of a stay, from which the risk is predicted."""

    started_at: float
    diagnoses: list[str]
    """The groups diagnosed in the past five years, this day included."""
    earlier_stays: int
    from_home: list[str]
    service: str = ""
    given: list[str] = []
    ordered: list[str] = []
    lowest_egfr: float | None = None
    latest_egfr: tuple[float, float] | None = None
    """When it was drawn, and its value."""

    @property
    def predicted_at(self) -> float:
        return self.started_at + FIRST_DAY


class RenalState(msgspec.Struct, array_like=True):
    diagnosed_at: dict[str, float] = {}
    from_home_at: dict[str, float] = {}
    stays: list[float] = []
    first_day: FirstDay | None = None


decode = msgspec.msgpack.Decoder(RenalState).decode
_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def egfr_value(result: Event, chart: Chart) -> float | None:
    """None for what is not a kidney result, and for a bound such as ">20" that spans 30."""
    if result.kind is not Kind.RESULT or result.concept not in _KIDNEY_RESULTS:
        return None
    reading = egfr_of(result, whole_years(chart, result.known_at), chart.sex)
    if reading is None or (reading.bound == ">" and reading.value < 30):
        return None
    # ">30" must count as above 30.
    return reading.value + 0.1 if reading.bound == ">" else reading.value


class RenalEncoder:
    """Folds events into a patient's history and the first day of their latest stay."""

    def __init__(self, saved: bytes | None) -> None:
        self.state = decode(saved) if saved else RenalState()

    def save(self) -> bytes:
        return _encode(self.state)

    def observe(self, time: float, events: Sequence[Event], chart: Chart) -> None:
        day = self.state.first_day
        if day is not None and time >= day.predicted_at:
            day = None
        for event in events:
            kind = event.kind
            if kind is Kind.CONDITION:
                self._diagnose(groups_of(event.code), time, day)
            elif kind is Kind.HOME_MEDICATION:
                self._take_at_home(event.code, time, day)
            elif kind is Kind.ENCOUNTER_START:
                day = self._start(time, event, chart) or day
            elif day is not None:
                _note(day, event, chart)

    def _diagnose(self, groups: Sequence[str], time: float, day: FirstDay | None) -> None:
        self.state.diagnosed_at.update(dict.fromkeys(groups, time))
        if day is not None:
            day.diagnoses = sorted({*day.diagnoses, *groups})

    def _take_at_home(self, code: str, time: float, day: FirstDay | None) -> None:
        listed = self.state.from_home_at
        listed[code] = time
        if len(listed) > _MOST_DRUGS:
            del listed[min(listed, key=lambda code: (listed[code], code))]
        if day is not None:
            _add(day.from_home, code)

    def _start(self, time: float, start: Event, chart: Chart) -> FirstDay | None:
        state, stay = self.state, chart.last_stay
        if time == ALWAYS or time in state.stays[-1:] or (stay and stay.continues_with(start)):
            return None
        since = time - HISTORY
        earlier = [started for started in state.stays if started >= since][-_MOST_STAYS:]
        groups = _since(state.diagnosed_at, since)
        from_home = _since(state.from_home_at, time - HOME_MEDICINE_COUNTS_FOR)
        state.stays = [*earlier, time]
        state.first_day = FirstDay(time, groups, len(earlier), from_home)
        return state.first_day


def _since(recorded_at: dict[str, float], time: float) -> list[str]:
    return sorted(name for name, at in recorded_at.items() if at >= time)


def _add(drugs: list[str], code: str) -> None:
    if code not in drugs and len(drugs) < _MOST_DRUGS:
        drugs.append(code)


def _note(day: FirstDay, event: Event, chart: Chart) -> None:
    if event.kind is Kind.ADMINISTRATION or event.kind is Kind.MEDICATION_ORDER:
        _add(day.given if event.kind is Kind.ADMINISTRATION else day.ordered, event.code)
    elif event.kind is Kind.SERVICE:
        day.service = event.code
    elif event.concept and (egfr := egfr_value(event, chart)) is not None:
        drawn = event.clinical_time
        if drawn >= day.started_at or event.vague:
            day.lowest_egfr = min(egfr, day.lowest_egfr or egfr)
            latest = day.latest_egfr or (drawn, egfr)
            day.latest_egfr = max(latest, (drawn, egfr), key=lambda pair: (pair[0], -pair[1]))
