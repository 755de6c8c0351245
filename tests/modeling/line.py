"""Fits a noisy line. As a script, it saves the weights, so it can be launched by torchrun."""

import sys

import torch
from torch import nn

from training.modeling import Schedule, fit, is_lead_worker, seeded
from training.options import Options

SCHEDULE = Schedule(epochs=6, learning_rate=0.05, averaging=0.8)

with seeded(1):
    INPUTS = torch.randn(240, 3)
    TARGETS = INPUTS @ torch.tensor([[1.0], [-2.0], [0.5]]) + 0.1 * torch.randn(240, 1)


def error(model, rows):
    return nn.functional.mse_loss(model(INPUTS[rows]), TARGETS[rows])


def steps(generator):
    return generator.permutation(180).reshape(10, 3, 6)


def validation_error(model):
    return error(model, slice(180, None)).item()


def fit_line(options, validate=validation_error, schedule=SCHEDULE):
    with seeded(options.seed):
        model = nn.Sequential(nn.Linear(3, 16), nn.Dropout(0.1), nn.Linear(16, 1))
    fitted = fit(model, steps, error, validate, schedule, options, "Fitting a line")
    return model, fitted


def weights_of(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


if __name__ == "__main__":
    model, _ = fit_line(Options())
    if is_lead_worker():
        torch.save(weights_of(model), sys.argv[1])
