"""Runs of equal keys in a sorted array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def run_ends(keys: NDArray[Any]) -> NDArray[np.intp]:
    """The position of the last key in each run."""
    is_last = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_last[:-1])
    return is_last.nonzero()[0]
