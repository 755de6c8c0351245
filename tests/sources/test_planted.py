"""What the simulator plants, as it looks after the real path from FHIR to events."""

import csv
import math
from collections import Counter, defaultdict

import pytest

from app.site import Site
from app.site.profile import read_profile
from app.timeline.events import Kind
from training.dataset.extraction import extract
from training.sources.simulator import planted_risks, planted_sets, simulate
from training.sources.simulator.facts import DAY
from training.sources.simulator.history import SimulatedHistory
from training.sources.simulator.population import past_patients

PATIENTS, SEED = 64, 1
FORBIDDEN = {"Metformin", "Ibuprofen", "Celecoxib", "Methotrexate", "Lithium Carbonate"}
FORBIDDEN |= {"Rivaroxaban", "Dabigatran Etexilate"}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    export = tmp_path_factory.mktemp("export")
    simulate(export, PATIENTS, SEED)
    site = Site(read_profile(export / "site.toml"))
    return extract(export, site, tmp_path_factory.mktemp("meds"))


@pytest.fixture(scope="module")
def stays():
    adults = (each for each in past_patients(1000, SEED) if isinstance(each, SimulatedHistory))
    return [(adult.person, stay) for adult in adults for stay in adult.stays]


def test_an_order_from_a_set_is_one_of_its_items_and_most_orders_come_from_none(cohort):
    sets = {each.set_id: each for each in planted_sets()}
    origins = Counter()
    for timeline in cohort:
        used = {e.source: e.code for e in timeline.events if e.kind is Kind.ORDER_SET}
        for event in timeline.events:
            if event.kind in {Kind.ORDER, Kind.MEDICATION_ORDER}:
                origins[set_id := used.get(event.source)] += 1
                assert set_id is None or event.code in sets[set_id].codes
    assert {"chest-pain", "gi-bleed", "pneumonia", "electrolyte-replacement"} <= origins.keys()
    assert 0.5 < origins[None] / origins.total() < 0.8


def test_the_profile_names_a_catalogue_of_the_planted_sets(cohort):
    (file,) = cohort.site.profile.order_sets.catalogue
    rows = list(csv.DictReader(file.text.splitlines()))
    assert Counter(row["set_id"] for row in rows) == {
        s.set_id: len(s.codes) for s in planted_sets()
    }
    kinds = {"medication", "lab", "imaging", "procedure", "consult", "diet"}
    assert {row["kind"] for row in rows} == kinds
    assert rows[1] == {
        "set_id": "chest-pain",
        "title": "Chest pain",
        "kind": "lab",
        "default": "yes",
        "system": "http://loinc.org",
        "code": "6598-7",
        "name": "Troponin T",
        "route": "",
    }


def test_a_patient_gets_only_the_items_that_suit_them(stays):
    with_cirrhosis = [
        "cirrhosis" in person.comorbidities
        for person, stay in stays
        for order in stay.drug_orders
        if (order.order_set, order.drug.name) == ("gi-bleed", "Octreotide")
    ]
    assert set(with_cirrhosis) == {True}


def test_sepsis_also_follows_an_infection_caught_in_hospital(stays):
    reasons = {
        stay.scenario.diagnosis.name
        for _, stay in stays
        for order in stay.service_orders
        if order.order_set == "sepsis" and order.placed > stay.admitted + DAY
    }
    assert len(reasons) > 3


def test_a_planted_risk_names_its_encounter_and_time(cohort):
    admitted = {
        (timeline.patient_id, event.source): event.known_at
        for timeline in cohort
        for event in timeline.events
        if event.kind is Kind.ENCOUNTER_START
    }
    risks = list(planted_risks(PATIENTS, SEED))
    assert len(risks) > 10
    for risk in risks:
        start = admitted[risk.patient_id, f"Encounter/{risk.encounter_id}"]
        assert risk.predicted_at.timestamp() == start + 24 * 3600


def wrong_doses(stay):
    """When each dose was given that the kaas-hansen pack forbids at an eGFR of 30 or less."""
    apixaban = defaultdict(float)
    doses = [(dose.given, order.drug) for order in stay.drug_orders for dose in order.doses]
    for given, drug in sorted(doses, key=lambda dose: dose[0]):
        if drug.name == "Apixaban":
            apixaban[given // DAY] += float(drug.dose)
        if drug.name in FORBIDDEN or (drug.name == "Apixaban" and apixaban[given // DAY] > 5):
            yield given


def test_later_wrong_doses_follow_the_planted_chance_and_reach_every_threshold(stays):
    bands, rates, early = defaultdict(list), [], 0
    for _, stay in stays:
        if (risk := stay.dosing_risk) and risk.still_at_risk:
            times, start = list(wrong_doses(stay)), stay.admitted + DAY
            early += any(time < start for time in times)
            rates.append(sum(time > start for time in times) * DAY / (stay.left - start))
            bands[int(risk.propensity * 3)].append((risk.propensity, rates[-1] > 0))
    assert early > 20
    assert len(bands) == 3
    for band in bands.values():
        expected, seen = map(sum, zip(*band, strict=True))
        assert abs(seen - expected) < 3 * math.sqrt(sum(p * (1 - p) for p, _ in band))
    reached = [sum(rate >= threshold for rate in rates) for threshold in (1e-9, 1, 2, 3, 5)]
    assert reached == sorted(set(reached), reverse=True)
    assert reached[-1] >= 10
