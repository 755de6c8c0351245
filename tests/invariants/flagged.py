"""An order that is flagged for each kind of finding, in FHIR as an EHR writes it."""

from collections.abc import Callable
from typing import NamedTuple

from tests.support.charts import ICD10, LOINC, Chart

RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
SNOMED = "http://snomed.info/sct"
HL7 = "http://terminology.hl7.org/CodeSystem"
ROUTES = {
    "Oral": "26643006", "Subcutaneous": "34206005", "Intravenous": "47625008",
    "Intrathecal": "72607000",
}  # fmt: skip


def coded(system, code, display):
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def status(system, code):
    return {"coding": [{"system": f"{HL7}/{system}", "code": code}]}


def quantity(value, unit):
    return {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}


def dosage(mg, hours, route):
    return {
        "timing": {"repeat": {"frequency": 1, "period": hours, "periodUnit": "h"}},
        "route": coded(SNOMED, ROUTES[route], route),
        "doseAndRate": [{"doseQuantity": quantity(mg, "mg")}],
    }


class Story(Chart):
    """A patient of whom everything needed is known, so that nothing is left unchecked."""

    def __init__(self, age=70, kg=60, allergic=False):
        super().__init__(age=age)
        self.weighed = self.measured("29463-7", "Body weight", kg, "kg", 1)
        self.measured("8302-2", "Body height", 165 if age > 16 else 120, "cm", 1)
        self.measured("2160-0", "Creatinine", 0.7 if age > 16 else 0.4, "mg/dL", 2)
        if not allergic:
            self.allergic_to(coded(SNOMED, "716186003", "No known allergy"))

    def measured(self, loinc, name, value, unit, hour):
        return self.result(
            loinc, value, unit, hour, code=coded(LOINC, loinc, name),
            valueQuantity=quantity(value, unit), issued=self.time(hour + 1),
        )  # fmt: skip

    def allergic_to(self, substance, **fields):
        return self.allergy(
            "", code=substance, clinicalStatus=status("allergyintolerance-clinical", "active"),
            verificationStatus=status("allergyintolerance-verification", "confirmed"), **fields,
        )  # fmt: skip

    def diagnosed(self, icd10, name):
        return self.diagnosis(
            icd10, 3, code=coded(ICD10, icd10, name), onsetDateTime=self.time(-4),
            clinicalStatus=status("condition-clinical", "active"),
        )  # fmt: skip

    def drafted(self, rxcui, name, mg, hours, route="Oral", **fields):
        written = {
            "medicationCodeableConcept": coded(RXNORM, rxcui, name),
            "dosageInstruction": [dosage(mg, hours, route)],
            "authoredOn": self.time(47.9),
        }
        return self.draft("", **written | fields)

    def ordered(self, *order, **fields):
        signed = {"status": "active", "authoredOn": self.time(5)}
        self.resources.append(self.drafted(*order, **signed | fields))
        return self.resources[-1]

    def by_reference(self, rxcui, name):
        """A Medication, and the fields with which an order refers to it."""
        drug = {"resourceType": "Medication", "id": f"{self.id}-{rxcui}"}
        self.resources.append(drug | {"code": coded(RXNORM, rxcui, name)})
        reference = {"reference": f"Medication/{drug['id']}"}
        return self.resources[-1], {
            "medicationCodeableConcept": None, "medicationReference": reference,
        }  # fmt: skip


class Flagged(NamedTuple):
    story: Story
    draft: dict
    judged_on: list[dict]


CASES: dict[str, tuple[str, Callable[[], Flagged]]] = {}


def flagged_for(kind):
    return lambda tell: CASES.setdefault(tell.__name__, (kind, tell))[1]


@flagged_for("allergy")
def amoxicillin_in_penicillin_allergy():
    story = Story(allergic=True)
    story.allergic_to(coded(RXNORM, "2670", "Codeine"))
    reaction = {"manifestation": [coded(SNOMED, "39579001", "Anaphylaxis")], "severity": "severe"}
    allergy = story.allergic_to(
        coded(RXNORM, "7980", "Penicillin G"), category=["medication"], criticality="high",
        reaction=[reaction],
    )  # fmt: skip
    story.ordered("36387", "Sennosides", 17.2, 24)
    drug, referring = story.by_reference("723", "Amoxicillin")
    return Flagged(story, story.drafted("", "", 500, 8, **referring), [allergy, drug])


