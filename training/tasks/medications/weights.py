"""A network's own weights, kept in the bundle so that another site can fine-tune them."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from torch import Tensor

from app.models import ModelBundle
from app.tasks.medications.ranker import TASK, read_description
from app.tasks.medications.vocabulary import MedicationsVocabulary
from training.tasks.medications.network import Composed, Network, Shape

_TENSORS = "weights.onnx"
_LAYOUT = "weights.json"


class _Layout(msgspec.Struct):
    shape: Shape
    parts: dict[str, list[str]]
    """For each embedding, the names of its rows."""


def _embeddings(network: Network) -> dict[str, Composed]:
    return {f"{n}.parts": m for n, m in network.named_modules() if isinstance(m, Composed)}


def write_weights(network: Network, folder: Path) -> None:
    names = {name: list(module.names) for name, module in _embeddings(network).items()}
    (folder / _LAYOUT).write_bytes(msgspec.json.encode(_Layout(network.shape, names)))
    # Half precision is plenty for a starting point.
    tensors = [from_array(t.half().numpy(), name) for name, t in network.state_dict().items()]
    graph = onnx.helper.make_graph([], "weights", [], [], tensors)
    onnx.save(onnx.helper.make_model(graph), folder / _TENSORS)


@dataclass(frozen=True)
class Pretrained:
    version: str
    vocabulary: MedicationsVocabulary
    shape: Shape
    parts: dict[str, list[str]]
    tensors: dict[str, Tensor]

    @classmethod
    def read(cls, bundle: ModelBundle | None) -> "Pretrained | None":
        if bundle is None or not bundle.has(TASK):
            return None
        layout = msgspec.json.decode(bundle.read(f"{TASK}/{_LAYOUT}"), type=_Layout)
        stored = onnx.load_from_string(bundle.read(f"{TASK}/{_TENSORS}")).graph.initializer
        tensors = {tensor.name: torch.tensor(to_array(tensor)).float() for tensor in stored}
        vocabulary = read_description(bundle).vocabulary
        return cls(bundle.version, vocabulary, layout.shape, layout.parts, tensors)

    def copy_into(self, network: Network) -> None:
        """Parts are matched by name. How often each drug is ordered is left to the new site."""
        embeddings = _embeddings(network)
        for name, tensor in network.state_dict().items():
            if name in embeddings:
                row_of = {part: row for row, part in enumerate(self.parts[name])}
                for row, part in enumerate(embeddings[name].names):
                    if part in row_of:
                        tensor[row] = self.tensors[name][row_of[part]]
            elif not name.endswith(".base_rates"):
                tensor.copy_(self.tensors[name])
