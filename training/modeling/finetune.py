"""Starting a new model from another's weights when their vocabularies differ."""

from collections.abc import Callable, Mapping, Sequence

from torch import Tensor, nn

RowNames = Mapping[str, Sequence[str]]
"""For each tensor that has a row for each vocabulary item, the names of its rows."""


def copy_weights(
    model: nn.Module,
    pretrained: Mapping[str, Tensor],
    *,
    rows: RowNames,
    pretrained_rows: RowNames,
    skip: Callable[[str], bool],
) -> None:
    """Copies the `pretrained` tensors into `model`, both keyed as in `state_dict`.

    A tensor in `rows` is copied row by row, matched by name, and rows that are new keep their
    initial values. Any other is copied whole, unless `skip` is true of its key.
    """
    state = model.state_dict()
    for key, weights in pretrained.items():
        if key in rows:
            source = {name: row for row, name in enumerate(pretrained_rows[key])}
            shared = [row for row, name in enumerate(rows[key]) if name in source]
            state[key][shared] = weights[[source[rows[key][row]] for row in shared]]
        elif not skip(key):
            state[key].copy_(weights)
