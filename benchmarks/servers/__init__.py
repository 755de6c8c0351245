"""Wardcast, PostgreSQL and Redis as processes on loopback, for the benchmarks and the tests."""
