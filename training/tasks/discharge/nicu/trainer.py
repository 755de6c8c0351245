"""Training and evaluating the NICU model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from app.tasks.discharge.nicu.inputs import NicuInputs
from app.tasks.discharge.population import Population
from training.dataset.cohort import Cohort
from training.metrics.exhibits import Evaluation
from training.options import Options
from training.tasks.discharge.evaluation import evaluate
from training.tasks.discharge.examples import collect, round_the_clock
from training.tasks.discharge.nicu.forest import learn_forest
from training.tasks.discharge.nicu.paper import PaperStudy
from training.tasks.discharge.stacking import fit_model, inherited, require_enough, write_model
from training.tasks.discharge.trial import run_trial
from training.tasks.trainer import Fold, Trained

_MOST_ROWS = 200_000


class NicuTrainer:
    def train(self, cohort: Cohort, folder: Path, options: Options) -> Trained:
        inputs = NicuInputs(cohort.site)
        examples = require_enough(
            collect(cohort, Population.NICU, inputs, round_the_clock, _MOST_ROWS),
            "infants in a NICU",
        )
        earlier = inherited(options.start_from, Population.NICU, inputs, cohort.site)
        model = fit_model(examples, [partial(learn_forest, options.seed), *earlier], options.seed)
        write_model(folder, model, examples.outcomes, cohort.site.zone, None)
        return Trained(
            patients=len(set(examples.outcomes.patient)),
            population="Infants under one year old in a neonatal intensive care unit",
            method="A random forest on the 26 features of Temple et al. (2015), calibrated into "
            "daily hazards" + (", with an earlier model as a further score" if earlier else ""),
            metrics=model.metrics,
            details={"rows": len(examples.rows)},
            parent=Population.NICU.task if earlier else None,
        )

    def evaluate(self, folds: Sequence[Fold], options: Options) -> Evaluation:
        study = PaperStudy(folds[0].test.site.zone, options.seed)
        trial = run_trial(folds, Population.NICU, options.seed, study.add_fold)
        evaluation = evaluate(trial, "infants in a NICU")
        study.report(trial, evaluation)
        return evaluation
