"""The card that says discharge is near, while there is still time to plan it."""

from app.tasks.advice import Advice, Passage
from app.tasks.discharge.answers import DischargeRisk
from app.tasks.discharge.model import HORIZONS
from app.tasks.discharge.population import Population

# An infant's discharge takes longer to arrange: equipment, screening and teaching the parents.
_NOTICE_DAYS = {Population.ADULT: "2", Population.NICU: "4"}
_LIKELY = 0.5


def is_near(risk: DischargeRisk) -> bool:
    """Once discharge is ordered, the team needs no forecast of it."""
    if risk.population is None or risk.within_days is None or risk.discharge_order is not None:
        return False
    return risk.within_days[_NOTICE_DAYS[risk.population]] >= _LIKELY


def discharge_advice(risk: DischargeRisk) -> Advice:
    assert risk.population is not None
    assert risk.within_days is not None
    days = _NOTICE_DAYS[risk.population]
    forecast = [
        f"Within {h} day{'s' if h > 1 else ''}: {_percent(risk.within_days[str(h)])}"
        for h in HORIZONS
    ]
    passages = [
        Passage("Chance of discharge", [*forecast, f"Expected date: {risk.expected_date}"]),
        Passage("Main drivers", [driver.in_words for driver in risk.drivers]),
        Passage("Forecast without", risk.missing),
    ]
    return Advice(
        kind="discharge",
        summary=f"Discharge is likely within {days} days ({_percent(risk.within_days[days])}): "
        "consider starting to plan it",
        passages=passages,
        model=risk.model,
        facts=[f"discharge expected {risk.expected_date}"],
    )


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"
