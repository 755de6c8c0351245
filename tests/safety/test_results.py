import pytest

from app.fhir.decoding import encode
from app.fhir.parsing import ParsedBatch
from app.fhir.payloads import take_body
from app.fhir.readers import read_events
from app.fhir.record import Record
from app.fhir.unreadable import measurements_in
from app.safety.gaps import Gap
from app.safety.kidney import kidney_of
from app.safety.results import latest_results
from app.safety.tables import Comparison
from app.terminology.measurements import measurements
from app.timeline.clock import DAY, HOUR
from app.timeline.events import Kind
from app.timeline.replay import Cursor, count_known_before
from tests.safety.bedside import SITE, SNOMED, Bedside, adult, outcome, verdict
from tests.support.charts import LOINC, bundle

METFORMIN = ("metformin", 500, "BID")
MODIFIER = [{"url": "http://example.org/goal-not-result", "valueBoolean": True}]


def stored(chart):
    """What the store would keep, which is not the free text."""
    batch = ParsedBatch(SITE)
    take_body(encode(bundle(chart.resources)), batch)
    assert batch.problems == []
    return [entry.resource for entry in batch.entries]


def on_hand(chart, hour=48):
    time = chart.admitted_at.timestamp() + hour * HOUR
    events = read_events(Record(stored(chart), SITE))
    pending = events[count_known_before(events, time) :]
    return Cursor(events).advance_to(time).with_facts_on_hand(pending), time


def latest(chart, concept="potassium"):
    state, time = on_hand(chart)
    return latest_results(state, concept, time)


def values(results):
    return sorted(results.stated(result) for result in results.usable)


def named(name, code="77", system="urn:example:lab"):
    return {"coding": [{"system": system, "code": code, "display": name}]}


def span(**ends):
    return {end: {"value": value, "unit": "mmol/L"} for end, value in ends.items()}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"valueString": ">7.0 mmol/L"}, [">7 mmol/L"]),
        ({"valueString": "Greater than 7 mEq/L"}, [">7 mmol/L"]),
        ({"valueString": "LT 2 mmol/L"}, ["<2 mmol/L"]),
        ({"valueString": "6,4 mmol/L (H)"}, ["6.4 mmol/L"]),
        ({"valueString": "6.4 H", "referenceRange": [span(high=5.1)]}, ["6.4 mmol/L"]),
        ({"valueString": "6.0 to 6.5 mmol/L"}, ["6 mmol/L", "6.5 mmol/L"]),
        ({"valueQuantity": {"value": "6.4", "unit": "mmol/L"}}, ["6.4 mmol/L"]),
        ({"valueQuantity": {"value": ">7", "unit": "mmol/L"}}, [">7 mmol/L"]),
        ({"valueRange": span(low=6, high=6.5)}, ["6 mmol/L", "6.5 mmol/L"]),
        ({"valueRange": span(low=7)}, [">=7 mmol/L"]),
        ({"valueCodeableConcept": {"text": "above 7 mmol/L"}}, [">7 mmol/L"]),
    ],
)
def test_an_untidy_value_is_read_and_replaces_the_one_before(chart, value, expected):
    chart.potassium(4.0)
    chart.potassium(0, 30, **{"valueQuantity": None} | value)
    assert (values(latest(chart)), latest(chart).doubt) == (expected, "")


@pytest.mark.parametrize(
    "value", [{"valueString": "7"}, {"valueString": "7 HH"}, {"valueInteger": 7}]
)
def test_a_number_with_no_unit_counts_where_only_one_unit_is_possible(chart, value):
    chart.potassium(0, valueQuantity=None, **value)
    assert values(latest(chart)) == ["7 mmol/L"]
    assert latest(chart).doubt == "The latest potassium result has no unit."


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"valueQuantity": None, "valueString": "Hemolysed, was 4.1"}, "could not be read"),
        ({"valueQuantity": None, "dataAbsentReason": {"text": "error"}}, "could not be read"),
        (
            {"valueQuantity": {"value": 4, "unit": "furlongs"}},
            "a unit that is missing or not known",
        ),
        ({"valueQuantity": {"value": 41, "unit": "mmol/L"}}, "an impossible value"),
        ({"modifierExtension": MODIFIER}, "a modifier that is not understood"),
    ],
)
def test_an_unusable_result_is_a_doubt_and_clears_nothing_until_a_good_one_comes(
    chart, damage, cause
):
    chart.potassium(6.5)
    chart.potassium(4.0, 20, **damage)
    assert "6.5 mmol/L" in values(latest(chart))
    assert cause in latest(chart).doubt
    chart.potassium(4.2, 30)
    assert (values(latest(chart)), latest(chart).doubt) == (["4.2 mmol/L"], "")


def test_the_drugs_whose_rule_reads_a_doubted_test_are_not_checked():
    chart = adult(0.7)
    chart.potassium(4.0)
    chart.potassium(0, 30, valueQuantity=None, valueString="see note")
    (unchecked,) = verdict(chart, "potassium chloride", 750, "daily").unchecked
    assert "The latest potassium result could not be read." in unchecked.reason
    assert verdict(chart, *METFORMIN).unchecked == []


