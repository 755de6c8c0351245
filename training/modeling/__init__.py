"""Fitting torch models, the same way for every task, and exporting them to ONNX."""

from training.modeling.export import export_onnx
from training.modeling.hardware import is_lead_worker, seeded, torch_device
from training.modeling.loop import FitResult, Schedule, TrainConfig, fit

__all__ = [
    "FitResult",
    "Schedule",
    "TrainConfig",
    "export_onnx",
    "fit",
    "is_lead_worker",
    "seeded",
    "torch_device",
]
