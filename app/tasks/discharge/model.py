"""A trained discharge model, ready to score. Adults' and infants' have the same form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from app.models import ModelBundle
from app.site import Site
from app.tasks.discharge.adult.features import AdultInputs
from app.tasks.discharge.adult.vocabulary import AdultVocabulary
from app.tasks.discharge.inputs import DischargeInputs, FeatureRow, Matrix
from app.tasks.discharge.nicu.inputs import NicuInputs
from app.tasks.discharge.population import Population

GRAPH = "model.onnx"
DESCRIPTION = "model.json"
HORIZONS = (1, 2, 4, 7, 10)
LONGEST = HORIZONS[-1]
"""The graph gives the probability of discharge within each whole number of days up to this."""
EXPLAINED_HORIZON = 2

_DRIVERS = 5
_SMALLEST_EFFECT = 0.001


class DischargeModelConfig(msgspec.Struct, frozen=True):
    later_in_day: list[float]
    """For each hour from 0 to 24, the share of discharges that take place after it."""
    vocabulary: AdultVocabulary | None = None
    """Only the adult model has one."""


@dataclass(frozen=True, slots=True)
class Driver:
    feature: str
    effect: float
    """How far it moves the probability of discharge within 2 days, against a typical patient."""

    @property
    def in_words(self) -> str:
        return f"{'Sooner' if self.effect > 0 else 'Later'}: {self.feature}"


@dataclass(frozen=True, slots=True)
class ForecastScores:
    rows: Matrix
    within: Matrix
    """By row, then by days less one."""
    effects: Matrix
    """By row and column, in log odds."""


def inputs_for(vocabulary: AdultVocabulary | None, site: Site) -> DischargeInputs:
    return NicuInputs(site) if vocabulary is None else AdultInputs(vocabulary, site)


def read_description(bundle: ModelBundle, population: Population) -> DischargeModelConfig:
    return msgspec.json.decode(
        bundle.read(f"{population.task}/{DESCRIPTION}"), type=DischargeModelConfig
    )


def local_hour(time: float, zone: tzinfo) -> float:
    local = datetime.fromtimestamp(time, zone)
    return local.hour + local.minute / 60


class DischargeModel:
    def __init__(self, bundle: ModelBundle, population: Population, site: Site) -> None:
        description = read_description(bundle, population)
        self.inputs = inputs_for(description.vocabulary, site)
        self._session = bundle.session(f"{population.task}/{GRAPH}")
        self._later_in_day = description.later_in_day
        self._zone = site.zone
        themes, self._theme_of = np.unique(
            [column.theme for column in self.inputs.columns], return_inverse=True
        )
        self._themes: list[str] = themes.tolist()
        self._columns_of = [np.flatnonzero(self._theme_of == at) for at in range(len(themes))]

    def score(self, moments: Sequence[FeatureRow]) -> ForecastScores:
        hours = [local_hour(moment.time, self._zone) for moment in moments]
        return self.score_rows(self.inputs.rows(moments), hours)

    def score_rows(self, rows: Matrix, hours: ArrayLike) -> ForecastScores:
        hour = np.asarray(hours, np.float32)[:, None]
        return ForecastScores(rows, *self._session.run({"features": rows, "hour": hour}))

    def expected_date(self, time: float, within: Sequence[float]) -> date | None:
        """The first local date by whose end discharge is more likely than not."""
        local = datetime.fromtimestamp(time, self._zone)
        now, next_hour = self._later_in_day[local.hour : local.hour + 2]
        before_midnight = now + (next_hour - now) * local.minute / 60
        for days, (start, end) in enumerate(zip([0.0, *within], within, strict=False)):
            if start + before_midnight * (end - start) >= 0.5:
                return local.date() + timedelta(days)
        return local.date() + timedelta(LONGEST) if within[-1] >= 0.5 else None

    def drivers(self, scores: ForecastScores, row: int) -> list[Driver]:
        """The strongest themes, each with the fact in it that pulls hardest the same way."""
        effects, values = scores.effects[row], scores.rows[row]
        probability = float(scores.within[row, EXPLAINED_HORIZON - 1])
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
