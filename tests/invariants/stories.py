"""Random records, each with its history of versions."""

import copy
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

from tests.support.answers import all_answers, comparable
from tests.support.charts import Chart

DRUGS = ["furosemide", "metformin", "vancomycin", "acetaminophen", "ondansetron", "zorblex"]
HOURS = 96
_stories = count(1)
# Read once, or two loads of one story would differ when the hour turned between them.
_NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


class Story:
    """`versions` holds every version in the order it was written; `final`, the last of each.

    The same seed gives the same facts under a new patient id, so two loads can be compared.
    """

    def __init__(self, seed, length=30):
        self.rng = rng = Random(seed)
        self.chart = Chart(
            f"story-{next(_stories)}",
            age=rng.randint(30, 90),
            admitted_at=_NOW - timedelta(hours=HOURS + 2),
        )
        self.id = self.chart.id
        self.versions = []
        self._orders = []
        self._write(self.chart.patient, 0)
        self._write(self.chart.stay, 0)
        self.chart.weight(70)
        self._write(self.chart.resources[-1], 0)
        self._medication = self._new_medication()
        happenings = [self._order] * 4 + [self._result] * 5 + [self._dose] * 2
        happenings += [self._stop, self._correct, self._void, self._allergy, self._billing_code]
        happenings += [self._transfer, self._rename_medication]
        for hour in sorted(rng.randrange(1, HOURS * 4) / 4 for _ in range(length)):
            rng.choice(happenings)(hour)

    @property
    def final(self):
        return list({(r["resourceType"], r["id"]): r for r in self.versions}.values())

    def _write(self, resource, hour):
        version = int(resource.get("meta", {}).get("versionId", 0)) + 1
        resource["meta"] = {"versionId": str(version), "lastUpdated": self.chart.time(hour)}
        self.versions.append(copy.deepcopy(resource))

    def _new_medication(self):
        medication = {"resourceType": "Medication", "id": f"{self.id}-drug"}
        medication["code"] = {"text": self.rng.choice(DRUGS)}
        self._write(medication, 0)
        return medication

    def _rename_medication(self, hour):
        self._medication["code"] = {"text": self.rng.choice(DRUGS)}
        self._write(self._medication, hour)

    def _order(self, hour):
        rng = self.rng
        order = self.chart.order(rng.choice(DRUGS), hour, 500, "BID", rng.choice(["oral", "IV"]))
        if rng.random() < 0.3:
            del order["medicationCodeableConcept"]
            order["medicationReference"] = {"reference": f"Medication/{self._medication['id']}"}
        if rng.random() < 0.3:
            end = self.chart.time(hour + rng.choice([1, 24, 500]))
            order["dispenseRequest"] = {"validityPeriod": {"end": end}}
        self._orders.append(order)
        self._write(order, hour)

    def _dose(self, hour):
        if self._orders:
            dose = self.chart.add(
                "MedicationAdministration",
                status="completed",
                medicationCodeableConcept={"coding": [{"code": "LOCAL-1"}]},
                request={"reference": f"MedicationRequest/{self.rng.choice(self._orders)['id']}"},
                effectiveDateTime=self.chart.time(hour),
            )
            self._write(dose, hour)

    def _stop(self, hour):
        if active := [order for order in self._orders if order["status"] == "active"]:
            order = self.rng.choice(active)
            order["status"] = "stopped"
            self._write(order, hour)

    def _result(self, hour):
        measure = self.rng.choice([self.chart.creatinine, self.chart.potassium])
        drawn = max(hour - self.rng.choice([0, 1, 30]), 0)
        value = round(self.rng.uniform(0.6, 6.5), 1)
        self._write(measure(value, drawn, issued=self.chart.time(hour)), hour)

    def _of_type(self, *types):
        return [r for r in self.chart.resources if r["resourceType"] in types]

    def _correct(self, hour):
        result = self.rng.choice(self._of_type("Observation"))
        result["valueQuantity"]["value"] += 0.5
        self._write(result, hour)

    def _void(self, hour):
        resource = self.rng.choice(self._of_type("Observation", "MedicationRequest"))
        resource["status"] = "entered-in-error"
        self._write(resource, hour)

    def _allergy(self, hour):
        self._write(self.chart.allergy(self.rng.choice(DRUGS), hour), hour)

    def _billing_code(self, hour):
        encounter = {"reference": f"Encounter/{self.chart.stay['id']}"}
        self._write(self.chart.diagnosis("I50.9", recordedDate=None, encounter=encounter), hour)

    def _transfer(self, hour):
        unit = {"display": self.rng.choice(["Medicine", "Medical Intensive Care Unit (MICU)"])}
        moved = {"location": unit, "period": {"start": self.chart.time(hour)}}
        self.chart.stay["location"].append(moved)
        self.chart.stay["location"][0]["period"] = {"start": self.chart.time(0)}
        self._write(self.chart.stay, hour)


def every_answer(service, story, at):
    """Every task's answer, the dose check of a basket, and the warnings that the hooks show."""
    chart = story.chart
    drafts = [chart.draft(drug, 1000, "BID", id=f"draft-{n}") for n, drug in enumerate(DRUGS)]
    query = {"patient_id": story.id, "at": at, "draft_orders": drafts}
    answers = {"dose-check": service.post("/predict/dose-check", query)}
    for hook in ("patient-view", "order-select", "order-sign"):
        cards = service.cards(chart.hook(hook, drafts, extension={"wardcast.at": at}))
        # A suggestion's text rounds a probability, which float error could tip either way.
        answers[hook] = [
            (card["indicator"], card["summary"], card["detail"])
            for card in cards
            if card["indicator"] != "info"
        ]
    return all_answers(service, story.id, at) | comparable(answers, story.id)


def cut_back(resources, time):
    """What an export showed at `time`: no later fact, and no end state that had yet to happen."""
    kept = []
    for resource in copy.deepcopy(resources):
        stamps = ("issued", "authoredOn", "recordedDate", "effectiveDateTime")
        known = next((resource[name] for name in stamps if name in resource), None)
        updated = resource.get("meta", {}).get("lastUpdated", "")
        if resource["resourceType"] == "Condition":
            known = known or updated
        if known is not None and known >= time:
            continue
        if resource.get("status") == "stopped" and updated >= time:
            resource["status"] = "active"
        if resource["resourceType"] == "Encounter":
            if resource["period"].get("end", "") >= time:
                del resource["period"]["end"]
                resource["status"] = "in-progress"
            moves = resource["location"]
            resource["location"] = [m for m in moves if m.get("period", {}).get("start", "") < time]
        kept.append(resource)
    return kept
