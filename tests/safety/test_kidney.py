import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.safety import clearance
from app.safety.gaps import Gap
from app.safety.kidney import KidneyMeasure
from tests.safety.bedside import Bedside, adult, dialyse, outcome, verdict, with_egfr
from tests.support.charts import LOINC

METFORMIN = ("metformin", 500, "BID")
GABAPENTIN = ("gabapentin", 600, "TID")


@pytest.mark.parametrize(
    ("sex", "age", "kg", "creatinine", "egfr", "crcl"),
    [
        ("male", 45, 78, 0.9, 107.3, 114.4),
        ("female", 75, 60, 2.4, 20.5, 19.2),
        ("female", 85, 45, 1.2, 44.4, 24.3),
    ],
)
def test_worked_cases(sex, age, kg, creatinine, egfr, crcl):
    kidney = Bedside(adult(creatinine, age=age, sex=sex, kg=kg)).kidney
    assert (kidney.egfr.value, kidney.reading(KidneyMeasure.CRCL).value) == (egfr, crcl)
    assert kidney.doubts == []


@given(st.floats(0.2, 20), st.floats(0.01, 5), st.integers(18, 105), st.booleans())
def test_a_higher_creatinine_always_means_a_lower_egfr(creatinine, rise, age, female):
    before, after = (
        clearance.ckd_epi_2021(c, age, female) for c in (creatinine, creatinine + rise)
    )
    assert 0 < after < before


def test_molar_creatinine_is_converted_and_urine_creatinine_ignored():
    chart = adult(None)
    chart.result("14682-9", 212.16, "umol/L")
    chart.result("2161-8", 30, "mg/dL", hour=5)
    assert Bedside(chart).kidney.egfr.value == 20.5


def test_obesity_uses_adjusted_weight_except_where_the_label_wants_actual():
    chart = adult(1.0, age=68, sex="male", kg=123)
    chart.result("8302-2", 177.8, "cm")
    kidney = Bedside(chart).kidney
    # Ideal is 73 kg, so adjusted is 73 + 0.4 x 50; the surface is 2.465 m2.
    assert kidney.reading(KidneyMeasure.CRCL).value == 93.0
    assert kidney.reading(KidneyMeasure.CRCL_ACTUAL_WEIGHT).value == 123.0
    assert kidney.reading(KidneyMeasure.CRCL_PER_SURFACE).value == 65.3


@pytest.mark.parametrize(("days", "expected"), [(360, "pass"), (370, Gap.NO_WEIGHT)])
def test_a_weight_lasts_a_year(days, expected):
    chart = adult(0.6, kg=None)
    chart.weight(70, hour=-24 * days)
    assert outcome(verdict(chart, *GABAPENTIN)) == expected


def test_without_a_weight_the_egfr_can_flag_but_the_order_is_still_unchecked():
    found = verdict(adult(kg=None), *GABAPENTIN)
    assert "at eGFR 20.5" in found.flags[0].message
    assert (found.gaps, found.flags[0].suggestion) == ([Gap.NO_WEIGHT], None)


def test_a_child_gets_schwartz_and_no_adult_rule():
    chart = adult(2.0, age=10, kg=30)
    chart.result("8302-2", 140, "cm")
    assert Bedside(chart).kidney.egfr.value == 28.9
    assert outcome(verdict(chart, *METFORMIN)) == Gap.CHILD
    assert Bedside(chart).withholds("metformin|oral") is None


@pytest.mark.parametrize(
    ("earlier", "hour", "trend", "expected"),
    [
        (0.6, -20, "rising", "warning"),
        (0.61, -20, "stable", "pass"),
        (0.61, -48, None, "pass"),
        (1.2, -20, "falling", "pass"),
    ],
)
def test_a_rise_of_three_tenths_in_48_hours_gives_no_pass(earlier, hour, trend, expected):
    chart = adult(0.9)
    chart.creatinine(earlier, hour)
    assert Bedside(chart).kidney.trend == trend
    assert outcome(verdict(chart, *METFORMIN)) == expected


@pytest.mark.parametrize(
    ("creatinine", "hour", "expected"),
    [(0.7, 169, "pass"), (0.7, 170, Gap.STALE), (2.4, 170, "critical")],
)
def test_a_result_over_a_week_old_can_flag_but_not_pass(creatinine, hour, expected):
    assert outcome(verdict(adult(creatinine), *METFORMIN, hour=hour)) == expected


def test_dialysis_puts_a_patient_in_the_lowest_band():
    chart = adult(0.7)
    dialyse(chart, 10)
    assert "on dialysis" in verdict(chart, *METFORMIN).flags[0].message
    assert Bedside(chart).withholds("metformin|oral") == "Contraindicated on dialysis"
    assert outcome(verdict(chart, "valacyclovir", 1000, "daily")) == "warning"
    assert verdict(chart, "valacyclovir", 500, "daily").gaps == [Gap.DIALYSIS]
    assert not Bedside(chart, hour=10 + 7 * 24 + 1).kidney.dialysis


