import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from training.dataset.people import Person
from training.metrics.binary import Scored, discrimination, probability_measures
from training.metrics.bootstrap import Bootstrap, margins_of, metrics_of
from training.metrics.subgroups import subgroup_table


def noisy_rows(count, patients):
    random = np.random.default_rng(1)
    risk = random.beta(1, 4, count)
    return Scored(random.random(count) < risk, risk, random.integers(patients, size=count))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3)), max_size=30))
def test_tied_scores_measure_as_in_scikit_learn(rows):
    labels, scores, patient = np.array([*rows, (1, 2, 0), (0, 3, 1)]).T
    found = probability_measures(Bootstrap(4, resamples=5), Scored(labels, scores / 5, patient))
    assert found["auroc"].value == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert found["auprc"].value == pytest.approx(metrics.average_precision_score(labels, scores))
    assert found["brier"].value == pytest.approx(metrics.brier_score_loss(labels, scores / 5))


@pytest.mark.parametrize(("count", "tolerance"), [(400, 1e-12), (20_000, 1e-3)])
def test_each_resample_is_the_figure_with_its_patients_repeated(count, tolerance):
    rows, bootstrap = noisy_rows(count, 30), Bootstrap(30, resamples=4)
    found = discrimination(bootstrap, rows)
    for draw, repeats in enumerate(bootstrap.totals(np.eye(30)).T):
        for name, score in (
            ("auroc", metrics.roc_auc_score),
            ("auprc", metrics.average_precision_score),
        ):
            expected = score(rows.labels, rows.scores, sample_weight=repeats[rows.patient])
            assert found[name].values[draw] == pytest.approx(expected, abs=tolerance)


def test_the_interval_of_a_mean_is_two_standard_errors_wide_each_way():
    values = np.random.default_rng(0).normal(size=400)
    found = Bootstrap(400).mean(values).estimate()
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_repeating_a_patients_rows_does_not_narrow_the_interval():
    values, patient = np.arange(20.0), np.arange(20)
    repeated = Bootstrap(20).mean(np.tile(values, 50), np.tile(patient, 50))
    assert repeated.values == pytest.approx(Bootstrap(20).mean(values).values)


def test_margins_are_paired():
    bootstrap, values = Bootstrap(50), np.arange(1.0, 51)
    figures = {"wardcast": {"m": bootstrap.mean(2 * values)}, "base": {"m": bootstrap.mean(values)}}
    margins = margins_of(figures)
    assert list(margins) == ["base"]
    assert margins["base"]["m_ratio"].model_dump() == {"value": 2, "low": 2, "high": 2}
    assert margins["base"]["m_difference"].value == 25.5


def test_calibration_error_is_the_gap_between_predicted_and_observed():
    rows = Scored([1, 0, 0, 0, 1, 1], [0.5] * 4 + [0.9] * 2, range(6))
    found = probability_measures(Bootstrap(6), rows)["calibration_error"]
    assert found.value == pytest.approx((4 * 0.25 + 2 * 0.1) / 6)


@pytest.mark.parametrize(("patients", "defined"), [(3, {"brier", "calibration_error"}), (0, set())])
def test_undefined_figures_are_left_out(patients, defined):
    rows = Scored([0] * patients, [0.2] * patients, range(patients))
    found = metrics_of({"wardcast": probability_measures(Bootstrap(patients), rows)})
    assert set(found["wardcast"]) == defined


def test_small_groups_are_neither_named_nor_measured():
    people = [Person("female", 70, "white")] * 12 + [Person("male", 30, "rare")] * 3
    values = [1.0] * 12 + [0.0] * 3
    table = subgroup_table(Bootstrap(15), people, lambda part: {"mean": part.mean(values)})
    rows = {row[0]: row[1:] for row in table.rows}
    assert rows["Race: white"][0] == 12
    assert rows["Age: 65 to 79"][1].value == 1
    assert rows["Race: smaller groups"] == ["<11", None]
    assert "rare" not in repr(table)
