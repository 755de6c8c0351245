import numpy as np
import pytest
import torch
from torch import nn

from app.models.sessions import OnnxSession
from training.modeling import export_onnx, seeded
from training.modeling.export import ExportMismatch


class LastOutput(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4)

    def forward(self, steps):
        return self.lstm(steps)[0][-1]


class LoopedSum(nn.Module):
    def forward(self, steps):
        return sum(steps[i] for i in range(len(steps)))


def examples():
    with seeded(0):
        return [{"steps": torch.randn(length, batch, 3)} for length, batch in [(2, 3), (5, 1)]]


def test_an_lstm_runs_at_lengths_and_batch_sizes_it_was_not_exported_with():
    module, steps = LastOutput(), torch.ones(11, 7, 3)
    graph = export_onnx(module, examples(), ["last"])
    (result,) = OnnxSession(graph).run({"steps": steps.numpy()})
    np.testing.assert_allclose(result, module(steps).detach(), atol=1e-5)


def test_a_graph_names_no_source_file():
    assert b".py" not in export_onnx(LastOutput(), examples(), ["last"])


def test_a_length_fixed_by_tracing_is_caught():
    with pytest.raises(ExportMismatch, match="total for example 1"):
        export_onnx(LoopedSum(), examples(), ["total"])
