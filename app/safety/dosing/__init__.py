"""The checks on how much of a drug is ordered: ceilings for everyone, and renal rules."""
