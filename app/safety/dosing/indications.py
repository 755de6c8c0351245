"""What a drug is given for, and so which variants of a rule may apply."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from app.safety.dosing.rules import DoseRule, Variant
from app.safety.tables import built_in, lines_of
from app.terminology.drugs.phrases import Phrases, words_of
from app.timeline.chart import Chart
from app.timeline.clock import DAY
from app.timeline.dosing import OTHER_REASON

_DAYS, _PREVENTED, _SHOWN = "diagnosis counts for days", "if prevented", "shown by conditions"
# These rows of the table hold the words around an indication.
_PREVENTION, _DOUBT, _FILLER = "(prevention)", "(doubt)", "(filler)"


class _IndicationTable(NamedTuple):
    wording: Phrases[str]
    if_prevented: dict[str, str]
    diagnosis_counts_for: dict[str, float]
    shown_by: dict[str, Sequence[str]]
    """Names from the conditions table that lift a ceiling as the order's own reason would."""


class _Reason(NamedTuple):
    indications: frozenset[str]
    """Empty when it was not understood."""
    is_whole: bool
    """Nothing in it was left unread."""


class PossibleUses(NamedTuple):
    """The variants of a rule that an order may fall under."""

    variants: tuple[Variant, ...]
    is_proven: bool
    """No other variant can be the true one."""
    also_diagnosed: tuple[Variant, ...] = ()
    """Those that the order does not name, but the patient has a diagnosis for."""


@cache
def _table() -> _IndicationTable:
    table = _IndicationTable(Phrases(), {}, {}, {})
    columns = ["indication", _DAYS, _PREVENTED, _SHOWN, "wording"]
    for line in lines_of(built_in("indications.csv"), columns):
        name = line["indication"]
        if name not in (_PREVENTION, _DOUBT, _FILLER, OTHER_REASON):
            table.wording.add(name := line.concept("indication", name), name)
        for text in line.listed("wording"):
            table.wording.add(text, name)
        table.if_prevented[name] = line[_PREVENTED] or name
        table.shown_by[name] = line.listed(_SHOWN)
        if line[_DAYS]:
            table.diagnosis_counts_for[name] = line.number(_DAYS) * DAY
    return table


def possible_uses(
    rule: DoseRule, reasons: Sequence[str], chart: Chart, time: float
) -> PossibleUses:
    """By the order's reasons. With none, the patient's diagnoses say what is likely."""
    variants = rule.variants
    if not rule.asks_indication:
        # The rule is for the drug's usual uses, and a reason that was not read may be another.
        is_usual = all(each.indications and each.is_whole for each in map(_read, reasons))
        return PossibleUses(variants, is_usual)
    if not variants[0].indications:
        is_lifted = _is_exception(variants[1].indications, reasons, chart)
        return PossibleUses(variants[1:] if is_lifted else variants[:1], True)
    if not reasons:
        # A ceiling holds for an indication only on the order's own word.
        diagnosed = tuple(v for v in variants if any(_has(chart, i, time) for i in v.indications))
        return PossibleUses((diagnosed if rule.kind == "renal" else ()) or variants, False)
    read = list(map(_read, reasons))
    known = {name for variant in variants for name in variant.indications}
    stated = {n if n in known else OTHER_REASON for reason in read for n in reason.indications}
    named = tuple(variant for variant in variants if not stated.isdisjoint(variant.indications))
    if not (named and all(reason.indications for reason in read)):
        return PossibleUses(variants, False)
    others = (variant for variant in variants if stated.isdisjoint(variant.indications))
    return PossibleUses(
        named,
        stated <= known and all(reason.is_whole for reason in read),
        tuple(v for v in others if any(_has(chart, i, time) for i in v.indications)),
    )


def _is_exception(exceptions: Sequence[str], reasons: Sequence[str], chart: Chart) -> bool:
    """Whether every reason is one of a ceiling's exceptions, or this stay's record shows one."""
    given = [_read(reason).indications for reason in reasons]
    if given and all(each and each.issubset(exceptions) for each in given):
        return True
    history, shown_by = chart.history, _table().shown_by
    noted = (history.conditions.get(name) for e in exceptions for name in shown_by.get(e, ()))
    return any(each and each.known_at > history.discharged_at for each in noted)


def is_stated(indication: str, reasons: Sequence[str]) -> bool:
    return any(indication in _read(reason).indications for reason in reasons)


@lru_cache(1024)
def _read(reason: str) -> _Reason:
    if not reason.startswith("text:"):
        # A code that the tables lack may still be one of the rule's indications.
        is_listed = reason != OTHER_REASON and reason in _table().if_prevented
        return _Reason(frozenset([reason]), is_listed)
    table = _table()
    found = {name for _, _, name in table.wording.scan(words_of(reason.removeprefix("text:")))}
    names = {name for name in found if name and name not in (_PREVENTION, _FILLER)}
    if _DOUBT in names:
        return _Reason(frozenset(), False)
    if _PREVENTION in found:
        # Prophylaxis alone is taken to be against thrombosis, unless it names something unknown.
        names = {table.if_prevented[n] for n in names or ([] if None in found else [_PREVENTION])}
    return _Reason(frozenset(names), None not in found)


def _has(chart: Chart, indication: str, time: float) -> bool:
    lifetime = _table().diagnosis_counts_for.get(indication, math.inf)
    return any(time - f.clinical_time <= lifetime for f in chart.findings.get(indication, ()))


def in_words(variant: Variant) -> str:
    names = ("other indications" if n == OTHER_REASON else n for n in variant.indications)
    return " or ".join(names).replace("_", " ")
