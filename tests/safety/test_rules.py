"""How the rule engine reads a record, and how it reads a site's tables."""

import random
import re

import pytest

from app.errors import InvalidInput
from app.safety import Safety
from app.safety.gaps import Gap
from app.site import Site
from app.site.profile import read_profile
from app.terminology.drugs.vocabulary import built_in
from app.timeline.chart import Chart
from app.timeline.history import MOST_DRUGS_KEPT
from tests.safety.bedside import SNOMED, Bedside, adult, events_of
from tests.safety.stories import at_home, diet, dosage, interruptions, measure, patient, result_of

ICD_9 = "http://hl7.org/fhir/sid/icd-9-cm"
DAYS = 24


def rules_raised(chart, order, *also, **options):
    return [found.rule for found in interruptions(chart, order, *also, **options)]


def stopped(chart, text, hour):
    updated = {"lastUpdated": chart.time(hour)}
    return chart.order(hour=hour - 5, status="stopped", meta=updated, **dosage(text))


def test_every_hazard_is_said_once_at_its_gravest():
    chart = patient("potassium = 5.9; spironolactone")
    found = result_of(chart, "potassium chloride, 40 mEq").findings
    assert [(each.kind, each.severity, each.message.partition(". ")[0]) for each in found] == [
        ("lab", "critical", "Potassium chloride (oral): Potassium is high (5.9 mmol/L)"),
        (
            "interaction",
            "warning",
            "Potassium chloride (oral) with spironolactone (oral): Hyperkalemia can follow",
        ),
    ]


def test_a_dangerous_result_counts_in_the_same_words_until_it_is_replaced():
    chart = patient("potassium = 5.9")
    today, later = (interruptions(chart, "spironolactone", hour=hour) for hour in (48, 20 * DAYS))
    assert today[0].message == later[0].message
    chart.potassium(4.4, hour=46)
    assert interruptions(chart, "spironolactone") == []


def test_a_spoilt_sample_leaves_only_the_drugs_that_need_it_unchecked():
    chart = patient()
    chart.potassium(None, hour=46, valueQuantity=None, valueString="hemolyzed")
    assert [gap.cause for gap in result_of(chart, "lisinopril").unchecked] == [Gap.UNUSABLE_RESULT]
    assert not result_of(chart, "pantoprazole").unchecked
    assert Bedside(chart).withholds("potassium chloride|oral")
    chart.potassium(6.2, hour=40)
    assert rules_raised(chart, "lisinopril") == ["high potassium"]


def test_a_missing_age_route_or_other_drug_is_said():
    chart = patient("zorblex")
    del chart.patient["birthDate"]
    assert {gap.cause for gap in result_of(chart, "tramadol").unchecked} == {
        Gap.NO_AGE,
        Gap.OTHER_ORDER,
    }
    assert not result_of(chart, "docusate").unchecked
    (gap,) = result_of(patient(), "vincristine, once, injection").unchecked
    assert gap.cause is Gap.NO_ROUTE


@pytest.mark.parametrize(
    ("drug", "days_ago", "order", "warns"),
    [
        ("phenelzine", 10, "sertraline", True),
        ("phenelzine", 15, "sertraline", False),
        ("fluoxetine", 30, "phenelzine", True),
        ("sertraline", 30, "phenelzine", False),
        ("lisinopril", 1, "Entresto", True),
        ("lisinopril", 2, "Entresto", False),
        ("simvastatin", 0.1, "clarithromycin", False),
    ],
)
def test_a_stopped_drug_counts_for_its_washout(drug, days_ago, order, warns):
    in_hospital, outside = patient(), patient()
    hour = 48 - days_ago * DAYS
    stopped(in_hospital, drug, hour)
    at_home(outside, drug, status="stopped", effectivePeriod={"end": outside.time(hour)})
    for chart in (in_hospital, outside):
        assert bool(interruptions(chart, order)) == warns


def test_replacing_an_order_ends_a_duplicate_but_not_a_washout():
    chart = patient("lisinopril")
    prior = {"priorPrescription": {"reference": f"MedicationRequest/{chart.resources[-1]['id']}"}}
    assert rules_raised(chart, "enalapril") == ["two of one class"]
    assert rules_raised(chart, "enalapril", fields=prior) == []
    assert rules_raised(chart, "Entresto", fields=prior) == ["sacubitril with ace inhibitor"]


@pytest.mark.parametrize(("starts", "warns"), [(60, True), (72, False)])
def test_orders_that_do_not_overlap_are_no_duplicates(starts, warns):
    chart = patient()
    first, second = dosage("enoxaparin, 70 mg, BID, SC"), dosage("apixaban, 5 mg, BID")
    for order, bounds in (
        (first, {"end": chart.time(72)}),
        (second, {"start": chart.time(starts)}),
    ):
        order["dosageInstruction"][0]["timing"]["repeat"] = {"boundsPeriod": bounds}
    chart.order(hour=1, **first)
    assert bool(Bedside(chart, chart.draft(**second)).verdicts[0].conflicts) == warns


