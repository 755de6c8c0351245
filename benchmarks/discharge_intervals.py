"""How often a unit's interval holds the number of its patients who left, on simulated data.

python -m benchmarks.discharge_intervals [--patients N] [--seed S]

Half the patients train the models; the other half are forecast. The simulated hospital is small, so
its calendar is also folded into fewer weeks, which keeps each patient's weekday and gives units of
a realistic size.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.tasks.forecast.model import ForecastModel
from app.timeline.clock import DAY
from benchmarks.simulated import hospital_options, simulated_cohort
from training.bundling import train_bundle
from training.dataset.cohort import Cohort
from training.options import Options
from training.tasks.discharge.evaluation import interval_coverage
from training.tasks.discharge.labels import ADULT_LABELS, NICU_LABELS
from training.tasks.forecast.dataset import collect, mornings

# The days after which the calendar repeats.
CALENDARS = {"as simulated": 10**6, "folded into 13 weeks": 91}


def measure(cohort: Cohort) -> None:
    train, test = cohort.split(0.5, seed=0)
    both = (ADULT_LABELS, NICU_LABELS)
    with TemporaryDirectory() as folder:
        bundle = train_bundle(train, Path(folder), [each.forecast.name for each in both], Options())
        models = {each: ForecastModel(bundle, each.forecast, cohort.site) for each in both}
    for labels, model in models.items():
        examples = collect(test, labels, model.inputs, mornings, 10**6)
        assert examples is not None
        outcomes = examples.outcomes
        within = model.score_rows(examples.rows, outcomes.hour).within
        for calendar, length in CALENDARS.items():
            groups: list[object] = list(
                zip(outcomes.unit, outcomes.time // DAY % length, strict=True)
            )
            for days in (1, 2):
                forecast = within[:, days - 1].astype(np.float64)
                count, claimed, observed = interval_coverage(outcomes, forecast, days, groups)
                print(
                    f"{labels.forecast.population}, {calendar}, {days} d: "
                    f"{count:,} unit mornings of "
                    f"{len(outcomes) / count:.1f} patients, claimed {claimed:.3f}, "
                    f"observed {observed:.3f}"
                )


def main() -> None:
    options = hospital_options(__doc__, patients=3000).parse_args()
    with simulated_cohort(options.patients, options.seed) as cohort:
        measure(cohort)


if __name__ == "__main__":
    main()
