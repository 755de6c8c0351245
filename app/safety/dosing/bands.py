"""Finding the band of a rule that a patient is in."""

from dataclasses import dataclass, field

from app.safety.dosing.rules import Band, BandAction, Criteria, Variant
from app.safety.gaps import Gap
from app.safety.kidney import Kidney, KidneyEstimate
from app.safety.tables import Comparison

_MISSING = {"age": Gap.NO_AGE, "weight": Gap.NO_WEIGHT, "daily mg": Gap.NO_DOSE}


@dataclass(frozen=True, slots=True)
class OrderFacts:
    """What a rule's criteria may ask about the order."""

    starting: bool
    daily_mg: float | None = None


@dataclass(slots=True)
class BandMatch:
    band: Band | None = None
    basis: str = ""
    """What puts the patient in the band, in words."""
    gaps: set[Gap] = field(default_factory=set)
    """Why a stricter band might be the true one."""


def match_dose_band(
    variant: Variant, kidney: Kidney, reading: KidneyEstimate | None, use: OrderFacts
) -> BandMatch:
    """The narrowest band that surely holds. A doubtful estimate is too high, so it still counts."""
    match = BandMatch()
    for band in variant.bands:
        met, unknown = _met(band.criteria, kidney, use)
        if met is False:
            continue
        # Dialysis rules out what the lowest band rules out, but no dose limit follows from it.
        by_dialysis = kidney.dialysis and band.action is BandAction.AVOID
        inside = _inside(band.edge, reading)
        if met and (inside or by_dialysis):
            match.band = band
            match.basis = _basis(band, reading if inside else None)
            # The eGFR is no proof of a clearance, which weight could put on either side.
            match.gaps.update(reading.gaps if reading and band.edge and inside else ())
            if band.action is BandAction.LIMIT and band.edge:
                match.gaps.update(kidney.doubts)
            break
        if band.edge:
            match.gaps.update(kidney.doubts, reading.gaps if reading else ())
        if inside is None and reading and not kidney.doubts:
            match.gaps.add(Gap.BOUND)
        if inside is not False:
            match.gaps.update(unknown)
    return match


def _inside(edge: Comparison | None, reading: KidneyEstimate | None) -> bool | None:
    if edge is None:
        return True
    return None if reading is None else edge.holds(reading.value, reading.bound)


def _basis(band: Band, reading: KidneyEstimate | None) -> str:
    if band.edge is None:
        return f"with {band.criteria}"
    return "on dialysis" if reading is None else f"at {reading}"


def _met(criteria: Criteria, kidney: Kidney, use: OrderFacts) -> tuple[bool | None, list[Gap]]:
    """None when what is missing could decide it, with what that is."""
    if criteria.starting and not use.starting:
        return False, []
    true, unsure, gaps = 0, 0, []
    for comparison in criteria.comparisons:
        holds, unknown = _holds(comparison, kidney, use)
        true += bool(holds)
        unsure += holds is None
        gaps += unknown
    if true >= criteria.needed:
        return True, []
    return (None, gaps) if true + unsure >= criteria.needed else (False, [])


def _holds(
    comparison: Comparison, kidney: Kidney, use: OrderFacts
) -> tuple[bool | None, list[Gap]]:
    if comparison.subject != "creatinine":
        values = {"age": kidney.age, "weight": kidney.weight, "daily mg": use.daily_mg}
        if (value := values[comparison.subject]) is None:
            return None, [_MISSING[comparison.subject]]
        return comparison.holds(value), []
    result = kidney.creatinine
    if result is None or result.value is None:
        return None, kidney.doubts or [Gap.NO_CREATININE]
    holds = comparison.holds(result.value, result.comparator)
    if holds or (holds is False and not kidney.doubts):
        return holds, []
    return None, kidney.doubts or [Gap.BOUND]
