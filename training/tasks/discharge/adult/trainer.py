"""Training and evaluating the adult discharge model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from app.tasks.discharge.adult.features import AdultInputs
from app.tasks.discharge.model import read_description
from app.tasks.discharge.population import ADULT_FROM_YEARS, Population
from training.dataset.cohort import Cohort
from training.metrics.exhibits import Evaluation
from training.options import Options
from training.tasks.discharge.adult.boosting import learn_trees
from training.tasks.discharge.adult.ridge import learn_ridge
from training.tasks.discharge.adult.vocabulary import choose_vocabulary
from training.tasks.discharge.evaluation import evaluate
from training.tasks.discharge.examples import collect, round_the_clock
from training.tasks.discharge.stacking import (
    Learner,
    fit_model,
    inherited,
    require_enough,
    write_model,
)
from training.tasks.discharge.trial import run_trial
from training.tasks.trainer import Fold, Trained

_MOST_ROWS = 200_000
_PATIENTS_FOR_VOCABULARY = 10_000


class AdultTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        site, source, population = cohort.site, options.start_from, Population.ADULT
        earlier = None
        if source is not None and source.has(population.task):
            earlier = read_description(source, population).vocabulary
        sample = cohort.only(cohort.subjects[:: len(cohort) // _PATIENTS_FOR_VOCABULARY + 1])
        inputs = AdultInputs(choose_vocabulary(sample, site, earlier), site)
        examples = require_enough(
            collect(cohort, population, inputs, round_the_clock, _MOST_ROWS), "adult inpatients"
        )
        learners: list[Learner] = [
            partial(learn_ridge, inputs),
            partial(learn_trees, inputs, options.seed),
            *inherited(source, population, inputs, site),
        ]
        model = fit_model(examples, learners, options.seed)
        write_model(folder, model, examples.outcomes, site.zone, inputs.vocabulary)
        return Trained(
            patients=len(set(examples.outcomes.patient)),
            population=f"Inpatients aged {ADULT_FROM_YEARS} or over, at any time of day",
            method="Ridge regression and boosted trees, blended into calibrated daily hazards"
            + (", with an earlier model as a third score" if earlier else ""),
            metrics=model.metrics,
            details={"rows": len(examples.rows), "features": len(inputs.columns)},
            parent=population.task if earlier else None,
        )

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        return evaluate(run_trial(folds, Population.ADULT, options.seed), "adult inpatients")
