"""Live figures for one stretch of service, with intervals over its patients."""

from collections import defaultdict

from app.models.manifest import Estimate
from app.tasks.discharge.population import Population
from training.metrics.binary import Scored, calibration_error, probability_measures
from training.metrics.bootstrap import Bootstrap, BootstrapSamples, estimates
from training.monitoring.predictions import Chance, Order

RECALL_AT = (5, 10)
HORIZONS = (1, 2)
FORECAST_TASKS = tuple(population.task for population in Population)


class Scores:
    """Patients are named by any key, and numbered as their first call is added."""

    def __init__(self) -> None:
        self._calls = 0
        self._numbers: dict[str, int] = {}
        self._hits: defaultdict[str, list[tuple[bool, int]]] = defaultdict(list)
        self._chances: defaultdict[str, list[tuple[bool, float, int]]] = defaultdict(list)

    def add_call(self, patient: str) -> None:
        self._calls += 1
        self._numbers.setdefault(patient, len(self._numbers))

    def add_order(self, patient: str, order: Order) -> None:
        number, listed = self._numbers[patient], len(order.prediction.ranking or ())
        self._hits["recall_of_listed"].append((order.rank is not None, number))
        for k in (k for k in RECALL_AT if listed >= k):
            self._hits[f"recall_at_{k}"].append(((order.rank or k + 1) <= k, number))

    def add_chance(self, patient: str, subject: str, chance: Chance) -> None:
        """`subject` is `medications`, or a forecast's task and horizon, as in `nicu_2d`."""
        row = (chance.came_true, chance.probability, self._numbers[patient])
        self._chances[subject].append(row)

    def scored(self, subject: str) -> Scored | None:
        rows = self._chances[subject]
        return Scored(*zip(*rows, strict=True)) if rows else None

    def counts(self) -> dict[str, int]:
        return {
            "patients": len(self._numbers),
            "calls": self._calls,
            "orders": len(self._hits["recall_of_listed"]),
            **{
                f"{task}_forecasts_{days}d": len(self._chances[f"{task}_{days}d"])
                for task in FORECAST_TASKS
                for days in HORIZONS
            },
        }

    def metrics(self) -> dict[str, dict[str, Estimate]]:
        """By task. What cannot be measured yet is left out."""
        bootstrap = Bootstrap(len(self._numbers))
        figures = {"medications": self._ranking_figures(bootstrap)}
        figures |= {task: self._forecast_figures(bootstrap, task) for task in FORECAST_TASKS}
        return {task: estimates(own) for task, own in figures.items()}

    def _ranking_figures(self, bootstrap: Bootstrap) -> dict[str, BootstrapSamples]:
        figures = {
            name: bootstrap.mean(*zip(*hits, strict=True))
            for name, hits in self._hits.items()
            if hits
        }
        if rows := self.scored("medications"):
            figures |= _means(bootstrap, rows)
            figures["calibration_error"] = calibration_error(bootstrap, rows)
        return figures

    def _forecast_figures(self, bootstrap: Bootstrap, task: str) -> dict[str, BootstrapSamples]:
        figures: dict[str, BootstrapSamples] = {}
        for days in HORIZONS:
            if rows := self.scored(f"{task}_{days}d"):
                own = _means(bootstrap, rows) | probability_measures(bootstrap, rows)
                figures |= {f"{name}_{days}d": draws for name, draws in own.items()}
        return figures


def _means(bootstrap: Bootstrap, rows: Scored) -> dict[str, BootstrapSamples]:
    return {
        "predicted": bootstrap.mean(rows.scores, rows.patient),
        "observed": bootstrap.mean(rows.labels, rows.patient),
    }
