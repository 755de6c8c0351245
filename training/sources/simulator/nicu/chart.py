"""An infant's record as FHIR, either finished or as a live feed had it at some moment."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby

from training.sources import fhir
from training.sources.fhir import Resource
from training.sources.simulator.catalogue import BASE
from training.sources.simulator.charting import Charting, Clock, diagnosis
from training.sources.simulator.facts import DAY, HOUR, SimulatedDose, SimulatedDrugOrder
from training.sources.simulator.nicu.facts import Day, InfantStay
from training.sources.simulator.nicu.notes import progress_note
from training.sources.simulator.nicu.tables import UNIT

FLOWSHEET = f"{BASE}/CodeSystem/flowsheet"
VENTILATION = fhir.concept(fhir.coding(fhir.SNOMED, "40617009", "Artificial ventilation"))
PROGRESS_NOTE = fhir.concept(fhir.coding(fhir.LOINC, "11506-3", "Progress note"))
# Support starts and stops on rounds, this long into the unit's day.
ROUNDS = 5 * HOUR


@dataclass(frozen=True, slots=True)
class _Entry:
    """One value on the flowsheet; with `since`, a total for the period that ends `at`."""

    key: str
    value: float
    at: int
    charted: int
    since: int | None = None


@dataclass(frozen=True)
class InfantHistory:
    patient_id: str
    stay: InfantStay
    first_day: date

    def resources(self, now: datetime | None = None) -> Iterator[Resource]:
        """The finished record or, given a time after admission, what was known then."""
        stay, clock = self.stay, Clock.starting(self.first_day, now)
        yield fhir.resource(
            "Patient",
            self.patient_id,
            gender="female" if stay.birth.female else "male",
            birthDate=clock.instant(stay.birth.at)[:10],
            deceasedDateTime=clock.instant(stay.left) if stay.disposition == "exp" else "",
        )
        yield from InfantChart(self.patient_id, stay, clock).resources()


class InfantChart(Charting):
    def __init__(self, patient_id: str, stay: InfantStay, clock: Clock) -> None:
        super().__init__(f"{patient_id}-stay1", fhir.reference("Patient", patient_id), clock)
        self._stay = stay
        self._days = [day for day in stay.days if clock.passed(day.start)]

    def resources(self) -> Iterator[Resource]:
        yield self._admission()
        for number, (entry, made) in enumerate(self._stay.diagnoses, start=1):
            if self._clock.passed(made):
                yield self._diagnosis(f"-dx{number}", entry, made)
        if self._stay.style == "notes":
            yield from self._notes()
        else:
            yield from self._flowsheet()
            yield from self._ventilation()
            yield from self._drug_orders(self._drugs())

    def _admission(self) -> Resource:
        stay = self._stay
        disposition = stay.disposition if self._clock.passed(stay.left) else ""
        return self._visit(
            "",
            "IMP",
            stay.admitted,
            stay.left,
            serviceType=fhir.concept(text=UNIT.service),
            reasonCode=[diagnosis(stay.diagnoses[0][0])],
            hospitalization=fhir.hospitalization("born", disposition),
            location=[fhir.location(UNIT.name, self._clock.period(stay.admitted, stay.left))],
        )

    def _notes(self) -> Iterator[Resource]:
        for number, day in enumerate(self._days, start=1):
            if self._clock.passed(day.charted) and day.uncharted != UNIT.flowsheet.keys():
                text = b64encode(progress_note(self._stay.birth, day).encode()).decode()
                yield fhir.resource(
                    "DocumentReference",
                    f"{self._id}-note{number}",
                    status="current",
                    type=PROGRESS_NOTE,
                    subject=self._subject,
                    date=self._clock.instant(day.charted),
                    content=[{"attachment": {"contentType": "text/plain", "data": text}}],
                    context={"encounter": [self._encounter(day.charted)]},
                )

    def _flowsheet(self) -> Iterator[Resource]:
        birth, admitted = self._stay.birth, self._stay.admitted
        entries = [
            _Entry("birth-weight", birth.grams, birth.at, admitted),
            _Entry("gestation", round(birth.weeks, 2), birth.at, admitted),
            *(e for day in self._days for e in self._entries(day) if e.key not in day.uncharted),
        ]
        for number, entry in enumerate(entries, start=1):
            if self._clock.passed(entry.charted) and entry.charted < self._stay.left:
                yield self._observation(f"{self._id}-obs{number}", entry)

    def _entries(self, day: Day) -> Iterator[_Entry]:
        yield _Entry("weight", day.grams, day.end, day.charted)
        yield _Entry("oxygen", day.oxygen_flow, day.end, day.charted)
        yield _Entry("ab-events", day.apneas, day.end, day.charted, since=day.start)
        if self._stay.style == "feeds":
            yield from (_Entry(way, day.feed_ml, at, at + 20) for at, way in day.feeds)
        else:
            for way in ("oral", "tube"):
                yield _Entry(way, day.intake_ml(way), day.end, day.charted, since=day.start)

    def _observation(self, identifier: str, entry: _Entry) -> Resource:
        item, clock = UNIT.flowsheet[entry.key], self._clock
        system, code = (fhir.LOINC, item.loinc) if item.loinc else (FLOWSHEET, entry.key)
        return fhir.observation(
            identifier,
            "exam",
            code=fhir.named(fhir.coding(system, code, item.name)),
            subject=self._subject,
            encounter=self._encounter(entry.at),
            effectiveDateTime=clock.instant(entry.at) if entry.since is None else "",
            effectivePeriod={} if entry.since is None else clock.period(entry.since, entry.at),
            issued=clock.instant(entry.charted),
            valueQuantity=fhir.quantity(entry.value, item.unit),
        )

    def _ventilation(self) -> Iterator[Resource]:
        spells = self._spells(lambda day: "on" if day.ventilated else "")
        for number, (_, start, end) in enumerate(spells, start=1):
            if self._clock.passed(start):
                yield fhir.resource(
                    "Procedure",
                    f"{self._id}-ventilation{number}",
                    status="completed" if self._clock.passed(end) else "in-progress",
                    code=VENTILATION,
                    subject=self._subject,
                    encounter=self._encounter(start),
                    performedPeriod=self._clock.period(start, end),
                )

    def _drugs(self) -> Iterator[SimulatedDrugOrder]:
        caffeine = self._spells(lambda day: "caffeine" if day.caffeine else "")
        for key, start, end in (*caffeine, *self._spells(lambda day: day.drip)):
            doses = [SimulatedDose(at, at + 10) for at in range(start + 30, end, DAY)]
            yield SimulatedDrugOrder(UNIT.drugs[key], start, end, doses=doses)

    def _spells(self, support: Callable[[Day], str]) -> Iterator[tuple[str, int, int]]:
        """Each unbroken run of one support, with its start and end."""
        stay = self._stay
        for name, run in groupby(stay.days, support):
            days = list(run)
            if name:
                start = days[0].start + (10 if days[0] is stay.days[0] else ROUNDS)
                yield name, start, stay.left if days[-1] is stay.days[-1] else days[-1].end + ROUNDS
