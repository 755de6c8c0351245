"""Servers that these tests may stop, pause and kill."""

from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from benchmarks.servers.processes import NotInstalled, program
from benchmarks.servers.stores import Postgres, Redis
from benchmarks.servers.wardcast import Replica


def _need(*names):
    try:
        for name in names:
            program(name)
    except NotInstalled as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def redis_installed():
    _need("redis-server")


@pytest.fixture(scope="session")
def postgres_installed():
    _need("initdb", "postgres", "pg_dump", "pg_restore")


@pytest.fixture(scope="session")
def postgres_server(postgres_installed):
    # Only processes die here, never the host, so syncing would add nothing but time.
    with closing(Postgres("-c", "fsync=off")) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """Running, whatever the last test did to it."""
    if not postgres_server.running:
        postgres_server.start()
    return postgres_server


@pytest.fixture
def database_name(postgres):
    name = f"test_{uuid4().hex}"
    postgres.run(f"CREATE DATABASE {name}")
    return name


@pytest.fixture
def postgres_url(postgres, database_name):
    return postgres.url(database_name)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def redis(redis_installed, tmp_path, cleanup):
    return cleanup(Redis(tmp_path))


@pytest.fixture
def serve(tmp_path, sqlite_url, cleanup):
    """Starts `wardcast serve` as a process of its own."""

    def start(*arguments, database_url=sqlite_url, **settings):
        replica = cleanup(Replica(tmp_path, database_url, *arguments, **settings))
        replica.start()
        return replica

    return start
