"""An order that breaks a band, and how that is said."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.safety.dosing.bands import BandMatch
from app.safety.dosing.exposure import Dose
from app.safety.dosing.indications import in_words
from app.safety.dosing.limits import Excess, excess_over, limit_in_words, regimen_within
from app.safety.dosing.rules import Band, BandAction, Subject, Variant
from app.safety.findings import SEVERITIES, Regimen, Severity
from app.safety.gaps import Gap, in_order
from app.safety.kidney import Kidney

_CONDITIONAL = "This holds only if that is the indication."
_CONTINUOUS = "Continuous dialysis may call for more than the label's limit."


@dataclass(frozen=True, slots=True)
class Breach:
    variant: Variant
    band: Band
    basis: str
    excess: Excess | None
    """None unless the band is a limit."""

    def strictness(self, weight: float | None) -> tuple[bool, int, float]:
        rank = SEVERITIES.index(self.band.severity) - bool(self.excess and self.excess.as_needed)
        return self.band.action is BandAction.AVOID, rank, -self.band.most_mg_a_day(weight)

    def severity(self, kidney: Kidney) -> Severity:
        is_milder = self.excess and (self.excess.as_needed or kidney.continuous_dialysis)
        return SEVERITIES[max(SEVERITIES.index(self.band.severity) - bool(is_milder), 0)]

    def suggestion(self, dose: Dose, kidney: Kidney) -> Regimen | None:
        if self.excess is None or not self.excess.alone:
            return None
        return regimen_within(self.band, dose, kidney.weight)

    def finding(self, subject: Subject) -> str:
        """One sentence that stands alone, as a card's summary."""
        if (excess := self.excess) is not None:
            ordered = f"{'up to ' if excess.as_needed else ''}{excess.ordered}"
            limit = f"{limit_in_words(self.band)}{_purpose(self.variant)}"
            words = f"{ordered}; the limit {self.basis} is {limit}"
        elif self.band.action is BandAction.REVIEW:
            words = f"review {self.basis}"
        else:
            words = avoid_in_words(self.variant, self.band, self.basis)
        return f"{' / '.join(subject).capitalize()}: {words[0].lower()}{words[1:]}."

    @property
    def if_indicated(self) -> str:
        """What holds instead, should this variant's indication be the true one."""
        if self.band.action is BandAction.LIMIT:
            return f"For {in_words(self.variant)}, the limit is {limit_in_words(self.band)}."
        return f"For {in_words(self.variant)}, {self.band.action} it."


def message_of(
    breaches: Sequence[Breach], subject: Subject, certain: bool, gaps: set[Gap], kidney: Kidney
) -> str:
    """`breaches` are those of each possible indication, the most permissive first."""
    breach, *stricter = breaches
    sentences = [breach.finding(subject), breach.band.note, "" if certain else _CONDITIONAL]
    sentences += [other.if_indicated for other in stricter]
    sentences += [gap.explanation for gap in in_order(gaps.union(kidney.doubts))]
    if breach.excess and kidney.continuous_dialysis:
        sentences.append(_CONTINUOUS)
    return " ".join(filter(None, sentences))


def breach_of(
    variant: Variant,
    match: BandMatch,
    own: Sequence[Dose],
    others: Sequence[Sequence[Dose]],
    time: float,
) -> tuple[Breach | None, set[Gap]]:
    """With what could not be read of the doses."""
    band = match.band
    if band is None or band.action is BandAction.ALLOW:
        return None, set()
    if band.action is BandAction.LIMIT:
        excess, unread = excess_over(band, own, others, time)
        return Breach(variant, band, match.basis, excess) if excess else None, unread
    if band.action is BandAction.REVIEW and all(dose.step.is_single for dose in own):
        return None, set()
    return Breach(variant, band, match.basis, None), set()


def avoid_in_words(variant: Variant, band: Band, basis: str) -> str:
    verdict = "Contraindicated" if band.severity == "critical" else "Avoid"
    if band.criteria.starting:
        verdict = "Do not start"
    edge = f" (threshold {band.edge})" if band.edge and basis.startswith("at ") else ""
    return f"{verdict}{_purpose(variant)} {basis}{edge}"


def _purpose(variant: Variant) -> str:
    return f" for {in_words(variant)}" if variant.indications else ""
