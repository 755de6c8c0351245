"""The checks on how much of a drug is ordered."""
