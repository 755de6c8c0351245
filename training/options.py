"""The choices that hold for a whole training run."""

from dataclasses import dataclass
from pathlib import Path

from app.models import ModelBundle
from app.models.sessions import Device


@dataclass(frozen=True)
class Options:
    seed: int = 0
    """From 0 to 2**31 - 1, which every library accepts."""
    device: Device = "cpu"
    start_from: ModelBundle | None = None
    """A model to fine-tune, its items matched by code."""
    checkpoints: Path | None = None
    """A private folder for this task and this data, kept when a run is interrupted."""
    guidelines: Path | None = None
    """A CSV of guideline orders to score associations against."""
