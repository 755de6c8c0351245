"""Running ONNX graphs."""

from collections.abc import Mapping
from typing import Any, Literal

import onnxruntime
from numpy.typing import NDArray

from app.errors import InvalidInput

Device = Literal["cpu", "cuda"]
_CUDA = "CUDAExecutionProvider"


class OnnxSession:
    """One ONNX graph, loaded and ready to run on one thread."""

    def __init__(self, graph: bytes, device: Device = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        # The graphs are small, so more workers scale better than more threads.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # TF32 rounds differently with the batch's shape, and an answer must not.
        cuda = [(_CUDA, {"use_tf32": 0})] if device == "cuda" else []
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=[*cuda, "CPUExecutionProvider"]
        )
        if cuda and _CUDA not in self._session.get_providers():
            raise InvalidInput("WARDCAST_DEVICE is cuda, but the CUDA provider did not start")
        # After a failed run it would otherwise move to the CPU for good, and print the error.
        self._session.disable_fallback()

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs: list[NDArray[Any]] = self._session.run(None, inputs)
        return outputs


def require(device: Device) -> None:
    if device == "cpu":
        return
    if _CUDA not in onnxruntime.get_available_providers():
        raise InvalidInput(
            "WARDCAST_DEVICE is cuda, but ONNX Runtime has no CUDA provider. "
            "Replace onnxruntime with onnxruntime-gpu, or unset WARDCAST_DEVICE."
        )
    # Finds the CUDA and cuDNN libraries that pip installed.
    onnxruntime.preload_dlls()
