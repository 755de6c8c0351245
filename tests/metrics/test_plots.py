from xml.etree import ElementTree

import numpy as np
import pytest

from training.metrics import curves
from training.metrics.binary import Scored
from training.metrics.plots import line_plot, shap_summary

CURVES = [
    curves.roc_plot,
    curves.precision_recall_plot,
    curves.calibration_plot,
    curves.decision_plot,
]


def texts(plot):
    return [text.text for text in ElementTree.fromstring(plot.svg).findall(".//{*}text")]


@pytest.mark.parametrize("draw", CURVES)
def test_a_curve_is_small_and_the_same_each_time(draw):
    random = np.random.default_rng(0)
    risk = random.random(50_000)
    models = {"wardcast": Scored(random.random(50_000) < risk, risk, np.zeros(50_000))}
    plot = draw(models)
    assert plot == draw(models)
    assert len(plot.svg) < 20_000
    assert "wardcast" in texts(plot)


@pytest.mark.parametrize("draw", CURVES)
def test_a_curve_without_outcomes_is_still_drawn(draw):
    assert "nan" not in draw({"wardcast": Scored([0, 0], [0.1, 0.2], [0, 1])}).svg.split()


def test_record_text_stays_text():
    name = "<script>$\\x$ 0.12345 & 薬</script>"
    assert name in texts(line_plot("Title", {name: ([1, 2], [3, 4])}, "x", "y"))
    assert name in texts(shap_summary("Title", [[1, 0], [2, 1]], [[0, np.nan]] * 2, [name, "b"]))


def test_net_benefit_weighs_false_positives_by_the_odds():
    rows = Scored([1, 1, 0, 0, 0], [0.9, 0.1, 0.5, 0.2, 0.1], range(5))
    assert curves.net_benefit(rows, np.array([0.2])) == pytest.approx([(1 - 2 * 0.25) / 5])


def test_jeffreys_interval_of_two_in_ten():
    low, high = curves.jeffreys(np.array([2.0]), np.array([10.0]))
    assert (low[0], high[0]) == pytest.approx((0.0441, 0.5028), abs=1e-4)


def test_a_shap_summary_draws_every_sampled_value():
    values = np.random.default_rng(0).normal(size=(100, 5))
    svg = ElementTree.fromstring(shap_summary("Title", values, values, list("abcde")).svg)
    strokes = [path for path in svg.findall(".//{*}path") if path.get("clip-path")]
    dots = [path.get("d").count("M") for path in strokes if "linecap: round" in path.get("style")]
    assert sum(dots) == 500
