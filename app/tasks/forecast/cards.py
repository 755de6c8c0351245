"""The wording that forecast cards share."""

from app.tasks.advice import Passage
from app.tasks.forecast.answers import ForecastAnswer


def percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def forecast_passages(risk: ForecastAnswer, heading: str) -> list[Passage]:
    """The chance by each horizon, the main drivers, and the inputs that were missing."""
    chances = [
        f"Within {days} day{'s' * (days != '1')}: {percent(probability)}"
        for days, probability in (risk.within_days or {}).items()
    ]
    expected = [f"Expected date: {risk.expected_date}"] if risk.expected_date else []
    return [
        Passage(heading, [*chances, *expected]),
        Passage("Main drivers", [driver.in_words for driver in risk.drivers]),
        Passage("Forecast without", risk.missing),
    ]
