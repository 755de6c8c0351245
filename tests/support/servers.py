"""The shared servers and data that the environment names."""

import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from sqlalchemy import make_url


def required(variable, what):
    if not (value := os.environ.get(variable)):
        pytest.skip(f"{variable} does not name {what}")
    return value


@contextmanager
def new_postgres_database():
    server = required("WARDCAST_TEST_POSTGRES_URL", "a PostgreSQL server")
    name = f"wardcast_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
