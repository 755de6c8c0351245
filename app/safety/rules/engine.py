"""Holds a drug against the patient's other drugs, diagnoses, age and results, and its route."""

from collections.abc import Iterator
from functools import lru_cache

from app.safety.check import SafetyContext
from app.safety.findings import SEVERITIES, CheckResult, Finding, Severity, Unchecked
from app.safety.gaps import Gap
from app.safety.matching import ANY_DRUG, Contraindication
from app.safety.rules.medicines import Medicine, Trait, planned_span
from app.safety.rules.reading import cell_reader, read_rules
from app.safety.rules.rule import KINDS, SafetyRule
from app.safety.rules.selections import Suggestions
from app.safety.rules.situation import Situation
from app.safety.rules.triggers import Triggers
from app.site import Site
from app.terminology.drugs import Drug
from app.timeline.events import Event

_CACHE_SIZE = 8192
_MOST_NAMED = 3


class RuleCheck:
    """Runs the rule tables on an order, and on everything that might be suggested."""

    name, kinds = "rules", KINDS

    def __init__(self, site: Site) -> None:
        self._site, cells = site, cell_reader(site)
        self._route_groups = cells.exact_routes
        self.rules = read_rules(site.profile.safety, cells)
        self._pairs = [(rule, rule.other) for rule in self.rules if rule.other]
        # A suggestion has no dose or exact route, so what needs one is never met by it.
        self._triggers = Triggers(
            rule
            for rule in self.rules
            if not (rule.other or rule.drugs.only_if or self._needs_exact_route(rule))
        )
        self._lingering = frozenset[str]().union(*(other.lingering for _, other in self._pairs))
        self._about = lru_cache(_CACHE_SIZE)(self._rules_about)
        self._raised_by = lru_cache(_CACHE_SIZE)(self._rules_raised_by)
        self._pairs_with = lru_cache(_CACHE_SIZE)(self._pair_rules_with)
        self._ruled_out = lru_cache(_CACHE_SIZE)(_contraindication)

    def _needs_exact_route(self, rule: SafetyRule) -> bool:
        return rule.drugs.routes <= self._route_groups.keys()

    def _situation(self, context: SafetyContext) -> Situation:
        return Situation(context, self._site, self._lingering)

    def _rules_about(self, drug: Drug) -> list[SafetyRule]:
        """Those that may speak of an order, gravest first."""
        rules = (r for r in self.rules if not r.withholds_only and r.drugs.may_cover(drug))
        return sorted(rules, key=lambda rule: -rule.rank)

    def _pair_rules_with(self, drug: Drug) -> list[SafetyRule]:
        return [rule for rule, other in self._pairs if other.may_cover(drug)]

    def _rules_raised_by(self, other: Medicine) -> dict[SafetyRule, Contraindication]:
        """The rules of which this medicine is the second drug, and what each then withholds."""
        return {
            rule: _contraindication(rule, rule.reason, other.drug)
            for rule in self._pairs_with(other.drug)
            if rule.pairs_with(other)
        }

    def contraindications(self, context: SafetyContext) -> list[Contraindication]:
        patient = context.derived(self._situation)
        ruled_out = [
            self._ruled_out(rule, reason, None)
            for rule in self._triggers.rules_for(patient)
            if (reason := rule.reason_for(patient))
        ]
        for other in patient.medicines:
            for rule, contraindication in self._raised_by(other).items():
                if not rule.asks_of_patient:
                    ruled_out.append(contraindication)
                elif reason := rule.reason_for(patient):
                    ruled_out.append(self._ruled_out(rule, reason, other.drug))
        return ruled_out

    def check(self, order: Event, drug: Drug, context: SafetyContext) -> CheckResult:
        patient = context.derived(self._situation)
        medicine, (start, end) = patient.medicine(order), planned_span(order, context.time)
        if Trait.ONCE in medicine.traits and end <= context.time and not patient.is_draft(order):
            return CheckResult()  # It was given days ago, and nobody closed it.
        start = max(start, context.time)
        others = [
            (other, self._raised_by(other))
            for taken in patient.taken
            if taken.source != order.source
            and (other := taken.during(start, max(end, start + 1))) is not None
        ]
        findings: dict[tuple[object, ...], Finding] = {}
        unchecked: list[Unchecked] = []
        gravest_interaction = 0
        for rule in self._about(drug):
            if not rule.drugs.covers(medicine):
                unchecked += self._route_doubts(rule, medicine)
                continue
            partners = [None] if rule.other is None else _partners(rule, medicine, others)
            if rule.kind == "interaction" and not rule.asks_of_patient:
                gravest_interaction = max(gravest_interaction, rule.rank)
            if partners and (reason := rule.reason_for(patient)):
                for other in partners:
                    message = _message(rule, reason, medicine, other)
                    finding = Finding(
                        order.source, "+".join(drug.ingredients), rule.kind,
                        _severity(rule, order, other, patient), message, rule.source, rule.name,
                    )  # fmt: skip
                    findings.setdefault(_hazard(rule, other), finding)
            elif partners and rule.severity != "info":
                unchecked += rule.doubts(patient)
        if gravest_interaction:
            unchecked += _unknown_drugs(order, patient, SEVERITIES[gravest_interaction])
        return CheckResult(list(findings.values()), list(dict.fromkeys(unchecked)))

    def _route_doubts(self, rule: SafetyRule, medicine: Medicine) -> Iterator[Unchecked]:
        """A route that kills cannot be ruled out when the order does not name its own."""
        if medicine.route or rule.kind != "route" or rule.severity != "critical":
            return
        for route in rule.drugs.routes & self._route_groups.keys():
            is_possible = medicine.drug.route in ("unknown", self._route_groups[route])
            is_named = ANY_DRUG not in rule.drugs.drugs.plain
            if is_possible and is_named and rule.drugs.covers(medicine._replace(route=route)):
                yield Unchecked.because(Gap.NO_ROUTE)


