"""Every model's results on the test patients, pooled over the folds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from app.progress import track
from app.safety import Safety
from app.tasks.medications import MedicationsTask
from app.tasks.medications.bags import Floats
from training.dataset.cohort import Timeline
from training.dataset.people import Person
from training.metrics.binary import Scored
from training.metrics.exhibits import SERVED
from training.options import Options
from training.tasks.medications.baselines import ABLATION, Baselines
from training.tasks.medications.order_events import marked, order_events
from training.tasks.medications.replaying import openings
from training.tasks.medications.scoring import Case, Marker, Marks, depth_needed
from training.tasks.trainer import Fold

UNSCREENED = "unscreened"
MOST_SCORED_EVENTS = 12_000
"""Areas and curves need a row for every event and drug, so beyond this they use a sample."""
_BATCH = 32


class Results:
    def __init__(self, folds: Sequence[Fold], options: Options) -> None:
        self.people: list[Person] = []
        self.services: list[str] = []
        self.outside_population = 0
        self._marks: defaultdict[str, list[Marks]] = defaultdict(list)
        self._scores: defaultdict[str, list[Floats]] = defaultdict(list)
        self._labels: list[NDArray[np.bool_]] = []
        self._patients: list[NDArray[np.int32]] = []
        counts = [len(order_events(t.events)) for fold in folds for t in fold.test]
        self.sampled_one_in = max(math.ceil(sum(counts) / MOST_SCORED_EVENTS), 1)
        for fold in folds:
            self._add_fold(fold, options)

    def marks(self) -> dict[str, Marks]:
        return {model: Marks.joined(parts) for model, parts in self._marks.items()}

    def scored(self) -> dict[str, Scored]:
        labels, patients = np.concatenate(self._labels), np.concatenate(self._patients)
        return {m: Scored(labels, np.concatenate(s), patients) for m, s in self._scores.items()}

    def _add_fold(self, fold: Fold, options: Options) -> None:
        site = fold.test.site
        task = MedicationsTask(fold.bundle, site, Safety(site))
        baselines = Baselines.fitted(fold.train, options)
        ordered = {drug for t in fold.test for e in order_events(t.events) for drug in e.drugs}
        codes = sorted({*ordered, *baselines.drugs, *task.drug_codes})
        column_of = {code: column for column, code in enumerate(codes)}
        for timeline in track(fold.test, "Medications: ranking test patients", len(fold.test)):
            marker = Marker(timeline, len(self.people), site.lexicon)
            if marker.cases:
                self._add_patient(timeline, marker, task, baselines, column_of)

    def _add_patient(
        self,
        timeline: Timeline,
        marker: Marker,
        task: MedicationsTask,
        baselines: Baselines,
        column_of: Mapping[str, int],
    ) -> None:
        rankings, probabilities = _served(task, timeline, marker.cases)
        answered = np.array([ranking is not None for ranking in rankings])
        self.outside_population += int((~answered).sum())
        if not answered.any():
            return
        cases = list(compress(marker.cases, answered))
        sampled = (len(self.services) + np.arange(len(cases))) % self.sampled_one_in == 0
        served = marker.of_rankings([ranking or [] for ranking in rankings])
        self._marks[SERVED].append(served.where(answered))
        outputs = {SERVED: (probabilities, task.drug_codes)}
        outputs |= {
            name: (score(timeline), baselines.drugs) for name, score in baselines.scorers.items()
        }
        for model, (scores, drugs) in outputs.items():
            marks = marker.of_scores(scores, drugs).where(answered)
            self._marks[UNSCREENED if model == SERVED else model].append(marks)
            if model != ABLATION:
                # A drug that a model does not know gets the lowest score.
                wide = np.zeros((sampled.sum(), len(column_of)), np.float32)
                wide[:, [column_of[code] for code in drugs]] = scores[answered][sampled]
                self._scores[model].append(wide.ravel())
        self._add_labels(list(compress(cases, sampled)), column_of)
        self.people.append(cases[0].person)
        self.services += [case.service for case in cases]

    def _add_labels(self, cases: Sequence[Case], column_of: Mapping[str, int]) -> None:
        labels = np.array([marked(case.drugs, column_of) for case in cases], bool)
        self._labels.append(labels.ravel())
        self._patients.append(np.full(labels.size, len(self.people), np.int32))


def _served(
    task: MedicationsTask, timeline: Timeline, cases: Sequence[Case]
) -> tuple[list[list[str] | None], Floats]:
    """The service's ranking at each event, if it gives one, and all the probabilities."""
    views = [opening.patient for opening in openings(task, timeline)]
    rankings, probabilities = [], []
    for start in range(0, len(views), _BATCH):
        batch, depths = views[start : start + _BATCH], cases[start : start + _BATCH]
        for answer in task.rank(batch, list(map(depth_needed, depths))):
            drugs = answer.medications
            rankings.append(None if drugs is None else [drug.code for drug in drugs])
        probabilities.append(task.probabilities(batch))
    return rankings, np.concatenate(probabilities)
