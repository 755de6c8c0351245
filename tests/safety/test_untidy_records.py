"""What real laboratories, prescribers and allergy lists send beside the tidy fields."""

import pytest

from app.fhir.decoding import encode
from app.fhir.readers import read_events
from app.fhir.record import Record
from app.safety import SafetyContext
from app.safety.allergies import allergy_caveats
from app.timeline.events import Kind
from tests.fhir.feeding import refusal, send
from tests.safety.bedside import SITE, Bedside, adult, default_safety
from tests.safety.test_basket import flagged, link, on_gabapentin
from tests.safety.test_directions import amount, daily, dose, judged, order, parsed, step, timing
from tests.safety.test_results import MODIFIER, latest, named, on_hand, stored, values
from tests.support.charts import LOINC, Chart

BID = dose(300) | daily(2)


def with_local(name, value, unit, **fields):
    chart = adult(None)
    measured = {"valueQuantity": {"value": value, "unit": unit}} if value else {}
    when = {"status": "final", "effectiveDateTime": chart.time(30)}
    chart.add("Observation", code=named(name), **when, **measured, **fields)
    return chart


@pytest.mark.parametrize(
    ("name", "concept", "value", "unit"),
    [
        ("Potassium SerPl-sCnc", "potassium", 6.6, "mmol/L"),
        ("Potassium, repeat", "potassium", 6.6, "mmol/L"),
        ("Potassium (Quest) [Moles/volume]", "potassium", 6.6, "mmol/L"),
        ("Creat SerPl-mCnc", "creatinine", 4.2, "mg/dL"),
        ("Creatinine Jaffe", "creatinine", 4.2, "mg/dL"),
        ("INR in Platelet poor plasma by Coagulation assay", "inr", 7.5, ""),
        ("Protime INR", "inr", 7.5, ""),
        ("PT/INR (Coaguchek)", "inr", 7.5, ""),
        ("Platelet # Bld Auto", "platelets", 14, "10*3/uL"),
        ("Calcium non-ionized", "calcium", 13.8, "mg/dL"),
        ("Glucose Meter", "glucose", 38, "mg/dL"),
        ("QTC CALCULATION(BEZET)", "qtc", 570, "ms"),
        ("Neutro Abs", "neutrophils", 0.3, "10*3/uL"),
        ("Neutrophils [#/volume] in Blood", "neutrophils", 0.3, "10*3/uL"),
        ("Ionized calcium, Radiometer", "ionized_calcium", 0.7, "mmol/L"),
    ],
)
def test_a_critical_value_counts_under_a_laboratorys_own_name(name, concept, value, unit):
    assert [r.value for r in latest(with_local(name, value, unit), concept).usable] == [value]


@pytest.mark.parametrize(
    ("name", "concept", "unit"),
    [
        ("Potassium Ur-sCnc", "potassium", "mmol/L"),
        ("Vitamin K", "potassium", "mmol/L"),
        ("Zinc/Creatinine", "creatinine", "mg/dL"),
        ("Creatinine Cl", "creatinine", "mg/dL"),
        ("Creatinine Jaffe", "creatinine", "mL/min"),
        ("Mean Platelet Volume", "platelets", "fL"),
        ("Alkaline phos.", "phosphate", "mg/dL"),
        ("Lactate dehydrogenase", "lactate", "mmol/L"),
        ("Pulse pressure", "heart_rate", ""),
    ],
)
def test_another_test_with_a_like_name_stays_out(name, concept, unit):
    assert latest(with_local(name, 9, unit), concept).candidates == []


def test_a_remark_about_a_test_is_a_doubt_only_when_it_is_flagged_as_critical():
    remark, flag = {"valueString": "done"}, {"interpretation": [{"coding": [{"code": "HH"}]}]}
    assert not latest(with_local("Potassium teaching", None, "", **remark)).doubt
    assert latest(with_local("Potassium (Quest)", None, "", **remark, **flag)).doubt


