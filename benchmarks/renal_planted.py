"""Does a bundle's renal model recover the simulator's planted risk, on patients it never saw?

python -m benchmarks.renal_planted BUNDLE [--patients N] [--seed S]
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from app.models import ModelBundle, locate
from app.tasks.renal.risk import RiskModel
from app.timeline.clock import DAY
from benchmarks.simulated import hospital_options, simulated_cohort
from training.metrics.binary import Scored, probability_measures
from training.metrics.bootstrap import Bootstrap, Floats, estimates
from training.sources.simulator import planted_risks
from training.sources.simulator.planted import PlantedRisk
from training.tasks.renal.dataset import RenalAdmission, admissions_of, labels_of, patients_of


def planted_for(admissions: Sequence[RenalAdmission], risks: Iterable[PlantedRisk]) -> Floats:
    """The simulator counts its first day from admission, and the model from arrival."""
    by_patient = defaultdict(list)
    for risk in risks:
        by_patient[risk.patient_id].append(risk)

    def planted(admission: RenalAdmission) -> float:
        for risk in by_patient[admission.patient_id]:
            if abs(risk.predicted_at.timestamp() - admission.predicted_at) < DAY:
                return risk.probability
        return 0.0

    return np.array(list(map(planted, admissions)))


def main() -> None:
    parser = hospital_options(__doc__, patients=3000)
    parser.add_argument("bundle")
    options = parser.parse_args()
    model = RiskModel(ModelBundle(locate(options.bundle)))
    with simulated_cohort(options.patients, options.seed) as cohort:
        admissions = admissions_of(cohort)
    predicted = model.probabilities(model.inputs.matrix([a.features for a in admissions]))[:, 0]
    planted = planted_for(admissions, planted_risks(options.patients, options.seed))
    labels, patients = labels_of(admissions)[:, 0], patients_of(admissions)
    print(f"Simulated data: {len(labels)} admissions, {labels.mean():.3f} with the outcome")
    print(f"Mean prediction {predicted.mean():.3f}")
    print(f"Correlation with the planted risk {np.corrcoef(predicted, planted)[0, 1]:.3f}")
    bootstrap = Bootstrap(int(patients.max()) + 1)
    for name, scores in (("model", predicted), ("planted", planted)):
        figures = estimates(probability_measures(bootstrap, Scored(labels, scores, patients)))
        print(name, *(f"{k} {e.value:.3f} ({e.low:.3f}-{e.high:.3f})" for k, e in figures.items()))


if __name__ == "__main__":
    main()
