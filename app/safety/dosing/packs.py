"""Reading a renal rule pack. docs/safety.md describes its columns."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches

from app.csv_tables import did_you_mean
from app.errors import InvalidInput
from app.safety.dosing.rules import Amount, Band, BandAction, Criteria, Rule, Variant
from app.safety.findings import SEVERITIES
from app.safety.kidney import KidneyMeasure
from app.safety.matching import DrugMatcher
from app.safety.rules.reading import rule_names
from app.safety.tables import Comparison, TableRow, built_in, comparison_in, lines_of
from app.site.fields import SiteFile
from app.site.profile import SafetySettings
from app.terminology.drugs import Lexicon
from app.terminology.drugs.amounts import dose_unit
from app.timeline.dosing import OTHER_REASON

_SUBJECTS = ("age", "weight", "creatinine", "daily mg")
_RULE_COLUMNS = ("drug", "except", "route", "measure")
_LIMIT_COLUMNS = ("dose", "every hours", "keep interval")
_COLUMNS = (
    *("rule", *_RULE_COLUMNS, "indication", "up to", "only if", "action", *_LIMIT_COLUMNS),
    *("single dose", "severity", "note", "source"),
)
_ROUTES = ("oral", "injection", "rectal", "transdermal", "nasal")
_AMOUNT = re.compile(r"([\d.,]+) ?([^\d\s].*)")
_SOME_OF = re.compile(r"(\d) of:? (.*)")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False, "": False}


def built_in_pack(name: str) -> SiteFile:
    return built_in(f"renal_{name}.csv")


def rules_of(settings: SafetySettings, lexicon: Lexicon) -> list[Rule]:
    pack = settings.renal_pack
    rules = read_pack(built_in_pack(pack) if isinstance(pack, str) else pack, lexicon)
    names, off = [rule.name for rule in rules], {name.lower() for name in settings.rules_off}
    names += rule_names(settings) if off else []
    if unknown := off.difference(names):
        name = min(unknown)
        hint = did_you_mean(get_close_matches(name, names, 1))
        raise InvalidInput(f"safety.rules_off: there is no rule '{name}'.{hint}")
    return [rule for rule in rules if rule.name not in off]


def read_pack(file: SiteFile, lexicon: Lexicon) -> list[Rule]:
    by_rule: dict[str, list[TableRow]] = {}
    for line in lines_of(file, _COLUMNS):
        by_rule.setdefault(line.required("rule").lower(), []).append(line)
    return [_rule(name, lines, lexicon) for name, lines in by_rule.items()]


def _rule(name: str, lines: Sequence[TableRow], lexicon: Lexicon) -> Rule:
    first = lines[0]
    by_indication: dict[tuple[str, ...], list[TableRow]] = {}
    for line in lines:
        for column in _RULE_COLUMNS:
            if line.listed(column) != first.listed(column):
                raise line.fault(column, f"it differs from line {first.row.line} of the same rule")
        indications = _indications(line)
        for other in by_indication.keys() - {indications}:
            if not (other and indications and set(other).isdisjoint(indications)):
                cause = "the rows of one rule must all name indications, in the same groups"
                raise line.fault("indication", cause)
        by_indication.setdefault(indications, []).append(line)
    together = frozenset[str]()
    if "+" in first["drug"]:
        together = first.drugs("drug", lexicon, separator="+")
    scope = DrugMatcher(
        together or first.drugs("drug", lexicon),
        first.drugs("except", lexicon, optional=True),
        routes=frozenset(first.choice("route", _ROUTES, route) for route in first.listed("route")),
        all_of=together,
    )
    variants = [Variant(key, _bands(rows)) for key, rows in by_indication.items()]
    only = variants[0].indications if len(variants) == 1 else ()
    if only and OTHER_REASON not in only:
        # A limit for one indication says nothing of the others.
        variants.append(Variant((OTHER_REASON,), ()))
    return Rule(name, scope, first.choice("measure", list(KidneyMeasure)), tuple(variants))


def _indications(line: TableRow) -> tuple[str, ...]:
    names = line.listed("indication")
    return tuple(sorted(n if n == OTHER_REASON else line.concept("indication", n) for n in names))


def _bands(lines: Sequence[TableRow]) -> tuple[Band, ...]:
    bands: dict[tuple[Comparison | None, Criteria], Band] = {}
    for line in lines:
        band = _band(line)
        if bands.setdefault((band.edge, band.criteria), band) is not band:
            raise line.fault("up to", "an earlier row of this rule has the same band")
    return tuple(sorted(bands.values(), key=_narrowness))


def _narrowness(band: Band) -> tuple[float, str, bool]:
    edge = band.edge or Comparison("", "<", math.inf)
    return edge.limit, edge.sign, band.criteria == Criteria()


def _band(line: TableRow) -> Band:
    action = line.choice("action", list(BandAction))
    dose = _amount(line, "dose")
    keep_interval = _YES_OR_NO[line.choice("keep interval", list(_YES_OR_NO))]
    every_hours = 24.0
    if action is BandAction.LIMIT:
        every_hours = line.number("every hours", line.required("every hours"))
        if not every_hours:
            raise line.fault("every hours", "it must be above zero")
        if dose is None and not keep_interval:
            raise line.fault("dose", "a limit needs a dose, or 'keep interval' set to yes")
    elif dose or line["every hours"] or keep_interval:
        raise line.fault("action", "only a limit has a dose or an interval")
    exempt = line["single dose"].lower() == "any"
    band = Band(
        _edge(line),
        _criteria(line),
        action,
        dose,
        every_hours,
        keep_interval,
        Amount(math.inf) if exempt else _amount(line, "single dose"),
        "info" if action is BandAction.ALLOW else line.choice("severity", SEVERITIES),
        line.required("note") if action is BandAction.REVIEW else line["note"],
        line.required("source"),
    )
    if band.single_dose and action is not BandAction.LIMIT:
        raise line.fault("single dose", "only a limit has one")
    if band.edge is None and band.criteria == Criteria() and action is not BandAction.ALLOW:
        raise line.fault("up to", "it is empty, so the row would hold for every patient")
    return band


def _edge(line: TableRow) -> Comparison | None:
    edge = comparison_in(line, "up to", line["up to"])
    if line["up to"] and (edge is None or edge.subject or edge.sign[0] != "<"):
        raise line.fault("up to", "write the band's upper edge, as in '< 30' or '<= 30'")
    return edge


def _criteria(line: TableRow) -> Criteria:
    text = line["only if"].lower()
    some = _SOME_OF.fullmatch(text)
    items = [item.strip() for item in (some[2] if some else text).split(";") if item.strip()]
    comparisons = []
    for item in items:
        comparison = comparison_in(line, "only if", item)
        if comparison is not None and comparison.subject in _SUBJECTS:
            comparisons.append(comparison)
        elif item != "starting" or some:
            options = ", ".join(_SUBJECTS)
            raise line.fault("only if", f"'{item}' is not 'starting', nor compares {options}")
    needed = int(some[1]) if some else len(comparisons)
    if some and not 0 < needed <= len(comparisons):
        raise line.fault("only if", f"{needed} of {len(comparisons)} cannot be meant")
    return Criteria(tuple(comparisons), needed, "starting" in items)


def _amount(line: TableRow, column: str) -> Amount | None:
    if not line[column]:
        return None
    parts = _AMOUNT.fullmatch(line[column])
    unit = dose_unit(parts[2]) if parts else None
    if parts is None or unit is None or unit.kind != "mg" or unit.hours:
        raise line.fault(column, "write one dose with its unit, as in 300 mg, 2 g or 1 mg/kg")
    if not (value := line.number(column, parts[1], small=unit.factor > 1)):
        raise line.fault(column, "it must be above zero; to forbid a drug, use the action 'avoid'")
    return Amount(value * unit.factor, unit.per_kg)
