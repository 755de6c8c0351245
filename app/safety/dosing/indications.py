"""Which variants of a rule may apply, by what the drug is given for."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from app.safety.dosing.rules import Rule, Variant
from app.safety.tables import built_in, lines_of
from app.terminology.drugs.phrases import plain
from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.dosing import OTHER_REASON

_DAYS = "diagnosis counts for days"


class _Indications(NamedTuple):
    by_wording: dict[str, str]
    diagnosis_counts_for: dict[str, float]


@cache
def _table() -> _Indications:
    table = _Indications({}, {})
    for line in lines_of(built_in("indications.csv"), ["indication", _DAYS, "wording"]):
        name = line.concept("indication", line["indication"])
        table.by_wording.update(dict.fromkeys(map(plain, [name, *line.listed("wording")]), name))
        if line[_DAYS]:
            table.diagnosis_counts_for[name] = line.number(_DAYS) * DAY
    return table


def possible_variants(
    rule: Rule, reasons: Sequence[str], chart: Chart, time: float
) -> Sequence[Variant]:
    """By the order's own reasons, else by the patient's diagnoses, else all of them."""
    if len(rule.variants) == 1 and not rule.variants[0].indications:
        return rule.variants
    stated = set(filter(None, map(_concept_of, reasons)))
    if named := [v for v in rule.variants if not stated.isdisjoint(v.indications)]:
        return named
    if stated and (others := [v for v in rule.variants if OTHER_REASON in v.indications]):
        return others
    diagnosed = [v for v in rule.variants if any(_has(chart, i, time) for i in v.indications)]
    return diagnosed or rule.variants


def _concept_of(reason: str) -> str:
    """Words that are not in the table could mean anything, so they say nothing."""
    if reason.startswith("text:"):
        return _table().by_wording.get(plain(reason.removeprefix("text:")), "")
    return reason


def _has(chart: Chart, indication: str, time: float) -> bool:
    lifetime = _table().diagnosis_counts_for.get(indication, math.inf)
    return any(time - f.clinical_time <= lifetime for f in chart.findings.get(indication, ()))


def in_words(variant: Variant) -> str:
    names = ("other indications" if n == OTHER_REASON else n for n in variant.indications)
    return " or ".join(names).replace("_", " ")
