"""What the charts of adults and infants share: the clock, visits, diagnoses and drug orders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from training.sources import fhir
from training.sources.dosage import dosage, dose_and_rate, dose_given
from training.sources.fhir import Element, Resource
from training.sources.simulator.catalogue import from_set
from training.sources.simulator.facts import NEVER, SimulatedDrugOrder
from training.sources.simulator.tables import DiagnosisSpec

ZONE = ZoneInfo("America/New_York")


@dataclass(frozen=True)
class Clock:
    """Turns a stay's minutes into instants, and knows which of them have passed."""

    midnight: datetime
    now: float = NEVER - 1

    @classmethod
    def starting(cls, day: date, now: datetime | None = None) -> "Clock":
        # In UTC, adding minutes stays true across a daylight-saving change.
        midnight = datetime.combine(day, time(), ZONE).astimezone(UTC)
        return cls(midnight, (now - midnight) / timedelta(minutes=1)) if now else cls(midnight)

    def passed(self, minute: int) -> bool:
        return minute <= self.now

    def instant(self, minute: int) -> str:
        """Nothing for a time that is still to come."""
        if not self.passed(minute):
            return ""
        return (self.midnight + timedelta(minutes=minute)).astimezone(ZONE).isoformat()

    def period(self, start: int, end: int) -> Element:
        return fhir.period(self.instant(start), self.instant(end))


def diagnosis(entry: DiagnosisSpec) -> Element:
    return fhir.named(fhir.coding(fhir.ICD_10_CM, entry.code, entry.name))


class Charting:
    """The base class for writing a simulated stay as FHIR resources."""

    def __init__(self, stay_id: str, subject: Element, clock: Clock) -> None:
        self._id = stay_id
        self._subject = subject
        self._clock = clock

    def _encounter(self, at: int) -> Element:
        """The encounter that something done at this time belongs to."""
        return fhir.reference("Encounter", self._id)

    def _visit(self, suffix: str, kind: str, start: int, end: int, **fields: object) -> Resource:
        period = self._clock.period(start, end)
        visit = fhir.encounter(
            self._id + suffix, kind, subject=self._subject, period=period, **fields
        )
        return visit if self._clock.passed(end) else visit | {"status": "in-progress"}

    def _diagnosis(self, suffix: str, entry: DiagnosisSpec, made: int) -> Resource:
        return fhir.resource(
            "Condition",
            self._id + suffix,
            category=[fhir.hl7("condition-category", "encounter-diagnosis")],
            code=diagnosis(entry),
            subject=self._subject,
            encounter=self._encounter(made),
            recordedDate=self._clock.instant(made),
        )

    def _drug_orders(self, orders: Iterable[SimulatedDrugOrder]) -> Iterator[Resource]:
        for number, order in enumerate(orders, start=1):
            if self._clock.passed(order.placed):
                yield from self._drug_order(f"{self._id}-rx{number}", order)

    def _drug_order(self, identifier: str, order: SimulatedDrugOrder) -> Iterator[Resource]:
        drug = order.drug
        medication = fhir.concept(text=drug.name)
        placed, stopped = self._clock.instant(order.placed), self._clock.instant(order.stopped)
        yield fhir.drug_order(
            identifier,
            "completed" if stopped else "active",
            medication,
            subject=self._subject,
            encounter=self._encounter(order.placed),
            authoredOn=placed,
            dosageInstruction=[
                dosage(drug.dose, drug.unit, drug.route, drug.frequency, placed, stopped)
            ],
            **from_set(order.order_set),
        )
        ordered = dose_and_rate(drug.dose, drug.unit)
        amount = ordered.get("doseQuantity") or ordered.get("doseRange", {}).get("low", {})
        rate = fhir.quantity(drug.rate, drug.unit) if drug.rate else {}
        for number, dose in enumerate(order.doses, start=1):
            if self._clock.passed(dose.charted):
                yield fhir.resource(
                    "MedicationAdministration",
                    f"{identifier}-dose{number}",
                    extension=fhir.recorded(self._clock.instant(dose.charted)),
                    status="completed",
                    medicationCodeableConcept=medication,
                    subject=self._subject,
                    context=self._encounter(dose.given),
                    effectiveDateTime=self._clock.instant(dose.given),
                    request=fhir.reference("MedicationRequest", identifier),
                    dosage=dose_given(drug.route, dose=amount, rateQuantity=rate),
                )
