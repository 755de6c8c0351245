"""FHIR Dosage from the dose and frequency that a prescriber writes."""

import re
from functools import lru_cache

from training.sources import fhir
from training.sources.fhir import Element

NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
DOSE = re.compile(rf"({NUMBER})(?:\s*-\s*({NUMBER}))?")

TIMES_A_DAY = {
    **dict.fromkeys(("DAILY", "DAILY16", "QD", "QAM", "QPM", "HS", "QHS", "NOON"), 1),
    **dict.fromkeys(("BREAKFAST", "LUNCH", "DINNER"), 1),
    "BID": 2,
    "TID": 3,
    "TIDW/MEALS": 3,
    "QID": 4,
    "QIDACHS": 4,
}
PERIOD_UNITS = {"MIN": "min", "H": "h", "DAY": "d", "WEEK": "wk"}


def dosage(dose: str, unit: str, route: str, frequency: str, start: str, end: str) -> Element:
    repeat = fhir.present(boundsPeriod=fhir.period(start, end), **schedule(frequency))
    amount = dose_and_rate(dose, unit)
    return fhir.present(
        timing=fhir.present(repeat=repeat, code=fhir.concept(text=frequency)),
        asNeededBoolean="PRN" in frequency.upper(),
        route=fhir.concept(text=route),
        doseAndRate=amount and [amount],
    )


def dose_given(route: str, **amount: Element) -> Element:
    """An administration's dosage. FHIR wants a dose or a rate, so an unknown one is marked."""
    absent = {"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason"}
    unknown = {"dose": {"extension": [absent | {"valueCode": "unknown"}]}}
    return fhir.present(route=fhir.concept(text=route), **(fhir.present(**amount) or unknown))


def dose_and_rate(text: str, unit: str) -> Element:
    """A dose or a range of doses. Zero stands for "by scale" or "by level", so it is no dose."""
    match = DOSE.fullmatch(text)
    if not match:
        return {}
    low, *high = sorted(float(number.replace(",", "")) for number in match.groups() if number)
    if high:
        return {"doseRange": fhir.reference_range(low, high[0], unit)[0]}
    return {"doseQuantity": fhir.quantity(low, unit)} if low else {}


@lru_cache(maxsize=1024)
def schedule(frequency: str) -> Element:
    """The fields of Timing.repeat for a frequency such as "Q6H:PRN"; none for "as directed"."""
    code = re.sub(r":?PRN|\s", "", frequency.upper())
    if code in TIMES_A_DAY:
        return _repeating(TIMES_A_DAY[code], 1, "d")
    if code == "EVERYOTHERDAY":
        return _repeating(1, 2, "d")
    if re.fullmatch(r"Q(MON|TUES|WED|THUR|FRI|SAT|SUN)", code):
        return _repeating(1, 1, "wk")
    if match := re.fullmatch(r"Q([1-9]\d*)(MIN|H)", code):
        return _repeating(1, int(match[1]), PERIOD_UNITS[match[2]])
    if match := re.fullmatch(r"([1-9])X/(DAY|WEEK)", code):
        return _repeating(int(match[1]), 1, PERIOD_UNITS[match[2]])
    if match := re.fullmatch(r"(?:ONCE)?MRX?(\d)", code):  # "may repeat"
        return {"count": 1, "countMax": 1 + int(match[1])}
    if match := re.fullmatch(r"ONCE|STAT|(?:NOW)?X([1-9])|([1-9])X", code):
        return {"count": int(match[1] or match[2] or 1)}
    return {}


def _repeating(times: int, period: int, unit: str) -> Element:
    return {"frequency": times, "period": period, "periodUnit": unit}