URINE = {"resourceType": "Specimen", "id": "s", "type": {"text": "Urine of Mrs Quill"}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"specimen": {"display": "Urine of Mrs Quill"}}, []),
        ({"specimen": {"reference": "#s"}, "contained": [URINE]}, []),
        ({"specimen": {"display": "Blood of Mrs Quill"}}, ["30 mg/dL"]),
    ],
)
def test_the_specimen_tells_a_urine_glucose(fields, expected):
    chart = with_local("Glucose", 30, "mg/dL", **fields)
    assert values(latest(chart, "glucose")) == expected
    assert b"quill" not in encode(stored(chart)).lower()


@pytest.mark.parametrize(
    "date", ["0001-01-01T00:00:00Z", "1900-01-01", "1969-12-31T19:00:00-05:00", "1931-05-06"]
)
def test_a_result_with_a_placeholder_date_is_undated(date):
    chart = adult()
    chart.potassium(4.1)
    high = chart.potassium(6.6)
    high.pop("issued", None)
    high["effectiveDateTime"] = date
    assert values(latest(chart)) == ["4.1 mmol/L", "6.6 mmol/L"]


def test_a_result_dated_before_birth_counts_when_it_arrives_later(service):
    chart = adult(0.8)
    metformin = chart.order("metformin", 2, 500, "BID")
    assert flagged(service, chart) == set()
    late = chart.creatinine(4.2) | {"effectiveDateTime": "1931-05-06"}
    chart.resources.pop()
    late.pop("issued", None)
    send(service, late)
    assert flagged(service, chart) == {metformin["id"]}


def test_a_placeholder_for_an_end_does_not_stop_an_order():
    chart, _ = on_gabapentin(dispenseRequest={"validityPeriod": {"end": "0001-01-01"}})
    assert list(Bedside(chart).chart.orders) == ["gabapentin|oral"]


@pytest.mark.parametrize(
    ("conclusion", "expected", "in_doubt"),
    [("6.8 mmol/L", ["6.8 mmol/L"], False), ("Phoned to Dr Quill", ["4.1 mmol/L"], True)],
)
def test_a_report_that_is_one_test_is_read_from_its_conclusion(conclusion, expected, in_doubt):
    chart = adult()
    chart.potassium(4.1)
    fields = {"code": named("", "2823-3", LOINC), "effectiveDateTime": chart.time(30)}
    chart.add("DiagnosticReport", status="final", conclusion=conclusion, **fields)
    assert (values(latest(chart)), bool(latest(chart).doubt)) == (expected, in_doubt)
    assert b"Quill" not in encode(stored(chart))


def test_a_result_with_only_an_encounter_is_refused_if_rules_read_it(service):
    result = Chart().potassium(6.6) | {"encounter": {"reference": "Encounter/1"}}
    del result["subject"]
    assert "Observation.subject: this field is required" in refusal(service, result)
    send(service, result | {"code": {"text": "Room temperature"}})


def worded(words):
    """The same words in each place that may hold them."""
    beside = {"text": "1 cap bid"}
    return [
        BID | {"text": words},
        BID | beside | {"patientInstruction": words},
        BID | beside | {"additionalInstruction": [{"text": words}]},
    ]


@pytest.mark.parametrize(
    "words",
    [
        "600 mg four times daily",
        "up to 4 times",
        "take two",
        "2 at bedtime",
        "up to 900 mg",
        "plus one at bedtime",
        "and 1 capsule at night",
        "may repeat x1",
        "may repeat once if no relief",
        "give 600 mg if it is bad",
    ],
)
@pytest.mark.parametrize("name", ["gabapentin", "gabapentin 300 mg capsule"])
def test_words_that_ask_for_more_than_the_fields_never_pass(words, name):
    assert "passed" not in [judged(dosage, name=name) for dosage in worded(words)]


