"""Prometheus metrics. No label holds patient data."""

import os

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

request_seconds = Histogram(
    "wardcast_request_seconds",
    "Time to answer a request.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
state_reads = Counter(
    "wardcast_state_reads", "Patient states, by what it took: hit, caught_up or rebuilt.", ["work"]
)
resources_stored = Counter("wardcast_resources_stored", "Resources that changed the store.")
drug_orders = Counter(
    "wardcast_drug_orders", "Medication orders stored, by whether the drug was mapped.", ["mapped"]
)
feed_lag_seconds = Histogram(
    "wardcast_feed_lag_seconds",
    "From the newest lastUpdated in a write to its arrival.",
    buckets=(1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 86400),
)
cards = Counter(
    "wardcast_cards", "Cards shown, kept silent, accepted or overridden.", ["kind", "outcome"]
)
model_loads = Counter("wardcast_model_loads", "Bundles loaded or refused.", ["outcome"])
workers = Gauge(
    "wardcast_workers",
    "Live workers, by the model they serve and the state of their cache.",
    ["model_version", "cache"],
    multiprocess_mode="livesum",
)


def exposition() -> bytes:
    """With several workers, the sum over all of them, whichever is asked."""
    if SHARED_FOLDER_VARIABLE not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
