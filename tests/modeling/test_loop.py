import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from app.errors import InvalidInput
from tests.modeling import line
from tests.modeling.line import SCHEDULE, fit_line, validation_error, weights_of
from training.options import Options


def test_a_line_is_learned_down_to_its_noise():
    model, fitted = fit_line(Options())
    assert fitted.validation_loss == pytest.approx(validation_error(model))
    assert fitted.validation_loss < 0.05


def test_the_seed_alone_decides_the_weights():
    first = weights_of(fit_line(Options(seed=3))[0])
    torch.rand(5)
    assert torch.equal(first, weights_of(fit_line(Options(seed=3))[0]))
    assert not torch.equal(first, weights_of(fit_line(Options(seed=4))[0]))


def test_training_stops_early_and_returns_the_best_epoch():
    losses, seen = iter([3.0, 1.0, 2.0, 2.0, 0.0]), []

    def scripted(model):
        seen.append(weights_of(model))
        return next(losses)

    model, fitted = fit_line(Options(), scripted, replace(SCHEDULE, patience=2))
    assert (fitted.epochs, len(seen)) == (2, 4)
    assert torch.equal(weights_of(model), seen[1])


def test_without_validation_every_epoch_runs():
    assert fit_line(Options(), None)[1].epochs == SCHEDULE.epochs


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    epochs = []

    def interrupted_once(model):
        epochs.append(model)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return validation_error(model)

    options = Options(checkpoints=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit_line(options, interrupted_once)
    resumed, _ = fit_line(options, interrupted_once)
    assert len(epochs) == SCHEDULE.epochs + 1
    assert torch.equal(weights_of(resumed), weights_of(fit_line(Options())[0]))


def test_a_checkpoint_of_other_settings_is_not_resumed(tmp_path):
    fit_line(Options(checkpoints=tmp_path), schedule=replace(SCHEDULE, learning_rate=1e-4))
    model, _ = fit_line(Options(checkpoints=tmp_path))
    assert torch.equal(weights_of(model), weights_of(fit_line(Options())[0]))


def test_two_torchrun_workers_reach_the_weights_of_one(tmp_path):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launch, "--nproc-per-node=2", line.__file__, tmp_path / "weights"]
    root = str(Path(__file__).parents[2])
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": root})
    alone = weights_of(fit_line(Options())[0])
    torch.testing.assert_close(torch.load(tmp_path / "weights"), alone, atol=1e-5, rtol=0)


@pytest.mark.hardware
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a CUDA device")
def test_asking_for_a_missing_gpu_is_explained():
    with pytest.raises(InvalidInput, match="no CUDA device"):
        fit_line(Options(device="cuda"))


@pytest.mark.hardware
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_mixed_precision_learns_the_line(monkeypatch):
    monkeypatch.setattr(line, "INPUTS", line.INPUTS.cuda())
    monkeypatch.setattr(line, "TARGETS", line.TARGETS.cuda())
    assert fit_line(Options(device="cuda"))[1].validation_loss < 0.05