@pytest.mark.parametrize(
    "words",
    [
        "with food",
        "hold for SBP < 100 and HR < 60",
        "for pain 4-6",
        "do not exceed 4 g a day",
        "Do not take more than 4 g per day",
        "take 2 hours before an antacid",
        "take one",
        "monitor sedation every 4 hours",
        "Take 1 capsule in the morning and 1 capsule at night",
        "give at 0900 and 2100",
        "Take with 240 mL of water",
    ],
)
def test_ordinary_words_stay_quiet(words):
    assert {judged(dosage) for dosage in worded(words)} == {"passed"}


def test_a_single_dose_that_may_be_repeated_needs_fields_that_say_so():
    words = dose(300) | {"text": "300 mg once, may repeat x1"}
    assert [step(words | timing(count=n)).doubtful for n in (1, 2)] == [True, False]
    assert not step(words).doubtful


@pytest.mark.parametrize("repeat", [{}, daily(2)["timing"]])
@pytest.mark.parametrize(("hours", "per_day"), [((20, 23, 26), 3), ((8, 20, 32, 44), 2)])
def test_listed_times_within_a_day_are_so_many_doses(repeat, hours, per_day):
    times = [f"2030-01-0{1 + hour // 24}T{hour % 24:02}:00:00Z" for hour in hours]
    assert step(dose(300) | {"timing": repeat | {"event": times}}).per_day == per_day


@pytest.mark.parametrize(
    ("ordered", "calculated", "expected"),
    [(amount(300), 900, 900), (amount(300), 310, 300), (amount(5, "mg/kg"), 300, 5)],
)
def test_a_calculated_dose_counts_when_it_is_larger(ordered, calculated, expected):
    given = {"calculated": amount(calculated), "admin-amount": amount(1, "g"), "ordered": ordered}
    entries = [{"type": {"text": kind}, "doseQuantity": size} for kind, size in given.items()]
    assert step(daily(2) | {"doseAndRate": entries}).mg == expected


@pytest.mark.parametrize(
    "modified",
    [
        {"modifierExtension": MODIFIER},
        {"timing": daily(2)["timing"] | {"modifierExtension": MODIFIER}},
        daily(2, modifierExtension=MODIFIER),
        {"doseAndRate": [{"doseQuantity": amount(300), "modifierExtension": MODIFIER}]},
    ],
)
def test_a_modifier_anywhere_in_a_dosage_leaves_it_not_checked(modified):
    assert judged(BID | modified) == "not checked"


def test_an_order_for_another_dose_is_no_copy_of_the_one_it_is_based_on(service):
    chart, active = on_gabapentin()
    extra = chart.draft("gabapentin", 300, "daily", basedOn=[link(active)])
    assert flagged(service, chart, extra) == {extra["id"]}
    assert flagged(service, chart, extra | {"intent": "instance-order"}) == set()


@pytest.mark.parametrize("holder", ["RequestGroup", "CarePlan"])
def test_an_order_inside_another_draft_is_said_to_be_unchecked(service, holder):
    chart = adult()
    chart.allergy("penicillin")
    service.feed(chart)
    group = chart.make(holder, status="draft", contained=[chart.draft("amoxicillin", 500)])
    cards = service.post("/cds-services/order-sign", chart.hook("order-sign", [group]))["cards"]
    assert "inside another" in str(cards)


def allergens(chart):
    return {e.code for e in on_hand(chart)[0].allergies.values() if e.kind is Kind.READING}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Mrs Quill is allergic to penicillin", {"penicillin"}),
        ("anaphylaxis to PCN, treated with epinephrine, Benadryl and steroids", {"penicillin"}),
        ("Hives when given amoxicillin. Use azithromycin instead.", {"amoxicillin"}),
        ("Received ceftriaxone and developed a rash", {"ceftriaxone"}),
        ("Carries an EpiPen, also allergic to Benadryl", {"diphenhydramine"}),
        ("Sulfa allergy but tolerated cefazolin in 2019", {"sulfonamide antibiotic"}),
        ("Her mother says she is allergic to codeine", {"codeine"}),
        ("Hives, diphenhydramine and prednisone helped", set()),
        ("Rash, cephalexin given for the infection", set()),
        ("Not allergic to penicillin", set()),
        ("Rash with vancomycin, no rash with cefepime", {"vancomycin"}),
        ("Penicillin skin test negative, no allergy", set()),
        ("On warfarin", set()),
        ("Denies penicillin allergy", set()),
        ("Mother is allergic to penicillin", set()),
        ("Has the patient had a rash with penicillin: No", set()),
        ("Reviewed with Dr Quill before starting warfarin", set()),
    ],
)
def test_drug_allergies_are_read_from_notes_and_reactions(words, expected):
    for fields in ({"note": [{"text": words}]}, {"reaction": [{"description": words}]}):
        chart = adult()
        chart.allergy("latex", **fields)
        assert allergens(chart) == expected
        assert b"quill" not in encode(stored(chart)).lower()


