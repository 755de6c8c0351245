"""Fitting a discharge model: its learners by folds of patients, then hazards on their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import msgspec
import numpy as np

from app.models import ModelBundle
from app.models.manifest import Estimate
from app.models.sessions import OnnxSession
from app.site import Site
from app.tasks.discharge.adult.vocabulary import AdultVocabulary
from app.tasks.discharge.inputs import DischargeInputs
from app.tasks.discharge.model import (
    DESCRIPTION,
    GRAPH,
    HORIZONS,
    DischargeModel,
    DischargeModelConfig,
    local_hour,
)
from app.tasks.discharge.population import Population
from training.metrics.binary import Scored, discrimination
from training.metrics.bootstrap import Bootstrap, estimates
from training.tasks.discharge.calibration import Hazards, fit_hazards
from training.tasks.discharge.examples import Examples, Flags, Floats, Outcomes
from training.tasks.discharge.graph import build_graph
from training.tasks.discharge.scorers import Inherited, Scorer
from training.tasks.trainer import NotEnoughData

FEWEST_PATIENTS = 20
FEWEST_DISCHARGES = 20
ROWS_AT_ONCE = 2048
_EXPORT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    """Fitted on every row."""
    held_out: Floats
    """By row and score, from fits that left the row's patient out."""
    sample: Floats
    """The scores of the `export_sample`, from the learner's own library."""


Learner = Callable[[Examples, Sequence[Flags]], Fitted]
"""Takes the examples and, for each fold, the rows to leave out."""


@dataclass(frozen=True)
class Model:
    graph: bytes
    metrics: dict[str, Estimate]


def export_sample(examples: Examples) -> Examples:
    """The rows on which the exported graph is checked against the learners."""
    return examples[:: max(len(examples.rows) // 256, 1)]


def require_enough(examples: Examples | None, who: str) -> Examples:
    patients = discharges = 0
    if examples is not None:
        outcomes = examples.outcomes
        patients = len(np.unique(outcomes.patient))
        discharges = len(np.unique(outcomes.stay[outcomes.discharged]))
    if examples is None or patients < FEWEST_PATIENTS or discharges < FEWEST_DISCHARGES:
        raise NotEnoughData(
            f"the data has {patients} {who} and {discharges} of their discharges; "
            f"at least {FEWEST_PATIENTS} and {FEWEST_DISCHARGES} are needed"
        )
    return examples


def patient_folds(outcomes: Outcomes, count: int, seed: int) -> list[Flags]:
    patients, patient = np.unique(outcomes.patient, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(patients))[patient] % count
    return [fold == number for number in range(count)]


def fit_model(examples: Examples, learners: Sequence[Learner], seed: int) -> Model:
    outcomes = examples.outcomes
    folds = patient_folds(outcomes, 5 if len(outcomes) < 20_000 else 3, seed)
    parts = [learn(examples, folds) for learn in learners]
    held_out = np.hstack([part.held_out for part in parts])
    hazards = fit_hazards(held_out, outcomes)
    pulls = hazards.pulls(held_out, outcomes.hour)
    graph = build_graph([part.scorer for part in parts], hazards, pulls, examples.rows.shape[1])
    _check(graph, parts, hazards, export_sample(examples))
    return Model(graph, _validation(hazards.within(held_out, outcomes.hour), outcomes, seed))


def _check(graph: bytes, parts: Sequence[Fitted], hazards: Hazards, sample: Examples) -> None:
    hours = sample.outcomes.hour
    trained = hazards.within(np.hstack([part.sample for part in parts]), hours)
    served, _ = OnnxSession(graph).run(
        {"features": sample.rows, "hour": hours[:, None].astype("f")}
    )
    np.testing.assert_allclose(served, trained, atol=_EXPORT_TOLERANCE, err_msg="ONNX export")


def _validation(within: Floats, outcomes: Outcomes, seed: int) -> dict[str, Estimate]:
    bootstrap = Bootstrap(int(outcomes.patient.max()) + 1, seed, resamples=200)
    figures = {}
    for days in HORIZONS:
        rows = Scored(outcomes.within([days]), within[:, days - 1], outcomes.patient)
        rows = rows.where(outcomes.known([days])[:, 0])
        figures[f"auroc_{days}d"] = discrimination(bootstrap, rows)["auroc"]
    return estimates(figures)


def inherited(
    bundle: ModelBundle | None, population: Population, inputs: DischargeInputs, site: Site
) -> list[Learner]:
    """The bundle's model as one more score, if it has one. `inputs` must cover its columns."""
    if bundle is None or not bundle.has(population.task):
        return []
    source = DischargeModel(bundle, population, site)
    position = {column.name: at for at, column in enumerate(inputs.columns)}
    columns = np.array([position[column.name] for column in source.inputs.columns])

    def scores(examples: Examples) -> Floats:
        blocks = (
            examples[at : at + ROWS_AT_ONCE] for at in range(0, len(examples.rows), ROWS_AT_ONCE)
        )
        sums = [
            source.score_rows(block.rows[:, columns], block.outcomes.hour).effects.sum(axis=1)
            for block in blocks
        ]
        return np.concatenate(sums).astype(float)[:, None]

    scorer = Inherited(bundle.read(f"{population.task}/{GRAPH}"), columns)
    return [
        lambda examples, folds: Fitted(scorer, scores(examples), scores(export_sample(examples)))
    ]


def write_model(
    folder: Path, model: Model, outcomes: Outcomes, zone: tzinfo, vocabulary: AdultVocabulary | None
) -> None:
    hours = [local_hour(time, zone) for time in np.unique(outcomes.until[outcomes.discharged])]
    later_in_day = [round(float(np.greater_equal(hours, hour).mean()), 2) for hour in range(25)]
    (folder / GRAPH).write_bytes(model.graph)
    (folder / DESCRIPTION).write_bytes(
        msgspec.json.encode(DischargeModelConfig(later_in_day, vocabulary))
    )
