"""What happened in a stay. Times are minutes from the midnight before the patient arrived."""

from dataclasses import dataclass, field

from training.sources.simulator.tables import DrugSpec, Scenario

HOUR = 60
DAY = 24 * HOUR
# The end of whatever is still going on.
NEVER = 10**9


@dataclass(frozen=True, slots=True)
class SimulatedResult:
    measure: str
    value: float
    taken: int
    issued: int


@dataclass(frozen=True, slots=True)
class SimulatedDose:
    given: int
    charted: int


@dataclass(slots=True)
class SimulatedDrugOrder:
    drug: DrugSpec
    placed: int
    stopped: int = NEVER
    order_set: str = ""
    doses: list[SimulatedDose] = field(default_factory=list)


@dataclass(slots=True)
class SimulatedServiceOrder:
    service: str
    placed: int
    done: int
    order_set: str = ""


@dataclass(frozen=True, slots=True)
class SimulatedTransfer:
    """An arrival on a unit."""

    at: int
    unit: str


@dataclass(frozen=True, slots=True)
class DosingRisk:
    propensity: float
    still_at_risk: bool


@dataclass(slots=True)
class SimulatedStay:
    """All that happened in one adult's stay, before it is written as FHIR."""

    scenario: Scenario
    day: int  # days from the patient's first arrival
    arrived: int
    admitted: int
    left: int = NEVER
    disposition: str = ""
    dosing_risk: DosingRisk | None = None
    moves: list[SimulatedTransfer] = field(default_factory=list)
    results: list[SimulatedResult] = field(default_factory=list)
    drug_orders: list[SimulatedDrugOrder] = field(default_factory=list)
    service_orders: list[SimulatedServiceOrder] = field(default_factory=list)
