"""A trained forecast model, ready to score. Every event and population has the same form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from app.models import ModelBundle
from app.site import Site
from app.tasks.forecast.adult.features import AdultInputs
from app.tasks.forecast.adult.vocabulary import AdultVocabulary
from app.tasks.forecast.inputs import FeatureRow, ForecastInputs, Matrix
from app.tasks.forecast.nicu.inputs import NicuInputs
from app.tasks.forecast.population import Population
from app.tasks.task import ModelSpec
from app.timeline.chart import Chart

GRAPH = "model.onnx"
CONFIG = "model.json"

_DRIVERS = 5
_SMALLEST_EFFECT = 0.001


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What one model forecasts, and for whom. Serving and training both read it."""

    name: str
    """The model's name in a bundle."""
    event: str
    """A noun, such as "discharge"."""
    output: str
    """What the model gives, as a phrase for the model card."""
    horizons: tuple[int, ...]
    """In whole days, rising. The first two are the headline ones, and are monitored."""
    explained_horizon: int
    """The horizon that the drivers explain."""
    population: Population = Population.ADULT
    why_excluded: Callable[[Chart, float], str | None] = lambda chart, time: None
    """Says why a patient of the population is not forecast, such as having had the event."""

    @property
    def near_horizons(self) -> tuple[int, ...]:
        return self.horizons[:2]

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.name, self.output, tuple(f"auroc_{d}d" for d in self.near_horizons))


class ForecastConfig(msgspec.Struct, frozen=True):
    """A model's `model.json`, which declares the inputs that its graph reads."""

    later_in_day: list[float]
    """For each hour from 0 to 24, the share of the events that take place after it."""
    vocabulary: AdultVocabulary | None = None
    """Only a model of adults has one."""
    added_inputs: list[str] | msgspec.UnsetType = msgspec.UNSET
    """The names of the columns marked `added` that the model was trained with."""


@dataclass(frozen=True, slots=True)
class Driver:
    """A group of inputs that moves a forecast, with its strongest fact."""

    feature: str
    effect: float
    """How far it moves the explained horizon's probability, against a typical patient."""

    @property
    def in_words(self) -> str:
        return f"{'Sooner' if self.effect > 0 else 'Later'}: {self.feature}"


@dataclass(frozen=True, slots=True)
class ForecastScores:
    """A batch of input rows, and what the graph gave for them."""

    rows: Matrix
    within: Matrix
    """By row, then by days less one."""
    effects: Matrix
    """By row and column, in log odds."""


def read_config(bundle: ModelBundle, name: str) -> ForecastConfig:
    return msgspec.json.decode(bundle.read(f"{name}/{CONFIG}"), type=ForecastConfig)


def local_hour(time: float, zone: tzinfo) -> float:
    local = datetime.fromtimestamp(time, zone)
    return local.hour + local.minute / 60


class ForecastModel:
    """Runs one forecast's graph, for the chance of the event by each day and its drivers."""

    def __init__(self, bundle: ModelBundle, forecast: Forecast, site: Site) -> None:
        config = read_config(bundle, forecast.name)
        self.forecast = forecast
        self.inputs: ForecastInputs = (
            NicuInputs(site) if config.vocabulary is None else AdultInputs(config.vocabulary, site)
        )
        columns, added = self.inputs.columns, set(config.added_inputs or ())
        bundle.refuse_unknown_inputs(forecast.name, sorted(added - {c.name for c in columns}))
        self.reads = np.array([not column.added or column.name in added for column in columns])
        """Which of the input columns the graph takes."""
        self._reads_all = bool(self.reads.all())
        self._session = bundle.session(f"{forecast.name}/{GRAPH}")
        self._later_in_day = config.later_in_day
        self._zone = site.zone
        themes, self._theme_of = np.unique([c.theme for c in columns], return_inverse=True)
        self._themes: list[str] = themes.tolist()
        self._columns_of = [np.flatnonzero(self._theme_of == at) for at in range(len(themes))]

    def score(self, taken: Sequence[FeatureRow]) -> ForecastScores:
        hours = [local_hour(row.time, self._zone) for row in taken]
        return self.score_rows(self.inputs.rows(taken), hours)

    def score_rows(self, rows: Matrix, hours: ArrayLike) -> ForecastScores:
        hour = np.asarray(hours, np.float32)[:, None]
        if self._reads_all:
            return ForecastScores(rows, *self._session.run({"features": rows, "hour": hour}))
        effects = np.zeros_like(rows)
        within, effects[:, self.reads] = self._session.run(
            {"features": rows[:, self.reads], "hour": hour}
        )
        # Zeroed, so that an input that the model does not read is never reported as missing.
        return ForecastScores(np.where(self.reads, rows, 0), within, effects)

    def expected_date(self, time: float, within: Sequence[float]) -> date | None:
        """The first local date by whose end the event is more likely than not."""
        local = datetime.fromtimestamp(time, self._zone)
        now, next_hour = self._later_in_day[local.hour : local.hour + 2]
        before_midnight = now + (next_hour - now) * local.minute / 60
        for days, (start, end) in enumerate(zip([0.0, *within], within, strict=False)):
            if start + before_midnight * (end - start) >= 0.5:
                return local.date() + timedelta(days)
        return local.date() + timedelta(len(within)) if within[-1] >= 0.5 else None

    def drivers(self, scores: ForecastScores, row: int) -> list[Driver]:
        """The strongest themes, each with the fact in it that pulls hardest the same way."""
        effects, values = scores.effects[row], scores.rows[row]
        probability = float(scores.within[row, self.forecast.explained_horizon - 1])
        by_theme = np.bincount(self._theme_of, effects).tolist()
        scale = _probability_per_log_odds(probability, sum(by_theme))
        drivers = []
        for theme in sorted(range(len(by_theme)), key=lambda at: -abs(by_theme[at]))[:_DRIVERS]:
            if abs(effect := by_theme[theme] * scale) >= _SMALLEST_EFFECT:
                columns = self._columns_of[theme]
                leading = effects[columns].argmax() if effect > 0 else effects[columns].argmin()
                fact = self.inputs.describe(values, int(columns[leading]))
                drivers.append(Driver(f"{self._themes[theme]} ({fact})", round(effect, 4)))
        return drivers


def _probability_per_log_odds(probability: float, total: float) -> float:
    """The slope from the typical patient to this one, so that the effects add up to the gap."""
    if abs(total) < 1e-3:
        return probability * (1 - probability)
    typical = probability / (probability + (1 - probability) * math.exp(total))
    return (probability - typical) / total