def severity(chart, drug):
    state, time = on_hand(chart)
    context = SafetyContext(state, time, [order(drug, dose(1))])
    findings = default_safety().review_drafts(context)[0].results["allergy"].findings
    return next((finding.severity for finding in findings), None)


def test_a_note_outweighs_no_known_allergies_and_models_do_not_see_it():
    chart = adult()
    chart.allergy("NKDA", note=[{"text": "allergic to penicillin"}])
    assert severity(chart, "amoxicillin") == "critical"
    events = read_events(Record(stored(chart), SITE))
    assert [event.code for event in events if event.kind is Kind.ALLERGY] == ["nkda"]


def test_a_note_that_calls_its_own_allergen_an_antibiotic_adds_nothing():
    chart = adult()
    chart.allergy("amoxicillin", note=[{"text": "Rash after this antibiotic"}])
    assert severity(chart, "azithromycin") is None


@pytest.mark.parametrize(
    ("code", "drug", "expected"),
    [
        (named("", "Z88.0", "http://hl7.org/fhir/sid/icd-10-cm"), "amoxicillin", "critical"),
        (named("", "V14.2", "http://hl7.org/fhir/sid/icd-9-cm"), "Bactrim", "critical"),
        (named("", "Z88.1", "http://hl7.org/fhir/sid/icd-10-cm"), "azithromycin", "info"),
        (named("", "Z88.0", "http://hl7.org/fhir/sid/icd-10-cm"), "azithromycin", None),
        ({"text": "Penicillin allergy"}, "amoxicillin", "critical"),
    ],
)
def test_an_allergy_among_the_diagnoses_counts(code, drug, expected):
    chart = adult()
    chart.add("Condition", code=code)
    assert severity(chart, drug) == expected
    assert "No allergy information" in allergy_caveats(on_hand(chart)[0])[0]


def test_the_allergy_list_says_which_drug_a_diagnosis_stands_for():
    chart = adult()
    chart.diagnosis("Z88.1")
    chart.allergy("vancomycin")
    assert severity(chart, "azithromycin") is None


def test_only_what_was_read_is_kept_of_a_frequency_a_reason_and_a_route():
    call = "call Quill 555-0134"
    dosage = dose(300) | {
        "timing": {"code": {"text": "TID for Mrs Quill", "coding": [{"display": call}]}},
        "asNeededCodeableConcept": {"text": call},
        "route": {"text": f"intrathecal, {call}"},
    }
    given = Chart().make(
        "MedicationAdministration", dosage={"route": {"text": call}, "method": {"text": call}}
    )
    for resource in (Chart().draft("morphine", dosageInstruction=[dosage]), given):
        kept = encode(parsed(resource).entries[0].resource).lower()
        assert b"quill" not in kept
        assert b"call" not in kept
    read = order("morphine", dosage)
    assert (read.route, read.dosing.steps[0].per_day) == ("intrathecal", 3)
    assert read.dosing.as_needed


def test_a_short_code_is_kept_though_it_is_unknown():
    dosage = {"route": {"text": "XYZ"}} | timing("Q7ZZ")
    [entry] = parsed(Chart().draft("morphine", dosageInstruction=[dosage])).entries
    [kept] = entry.resource.dosage_instruction
    assert (kept.route.text, kept.timing.code.text) == ("XYZ", "Q7ZZ")
