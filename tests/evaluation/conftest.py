from unittest.mock import patch

import pytest
import typer
from typer.testing import CliRunner

from app.cli.monitor import monitor
from app.cli.training import evaluate, train
from app.timeline.events import Kind
from training.metrics.bootstrap import Bootstrap, margins_of, metrics_of
from training.metrics.plots import line_plot
from training.metrics.report_items import Evaluation, Table
from training.sources.simulator import simulate
from training.tasks.registry import TRAINERS
from training.tasks.trainer import NotEnoughData, Trained, folds_with_model

MARKUP = "<script>alert(1)</script>"


def order_counts(cohort):
    return [sum(e.kind is Kind.MEDICATION_ORDER for e in t.events) for t in cohort]


class MeanOrders:
    """Predicts each patient's number of orders as the mean in training."""

    def __init__(self, name):
        self.name = self.parent = name
        self.needs, self.fits, self.folds = 1, [], []

    def train(self, cohort, folder, options):
        self.fits.append(options)
        if len(cohort) < self.needs:
            raise NotEnoughData(f"{len(cohort)} patients, and it needs {self.needs}")
        mean = Bootstrap(len(cohort), options.seed).mean(order_counts(cohort)).estimate()
        (folder / "mean.json").write_text(str(mean.value))
        parent = self.parent if options.start_from else None
        return Trained(len(cohort), "Everyone.", "The mean.", {"orders": mean}, parent=parent)

    def evaluate(self, folds, options):
        self.folds = folds
        pairs = [
            (count, float(fold.bundle.read(f"{self.name}/mean.json")))
            for fold in folds_with_model(folds, self.name)
            for count in order_counts(fold.test)
        ]
        bootstrap = Bootstrap(len(pairs), options.seed)
        figures = {
            "wardcast": {"error": bootstrap.mean([abs(count - mean) for count, mean in pairs])},
            "zero": {"error": bootstrap.mean([count for count, _ in pairs])},
        }
        plot = line_plot(MARKUP, {MARKUP: ([0, 1], [0, 1])}, "x", "y")
        report_items = [Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP), plot]
        return Evaluation(MARKUP, metrics_of(figures), margins_of(figures), report_items)


@pytest.fixture
def trainers():
    toys = {name: MeanOrders(name) for name in ("medications", "discharge")}
    with patch.dict(TRAINERS, toys, clear=True):
        yield toys


@pytest.fixture
def wardcast(trainers):
    app = typer.Typer()
    for command in (train, evaluate, monitor):
        app.command()(command)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    simulate(folder, 12, seed=1)
    return folder


@pytest.fixture(scope="session")
def other_hospital(tmp_path_factory):
    """Other people, passed off as a public sample with shifted dates."""
    folder = tmp_path_factory.mktemp("other")
    simulate(folder, 6, seed=2)
    origin = 'name = "Sample"\ncredit = "Its keepers"\ndemonstration = true\ndates_shifted = true'
    (folder / "site.toml").write_text(f"[data]\n{origin}")
    return folder
