"""Running commands in a shell, as a user does."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from benchmarks.servers.processes import environment
from benchmarks.servers.wardcast import WARDCAST, Wardcast

ROOT = Path(__file__).parents[2]


def shell(command, folder, bin_folder=WARDCAST.parent, *, succeeds=True):
    env = environment(database_url=f"sqlite:///{folder}/wardcast.db")
    env["PATH"] = f"{bin_folder}{os.pathsep}{env['PATH']}"
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode == 0) is succeeds, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout if succeeds else done.stderr


@contextmanager
def running_demo(folder, bin_folder=WARDCAST.parent):
    """Yields the demo, and the curl line that it prints."""
    with Wardcast(folder, "demo", program=bin_folder / "wardcast").started() as demo:
        yield demo, next(line for line in demo.log.read_text().splitlines() if "curl" in line)
        assert demo.stop() == 0