def _partners(
    rule: SafetyRule,
    own: Medicine,
    others: list[tuple[Medicine, dict[SafetyRule, Contraindication]]],
) -> list[Medicine | None]:
    return [other for other, raised in others if rule in raised and rule.pairing.holds(own, other)]


def _severity(
    rule: SafetyRule, order: Event, other: Medicine | None, patient: Situation
) -> Severity:
    if rule.kind == "monitoring" and not patient.has_laboratory_results:
        return "info"  # It is the laboratory's feed that is missing, not this one test.
    if rule.kind == "interaction" and rule.severity == "warning" and not rule.asks_of_patient:
        # The pair interrupted when it was first ordered, and need not at each change of dose.
        is_old = other is not None and other.signed_at != order.known_at
        if is_old and any(map(rule.drugs.covers, patient.renewed_by(order))):
            return "info"
    return rule.severity


def _hazard(rule: SafetyRule, other: Medicine | None) -> tuple[object, ...]:
    """Two orders duplicate each other once, whether by ingredient, by class or by both."""
    if other is None:
        return (rule.name,)
    return rule.kind if rule.kind == "duplication" else rule.name, other.drug.ingredients


def _message(rule: SafetyRule, reason: str, own: Medicine, other: Medicine | None) -> str:
    subject = own.drug.display
    if other is not None:
        # Said alike of both orders, so that a card lists the pair once.
        first, second = sorted([subject, _name_of(other)])
        is_twice = first == second
        subject = f"{first}, in two orders" if is_twice else f"{first} with {_in_sentence(second)}"
    elif rule.kind == "route" and own.route:
        subject = f"{_bare_name(own.drug)} ({own.route})"
    return f"{subject}: {reason}. {rule.advice}".strip()


def _bare_name(drug: Drug) -> str:
    return drug.display.removesuffix(f" ({drug.route})")


def _name_of(medicine: Medicine) -> str:
    name = _bare_name(medicine.drug)
    if medicine.days_off:
        return f"{name} (recently stopped)"
    return f"{name} (home medicine)" if Trait.HOME in medicine.traits else medicine.drug.display


def _in_sentence(name: str) -> str:
    return name[:1].lower() + name[1:]


def _unknown_drugs(order: Event, patient: Situation, at_stake: Severity) -> list[Unchecked]:
    unknown = (taken for taken in patient.unrecognised if taken.source != order.source)
    names = sorted({_in_sentence(_name_of(taken.medicine)) for taken in unknown})
    if not names:
        return []
    listed = "; ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")
    reason = f"It was not checked for interactions with what was not recognised: {listed}."
    return [Unchecked(Gap.OTHER_ORDER, reason, needs_card=at_stake == "critical")]


def _contraindication(rule: SafetyRule, reason: str, other: Drug | None) -> Contraindication:
    reason = f"{reason} ({' / '.join(other.ingredients)})" if other else reason
    drugs = Suggestions(rule.drugs, other, rule.pairing)
    return Contraindication(drugs, rule.kind, reason, rule.severity, rule.source)
