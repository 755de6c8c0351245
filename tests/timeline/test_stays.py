"""Which encounters make a stay, as the service sees them."""

import time

import pytest

from app.state.states import view_of
from app.timeline.as_of import AsOf
from tests.support.charts import Chart


@pytest.fixture
def outpatient():
    return Chart(admitted=False)


def view(service, chart, hour=None):
    service.feed(chart)
    moment = AsOf(time.time(), None if hour is None else at(chart, hour))
    head, _ = service.service.engine.states.refresh(chart.id, moment)
    return view_of(chart.id, head, moment, ())


def at(chart, hour):
    return chart.admitted_at.timestamp() + hour * 3600


def test_an_emergency_visit_and_the_admission_after_it_are_one_stay(service, outpatient):
    outpatient.encounter(0, until=4, kind="EMER", unit="Emergency")
    outpatient.order("ceftriaxone", 2)
    outpatient.encounter(5)
    chart = view(service, outpatient).chart
    assert (chart.stay.started_at, chart.stay.admitted_at) == (at(outpatient, 0), at(outpatient, 5))
    assert (chart.stay.unit, chart.earlier_stays) == ("Medicine", 0)
    assert list(chart.orders) == ["ceftriaxone|oral"]


def test_the_orders_of_an_earlier_emergency_visit_do_not_carry_over(service, outpatient):
    outpatient.encounter(0, until=4, kind="EMER")
    outpatient.order("ceftriaxone", 2)
    outpatient.encounter(30)
    chart = view(service, outpatient).chart
    assert (chart.stay.started_at, chart.earlier_stays, chart.orders) == (at(outpatient, 30), 1, {})


def test_the_end_of_a_child_encounter_is_no_discharge(service, chart):
    chart.encounter(
        5, until=9, unit="Theatre", partOf={"reference": f"Encounter/{chart.stay['id']}"}
    )
    assert view(service, chart).why_not_in_hospital is None


def test_discharge_ends_the_parts_and_orders_that_were_left_open(service, chart):
    chart.encounter(5, partOf={"reference": f"Encounter/{chart.stay['id']}"})
    chart.order("furosemide")
    chart.discharge(20)
    assert view(service, chart, 19).why_not_in_hospital is None
    patient = view(service, chart)
    assert patient.why_not_in_hospital == "The patient has been discharged."
    assert patient.safety_chart.orders == {}


def test_an_old_visit_left_in_progress_gives_way_to_the_next(service, outpatient):
    outpatient.encounter(-5000)
    outpatient.order("warfarin", -4999)
    outpatient.encounter(0, until=20)
    during = view(service, outpatient, 10).chart
    assert (during.stay.started_at, during.orders) == (at(outpatient, 0), {})
    assert view(service, outpatient).why_not_in_hospital == "The patient has been discharged."


def test_a_clinic_visit_is_no_stay(service, outpatient):
    outpatient.encounter(0, kind="AMB")
    assert "not in hospital" in view(service, outpatient).why_not_in_hospital


def test_a_discharge_or_death_with_no_date_counts_now(service):
    discharged, dead = Chart(), Chart()
    discharged.stay["status"] = "finished"
    dead.patient["deceasedBoolean"] = True
    assert view(service, discharged).why_not_in_hospital == "The patient has been discharged."
    assert view(service, dead).why_not_in_hospital == "The patient has died."
    assert view(service, dead, 10).why_not_in_hospital is None


def test_an_admission_dated_only_today_counts_now(service, chart):
    chart.stay["period"]["start"] = chart.time(48)[:10]
    assert view(service, chart).why_not_in_hospital is None


@pytest.mark.parametrize(("status", "ends"), [("completed", True), ("in-progress", False)])
def test_ventilation_with_one_time_ends_unless_it_is_under_way(service, chart, status, ends):
    code = {"coding": [{"system": "http://snomed.info/sct", "code": "40617009"}]}
    chart.add("Procedure", status=status, code=code, performedDateTime=chart.time(3))
    service.feed(chart)
    assert bool(service.events(chart, "procedure_end")) is ends
