"""Saving a run after each epoch, so that an interrupted one resumes."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import nn


class Checkpoint:
    """The file that holds a training loop's latest state. With no folder, nothing is saved.

    It is named for the settings and the first weights, so no other run resumes from it.
    """

    def __init__(self, folder: Path | None, settings: str, model: nn.Module) -> None:
        digest = hashlib.sha256(settings.encode())
        for name, tensor in model.state_dict().items():
            digest.update(name.encode() + tensor.cpu().numpy().tobytes())
        self._path = folder and folder / f"{digest.hexdigest()[:16]}.pt"

    def load(self) -> dict[str, Any] | None:
        if self._path is None or not self._path.exists():
            return None
        state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
        return state

    def save(self, state: dict[str, Any]) -> None:
        if self._path is None:
            return
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self._path)
