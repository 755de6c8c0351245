"""Writing the networks as one ONNX graph, and reading their weights back to fine-tune them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from torch import Tensor, nn

from app.models import ModelBundle
from app.tasks.orders.features import OrderFeatures
from app.tasks.orders.learned_sets import read_learned_sets
from app.tasks.orders.networks import (
    GRAPH_FILE,
    ORDER_SETS,
    ORDERS,
    VOCABULARY_FILE,
    read_vocabulary,
)
from app.tasks.orders.tokens import OrdersVocabulary
from training.modeling import export_onnx
from training.tasks.orders.network import OrderNetwork, Shape, tensors_of

_MEMBERS = "members."
_STORED = ".stored"


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[OrderNetwork], slopes: Tensor, intercepts: Tensor) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.slopes, self.intercepts = slopes / len(members), intercepts

    def forward(self, *inputs: Tensor) -> Tensor:
        first, *rest = (member(*inputs) for member in self.members)
        logits = sum(rest, first) * self.slopes + self.intercepts
        # ONNX Runtime's own sigmoid is too coarse near zero to rank rare orders.
        chances: Tensor = ((-logits).exp() + 1).reciprocal()
        return chances


def write_network(
    ensemble: Ensemble, vocabulary: OrdersVocabulary, rows: Sequence[OrderFeatures], folder: Path
) -> None:
    """The graph is checked against torch on `rows`, in batches that differ in every size."""
    by_size = sorted(rows, key=lambda row: len(row.tokens))
    batches = (by_size[-3:], by_size[:1], rows[:17])
    examples = [tensors_of(batch, vocabulary) for batch in batches]
    (folder / GRAPH_FILE).write_bytes(graph_of(ensemble, examples))
    (folder / VOCABULARY_FILE).write_bytes(msgspec.json.encode(vocabulary))


def graph_of(ensemble: Ensemble, examples: Sequence[Mapping[str, Tensor]]) -> bytes:
    """Weights are stored in half precision, and widened again when the graph is loaded."""
    for weights in ensemble.parameters():
        weights.data = weights.data.half().float()
    model = onnx.load_from_string(export_onnx(ensemble, examples, ["probabilities"]))
    for tensor in model.graph.initializer:
        if (name := tensor.name).startswith(_MEMBERS):
            tensor.CopyFrom(from_array(to_array(tensor).astype("float16"), name + _STORED))
            widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
    graph: bytes = model.SerializeToString()
    return graph


@dataclass(frozen=True)
class Pretrained:
    task: str
    vocabulary: OrdersVocabulary
    set_ids: Sequence[str]
    members: Sequence[Mapping[str, Tensor]]

    @classmethod
    def read(cls, bundle: ModelBundle | None, task: str) -> "Pretrained | None":
        """The bundle's network for `task` or, failing that, its other order network."""
        held = [name for name in (task, ORDERS, ORDER_SETS) if bundle and bundle.has(name)]
        if bundle is None or not held:
            return None
        source = held[0]
        members: dict[str, dict[str, Tensor]] = {}
        for tensor in onnx.load_from_string(
            bundle.read(f"{source}/{GRAPH_FILE}")
        ).graph.initializer:
            if tensor.name.endswith(_STORED):
                _, number, name = tensor.name.removesuffix(_STORED).split(".", 2)
                members.setdefault(number, {})[name] = torch.tensor(to_array(tensor)).float()
        sets = read_learned_sets(bundle).sets if source == ORDER_SETS else []
        ids = [found.definition.id for found in sets]
        return cls(source, read_vocabulary(bundle, source), ids, list(members.values()))

    @property
    def shape(self) -> Shape:
        weights = self.members[0]
        return Shape(*(weights[name].shape[1] for name in ("embedding", "output", "own_order")))

    def copy_into(
        self,
        network: OrderNetwork,
        number: int,
        vocabulary: OrdersVocabulary,
        set_ids: Sequence[str],
    ) -> None:
        """Rows are matched by code. How often each order is placed is left to the new site."""
        before, after = _row_names(self.vocabulary, self.set_ids), _row_names(vocabulary, set_ids)
        state = network.state_dict()
        for name, weights in self.members[number % len(self.members)].items():
            if name in after:
                known = {row: n for n, row in enumerate(before[name])}
                matched = [n for n, row in enumerate(after[name]) if row in known]
                state[name][matched] = weights[[known[after[name][n]] for n in matched]]
            elif name != "prior":
                state[name].copy_(weights)


def _row_names(vocabulary: OrdersVocabulary, set_ids: Sequence[str]) -> dict[str, list[str]]:
    codes = [order.code for order in vocabulary.orders]
    return {"embedding": vocabulary.tokens, "output": [*codes, *set_ids], "own_order": codes}
