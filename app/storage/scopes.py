"""What an API key may do."""

from enum import StrEnum


class Scope(StrEnum):
    INGEST = "ingest"
    PREDICT = "predict"
    ADMIN = "admin"
