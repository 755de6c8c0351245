"""A simulated patient's whole record as FHIR."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from training.sources import fhir
from training.sources.dosage import dosage
from training.sources.fhir import Element, Resource
from training.sources.simulator.chart import SimulatedChart
from training.sources.simulator.charting import Clock, diagnosis
from training.sources.simulator.facts import SimulatedStay
from training.sources.simulator.people import SimulatedPatient
from training.sources.simulator.tables import ALLERGIES, COMORBIDITIES, DRUGS

NO_KNOWN_ALLERGY = ("716186003", "No known allergy")


@dataclass(frozen=True)
class SimulatedHistory:
    """One adult and all of their stays."""

    patient_id: str
    person: SimulatedPatient
    stays: list[SimulatedStay]
    first_day: date

    def resources(self, now: datetime | None = None) -> Iterator[Resource]:
        """The finished record or, given a time after the last admission, what was known then."""
        subject = fhir.reference("Patient", self.patient_id)
        clocks = [self.clock(stay, now) for stay in self.stays]
        last = self.stays[-1]
        yield fhir.resource(
            "Patient",
            self.patient_id,
            extension=fhir.race(self.person.race),
            gender="female" if self.person.female else "male",
            birthDate=(self.first_day - timedelta(round(self.person.age * 365.25))).isoformat(),
            deceasedDateTime=clocks[-1].instant(last.left) if last.disposition == "exp" else "",
        )
        first_seen = clocks[0].instant(self.stays[0].arrived)
        yield from self._problems(subject, first_seen)
        yield from self._allergies(subject, first_seen)
        yield from self._home_drugs(subject, first_seen)
        for number, (stay, clock) in enumerate(zip(self.stays, clocks, strict=True), start=1):
            yield from SimulatedChart(self.stay_id(number), subject, stay, clock).resources()

    def stay_id(self, number: int) -> str:
        return f"{self.patient_id}-stay{number}"

    def clock(self, stay: SimulatedStay, now: datetime | None = None) -> Clock:
        return Clock.starting(self.first_day + timedelta(stay.day), now)

    def _id(self, kind: str, key: str) -> str:
        return f"{self.patient_id}-{kind}-{key.replace('_', '-')}"

    def _problems(self, subject: Element, recorded: str) -> Iterator[Resource]:
        for key in self.person.comorbidities:
            yield fhir.resource(
                "Condition",
                self._id("problem", key),
                clinicalStatus=fhir.hl7("condition-clinical", "active"),
                category=[fhir.hl7("condition-category", "problem-list-item")],
                code=diagnosis(COMORBIDITIES[key].diagnosis),
                subject=subject,
                recordedDate=recorded,
            )

    def _allergies(self, subject: Element, recorded: str) -> Iterator[Resource]:
        known = {key: (ALLERGIES[key].snomed, ALLERGIES[key].name) for key in self.person.allergies}
        for key, (code, name) in (known or {"none": NO_KNOWN_ALLERGY}).items():
            yield fhir.resource(
                "AllergyIntolerance",
                self._id("allergy", key),
                clinicalStatus=fhir.hl7("allergyintolerance-clinical", "active"),
                category=known and ["medication"],
                code=fhir.concept(fhir.coding(fhir.SNOMED, code), text=name),
                patient=subject,
                recordedDate=recorded,
            )

    def _home_drugs(self, subject: Element, recorded: str) -> Iterator[Resource]:
        for key in self.person.home_drugs:
            drug = DRUGS[key]
            yield fhir.resource(
                "MedicationRequest",
                self._id("home", key),
                status="active",
                intent="plan",
                category=[fhir.hl7("medicationrequest-category", "community")],
                medicationCodeableConcept=fhir.concept(text=drug.name),
                subject=subject,
                authoredOn=recorded,
                dosageInstruction=[
                    dosage(drug.dose, drug.unit, drug.route, drug.frequency, "", "")
                ],
            )
