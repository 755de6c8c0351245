"""Forecasting each fold's test patients with the served model and the baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from app.progress import track
from app.site import Site
from app.tasks.discharge.model import HORIZONS, DischargeModel
from app.tasks.discharge.population import Population
from training.dataset.people import Person
from training.metrics.binary import Scored
from training.metrics.bootstrap import Bootstrap
from training.metrics.exhibits import SERVED, Plot
from training.tasks.discharge.baselines import fit_baselines
from training.tasks.discharge.examples import (
    MORNING,
    Examples,
    Flags,
    Floats,
    Outcomes,
    collect,
    each_patient,
    mornings,
)
from training.tasks.discharge.shapley import shapley_plot
from training.tasks.discharge.stacking import require_enough
from training.tasks.trainer import Fold, NotEnoughData, fitting_baselines, folds_with_model

HOURS = (MORNING, 13, 19)
_MOST_BASELINE_ROWS = 50_000
_PATIENTS_AT_ONCE = 500

FoldListener = Callable[[Examples], Callable[[Examples], None]]
"""Is given a fold's training mornings, and returns what to call with its test rows, in order."""


@dataclass(frozen=True)
class Trial:
    site: Site
    outcomes: Outcomes
    forecasts: dict[str, Floats]
    """By model, then by row and horizon."""
    people: list[Person]
    bootstrap: Bootstrap
    shapley: Plot

    def scored(
        self, model: str, days: int, rows: Flags | bool = True, hour: int = MORNING
    ) -> Scored:
        """Leaves out the rows of open stays that were not followed for so long."""
        outcomes, forecast = self.outcomes, self.forecasts[model][:, HORIZONS.index(days)]
        scored = Scored(outcomes.within([days]), forecast, outcomes.patient)
        return scored.where(rows & (outcomes.hour == hour) & outcomes.known([days])[:, 0])


def run_trial(
    folds: Sequence[Fold], population: Population, seed: int, listener: FoldListener | None = None
) -> Trial:
    outcomes: list[Outcomes] = []
    forecasts: dict[str, list[Floats]] = {}
    people: list[Person] = []
    shapley = None
    folds = folds_with_model(folds, population.task)
    for fold in track(folds, f"Evaluating {population.task}", len(folds)):
        model = DischargeModel(fold.bundle, population, fold.test.site)
        training = collect(fold.train, population, model.inputs, mornings, _MOST_BASELINE_ROWS)
        with fitting_baselines():
            training = require_enough(training, "patients in the model's population")
        baselines = fit_baselines(training, seed)
        listen = listener(training) if listener else None
        patients = each_patient(fold.test, population, model.inputs, lambda _: HOURS, len(people))
        while group := list(islice(patients, _PATIENTS_AT_ONCE)):
            people += [person for _, person in group]
            test = Examples.joined([examples for examples, _ in group])
            outcomes.append(test.outcomes)
            within = model.score_rows(test.rows, test.outcomes.hour).within
            forecasts.setdefault(SERVED, []).append(
                within[:, np.subtract(HORIZONS, 1)].astype(float)
            )
            for name, predict in baselines.items():
                forecasts.setdefault(name, []).append(predict(test))
            shapley = shapley or shapley_plot(model, test, seed)
            if listen:
                listen(test)
    if shapley is None:
        raise NotEnoughData(f"no test patient is in the {population.task} model's population")
    pooled = {name: np.concatenate(parts) for name, parts in forecasts.items()}
    bootstrap = Bootstrap(len(people), seed)
    return Trial(folds[0].test.site, Outcomes.joined(outcomes), pooled, people, bootstrap, shapley)
