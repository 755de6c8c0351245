"""What speaks against an order, and which drugs may be suggested. It needs no trained model."""

from app.safety.check import SafetyContext
from app.safety.findings import Finding, Verdict
from app.safety.matching import DrugIndex
from app.safety.screen import Screen
from app.safety.stage import Safety

__all__ = ["DrugIndex", "Finding", "Safety", "SafetyContext", "Screen", "Verdict"]