def test_a_result_that_is_still_at_the_laboratory_is_no_doubt(chart):
    chart.potassium(4.0)
    chart.potassium(0, 30, valueQuantity=None, status="registered")
    assert latest(chart).doubt == ""


def test_a_bound_that_leaves_a_limit_open_is_a_doubt_about_it(chart):
    chart.potassium(0, valueQuantity=None, valueString=">4 mmol/L")
    assert "is only >4 mmol/L" in latest(chart).doubt_about(Comparison("", ">", 5.5))
    assert latest(chart).doubt_about(Comparison("", "<", 3.5)) == ""


def test_only_the_number_in_a_result_is_stored(chart):
    chart.potassium(0, valueQuantity=None, valueString="greater than 7")
    chart.potassium(0, valueQuantity=None, valueString="6.4, told Dr Quill")
    chart.result("42077-8", 0, "", valueQuantity=None, valueString="555-0142")
    kept = encode([result.value_range or result.value_string for result in stored(chart)[2:]])
    assert [word in kept for word in (b"7", b"greater", b"Quill", b"555")] == [True] + [False] * 3


@pytest.mark.parametrize(
    ("system", "code", "value", "unit", "concept", "expected"),
    [
        (LOINC, "35203-9", 265.2, "µmol/L", "creatinine", 3.0),
        (SNOMED, "1000731000000107", 265.2, "umol/l", "creatinine", 3.0),
        (LOINC, "777-3", 20, "x10(3)/mcL", "platelets", 20),
        (LOINC, "751-8", 400, "cells/uL", "neutrophils", 0.4),
        (LOINC, "6690-2", 1.2, "\N{MULTIPLICATION SIGN}10⁹/L", "white_cells", 1.2),
        (LOINC, "14749-6", 2.5, "mmol/L", "glucose", 45),
        (LOINC, "718-7", 65, "g/L", "hemoglobin", 6.5),
        (LOINC, "2601-3", 2, "meq/L", "magnesium", 2.43),
        (LOINC, "14698-5", 2.56, "nmol/L", "digoxin_level", 2.0),
        (LOINC, "8636-3", 0.52, "s", "qtc", 520),
        (LOINC, "8867-4", 38, "", "heart_rate", 38),
        (LOINC, "21198-7", 900, "m[IU]/mL", "pregnancy_test", 1),
        (LOINC, "21198-7", 2, "IU/L", "pregnancy_test", 0),
    ],
)
def test_codes_and_units(chart, system, code, value, unit, concept, expected):
    chart.result("", value, unit, code={"coding": [{"system": system, "code": code}]})
    results = latest(chart, concept)
    assert ([r.value for r in results.usable], results.doubt) == (
        [pytest.approx(expected, 0.01)],
        "",
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"valueString": "POSITIVE"}, ["1"]),
        ({"valueCodeableConcept": named("", "260385009", SNOMED)}, ["0"]),
        ({"valueBoolean": True}, ["1"]),
        ({"valueString": "indeterminate"}, []),
    ],
)
def test_a_pregnancy_test_is_one_or_zero(chart, answer, expected):
    chart.result("2106-3", 0, "", valueQuantity=None, **answer)
    results = latest(chart, "pregnancy_test")
    assert (values(results), bool(results.doubt)) == (expected, not expected)


def test_every_loinc_code_has_its_check_digit_and_one_meaning():
    codes = [code for m in measurements().values() for code in (*m.codes, *m.look_alikes)]
    assert len(codes) == len(set(codes))
    for code in (code.removeprefix("loinc:") for code in codes if code.startswith("loinc")):
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert sum(sum(divmod(d * (1 + n % 2), 10)) for n, d in enumerate(digits)) % 10 == 0, code


@pytest.mark.parametrize(
    ("name", "concept"),
    [
        ("CREATININE", "creatinine"),
        ("S-Kreatinin", "creatinine"),
        ("eGFR (non-African American)", "egfr"),
        ("Potassium [Moles/volume] in Serum or Plasma", "potassium"),
        ("PT - INR", "inr"),
        ("Vancomycin - trough", "vancomycin_level"),
        *(
            (name, "")
            for name in (
                "Creatinine, urine", "Protein/creatinine", "Creatinine clearance", "Creatine",
                "Hemoglobin A1c", "Hemoglobin S", "Plasma hemoglobin", "Calcium oxalate",
                "Lactate dehydrogenase", "Vancomycin", "Vancomycin peak", "Phenytoin, free",
                "Neutrophils %", "Mean platelet volume", "Birth weight", "pH", "Serum",
            )
        ),
    ],
)  # fmt: skip
def test_a_name_stands_only_for_its_own_test(name, concept):
    assert SITE.codes.resolve((), name).measurement == concept


def test_a_result_known_only_by_name_can_raise_a_warning_and_clears_only_its_own(chart):
    chart.potassium(6.0)
    chart.potassium(6.8, 10, code=named("Potassium"))
    assert values(latest(chart)) == ["6 mmol/L", "6.8 mmol/L"]
    chart.potassium(4.0, 20, code=named("Potassium"))
    assert values(latest(chart)) == ["4 mmol/L", "6 mmol/L"]


