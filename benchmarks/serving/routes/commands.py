"""The commands, from start to exit, on a small and a large simulated hospital."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from app.models import locate
from benchmarks.servers.processes import environment
from benchmarks.servers.wardcast import WARDCAST
from benchmarks.serving import calls
from benchmarks.serving.calls import WrongAnswer
from benchmarks.serving.deployment import Setup, deploy
from benchmarks.serving.machine import SERVER_CORE, pinned
from benchmarks.tables import print_table

_COLUMNS = [f"{size}: {what}" for size in ("Small", "Large") for what in ("s", "CPU s")]
_CALLS_PER_PATIENT = 5

Figures = tuple[float, float]


def report_commands(setup: Setup) -> None:
    large = max(setup.ward.patients // 10, 10)
    sizes = (large // 10, large)
    small_figures, large_figures = (dict(_run_all(setup, size)) for size in sizes)
    rows = [(f"`{name}`", *small_figures[name], *large_figures[name]) for name in small_figures]
    title = (
        f"Commands, for {sizes[0]} (small) or {sizes[1]} (large) patients "
        f"with {_CALLS_PER_PATIENT} audited calls each"
    )
    print_table(title, ["Command", *_COLUMNS], rows)


def _run_all(setup: Setup, patients: int) -> Iterator[tuple[str, Figures]]:
    ward = setup.ward
    with deploy(setup) as deployment:
        for patient_id in ward.adults[:patients] * _CALLS_PER_PATIENT:
            deployment.connection.ask(calls.medications(patient_id))
        deployment.service.stop()
        folder = deployment.folder
        fresh = environment(database_url=f"sqlite:///{folder / 'fresh.db'}")
        served = environment(database_url=deployment.database_url, site=ward.site)
        model = shlex.quote(str(locate(setup.model).absolute()))
        for name, rest, env in (
            ("--version", "", fresh),
            ("simulate", f"export --patients {patients} --seed {ward.seed}", fresh),
            ("validate", "export", fresh),
            ("load", "export", fresh),
            ("keys create", "feed --scope ingest", fresh),
            ("keys list", "", fresh),
            ("keys revoke", "feed", fresh),
            ("audit", "--out audit.ndjson", served),
            ("monitor", f"--model {model}", served),
        ):
            yield name, _time(shlex.split(f"{name} {rest}"), folder, env)


def _time(arguments: list[str], folder: Path, env: dict[str, str]) -> Figures:
    before, started = _childrens_cpu(), time.perf_counter()
    with pinned(SERVER_CORE):
        done = subprocess.run(
            [WARDCAST, *arguments], cwd=folder, env=env, capture_output=True, timeout=600
        )
    wall, cpu = time.perf_counter() - started, _childrens_cpu() - before
    if done.returncode:
        raise WrongAnswer(f"wardcast {arguments[0]} failed: {done.stderr.decode()[-1000:]}")
    return wall, cpu


def _childrens_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
