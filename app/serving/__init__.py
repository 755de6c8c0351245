"""Ingest and prediction: storage, state and tasks put together."""
