"""What the simulator plants, for tests of whether a model finds it again."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from app.site import Site
from app.timeline.coding import Coding
from training.sources.simulator import catalogue
from training.sources.simulator.history import SimulatedHistory
from training.sources.simulator.lapses import FIRST_DAY
from training.sources.simulator.population import past_patients
from training.sources.simulator.tables import ORDER_SETS


@dataclass(frozen=True)
class PlantedSet:
    set_id: str
    title: str
    codes: frozenset[str]
    """Every item, by the code that its order has as an event."""
    usual: frozenset[str]
    """The items that suit any patient, and are ticked more often than not."""


@dataclass(frozen=True)
class PlantedRisk:
    patient_id: str
    encounter_id: str
    predicted_at: datetime
    """24 hours after admission."""
    propensity: float
    """The chance of a later dose that breaks the kaas-hansen pack, if still at risk."""
    still_at_risk: bool
    """Whether the latest eGFR was still 30 or less."""

    @property
    def probability(self) -> float:
        return self.propensity if self.still_at_risk else 0.0


def planted_sets() -> list[PlantedSet]:
    site = Site()
    return [
        PlantedSet(
            set_id,
            order_set.title,
            codes=frozenset(_event_code(key, site) for key in order_set.items),
            usual=frozenset(
                _event_code(key, site)
                for key, chance in order_set.items.items()
                if chance > 0.5 and key not in order_set.only_with
            ),
        )
        for set_id, order_set in ORDER_SETS.items()
    ]


def planted_risks(patients: int, seed: int) -> Iterator[PlantedRisk]:
    """The stays of that export with an eGFR of 30 or less in their first 24 hours."""
    for history in past_patients(patients, seed):
        if isinstance(history, SimulatedHistory):
            yield from _risks(history)


def _risks(history: SimulatedHistory) -> Iterator[PlantedRisk]:
    for number, stay in enumerate(history.stays, start=1):
        if risk := stay.dosing_risk:
            at = datetime.fromisoformat(history.clock(stay).instant(stay.admitted + FIRST_DAY))
            stay_id = history.stay_id(number)
            yield PlantedRisk(history.patient_id, stay_id, at, risk.propensity, risk.still_at_risk)


def _event_code(key: str, site: Site) -> str:
    item = catalogue.item(key)
    if item.kind == "medication":
        return site.lexicon.identify((), (item.name,), (item.route,)).code
    coded = site.codes.resolve((Coding(item.system, item.code),), item.name)
    assert coded is not None
    return coded.code
