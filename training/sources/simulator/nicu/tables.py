"""The tables in data/ that describe the unit. Each file explains its own fields."""

from training.sources.simulator.tables import DiagnosisSpec, DrugSpec, Spec, load_table


class InfantIllnessSpec(Spec, frozen=True):
    diagnosis: DiagnosisSpec
    feeding: float
    weight: float = 0
    gestation: tuple[float, float, float] = (37, 39, 41)
    strikes: float = 0
    of_immaturity: bool = False
    care_starts: float = 0
    fasting: float = 0
    ventilator: float = 0
    infusion: float = 0
    drip: str = "dopamine"
    oxygen: float = 0
    daily_death: float = 0
    leaves_daily: float = 0.55


class Readiness(Spec, frozen=True):
    weight_kg: float
    days_feeding_by_mouth: int
    days_without_apnea: int
    days_off_caffeine: int


class FlowsheetItem(Spec, frozen=True):
    name: str
    unit: str
    loinc: str = ""
    concept: str = ""


class NicuSpec(Spec, frozen=True):
    name: str
    service: str
    in_notes: float
    by_feed: float
    day_missing: float
    value_missing: float
    daily_transfer: float
    prematurity: dict[int, str]
    ready: Readiness
    drugs: dict[str, DrugSpec]
    flowsheet: dict[str, FlowsheetItem]


ILLNESSES = load_table("illnesses", dict[str, InfantIllnessSpec], __package__)
UNIT = load_table("unit", NicuSpec, __package__)
