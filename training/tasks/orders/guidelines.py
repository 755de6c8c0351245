"""Scoring association rankings against a user's list of guideline orders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from app.csv_tables import did_you_mean, read_table, read_text
from app.errors import InvalidInput
from app.order_sets import OrderSet
from app.tasks.orders.associations import Associations, Statistic
from training.tasks.orders.measuring import Labels, Scores

STATISTICS: tuple[Statistic, ...] = ("odds_ratio", "ppv", "relative_risk", "p_value", "prevalence")


@dataclass
class Guideline:
    condition: str
    orders: list[str] = field(default_factory=list)
    set_ids: set[str] = field(default_factory=set)
    """The catalogue's sets for this condition."""


def read_guidelines(path: Path) -> list[Guideline]:
    by_condition: dict[str, Guideline] = {}
    for row in read_table(read_text(path), path.name, ["condition", "order"], ["set_id"]):
        if not row["condition"] or not (row["order"] or row["set_id"]):
            raise row.fault("give both a condition and an order")
        key = " ".join(row["condition"].casefold().split())
        guideline = by_condition.setdefault(key, Guideline(row["condition"]))
        guideline.orders += filter(None, [row["order"]])
        guideline.set_ids.update(filter(None, [row["set_id"].casefold()]))
    if not by_condition:
        raise InvalidInput(f"{path.name} lists no guideline order")
    return list(by_condition.values())


@dataclass(frozen=True)
class Comparison:
    """Each ranking's score for every candidate order, and which are in the guideline."""

    labels: Labels
    scores: dict[str, Scores]
    unmatched: list[str]
    """Guideline orders that are not among the candidates."""


def compare(
    guideline: Guideline, counts: Associations, catalogue: Sequence[OrderSet]
) -> Comparison:
    """As in the paper: the orders of the 24 hours after the condition is recorded."""
    tables = counts.tables([counts.lookup.find(guideline.condition)], "24h")
    codes = [order.code for order in counts.index.orders]
    rows = np.arange(len(codes))
    scores: dict[str, Scores] = {}
    for statistic in STATISTICS:
        # The service lists no order that followed in too few patients, so those tie for last.
        is_listed = (tables.followed > 0) | (statistic == "prevalence")
        scores[statistic] = np.where(is_listed, counts.scores(tables, statistic, rows), -np.inf)
    if in_sets := _catalogue_codes(guideline, catalogue):
        scores["catalogue"] = np.isin(codes, list(in_sets)).astype(float)
    meant = {
        name: {counts.index.facts[n].code for n in counts.lookup.matches(name)}.intersection(codes)
        for name in guideline.orders
    }
    unmatched = [f"{name}.{counts.lookup.hint(name)}" for name, found in meant.items() if not found]
    return Comparison(np.isin(codes, list(set().union(*meant.values()))), scores, unmatched)


def _catalogue_codes(guideline: Guideline, catalogue: Sequence[OrderSet]) -> set[str]:
    by_id = {found.id.casefold(): found for found in catalogue}
    if unknown := min(guideline.set_ids - by_id.keys(), default=None):
        near = did_you_mean(get_close_matches(unknown, by_id))
        raise InvalidInput(f"The catalogue has no set '{unknown}'.{near}")
    titled = [s for s in catalogue if s.title.casefold() == guideline.condition.casefold()]
    return {code for s in [by_id[i] for i in guideline.set_ids] or titled for code in s.codes}