def test_a_pair_does_not_interrupt_again_at_a_change_of_dose_unless_that_makes_it_one():
    chart = patient("tacrolimus, 1 mg, BID; voriconazole")
    found = result_of(chart, "tacrolimus, 0.5 mg").findings
    assert {each.severity for each in found} == {"info"}
    chart = patient("simvastatin, 10 mg; diltiazem")
    assert "statin with cyp3a4 inhibitor" in rules_raised(chart, "simvastatin, 40 mg")


@pytest.mark.parametrize(
    ("code", "warns"),
    [
        ({"coding": [{"system": ICD_9, "code": "578.9"}]}, True),
        ({"coding": [{"system": SNOMED, "code": "74474003"}]}, True),
        ({"coding": [{"system": "urn:ours", "code": "7", "display": "Lower GI bleed"}]}, True),
        ({"text": "Non-traumatic subarachnoid haemorrhage"}, True),
        ({"text": "No chest pain, but melena"}, True),
        ({"text": "No evidence of GI bleeding"}, False),
        ({"text": "GI bleed prophylaxis"}, False),
        ({"coding": [{"system": ICD_9, "code": "531.90"}], "text": "Not a bleeding ulcer"}, False),
    ],
)
def test_a_diagnosis_is_read_from_any_code_or_its_name(code, warns):
    chart = patient()
    chart.diagnosis("", hour=20, code=code)
    assert bool(interruptions(chart, "apixaban")) == warns


def test_a_resolved_refuted_or_old_bleed_does_not_count_but_resolved_hit_does():
    chart = patient()
    chart.diagnosis("K92.2", hour=20, clinicalStatus={"coding": [{"code": "resolved"}]})
    chart.diagnosis("K92.2", hour=20, verificationStatus={"coding": [{"code": "refuted"}]})
    chart.diagnosis("K92.2", hour=20, onsetDateTime=chart.time(-90 * DAYS))
    assert rules_raised(chart, "enoxaparin, SC") == []
    chart.diagnosis("D75.82", hour=-900 * DAYS, abatementDateTime=chart.time(-800 * DAYS))
    assert rules_raised(chart, "enoxaparin, SC") == ["heparin-induced thrombocytopenia"]


def test_an_acute_diagnosis_ends_with_its_admission_and_not_before():
    chart = patient()
    chart.diagnosis("K56.609", hour=-50)
    assert rules_raised(chart, "senna") == ["bowel obstruction"]
    chart.encounter(-60, until=-30)
    assert rules_raised(chart, "senna") == []


def test_a_positive_test_is_a_pregnancy_until_a_delivery():
    chart = patient("age 30")
    chart.result("2106-3", None, "", valueQuantity=None, valueCodeableConcept={"text": "Positive"})
    assert rules_raised(chart, "lisinopril") == ["pregnancy"]
    chart.diagnosis("O80", hour=30)
    assert rules_raised(chart, "lisinopril") == []


def test_fasting_ends_with_its_order_or_with_a_diet():
    chart = patient()
    fast = diet(chart, "Nil by mouth", 10)
    assert Bedside(chart).withholds("metoprolol|oral") == "Nothing may be swallowed"
    assert not result_of(chart, "metoprolol").findings
    diet(chart, "Cardiac", 20)
    assert Bedside(chart).withholds("metoprolol|oral") is None
    chart.resources.pop()
    fast["status"] = "revoked"
    assert Bedside(chart).withholds("metoprolol|oral") is None


def test_a_needed_level_may_be_on_record_or_ordered():
    assert rules_raised(patient(), "warfarin") == ["warfarin without an inr"]
    assert rules_raised(patient("inr = 1.1"), "warfarin") == []
    chart = patient()
    test = {"status": "active", "intent": "order", "code": {"text": "PT/INR"}}
    chart.add("ServiceRequest", authoredOn=chart.time(47), **test)
    assert rules_raised(chart, "warfarin") == []
    assert [found.severity for found in result_of(adult(None), "warfarin").findings] == ["info"]


def test_a_level_is_needed_only_after_some_days():
    chart = patient("gentamicin, IV")
    for hour, rules in ((48, []), (5 * DAYS, ["aminoglycoside without a level"])):
        (verdict,) = Bedside(chart, hour=hour).verdicts
        assert [found.rule for found in verdict.conflicts] == rules


def test_a_single_dose_that_nobody_closed_is_not_flagged_days_later():
    chart = patient("potassium chloride, 40 mEq, once")
    measure(chart, "potassium", 5.8)
    assert Bedside(chart).verdicts[0].conflicts
    assert not Bedside(chart, hour=72).verdicts[0].conflicts


