"""Writing a torch module as an ONNX graph that is checked to compute the same."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from app.models.sessions import OnnxSession

OPSET = 18
TOLERANCE = 1e-4


class ExportMismatch(RuntimeError):
    """The graph and the module disagree, which is a fault in the module's code."""


def export_onnx(
    module: nn.Module, examples: Sequence[Mapping[str, Tensor]], outputs: Sequence[str]
) -> bytes:
    """The graph of `module`, traced on the first example and checked against torch on all.

    An example holds the arguments of `forward`, in order, under their names in the graph. An axis
    may take any size if it differs between the examples, so vary every batch size and length.
    """
    module.eval()
    with torch.no_grad():
        expected = [_named(module(*example.values()), outputs) for example in examples]
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor fixes an LSTM's sequence length.
        # It also warns of sizes that tracing may have fixed, which the check below settles.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(examples[0].values()),
            file,  # type: ignore[arg-type]
            input_names=list(examples[0]),
            output_names=list(outputs),
            dynamic_axes=_varying_axes(examples) | _varying_axes(expected),
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.strip_doc_string(model)
    graph: bytes = model.SerializeToString()
    _check(OnnxSession(graph), examples, expected)
    return graph


def _named(results: Tensor | Sequence[Tensor], names: Sequence[str]) -> dict[str, Tensor]:
    return dict(zip(names, [results] if isinstance(results, Tensor) else results, strict=True))


def _varying_axes(examples: Sequence[Mapping[str, Tensor]]) -> dict[str, dict[int, str]]:
    return {
        name: {
            axis: f"{name}_{axis}"
            for axis, size in enumerate(tensor.shape)
            if any(example[name].shape[axis] != size for example in examples)
        }
        for name, tensor in examples[0].items()
    }


def _check(
    session: OnnxSession,
    examples: Sequence[Mapping[str, Tensor]],
    expected: Sequence[Mapping[str, Tensor]],
) -> None:
    for number, (example, wanted) in enumerate(zip(examples, expected, strict=True)):
        results = session.run({name: tensor.numpy() for name, tensor in example.items()})
        for result, (name, tensor) in zip(results, wanted.items(), strict=True):
            same_shape = result.shape == tuple(tensor.shape)
            if not (same_shape and np.allclose(result, tensor.numpy(), TOLERANCE, TOLERANCE)):
                raise ExportMismatch(f"ONNX and torch disagree on {name} for example {number}")
