"""Throw-away PostgreSQL and Redis servers."""

import os
import shutil
import signal
import subprocess
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from benchmarks.servers.processes import (
    LOOPBACK,
    Server,
    environment,
    eventually,
    free_port,
    program,
)

_SLOTS = 16384


class Postgres(Server):
    stop_signal = signal.SIGINT  # The fast shutdown, which a service manager asks for.

    def __init__(self, *arguments: object) -> None:
        initdb, postgres = program("initdb"), program("postgres")
        self.port = free_port()
        self._folder = Path(mkdtemp(prefix="wardcast-postgres-"))
        data = self._folder / "data"
        options: dict[str, Any] = {"cwd": self._folder, "env": environment()}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "nobody")
            options["user"] = "nobody"
        create = [initdb, f"--pgdata={data}", "--username=wardcast", "--auth=trust"]
        create += ["--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, **options)
        command = [postgres, "-D", data, "-h", LOOPBACK, "-p", self.port, "-k", "", *arguments]
        super().__init__("postgres", self._folder / "log", command, **options)
        self.start()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://wardcast@{LOOPBACK}:{self.port}/{database}"

    def run(self, statement: str, database: str = "postgres") -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def answers(self) -> bool:
        try:
            return bool(self.run("SELECT 1"))
        except psycopg.OperationalError:
            return False

    def close(self) -> None:
        if self.running:
            self.send(signal.SIGQUIT)  # At once, but freeing its shared memory.
            self.wait()
        shutil.rmtree(self._folder)


class Redis(Server):
    """It writes a snapshot only when told to, and loads that one whenever it starts."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        self.port = free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}"
        self.client: Any = redis.Redis(LOOPBACK, self.port, retry=Retry(NoBackoff(), 1))
        folder = Path(mkdtemp(prefix="redis-", dir=folder))
        command = [program("redis-server"), "--bind", LOOPBACK, "--port", self.port, "--save", ""]
        super().__init__("redis", folder / "log", [*command, *arguments], cwd=folder)
        self.start()

    def answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.RedisError:
            return False

    def close(self) -> None:
        self.client.close()
        self.kill()


class ClusterNode(Redis):
    def __init__(self, folder: Path, *arguments: object) -> None:
        self._bus_port = free_port()
        cluster = ["--cluster-enabled", "yes", "--cluster-port", self._bus_port]
        super().__init__(folder, *cluster, *arguments)

    def meet(self, other: "ClusterNode") -> None:
        self.command("MEET", LOOPBACK, other.port, other._bus_port)

    def command(self, *words: object) -> Any:
        return self.client.execute_command("CLUSTER", *words)

    def sees_whole_cluster(self) -> bool:
        return b"cluster_state:ok" in self.command("INFO")


def form_cluster(nodes: list[ClusterNode]) -> None:
    bounds = pairwise(_SLOTS * n // len(nodes) for n in range(len(nodes) + 1))
    for node, (first, end) in zip(nodes, bounds, strict=True):
        node.command("ADDSLOTSRANGE", first, end - 1)
        node.meet(nodes[0])
    eventually(lambda: all(node.sees_whole_cluster() for node in nodes))
