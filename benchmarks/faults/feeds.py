"""Writes that can be recognised in an answer.

Each patient has several feeds, which write at the same time. A feed's nth write signs order n,
stops order n - 1 and adds a result, so the active orders in an answer say how far it had got.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random

from training.sources.fhir import Resource

DRUGS = ("ondansetron", "pantoprazole", "senna", "furosemide", "metoprolol", "atorvastatin")
_ORDER = re.compile(r'"MedicationRequest/feed([0-9]+)-([0-9]+)"')


@dataclass
class Feed:
    number: int
    patient_id: str
    acknowledged: int = 0
    held: dict[str, Resource] = field(default_factory=dict)
    """What the acknowledged writes left in the store, by key."""
    pending: dict[str, Resource | None] = field(default_factory=dict)
    """The write that is being sent until it is acknowledged. None deletes."""

    def next_write(self, rng: Random) -> Resource:
        self.pending = self.pending or self._compose(self.acknowledged + 1, rng)
        entries = [
            {"request": {"method": "PUT", "url": key}, "resource": resource}
            if resource
            else {"request": {"method": "DELETE", "url": key}}
            for key, resource in self.pending.items()
        ]
        return {"resourceType": "Bundle", "type": "transaction", "entry": entries}

    def acknowledge(self) -> None:
        for key, resource in self.pending.items():
            if resource:
                self.held[key] = resource
            else:
                del self.held[key]
        self.acknowledged += 1
        self.pending = {}

    def _compose(self, count: int, rng: Random) -> dict[str, Resource | None]:
        now = datetime.now(UTC)
        common = {
            "id": f"feed{self.number}-{count}",
            "meta": {"versionId": "1", "lastUpdated": now.isoformat()},
            "subject": {"reference": f"Patient/{self.patient_id}"},
        }
        order = {
            "resourceType": "MedicationRequest",
            "status": "active",
            "intent": "order",
            "authoredOn": now.isoformat(),
            "medicationCodeableConcept": {"text": DRUGS[self.number % len(DRUGS)]},
            "dosageInstruction": [{"route": {"text": "oral"}}],
        }
        # Late results and deletes take state down its other two paths: a checkpoint and a rebuild.
        late = timedelta(hours=rng.choice([0] * 12 + [1, 5, 40]))
        result = {
            "resourceType": "Observation",
            "status": "final",
            "code": {"coding": [{"system": "http://loinc.org", "code": "2160-0"}]},
            "effectiveDateTime": (now - late).isoformat(),
            "valueQuantity": {"value": round(rng.uniform(0.6, 3.0), 2), "unit": "mg/dL"},
        }
        write: dict[str, Resource | None] = {
            f"{each['resourceType']}/{common['id']}": each | common for each in (order, result)
        }
        earlier = f"feed{self.number}-{count - 1}"
        if signed := self.held.get(f"MedicationRequest/{earlier}"):
            meta = {"versionId": "2", "lastUpdated": now.isoformat()}
            write[f"MedicationRequest/{earlier}"] = signed | {"status": "stopped", "meta": meta}
            if rng.random() < 0.05:
                write[f"Observation/{earlier}"] = None
        return write


def progress_shown(dose_risk: str) -> dict[int, int]:
    """For each feed, the oldest of its orders that the answer takes to be active."""
    pairs = sorted(((int(feed), int(count)) for feed, count in _ORDER.findall(dose_risk)))
    return dict(reversed(pairs))
