"""Counting inappropriate doses as Kaas-Hansen 2021 does, but only after the prediction."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from app.safety.dosing.check import AmountCheck
from app.safety.dosing.packs import built_in_pack, read_pack
from app.site import Site
from app.tasks.renal.encoder import egfr_value
from app.tasks.renal.features import AT_RISK_EGFR
from app.tasks.renal.risk import THRESHOLDS
from app.terminology.drugs.amounts import dose_unit
from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.events import Event, Kind


@dataclass(frozen=True, slots=True)
class Outcome:
    doses: int
    days_at_risk: float

    @property
    def labels(self) -> list[bool]:
        """Whether the daily rate reaches each of `THRESHOLDS`."""
        return [
            self.doses > 0 and self.doses >= rate * self.days_at_risk - 1e-9
            for rate in THRESHOLDS.values()
        ]


class _TimeAtRisk:
    """An eGFR holds from when it was drawn until the next one."""

    def __init__(self, events: Sequence[Event], chart: Chart) -> None:
        lowest: dict[float, float] = {}
        for event in events:
            if event.concept and (egfr := egfr_value(event, chart)) is not None:
                lowest[event.clinical_time] = min(egfr, lowest.get(event.clinical_time, egfr))
        self._times = sorted(lowest)
        self._low = [lowest[time] <= AT_RISK_EGFR for time in self._times]

    def covers(self, time: float) -> bool:
        place = bisect_right(self._times, time)
        return place > 0 and self._low[place - 1]

    def days_between(self, start: float, end: float) -> float:
        spans = zip(self._times, [*self._times[1:], end], self._low, strict=False)
        return (
            sum(max(min(to, end) - max(since, start), 0) for since, to, low in spans if low) / DAY
        )


class DoseCounter:
    """Always by the paper's pack, whichever pack the site checks orders with."""

    def __init__(self, site: Site) -> None:
        self._zone = site.zone
        self._rules = AmountCheck(
            read_pack(built_in_pack("kaas-hansen"), site.lexicon), site.lexicon
        )

    def count(self, events: Sequence[Event], chart: Chart, start: float, end: float) -> Outcome:
        at_risk = _TimeAtRisk(events, chart)
        orders = {e.source: e for e in events if e.kind is Kind.MEDICATION_ORDER}
        given = [e for e in events if e.kind is Kind.ADMINISTRATION and self._rules.about(e.code)]
        totals: dict[tuple[str, date], float] = defaultdict(float)
        doses = 0
        for dose in sorted(given, key=lambda event: event.clinical_time):
            time, inappropriate = dose.clinical_time, False
            if not start - 2 * DAY <= time < end or dose.value == 0:
                continue
            for rule, _ in self._rules.about(dose.code):
                caps = rule.bands[0].limit.totals
                # An earlier dose is no outcome, but it is part of its day's total.
                day = rule.name, datetime.fromtimestamp(time, self._zone).date()
                totals[day] += _milligrams(dose, orders.get(dose.part_of))
                inappropriate |= not caps or totals[day] > caps[0].amount.size + 1e-6
            doses += inappropriate and time >= start and at_risk.covers(time)
        return Outcome(doses, at_risk.days_between(start, end))


def _milligrams(dose: Event, order: Event | None) -> float:
    """A dose that is charted in tablets, or with no amount, is taken to be the one ordered."""
    unit = dose_unit(dose.unit)
    if dose.value is not None and unit and unit.kind == "mg" and not unit.per_kg:
        return dose.value * unit.factor
    steps = order.steps if order else ()
    return (steps[0].mg or 0.0) if steps else 0.0
