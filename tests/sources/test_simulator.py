import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InvalidInput
from tests.sources.exports import assert_conforms, resources_in
from training.sources.simulator import current_ward, simulate, tables
from training.sources.simulator.population import past_patient
from training.sources.simulator.ward import inpatient

NOW = datetime(2026, 3, 8, 15, 30, tzinfo=UTC)
INSTANT = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+[+-]\d\d:\d\d")
MOMENTS = st.datetimes(datetime(2024, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
seeded = settings(derandomize=True, max_examples=30, deadline=None)


@pytest.fixture(scope="module")
def histories():
    return [past_patient(number, seed=1) for number in range(340) if number % 8]


def of_type(resources, kind):
    return [each for each in resources if each["resourceType"] == kind]


def known_at(resource):
    charted = resource.get("extension", [{}])[0].get("valueInstant")
    fields = ("issued", "authoredOn", "dateTime", "recordedDate", "performedDateTime", "date")
    period = resource.get("period") or resource.get("performedPeriod", {})
    times = [charted, *map(resource.get, fields), period.get("start")]
    return datetime.fromisoformat(next(filter(None, times), "1900-01-01T00:00Z"))


def test_the_tables_name_only_what_exists():
    scenarios, conditions = tables.SCENARIOS.values(), tables.COMORBIDITIES.values()
    plans = [plan for owner in (*scenarios, tables.ROUTINE) for plan in owner.orders.values()]
    plans += [response.orders for response in tables.ROUTINE.responses]
    plans += [condition.admission for condition in conditions]
    orderable = [*tables.DRUGS, *tables.SERVICES, *tables.ORDER_SETS]
    assert len(orderable) == len(set(orderable))
    assert {key for plan in plans for key in plan} <= set(orderable)
    findings = {"", *tables.ROUTINE.findings, *tables.COMORBIDITIES}
    for order_set in tables.ORDER_SETS.values():
        assert set(order_set.only_with) <= set(order_set.items) <= {*tables.DRUGS, *tables.SERVICES}
        assert set(order_set.only_with.values()) <= findings
    assert {each.only_with for each in tables.ROUTINE.responses} <= findings
    traits = {"", "aged_75", "readmitted", "early_lapse", *tables.COMORBIDITIES}
    traits |= {each.service for each in scenarios} | {d for each in conditions for d in each.home}
    assert all(term.having <= traits for term in tables.RENAL_RISK.terms)
    assert all(lapse.having in traits for lapse in tables.RENAL_RISK.lapses)
    cautions = {"kidney", *tables.ALLERGIES, *(key for each in scenarios for key in each.cautions)}
    for drug in tables.DRUGS.values():
        assert drug.avoid_with <= cautions
        assert drug.instead in {"", *tables.DRUGS}
    values = [each.shifts for each in (*tables.DRUGS.values(), *tables.SERVICES.values())]
    values += [each.presents for each in scenarios] + [each.baseline for each in conditions]
    assert {key for each in values for key in each} <= tables.MEASURES.keys()


def test_exports_and_wards_are_valid_fhir(tmp_path):
    counts = simulate(tmp_path, patients=60, seed=1)
    assert (counts["Patient"], len(counts)) == (60, 11)
    assert_conforms(resources_in(tmp_path))
    assert_conforms(list(current_ward(NOW, patients=20, seed=3)))


def test_a_seed_gives_the_same_bytes_in_another_process_and_with_more_patients(tmp_path):
    simulate(tmp_path / "few", patients=10, seed=7)
    script = (
        "import pathlib, sys; from training.sources.simulator import simulate;"
        "simulate(pathlib.Path(sys.argv[1]), 20, 7);"
        "assert not {'torch', 'polars', 'sklearn', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "more"], check=True)
    for path in (tmp_path / "few").iterdir():
        assert (tmp_path / "more" / path.name).read_bytes().startswith(path.read_bytes())
    assert past_patient(1, seed=7) != past_patient(1, seed=8)


def test_everything_happens_during_its_stay(histories):
    for stay in (stay for history in histories for stay in history.stays):
        assert all(stay.arrived < each.taken < each.issued for each in stay.results)
        assert all(each.taken <= stay.left for each in stay.results)
        for order in stay.drug_orders:
            assert stay.arrived < order.placed < order.stopped <= stay.left
            assert all(order.placed < dose.given < order.stopped for dose in order.doses)


def test_a_low_potassium_brings_potassium(histories):
    replaced = {True: [], False: []}
    for stay in (stay for history in histories for stay in history.stays):
        times = [each.placed for each in stay.drug_orders if each.drug.name == "Potassium Chloride"]
        for result in (each for each in stay.results if each.measure == "potassium"):
            replaced[result.value < 3.5].append(any(0 < at - result.issued < 300 for at in times))
    assert sum(replaced[True]) > 0.6 * len(replaced[True])
    assert sum(replaced[False]) < 0.15 * len(replaced[False])


def test_nobody_is_given_a_drug_they_are_allergic_to(histories):
    allergic = [history for history in histories if "penicillin" in history.person.allergies]
    given = {o.drug.name for each in allergic for stay in each.stays for o in stay.drug_orders}
    assert "Levofloxacin" in given
    assert not given & {"Piperacillin-Tazobactam", "Amoxicillin-Clavulanate", "Cefepime"}


def test_some_return_and_some_die_without_a_discharge_order(histories):
    assert any(len(history.stays) > 1 for history in histories)
    deaths = [each for each in histories if each.stays[-1].disposition == "exp"]
    assert 0 < len(deaths) < 30
    for history in deaths:
        assert "deceasedDateTime" in next(history.resources())
        assert "discharge" not in {order.service for order in history.stays[-1].service_orders}


@seeded
@given(now=MOMENTS, seed=st.integers(0, 1000), number=st.sampled_from([1, 2, 3, 4, 5, 6, 12, 18]))
def test_a_ward_record_is_the_finished_record_cut_at_now(now, seed, number):
    history = inpatient(now, number, seed)
    live, finished = list(history.resources(now)), list(history.resources())
    assert [each["id"] for each in live] == [r["id"] for r in finished if known_at(r) <= now]
    text = msgspec.json.encode(live).decode()
    assert max(map(datetime.fromisoformat, INSTANT.findall(text))) <= now
    (stay,) = (each for each in of_type(live, "Encounter") if each["status"] == "in-progress")
    assert "dischargeDisposition" not in stay["hospitalization"]
    for order in of_type(live, "MedicationRequest"):
        bounds = order["dosageInstruction"][0]["timing"].get("repeat", {}).get("boundsPeriod", {})
        assert (order["status"] == "active") == ("end" not in bounds)


@seeded
@given(now=MOMENTS, seed=st.integers(0, 1000))
def test_the_ward_always_shows_an_allergy_and_a_diabetic_in_kidney_failure(now, seed):
    ward = {each["id"]: each for each in current_ward(now, patients=3, seed=seed)}
    assert ward["demo-1-allergy-penicillin"]["patient"] == {"reference": "Patient/demo-1"}
    assert "demo-2-problem-diabetes" in ward
    *_, creatinine = (
        each
        for each in of_type(ward.values(), "Observation")
        if each["id"].startswith("demo-2") and each["code"]["text"] == "Creatinine"
    )
    assert creatinine["valueQuantity"]["value"] > 3
    assert now - known_at(creatinine) < timedelta(days=2)
    metformin = {
        (order["subject"]["reference"], order["intent"], order["status"])
        for order in of_type(ward.values(), "MedicationRequest")
        if order["medicationCodeableConcept"]["text"] == "Metformin"
    }
    assert ("Patient/demo-3", "order", "active") in metformin
    assert "Patient/demo-2" not in {patient for patient, _, _ in metformin}


def test_impossible_requests_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="at least 1 patient"):
        simulate(tmp_path, patients=0, seed=1)
    with pytest.raises(InvalidInput, match="at least 2 patients"):
        current_ward(NOW, patients=1, seed=1)
    with pytest.raises(InvalidInput, match="UTC offset"):
        current_ward(NOW.replace(tzinfo=None), patients=5, seed=1)
