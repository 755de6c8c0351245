"""The peers: how each is installed, started and spoken to, and the settings to try for it."""

import json
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks.servers.processes import NotInstalled, Server, environment, free_port
from benchmarks.serving import calls
from benchmarks.serving.calls import Call, post
from benchmarks.serving.deployment import Connection, Deployment, Setup
from benchmarks.tables import Target

_ROOT = Path(__file__).parents[3]
_MOSEC = ["mosec==0.9.8"]
# These two must be of one release, which pip fails to find when their newest ones differ.
_TRACING = [f"opentelemetry-instrumentation-{name}==0.67b1" for name in ("fastapi", "grpc")]
_MLSERVER = ["mlserver==1.7.0", *_TRACING]


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    requirements: Sequence[str]
    """What it needs beyond Wardcast's own environment."""
    settings: dict[str, Sequence[object]]
    """The arguments for each setting that is tried, by its description."""
    target: Target
    """For Wardcast's rate over this peer's."""
    wrap: Callable[[Call, str], Call]
    """A call to Wardcast, and the key, as this peer takes them."""
    unwrap: Callable[[Any], Any] = lambda answer: answer
    warms: bool = False
    """Whether it goes through every inpatient's state when it starts."""


def _with_key(call: Call, key: str) -> Call:
    return post("/inference", json.loads(call.body) | {"key": key})


def _as_tensor(call: Call, key: str) -> Call:
    query = _with_key(call, key).body
    tensor = {"name": "query", "shape": [1], "datatype": "BYTES", "data": [query]}
    return post("/v2/models/medications/infer", {"inputs": [tensor]})


def _in_envelope(call: Call, key: str) -> Call:
    body = json.loads(call.body or "null")
    return post("/inference", {"key": key, "method": call.method, "path": call.path, "body": body})


def _batches(connections: int, *first: str) -> dict[str, Sequence[object]]:
    """A batch of all the connections waits for the last of them; with half, the next fills."""
    return {
        f"batches of up to {size}, {wait} ms wait": (*first, size, wait)
        for size, wait in ((connections, 1), (connections, 5), (max(connections // 2, 2), 1))
    }


def medication_peers(connections: int) -> dict[str, Peer]:
    return {
        "mosec": Peer(
            "Mosec", "on_mosec", _MOSEC, _batches(connections, "medications"),
            Target(0.7, at_least=True), _with_key,
        ),
        "mlserver": Peer(
            "MLServer", "on_mlserver", _MLSERVER, {"no batching": (0, 0), **_batches(connections)},
            Target(3, at_least=True), _as_tensor,
            lambda answer: json.loads(answer["outputs"][0]["data"][0]),
        ),
        "replay": Peer(
            "FastAPI, replaying", "on_fastapi", [],
            {"events kept in Redis": ["redis"], "resources read from SQL": ["sql"]},
            Target(20, at_least=True), _with_key,
        ),
    }  # fmt: skip


def day_peer(connections: int) -> Peer:
    settings, goal = _batches(connections, "day"), Target(2, at_least=True)
    return Peer("Mosec", "on_mosec", _MOSEC, settings, goal, _in_envelope, warms=True)


def install(peer: Peer, environments: Path) -> Path:
    """The Python of the peer's own environment, which falls back on Wardcast's packages."""
    if not peer.requirements:
        return Path(sys.executable)
    folder = environments.absolute() / peer.name.lower()
    python = folder / "bin" / "python"
    link = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)})) / "wardcast.pth"
    if not link.exists():
        for command in (
            [sys.executable, "-m", "venv", str(folder)],
            [str(python), "-m", "pip", "install", "--quiet", *peer.requirements],
        ):
            done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
            if done.returncode:
                cause = (done.stderr or done.stdout).strip().rpartition("\n")[2]
                raise NotInstalled(f"{peer.requirements[0]} did not install: {cause}")
    link.write_text(sysconfig.get_path("purelib"))
    return python


class PeerServer(Server):
    def __init__(
        self, peer: Peer, setting: str, python: Path, setup: Setup, deployment: Deployment
    ) -> None:
        self.peer, self.setting, self.port = peer, setting, free_port()
        self._key, self._probe = deployment.service.key, calls.medications(setup.ward.adults[0])
        folder = Path(mkdtemp(dir=deployment.folder))
        env = environment(**deployment.settings) | {"PYTHONPATH": str(_ROOT), "TMPDIR": str(folder)}
        command = [python, "-m", f"{__package__}.{peer.module}", self.port, *peer.settings[setting]]
        super().__init__(peer.name, folder / "log", command, env=env, cwd=folder)

    def submit(self, call: Call, key: str) -> tuple[int, bytes]:
        with closing(Connection(self.port, key)) as connection:
            return connection.send(self.peer.wrap(call, key))[:2]

    def ask(self, call: Call) -> Any:
        status, content = self.submit(call, self._key)
        if status == 200:
            content = json.dumps(self.peer.unwrap(json.loads(content))).encode()
        return call.check(status, content)

    def answers(self) -> bool:
        with suppress(OSError, HTTPException):
            return self.submit(self._probe, self._key)[0] == 200
        return False