@pytest.mark.parametrize("drug", ["digoxin", "spironolactone"])
def test_younger_adults_on_dialysis_are_warned_too(drug):
    chart = adult(6.0, age=50)
    dialyse(chart, 10)
    assert outcome(verdict(chart, drug, 0.25, "daily")) == "warning"


def test_a_diagnosis_or_a_dialysate_also_means_dialysis():
    diagnosed, treated = adult(0.7), adult(0.7)
    diagnosed.diagnosis("Z99.2", hour=-2000)
    treated.order("Prismasate", route="")
    assert Bedside(diagnosed).kidney.dialysis
    assert Bedside(treated).kidney.dialysis


def test_continuous_dialysis_lasts_until_it_ends_and_allows_more():
    running, ended = adult(), adult()
    dialyse(running, 2, "714749008")
    dialyse(ended, 2, "714749008", until=4)
    cefepime = ("cefepime", 2000, "Q12H", "IV")
    assert outcome(verdict(running, *cefepime, hour=300)) == "pass"
    assert outcome(verdict(ended, *cefepime)) == "warning"


@pytest.mark.parametrize(
    ("comparator", "value", "expected"),
    [(">", 60, "pass"), ("<", 15, "critical"), ("<", 60, Gap.BOUND), (">", 20, Gap.BOUND)],
)
def test_a_bound_decides_only_what_it_can(comparator, value, expected):
    chart = with_egfr(value)
    chart.resources[-1]["valueQuantity"]["comparator"] = comparator
    assert outcome(verdict(chart, *METFORMIN)) == expected


def test_a_later_egfr_overtakes_the_creatinine():
    chart = adult(0.7)
    chart.result("98979-8", 22, "mL/min", hour=30)
    assert outcome(verdict(chart, *METFORMIN)) == "critical"
    assert outcome(verdict(chart, "gabapentin", 600, "daily")) == Gap.NO_CREATININE


@pytest.mark.parametrize(("hour", "expected"), [(32, "warning"), (80, "pass")])
def test_an_egfr_stamped_soon_after_a_rise_does_not_hide_it(hour, expected):
    chart = adult(0.7)
    chart.creatinine(1.1, 30)
    chart.result("98979-8", 55, "mL/min", hour=hour)
    assert outcome(verdict(chart, *METFORMIN, hour=90)) == expected


@pytest.mark.parametrize(("value", "unit"), [(2.4, ""), (212, "mg/dL"), (0, "mg/dL")])
def test_an_unusable_latest_creatinine_gives_no_pass(value, unit):
    chart = adult(0.7)
    chart.result("2160-0", value, unit, hour=30)
    assert outcome(verdict(chart, *METFORMIN)) == Gap.UNUSABLE_RESULT


@pytest.mark.parametrize(("dated", "undated"), [(2.4, 0.7), (0.7, 2.4)])
def test_an_undated_result_neither_hides_nor_is_hidden(dated, undated):
    chart = adult(dated)
    chart.creatinine(undated, effectiveDateTime=None)
    assert outcome(verdict(chart, *METFORMIN)) == "critical"


@pytest.mark.parametrize(("first", "second"), [(2.4, 0.7), (0.7, 2.4)])
def test_of_two_results_of_one_time_the_worse_counts(first, second):
    chart = adult(first)
    chart.creatinine(second)
    for creatinine in (first, second):
        chart.potassium(4 + creatinine)
    assert outcome(verdict(chart, *METFORMIN)) == "critical"
    assert "6.4" in Bedside(chart).withholds("potassium chloride|oral")


def test_a_result_dated_only_to_the_day_may_be_that_days_latest():
    chart = adult(0.7)
    chart.creatinine(2.4, effectiveDateTime=chart.time(1)[:10])
    assert outcome(verdict(chart, *METFORMIN)) == "critical"


@pytest.mark.parametrize(("field", "gap"), [("gender", Gap.NO_SEX), ("birthDate", Gap.NO_AGE)])
def test_missing_demographics_can_flag_but_not_pass(field, gap):
    for creatinine, expected in ((0.7, gap), (5.0, "critical")):
        chart = adult(creatinine)
        del chart.patient[field]
        assert outcome(verdict(chart, *METFORMIN)) == expected


def test_without_a_sex_the_clearance_is_only_an_upper_bound():
    chart = adult()
    del chart.patient["gender"]
    assert str(Bedside(chart).kidney.reading(KidneyMeasure.CRCL)) == "CrCl <22.6"


def test_orders_for_a_test_do_not_push_out_its_results():
    chart = adult()
    for hour in range(2, 30):
        code = {"coding": [{"system": LOINC, "code": "2160-0"}]}
        chart.add("ServiceRequest", status="active", code=code, authoredOn=chart.time(hour))
    assert Bedside(chart).kidney.egfr.value == 20.5
    assert Bedside(chart).kidney.doubts == []