@flagged_for("renal")
def metformin_in_kidney_failure():
    story = Story()
    result = story.measured("2160-0", "Creatinine", 2.9, "mg/dL", 40)
    return Flagged(story, story.drafted("6809", "Metformin", 500, 12), [result, story.patient])


@flagged_for("renal")
def enoxaparin_in_a_small_old_woman():
    story = Story(age=88, kg=42)
    story.resources[-2]["valueQuantity"]["value"] = 1.1
    draft = story.drafted("67108", "Enoxaparin", 40, 12, "Subcutaneous")
    return Flagged(story, draft, [story.weighed, story.patient])


@flagged_for("dose")
def acetaminophen_on_top_of_acetaminophen():
    story = Story()
    order = story.ordered("161", "Acetaminophen", 1000, 6)
    return Flagged(story, story.drafted("161", "Acetaminophen", 650, 6, "Intravenous"), [order])


@flagged_for("dose")
def acetaminophen_too_often():
    story = Story()
    return Flagged(story, story.drafted("161", "Acetaminophen", 1000, 4), [])


@flagged_for("dose")
def an_adult_dose_for_a_child():
    story = Story(age=5, kg=18)
    draft = story.drafted("161", "Acetaminophen", 650, 6)
    return Flagged(story, draft, [story.weighed, story.patient])


@flagged_for("interaction")
def omeprazole_beside_clopidogrel():
    story = Story()
    drug, referring = story.by_reference("32968", "Clopidogrel")
    order = story.ordered("", "", 75, 24, **referring)
    return Flagged(story, story.drafted("7646", "Omeprazole", 20, 24), [order, drug, story.stay])


@flagged_for("interaction")
def sertraline_after_phenelzine_at_home():
    story = Story()
    at_home = story.add(
        "MedicationStatement", status="active", dateAsserted=story.time(1),
        medicationCodeableConcept=coded(RXNORM, "8123", "Phenelzine"),
    )  # fmt: skip
    return Flagged(story, story.drafted("36437", "Sertraline", 50, 24), [at_home])


@flagged_for("duplication")
def apixaban_beside_rivaroxaban():
    story = Story()
    order = story.ordered("1114195", "Rivaroxaban", 20, 24)
    return Flagged(story, story.drafted("1364430", "Apixaban", 5, 12), [order])


@flagged_for("duplication")
def pregabalin_beside_gabapentin():
    story = Story(age=50)
    drug, referring = story.by_reference("25480", "Gabapentin")
    order = story.ordered("", "", 300, 8, **referring)
    return Flagged(story, story.drafted("187832", "Pregabalin", 75, 12), [order, drug])


@flagged_for("diagnosis")
def propranolol_in_asthma():
    story = Story()
    diagnosis = story.diagnosed("J45.50", "Severe persistent asthma, uncomplicated")
    return Flagged(story, story.drafted("8787", "Propranolol", 40, 12), [diagnosis, story.stay])


@flagged_for("age")
def indomethacin_in_old_age():
    story = Story(age=82)
    return Flagged(story, story.drafted("5781", "Indomethacin", 50, 8), [story.patient])


@flagged_for("lab")
def spironolactone_in_hyperkalaemia():
    story = Story()
    story.measured("2823-3", "Potassium", 4.1, "mmol/L", 2)
    result = story.measured("2823-3", "Potassium", 6.3, "mmol/L", 40)
    return Flagged(story, story.drafted("9997", "Spironolactone", 25, 24), [result])


@flagged_for("route")
def vincristine_into_the_spine():
    story = Story()
    story.measured("751-8", "Neutrophils", 3.5, "10*3/uL", 30)
    return Flagged(story, story.drafted("11202", "Vincristine", 1.5, 168, "Intrathecal"), [])


@flagged_for("monitoring")
def warfarin_with_an_old_inr():
    story = Story()
    result = story.measured("6301-6", "INR", 2.4, "{INR}", -400)
    return Flagged(story, story.drafted("11289", "Warfarin", 5, 24), [result])


def unrelated_entries(story):
    """Things that no check of these orders reads, though other orders' checks read the last."""
    blood_count = coded(LOINC, "58410-2", "CBC panel")
    return [
        story.measured("2093-3", "Cholesterol", 180, "mg/dL", 30),
        story.add("ServiceRequest", status="active", intent="order", code=blood_count),
        story.measured("14334-7", "Lithium", 0.7, "mmol/L", 30),
    ]
