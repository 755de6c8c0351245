"""Judging a forecast's audited answers by the same labels that it was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from itertools import product

import msgspec

from app.tasks.forecast.population import Population
from app.timeline.clock import DAY, to_datetime
from app.timeline.events import Event
from training.dataset.stays import Ending, inpatient_stays
from training.metrics.binary import Scored, probability_measures
from training.metrics.bootstrap import Bootstrap, BootstrapSamples
from training.tasks.forecast.labels import ForecastLabels
from training.tasks.monitor import AuditedCall, Judgement, rate_figures


class AuditedForecast(msgspec.Struct, frozen=True, kw_only=True):
    """What the monitor reads of an audited `EventRisk`."""

    forecast: str
    within_days: dict[str, float]


class ForecastMonitor:
    """Judges each patient's first forecast of a day, once its horizon has passed."""

    answer_type: type[AuditedForecast] = AuditedForecast

    def __init__(self, labels: ForecastLabels) -> None:
        self._labels, forecast = labels, labels.forecast
        self.counts = {f"{forecast.name}_forecasts_{d}d": f"{d}d" for d in forecast.near_horizons}
        first = forecast.horizons[0]
        self.columns = [
            *forecast.spec.headline_metrics,
            *(f"{name}_{first}d" for name in ("predicted", "observed", "calibration_error")),
        ]
        where = " from the NICU" * (forecast.population is Population.NICU)
        span = "a day" if first == 1 else f"{first} days"
        self.plots = {f"{first}d": f"{forecast.event}{where} within {span}"}

    def owns(self, answer: AuditedForecast) -> bool:
        return answer.forecast == self._labels.forecast.name

    def judge(
        self,
        calls: Sequence[AuditedCall[AuditedForecast]],
        events: Sequence[Event],
        now: float,
        zone: tzinfo,
    ) -> Iterator[Judgement]:
        stays = [(stay, *self._labels.follow_up(events, stay)) for stay in inpatient_stays(events)]
        judged = set()
        for days, call in product(self._labels.forecast.near_horizons, calls):
            probability = call.answer.within_days.get(str(days))
            due, day = call.time + days * DAY, to_datetime(call.time).astimezone(zone).date()
            at_risk = [each for each in stays if each[0].admitted_at <= call.time < each[1]]
            # Judging early would count those who had the event, and not yet those who did not.
            if (
                probability is None
                or not at_risk
                or (days, day) in judged
                or call.time <= now < due
            ):
                continue
            judged.add((days, day))
            stay, until, happened = at_risk[0]
            if happened or stay.ending is not Ending.OPEN or until >= due:
                yield Judgement(call.period, f"{days}d", happened and until <= due, probability)

    def figures(
        self, bootstrap: Bootstrap, series: Mapping[str, Scored]
    ) -> dict[str, BootstrapSamples]:
        return {
            f"{metric}_{name}": samples
            for name in self.counts.values()
            if (rows := series.get(name))
            for metric, samples in (
                rate_figures(bootstrap, rows) | probability_measures(bootstrap, rows)
            ).items()
        }