def test_the_history_is_bounded_and_the_same_in_any_order():
    chart = patient("K92.2; dx: asthma")
    for number, name in enumerate(list(built_in().ingredients)[: 2 * MOST_DRUGS_KEPT]):
        at_home(chart, name, dateAsserted=chart.time(number / 10))
    events, histories = events_of(chart), []
    for seed in range(3):
        folded = Chart()
        for event in random.Random(seed).sample(events, len(events)):
            folded.apply(event)
        histories.append(folded.history)
    assert histories[0] == histories[1] == histories[2]
    assert len(histories[0].home_medicines) == MOST_DRUGS_KEPT


HEADER = "rule,kind,drug,except,route,with,taking,finding,within days,only if,unless"
HEADER += ",severity,reason,advice,source"
ROW = {"rule": "ours", "kind": "interaction", "drug": "melatonin", "with": "caffeine"}
ROW |= {"severity": "warning", "reason": "They cancel out", "source": "Our committee"}


def table(**changes):
    row = ROW | {column.replace("_", " "): cell for column, cell in changes.items()}
    return f"{HEADER}\n{','.join(row.get(column, '') for column in HEADER.split(','))}"


@pytest.fixture
def site(tmp_path):
    def read(settings='rules = ["own.csv"]', **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        (tmp_path / "site.toml").write_text(f"[safety]\n{settings}")
        return Site(read_profile(tmp_path / "site.toml"))

    return read


def test_a_sites_rules_add_to_the_built_in_ones_or_replace_them(site):
    added = Safety(site(own=table()))
    assert rules_raised(patient("melatonin"), "caffeine", safety=added) == ["ours"]
    assert rules_raised(patient("G20.A1"), "haloperidol", safety=added) == ["parkinsonism"]
    for fewer in (
        site(own=table(rule="Parkinsonism")),
        site('rules_off = ["Parkinsonism"]'),
        site('rules = ["own.csv"]\nbuilt_in_rules = false', own=table()),
    ):
        assert rules_raised(patient("G20.A1"), "haloperidol", safety=Safety(fewer)) == []


def test_a_sites_own_group_and_condition(site):
    ours = site(
        'rules = ["own.csv"]\ngroups = "groups.csv"\nconditions = "conditions.csv"',
        own=table(kind="diagnosis", drug="bracer", finding="insomnia", **{"with": ""}),
        groups="group,drug,except,route,only if,unless,washout days,source\n"
        "bracer,caffeine,,,dose > 100 mg,,,Us",
        conditions="condition,recorded as,counts for days,ends with,icd-10,icd-9,snomed,"
        "other codes,wording\ninsomnia,diagnosis,,,G47.0,,,,sleepless",
    )
    chart, options = patient("G47.00"), {"safety": Safety(ours), "site": ours}
    assert rules_raised(chart, "caffeine, 200 mg", **options) == ["ours"]
    assert rules_raised(chart, "caffeine, 100 mg", **options) == []


def test_a_guards_table_stands_in_for_the_rules_that_it_always_replaced(site):
    guards = "drug,except,finding,within days,taking,severity,reason,source\n"
    guards += "nitrate,,,,pde5 inhibitor,warning,A PDE5 inhibitor is ordered,Us"
    safety = Safety(site('guards = "own.csv"', own=guards))
    (found,) = interruptions(patient("sildenafil"), "isosorbide mononitrate", safety=safety)
    assert (found.kind, found.severity, found.source) == ("interaction", "warning", "Us")
    assert rules_raised(patient("isosorbide mononitrate"), "sildenafil", safety=safety) == []
    assert rules_raised(patient("phenelzine"), "meperidine", safety=safety) == ["maoi with opioid"]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("kind", "clash", "choose from interaction"),
        ("drug", "strong cyp3a4 inhibiter", "did you mean strong cyp3a4 inhibitor"),
        ("with", "cafeine", "did you mean caffeine"),
        ("route", "spine", "choose from"),
        ("finding", "athsma", "did you mean asthma"),
        ("finding", "inr", "needs a limit"),
        ("finding", "once", "belongs under 'only if'"),
        ("only if", "dose > 5", "choose from mg"),
        ("unless", "potasium > 5", "is not a concept"),
        ("within days", "a week", "is not a number"),
        ("severity", "high", "withhold"),
        ("reason", "", "it is empty"),
    ],
)
def test_a_broken_row_is_refused_with_its_place(site, column, cell, cause):
    place = re.escape(f"own.csv, line 2, column '{column}': ")
    with pytest.raises(InvalidInput, match=f"{place}.*{cause}"):
        Safety(site(own=table(**{column: cell})))


def test_a_group_cannot_contain_itself(site):
    groups = "group,drug,except,route,only if,unless,washout days,source\na,b,,,,,,\nb,a,,,,,,"
    with pytest.raises(InvalidInput, match="would contain itself"):
        Safety(site('groups = "own.csv"', own=groups))
