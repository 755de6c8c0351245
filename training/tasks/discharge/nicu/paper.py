"""The analyses of Temple et al., in the paper's own form: exactly k dates before discharge."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from app.tasks.discharge.model import HORIZONS
from app.tasks.discharge.nicu.encoder import local_day
from app.tasks.discharge.nicu.features import NicuFeatures
from app.tasks.discharge.nicu.inputs import label_of, position_of
from app.tasks.discharge.nicu.subpopulations import SUBPOPULATIONS
from training.metrics.binary import Scored, discrimination
from training.metrics.bootstrap import estimates
from training.metrics.exhibits import SERVED, Cell, Evaluation, Table
from training.tasks.discharge.baselines import PAPER_FOREST
from training.tasks.discharge.evaluation import auroc_row
from training.tasks.discharge.examples import MORNING, Examples, Flags, Floats, Outcomes
from training.tasks.discharge.nicu.bedside import BEDSIDE_COLUMNS, BEDSIDE_DAYS, bedside_plot
from training.tasks.discharge.stays import Ending
from training.tasks.discharge.trial import Trial

_DAYS = (2, 4, 7, 10)
_SMALLEST_LEAF = 100


class PaperStudy:
    def __init__(self, zone: tzinfo, seed: int) -> None:
        self._zone, self._seed = zone, seed
        self._rows: list[NDArray[Any]] = []
        self._forest: list[Floats] = []
        self._single: list[Floats] = []
        self._bedside: list[Floats] = []
        self._drawn: DecisionTreeRegressor | None = None

    def _exactly(self, outcomes: Outcomes) -> Flags:
        today, last = (
            np.array([local_day(time, self._zone) for time in times])
            for times in (outcomes.time, outcomes.until)
        )
        exactly: Flags = (last - today)[:, None] == _DAYS
        return exactly & outcomes.discharged[:, None]

    def _tree(self, depth: int) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(
            max_depth=depth, min_samples_leaf=_SMALLEST_LEAF, random_state=self._seed
        )

    def add_fold(self, mornings: Examples) -> Callable[[Examples], None]:
        # The paper leaves out deaths and transfers.
        home = mornings.outcomes.ending == Ending.ORDINARY
        train = mornings[home] if home.any() else mornings
        labels = self._exactly(train.outcomes)
        forests = [
            RandomForestRegressor(**PAPER_FOREST, random_state=self._seed).fit(train.rows, label)
            for label in labels.T
        ]
        singles = [self._tree(5).fit(column[:, None], labels) for column in train.rows.T]
        soon = train.outcomes.within([BEDSIDE_DAYS])[:, 0]
        bedside = self._tree(3).fit(train.rows[:, BEDSIDE_COLUMNS], soon)
        self._drawn = self._drawn or bedside

        def score(test: Examples) -> None:
            rows = test.rows
            self._rows.append(rows)
            self._forest.append(np.column_stack([forest.predict(rows) for forest in forests]))
            alone = [tree.predict(rows[:, [at]]) for at, tree in enumerate(singles)]
            self._single.append(np.stack(alone, axis=1))
            self._bedside.append(bedside.predict(rows[:, BEDSIDE_COLUMNS]))

        return score

    def report(self, trial: Trial, evaluation: Evaluation) -> None:
        outcomes, labels = trial.outcomes, self._exactly(trial.outcomes)
        studied = (outcomes.hour == MORNING) & (outcomes.ending == Ending.ORDINARY)

        def scored(scores: Floats, rows: Flags = studied) -> list[Scored]:
            return [
                Scored(label, score, outcomes.patient).where(rows & studied)
                for label, score in zip(labels.T, scores.T, strict=True)
            ]

        forest, features = np.concatenate(self._forest), np.concatenate(self._rows)
        groups = {"all infants": np.ones(len(outcomes), bool)}
        groups |= {label_of(name): features[:, position_of(name)] > 0 for name in SUBPOPULATIONS}
        evaluation.metrics["paper_forest"] |= estimates(
            {
                f"auroc_exactly_{days}d": discrimination(trial.bootstrap, rows)["auroc"]
                for days, rows in zip(_DAYS, scored(forest), strict=True)
            }
        )
        header = [f"{days} days" for days in _DAYS]
        evaluation.exhibits += [
            _served_by_group(trial, groups),
            Table(
                "The paper's form: AUROC for exactly so many days to discharge",
                ["Sub-population", "Patients", *header],
                [auroc_row(trial, n, r & studied, scored(forest, r)) for n, r in groups.items()],
                "A forest for each number of days, without deaths, transfers or open stays. The "
                "paper reports 0.854 at 2 days and 0.723 at 10, on its own hospital's infants.",
            ),
            Table(
                "Each feature alone: AUROC for exactly so many days to discharge",
                ["Feature", *header],
                _single_features(trial, np.concatenate(self._single), scored),
                "From a small tree on the one feature, strongest first.",
            ),
        ]
        bedside = np.concatenate(self._bedside)
        within = Scored(outcomes.within([BEDSIDE_DAYS]), bedside, outcomes.patient).where(studied)
        exactly = scored(np.tile(bedside[:, None], len(_DAYS)))[_DAYS.index(BEDSIDE_DAYS)]
        figures = evaluation.metrics["bedside_tree"] = estimates(
            {
                f"auroc_{form}{BEDSIDE_DAYS}d": discrimination(trial.bootstrap, rows)["auroc"]
                for form, rows in (("", within), ("exactly_", exactly))
            }
        )
        evaluation.exhibits.append(bedside_plot(self._drawn, figures))


def _served_by_group(trial: Trial, groups: dict[str, Flags]) -> Table:
    return Table(
        "The served model's AUROC by sub-population",
        ["Sub-population", "Patients", *(f"auroc_{days}d" for days in HORIZONS)],
        [
            auroc_row(trial, name, rows, [trial.scored(SERVED, days, rows) for days in HORIZONS])
            for name, rows in groups.items()
        ],
        "From the diagnoses known on each morning. An infant can be in several groups, or none.",
    )


def _single_features(
    trial: Trial, scores: Floats, scored: Callable[[Floats], list[Scored]]
) -> list[list[Cell]]:
    aurocs = {
        label_of(name): [discrimination(trial.bootstrap, s)["auroc"] for s in scored(scores[:, at])]
        for at, name in enumerate(NicuFeatures._fields)
    }
    ranked = sorted(aurocs, key=lambda name: -np.nan_to_num(aurocs[name][0].value))
    return [[name, *(draws.estimate() for draws in aurocs[name])] for name in ranked]