def test_a_test_on_urine_that_is_sent_under_the_bare_name_is_not_taken_for_blood(chart):
    chart.result("", 90, "mg/dL", code=named("Creatinine", "2161-8", LOINC))
    chart.result("", 1.2, "g/24h", code=named("Creatinine"))
    chart.result("", 0, "", code=named("Glucose"), valueQuantity=None, valueString="Negative")
    assert on_hand(chart)[0].findings == {}


@pytest.mark.parametrize(("value", "expected"), [(3.4, "critical"), (0.7, Gap.UNMAPPED_RESULT)])
def test_an_unmapped_creatinine_can_flag_but_not_pass(value, expected):
    chart = adult(0.6)
    chart.creatinine(value, 30, code=named("Creatinine"))
    assert outcome(verdict(chart, *METFORMIN)) == expected


def test_results_inside_a_report_take_its_patient_and_time(service):
    chart = adult(0.7)
    inner = chart.creatinine(3.4, subject=None, effectiveDateTime=None)
    chart.resources.remove(inner)
    donor = inner | {"subject": {"reference": "Patient/donor"}, "valueQuantity": {"value": 9}}
    chart.add("DiagnosticReport", effectiveDateTime=chart.time(30), contained=[inner, donor])
    chart.add("DiagnosticReport", code={"text": "Chest film"}, conclusion="Clear")
    service.feed(chart)
    assert [event["value"] for event in service.events(chart, "reading")] == [3.4]
    cards = service.cards(chart.hook("order-sign", [chart.draft(*METFORMIN)]))
    assert cards[0]["indicator"] == "critical"


def test_models_are_shown_a_result_as_it_was_sent_and_no_reading(chart):
    class Model(list):
        def observe(self, time, events, chart):
            self.extend((e.value, e.unit, e.concept) for e in events if e.source.startswith("Obs"))

    chart.result("14749-6", 2.5, "mmol/L")
    chart.result("35203-9", 3.4, "mg/dL", 2)
    chart.potassium(0, 3, valueQuantity=None, valueString="LT 2")
    events, model = read_events(Record(stored(chart), SITE)), Model()
    Cursor(events, [model]).advance_to(chart.admitted_at.timestamp() + DAY)
    assert model == [(2.5, "mmol/L", ""), (3.4, "mg/dL", "")]
    assert sum(event.kind is Kind.READING for event in events) == 3


@pytest.mark.parametrize(
    "dates",
    [
        lambda time: {"effectiveDateTime": time(900)},
        lambda time: {"effectiveDateTime": time(40), "issued": time(2)},
        lambda time: {"effectiveDateTime": None, "meta": {"lastUpdated": time(40)}},
        lambda time: {"effectiveDateTime": None, "issued": time(32)},
        lambda time: {"effectiveDateTime": time(30)},
    ],
    ids=["after now", "after its issue", "undated", "only issued", "at the same time"],
)
def test_however_many_misdated_results_there_are_none_outranks_a_real_one(chart, dates):
    chart.potassium(6.5, 30)
    for n in range(30):
        chart.potassium(3.5 + n / 30, **dates(chart.time))
    assert "6.5 mmol/L" in values(latest(chart))
    assert len(latest(chart).candidates) <= 11


@pytest.mark.parametrize(
    ("earlier", "hours", "expected"),
    [
        (0.6, 52, "warning"),
        (0.6, 168, "warning"),
        (0.61, 52, "pass"),
        (0.6, 169, "pass"),
    ],
)
def test_half_as_much_again_as_the_weeks_lowest_is_acute_injury(earlier, hours, expected):
    chart = adult(0.9)
    chart.creatinine(earlier, 1 - hours)
    assert outcome(verdict(chart, *METFORMIN)) == expected
    assert Bedside(chart).kidney.acute_injury == (expected != "pass")
    assert not Bedside(chart, hour=200).kidney.acute_injury


def test_a_slow_rise_is_seen_however_often_creatinine_is_drawn():
    chart = adult(None)
    for quarter in range(160):
        chart.creatinine(round(1 + 0.3 * quarter / 159, 2), quarter / 4)
    state, time = on_hand(chart)
    assert kidney_of(state, time).acute_injury
    assert len(state.creatinines) <= 64


def test_an_unusable_weight_leaves_a_clearance_unchecked():
    chart = adult(0.6)
    chart.result("29463-7", 6, "stone-ish", 30)
    assert outcome(verdict(chart, "gabapentin", 600, "TID")) == Gap.UNUSABLE_SIZE


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (named("Pain score"), set()),
        (named("", "2823-3", LOINC), {"potassium"}),
        ({"coding": 7}, set(measurements())),
    ],
)
def test_what_a_malformed_result_may_have_been(chart, code, expected):
    result = chart.potassium(4, code=code, issued="yesterday")
    assert measurements_in(encode(result), SITE) == expected
    report = chart.make("DiagnosticReport", contained=[result])
    assert measurements_in(encode(report), SITE) == expected
