"""Groups of patients from one dataset, and the ways to split them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import polars as pl

from app.site import Site
from app.timeline.events import Event
from app.timeline.replay import count_known_before
from training.dataset.shards import read_shard

SUBJECTS = "metadata/subjects.parquet"

# Small datasets are then read once; large ones stream through.
_cached_shard = lru_cache(maxsize=10)(lambda path, modified: read_shard(path))


@dataclass(frozen=True, slots=True)
class Subject:
    """Where one patient's timeline is stored."""

    subject_id: int
    patient_id: str
    shard: str
    first_stay_at: float | None


@dataclass(frozen=True, slots=True)
class Timeline:
    """One patient's events."""

    patient_id: str
    events: Sequence[Event]
    """In known order, without those that cannot be dated. They are shared: do not change them."""


@dataclass(frozen=True)
class Cohort:
    """Some patients of an extracted dataset. Iterating gives their timelines."""

    folder: Path
    site: Site
    subjects: tuple[Subject, ...]
    until: float | None = None
    """When set, timelines hold only what was known before this time."""

    @classmethod
    def open(cls, folder: Path, site: Site) -> "Cohort":
        rows = pl.read_parquet(folder / SUBJECTS, glob=False).iter_rows()
        return cls(folder, site, tuple(Subject(*row) for row in rows))

    def __len__(self) -> int:
        return len(self.subjects)

    def __iter__(self) -> Iterator[Timeline]:
        for subject in self.subjects:
            path = self.folder / subject.shard
            timelines = _cached_shard(path, path.stat().st_mtime_ns)
            events = timelines.get(subject.subject_id, [])
            if self.until is not None:
                events = events[: count_known_before(events, self.until)]
            yield Timeline(subject.patient_id, events)

    def only(self, subjects: Sequence[Subject]) -> "Cohort":
        return replace(self, subjects=tuple(sorted(subjects, key=lambda s: s.subject_id)))

    def at_most(self, patients: int, seed: int) -> "Cohort":
        """All the patients or, if there are more, a random sample of that size."""
        return self if len(self) <= patients else self.split(patients / len(self), seed)[1]

    def split(self, held_out: float, seed: int) -> tuple["Cohort", "Cohort"]:
        """Most of the patients, and the share `held_out` of them."""
        return self._cut(self._shuffled(f"split {seed}"), held_out)

    def split_by_time(self, held_out: float) -> tuple["Cohort", "Cohort"]:
        """The patients who first came earlier, and the share `held_out` who came last.

        The earlier patients' records end where the first of the later ones arrives.
        """
        admitted = [s for s in self.subjects if s.first_stay_at is not None]
        admitted.sort(key=lambda s: (s.first_stay_at, s.patient_id))
        earlier, later = self._cut(admitted, held_out)
        arrivals = (s.first_stay_at for s in later.subjects if s.first_stay_at is not None)
        return replace(earlier, until=min(arrivals, default=None)), later

    def folds(self, count: int, seed: int) -> list[tuple["Cohort", "Cohort"]]:
        """For each fold, its training and its test patients."""
        order = self._shuffled(f"folds {seed}")
        return [
            (
                self.only([s for i, s in enumerate(order) if i % count != fold]),
                self.only(order[fold::count]),
            )
            for fold in range(count)
        ]

    def _cut(self, order: Sequence[Subject], held_out: float) -> tuple["Cohort", "Cohort"]:
        cut = len(order) - max(round(len(order) * held_out), 1)
        return self.only(order[:cut]), self.only(order[cut:])

    def _shuffled(self, salt: str) -> list[Subject]:
        return sorted(
            self.subjects, key=lambda s: hashlib.sha256(f"{salt} {s.patient_id}".encode()).digest()
        )
