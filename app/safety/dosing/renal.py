"""A rule pack, applied to one patient's orders."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from app.safety.check import SafetyContext
from app.safety.dosing.bands import OrderFacts, match_dose_band
from app.safety.dosing.breaches import avoid_in_words, breach_of, message_of
from app.safety.dosing.exposure import Dose, doses_of, still_to_come, totals
from app.safety.dosing.indications import possible_variants
from app.safety.dosing.packs import rules_of
from app.safety.dosing.rules import BandAction, Rule, Subject
from app.safety.findings import CheckResult, Finding, Unchecked
from app.safety.gaps import Gap, in_order
from app.safety.matching import Contraindication
from app.site import Site
from app.terminology.drugs import Drug, Lexicon
from app.timeline.chart import Chart
from app.timeline.events import Event

_MOST_ADDED = 12


class RenalCheck:
    """Holds a drug and its dose against the patient's kidney function, by a pack of rules."""

    name, kinds = "renal", ("renal",)

    def __init__(self, rules: Sequence[Rule], lexicon: Lexicon) -> None:
        self.rules = rules
        self._lexicon = lexicon
        self._forbidding = [(rule, max(edges)) for rule in rules if (edges := _avoid_edges(rule))]
        self._measures = tuple({rule.measure for rule, _ in self._forbidding})
        self.about = lru_cache(8192)(self._about)

    @classmethod
    def for_site(cls, site: Site) -> "RenalCheck":
        return cls(rules_of(site.profile.safety, site.lexicon), site.lexicon)

    def _about(self, code: str) -> list[tuple[Rule, Subject]]:
        """With no route given, a rule for one route may still be about the drug."""
        drug = self._lexicon.describe(code)
        return [
            (rule, subject)
            for rule in self.rules
            if rule.scope.covers(drug) or _lacks_route(rule, drug)
            for subject in rule.subjects(drug, self._lexicon)
        ]

    def contraindications(self, context: SafetyContext) -> list[Contraindication]:
        """The drugs to avoid for any indication that they might be given for."""
        chart, time, kidney = context.chart, context.time, context.kidney
        if kidney.is_child or (kidney.egfr is None and not kidney.dialysis):
            return []
        readings = {measure: kidney.reading(measure) for measure in self._measures}
        ruled_out = []
        for rule, edge in self._forbidding:
            reading = readings[rule.measure]
            if not kidney.dialysis and reading is not None and reading.value > edge:
                continue
            use = OrderFacts(self._is_starting(rule, chart))
            for variant in possible_variants(rule, (), chart, time):
                match = match_dose_band(variant, kidney, reading, use)
                if (band := match.band) is not None and band.action is BandAction.AVOID:
                    reason = avoid_in_words(variant, band, match.basis)
                    ruled_out.append(
                        Contraindication(rule.scope, "renal", reason, band.severity, band.source)
                    )
                    break
        return ruled_out

    def _is_starting(self, rule: Rule, chart: Chart) -> bool:
        return rule.asks_start and not any(
            each is rule for code in chart.orders for each, _ in self.about(code)
        )

    def check(self, order: Event, drug: Drug, context: SafetyContext) -> CheckResult:
        flags, rules, gaps = list[Finding](), [], set[Gap]()
        if not drug.recognised:
            gaps.add(Gap.NO_DRUG if drug.ingredients == ("unnamed",) else Gap.UNRECOGNISED)
        for rule, subject in self.about(order.code):
            if (applied := self._apply(rule, subject, order, drug, context)) is None:
                continue
            flag, unread = applied
            rules.append(rule.name)
            gaps |= unread
            # A second rule's mere remark adds nothing to a flag on the same drug.
            if flag and (flag.severity != "info" or all(f.drug != flag.drug for f in flags)):
                flags.append(flag)
        return CheckResult(flags, list(map(Unchecked.because, in_order(gaps))), rules)

    def _apply(
        self, rule: Rule, subject: Subject, order: Event, drug: Drug, at: SafetyContext
    ) -> tuple[Finding | None, set[Gap]] | None:
        """None when the rule does not speak of this dose."""
        kidney = at.kidney
        own = still_to_come(doses_of(order, drug, subject, kidney.weight, at.time), at.time)
        others = self._beside(order, rule, subject, at)
        starting = self._is_starting(rule, at.chart)
        use = OrderFacts(starting, _daily_mg(own, others, at.time) if rule.asks_dose else None)
        if rule.asks_dose and not rule.speaks_of(use.daily_mg):
            return None
        if kidney.is_child:
            return None, {Gap.CHILD}
        reasons = order.dosing.reasons if order.dosing else ()
        variants = possible_variants(rule, reasons, at.chart, at.time)
        reading, breaches, gaps = kidney.reading(rule.measure), [], set[Gap]()
        for variant in variants:
            match = match_dose_band(variant, kidney, reading, use)
            breach, unread = breach_of(variant, match, own, others, at.time)
            breaches += [breach] if breach else []
            gaps |= match.gaps | unread
        if not breaches:
            return None, gaps | {Gap.DIALYSIS} if kidney.dialysis else gaps
        if _lacks_route(rule, drug):
            return None, gaps | {Gap.NO_ROUTE}
        # The most permissive limit is the one that is surely broken, if all of them are.
        breaches.sort(key=lambda breach: breach.strictness(kidney.weight))
        breach, certain = breaches[0], len(breaches) == len(variants)
        is_plain = order.dosing is not None and len(order.dosing.steps) == 1
        may_suggest = certain and not gaps and is_plain and drug.ingredients == subject
        flag = Finding(
            order.source,
            "+".join(subject),
            "renal",
            breach.severity(kidney) if certain else "info",
            message_of(breaches, subject, certain, gaps, kidney),
            breach.band.source,
            rule.name,
            breach.suggestion(own[0], kidney) if may_suggest else None,
        )
        return flag, gaps

    def _beside(
        self, order: Event, rule: Rule, subject: Subject, at: SafetyContext
    ) -> list[list[Dose]]:
        if not any(each.source == order.source for each in at.orders):
            return []  # It has been replaced.
        same = (
            other
            for other in at.orders
            if other.source != order.source
            and any(r is rule and s == subject for r, s in self.about(other.code))
        )
        added = list(islice(same, _MOST_ADDED))
        # Any beyond these count as unreadable, so the order gets no pass.
        added += [replace(other, dosing=None, known_at=at.time) for other in islice(same, 1)]
        describe, weight = self._lexicon.describe, at.kidney.weight
        return [doses_of(each, describe(each.code), subject, weight, at.time) for each in added]


def _avoid_edges(rule: Rule) -> list[float]:
    bands = (b for variant in rule.variants for b in variant.bands if b.action is BandAction.AVOID)
    return [band.edge.limit if band.edge else math.inf for band in bands]


def _lacks_route(rule: Rule, drug: Drug) -> bool:
    if drug.route != "unknown" or not rule.scope.routes:
        return False
    return rule.scope._replace(routes=frozenset()).covers(drug)


def _daily_mg(own: Sequence[Dose], others: Sequence[Sequence[Dose]], time: float) -> float | None:
    days = list(totals(own, others, time, per_kg=False))
    return None if any(day.gaps for day in days) else max((day.mg for day in days), default=None)
