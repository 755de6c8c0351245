"""What the adult model notices in an event: a few signals, from broad to specific."""

import re
from typing import NamedTuple

from app.terminology.drugs import Lexicon
from app.terminology.icd import icd_category, is_icd_diagnosis
from app.timeline.events import Kind, OrderCategory


class Signal(NamedTuple):
    name: str
    """The same at every site wherever the event's code is."""
    label: str
    theme: str
    """The driver that it counts towards."""
    broad: bool = False
    """Frequent enough to be worth counting. Of the others, only the last time is kept."""


ABNORMAL = frozenset({"low", "high", "abnormal"})
RESULTS = "Test results"

_TESTING = "Testing and monitoring"
_CARE = "Other orders and procedures"
_PLACE = "Unit and service"
_DIAGNOSES = "Diagnoses"
# These say that the team has decided. They would teach the model to repeat the decision.
_ANNOUNCES_DISCHARGE = re.compile(r"discharg|departure|after.visit|going.home", re.IGNORECASE)
_INTENSIVE_CARE = re.compile(r"icu\b|\bccu\b|(intensive|critical|coronary) care", re.IGNORECASE)
_DRUG_EVENTS = {
    Kind.MEDICATION_ORDER: ("drug", "orders"),
    Kind.ADMINISTRATION: ("dose", "doses"),
    Kind.MEDICATION_STOP: ("stop", "stops"),
}
_ROUTES = {"injection": "injected", "oral": "oral", "inhalation": "inhaled"}


def signals_of(
    kind: Kind, code: str, category: str, display: str, lexicon: Lexicon
) -> list[Signal]:
    """None for home and discharge medicines, dispenses, or the ends of encounters."""
    if kind in _DRUG_EVENTS:
        return _drug_signals(kind, code, category, lexicon)
    if not code or announces_discharge(category, display):
        return []
    match kind:
        case Kind.RESULT:
            return _result_signals(code, category, display)
        case Kind.ORDER:
            theme = _TESTING if category in (OrderCategory.LAB, OrderCategory.IMAGING) else _CARE
            return [
                Signal("order", "orders other than medicines", _CARE, broad=True),
                Signal(f"order/{category}", f"{category} orders", theme, broad=True),
                Signal(f"order/item/{code}", f"orders for {display}", theme),
            ]
        case Kind.PROCEDURE:
            procedures = Signal("procedure", "procedures", _CARE, broad=True)
            return [procedures, Signal(f"procedure/{code}", display, _CARE)]
        case Kind.CONDITION:
            return _condition_signals(code, display)
        case Kind.TRANSFER:
            return _unit_signals(code)
        case Kind.SERVICE:
            return [Signal(f"service/{code}", f"the {code} service", _PLACE)]
        case Kind.ENCOUNTER_START:
            return [Signal(f"arrival/{code}", f"start of {code} care", _PLACE)]
    return []


def announces_discharge(category: str, display: str) -> bool:
    return category == OrderCategory.DISCHARGE or bool(_ANNOUNCES_DISCHARGE.search(display))


def _result_signals(code: str, answer: str, display: str) -> list[Signal]:
    signals = [
        Signal("result", "results", _TESTING, broad=True),
        Signal(f"result/{code}", f"{display} results", _TESTING),
    ]
    if answer in ABNORMAL:
        signals.append(Signal("abnormal", "abnormal results", RESULTS, broad=True))
    elif answer:
        signals.append(Signal(f"result/{code}/{answer}", f"{display} '{answer}'", RESULTS))
    return signals


def _condition_signals(code: str, display: str) -> list[Signal]:
    if is_icd_diagnosis(code):
        code = icd_category(code, cut_e_codes=True)
        display = "ICD-" + code.removeprefix("icd").replace(":", " ", 1)
    return [
        Signal("diagnosis", "new diagnoses", _DIAGNOSES, broad=True),
        Signal(f"diagnosis/{code}", f"diagnosis of {display}", _DIAGNOSES),
    ]


def _unit_signals(unit: str) -> list[Signal]:
    signals = [
        Signal("unit", "moves between units", _PLACE, broad=True),
        Signal(f"unit/{unit}", f"the {unit} unit", _PLACE),
    ]
    if _INTENSIVE_CARE.search(unit):
        signals.append(Signal("intensive care", "intensive care", _PLACE, broad=True))
    return signals


def _drug_signals(kind: Kind, code: str, category: str, lexicon: Lexicon) -> list[Signal]:
    prefix, what = _DRUG_EVENTS[kind]
    drug = lexicon.describe(code)
    route = _ROUTES.get(drug.route, "other")
    theme = f"{route.capitalize()} medicines"
    signals = [
        Signal(prefix, f"medicine {what}", "Medicines overall", broad=True),
        Signal(f"{prefix}/{route}", f"{route} medicine {what}", theme, broad=True),
    ]
    if category == "infusion":
        signals.append(Signal("infusion", "infusions", "Injected medicines", broad=True))
    if kind is Kind.MEDICATION_ORDER:
        label = f"{route} {' / '.join(drug.ingredients)} orders"
        signals.append(Signal(f"drug/item/{code}", label, theme))
        signals += [
            Signal(f"drug/{route}/{name}", f"{route} {name} orders", theme)
            for name in sorted(drug.classes)
        ]
    return signals
