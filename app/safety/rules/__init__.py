"""The rule engine for every check that is not about the amount. docs/rules.md describes it."""
