"""The cores that a run uses, and the CPU time that its servers take."""

import os
import platform
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.servers.processes import Server

_CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, SERVER_CORE = _CORES[0], _CORES[-1]
"""Redis and PostgreSQL share the load generator's core."""


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Pins this thread, and for good every process or thread that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class CpuClock:
    """The CPU seconds of running servers and all their processes."""

    def __init__(self, servers: Iterable[Server]) -> None:
        # What clock_getcpuclockid(3) returns. The counts in /proc move only every 10 ms.
        self._clocks = [~each.pid << 3 | 2 for server in servers for each in server.family()]

    def __call__(self) -> float:
        return sum(map(time.clock_gettime, self._clocks))


def describe_machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{named[1] if named else platform.machine()}, {len(_CORES)} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, "
        f"ONNX Runtime {version('onnxruntime')}. Server on core {SERVER_CORE}; load and stores on "
        f"core {LOAD_CORE}. Load average at the start: {os.getloadavg()[0]:.1f}."
    )
