"""Discrete-time survival models of any event, written as one ONNX graph that explains itself.

Learners (`ridge`, `boosting`) turn rows into scores. `stacking` fits them by folds of patients,
fits daily `hazards` to their held-out scores, and writes the whole as a `graph`.
"""
