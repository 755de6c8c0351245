"""Each limit of the default pack, on both sides of each edge. The figures are typed in afresh."""

import csv
import re

import pytest

from app.safety.gaps import Gap
from tests.safety.bedside import (
    SITE,
    Bedside,
    adult,
    default_safety,
    outcome,
    verdict,
    with_crcl,
    with_egfr,
)

AF, VTE, PROPHYLAXIS = "atrial fibrillation", "pulmonary embolism", "VTE prophylaxis"
BY_EGFR = {"metformin", "sitagliptin", "baclofen", "duloxetine", "glyburide", "meperidine"}
BY_EGFR |= {"morphine"}
# Drug, route, reason; then from the lowest band up: its highest value, a dose and its hours.
LIMITS = [
    ("sitagliptin", "oral", "", {29.9: (25, 24), 44.9: (50, 24)}),
    ("gabapentin", "oral", "", {14.9: (300, 24), 29.9: (700, 24), 59.9: (700, 12)}),
    ("pregabalin", "oral", "", {14.9: (75, 24), 29.9: (75, 12), 59.9: (150, 12)}),
    ("levetiracetam", "IV", "", {29.9: (500, 12), 49.9: (750, 12)}),
    ("famotidine", "oral", "", {29.9: (20, 24), 59.9: (40, 24)}),
    ("famotidine", "IV", "", {29.9: (20, 24)}),
    ("metoclopramide", "IV", "", {39.9: (5, 6)}),
    ("rosuvastatin", "oral", "", {29.9: (10, 24)}),
    ("colchicine", "oral", "", {29.9: (0.3, 24)}),
    ("allopurinol", "oral", "", {9.9: (100, 24)}),
    ("digoxin", "oral", "", {29.9: (0.125, 24), 59.9: (0.25, 24)}),
    ("atenolol", "oral", "", {14.9: (25, 24), 35: (50, 24)}),
    ("amantadine", "oral", "", {14.9: (200, 168), 29.9: (100, 48), 50: (100, 24)}),
    ("enoxaparin", "SC", PROPHYLAXIS, {29.9: (30, 24)}),
    ("enoxaparin", "SC", VTE, {29.9: (68, 24)}),
    ("rivaroxaban", "oral", AF, {50: (15, 24)}),
    ("dabigatran", "oral", AF, {30: (75, 12)}),
    ("edoxaban", "oral", "", {50: (30, 24)}),
    ("dofetilide", "oral", "", {39.9: (0.125, 12), 60: (0.25, 12)}),
    ("cefepime", "IV", "", {10.9: (1000, 24), 29.9: (2000, 24), 60: (2000, 12)}),
    ("ceftazidime", "IV", "", {15: (1000, 24), 30: (2000, 24), 50: (2000, 12)}),
    ("Unasyn", "IV", "", {14.9: (3000, 24), 29.9: (3000, 12)}),
    ("Zosyn", "IV", "", {19.9: (2250, 6), 40: (3375, 6)}),
    ("meropenem", "IV", "UTI", {9.9: (500, 24), 25.9: (500, 12), 50: (1000, 12)}),
    ("meropenem", "IV", "meningitis", {9.9: (1000, 24), 25.9: (1000, 12), 50: (2000, 12)}),
    ("ertapenem", "IV", "", {30: (500, 24)}),
    ("levofloxacin", "oral", "", {19.9: (500, 48), 49.9: (750, 48)}),
    ("ciprofloxacin", "oral", "", {29.9: (500, 18), 50: (500, 12)}),
    ("ciprofloxacin", "IV", "", {29.9: (400, 18)}),
    ("trimethoprim", "IV", "PJP", {30: (340, 12)}),
    ("fluconazole", "oral", "", {29.9: (200, 24), 50: (400, 24)}),
    ("acyclovir", "IV", "", {9.9: (340, 24), 24.9: (680, 24), 50: (680, 12)}),
    ("valacyclovir", "oral", "", {9.9: (500, 24), 29.9: (1000, 24), 49.9: (1000, 12)}),
    ("ganciclovir", "IV", "", {24.9: (85, 24), 49.9: (170, 24), 69.9: (170, 12)}),
    ("valganciclovir", "oral", "", {24.9: (450, 48), 39.9: (450, 24), 59.9: (450, 12)}),
    ("oseltamivir", "oral", "influenza", {30: (30, 24)}),
]
# Drug, route, reason, the highest value at which any dose is flagged, and how gravely.
BANS = [
    ("metformin", "oral", "", 29.9, "critical"),
    ("naproxen", "oral", "", 29.9, "warning"),
    ("ibuprofen", "oral", "", 29.9, "warning"),
    ("ketorolac", "IV", "", 29.9, "critical"),
    ("fondaparinux", "SC", "", 29.9, "critical"),
    ("rivaroxaban", "oral", VTE, 14.9, "warning"),
    ("dabigatran", "oral", AF, 14.9, "warning"),
    ("dabigatran", "oral", VTE, 30, "warning"),
    ("edoxaban", "oral", "", 14.9, "warning"),
    ("baclofen", "oral", "", 59.9, "warning"),
    ("duloxetine", "oral", "", 29.9, "warning"),
    ("lithium", "oral", "", 29.9, "warning"),
    ("eplerenone", "oral", "", 30, "critical"),
    ("spironolactone", "oral", "", 29.9, "warning"),
    ("glyburide", "oral", "", 59.9, "warning"),
    ("amiloride", "oral", "", 29.9, "warning"),
    ("probenecid", "oral", "", 29.9, "warning"),
    ("alendronate", "oral", "", 34.9, "warning"),
    ("methotrexate", "oral", "", 29.9, "critical"),
    ("tramadol ER", "oral", "", 29.9, "warning"),
    ("meperidine", "IV", "", 29.9, "warning"),
    ("morphine", "IV", "", 29.9, "info"),
    ("vancomycin", "IV", "", 29.9, "info"),
    ("sotalol", "oral", AF, 39.9, "critical"),
    ("dofetilide", "oral", "", 19.9, "critical"),
    ("nitrofurantoin", "oral", "", 29.9, "warning"),
    ("nitrofurantoin", "oral", "", 59.9, "info"),
]


def judged(drug, route, reason, value, mg, frequency="daily"):
    chart = (with_egfr if drug in BY_EGFR else with_crcl)(value)
    reasons = [{"text": reason}] if reason else None
    return outcome(verdict(chart, drug, mg, frequency, route, reasonCode=reasons))


@pytest.mark.parametrize(("drug", "route", "reason", "bands"), LIMITS)
def test_both_sides_of_each_limit_and_edge(drug, route, reason, bands):
    for edge, (mg, hours) in bands.items():
        every = f"Q{hours}H"
        assert judged(drug, route, reason, edge, mg, every) == "pass"
        assert judged(drug, route, reason, edge, mg * 1.12, every) == "warning"
    # The highest band's dose may be the ceiling for one dose, so more is given by giving it sooner.
    assert judged(drug, route, reason, edge + 0.1, mg * 0.6, f"Q{hours // 2}H") in ("pass", "info")


@pytest.mark.parametrize(("drug", "route", "reason", "edge", "severity"), BANS)
def test_both_sides_of_each_ban(drug, route, reason, edge, severity):
    assert judged(drug, route, reason, edge, 0.1, "weekly") == severity
    assert judged(drug, route, reason, edge + 0.1, 0.1, "weekly") != severity


@pytest.mark.parametrize(
    ("drug", "reason", "edge", "too_often", "allowed"),
    [
        ("tramadol", "", 29.9, "Q8H", "Q12H"),
        ("enoxaparin", VTE, 29.9, "Q12H", "Q24H"),
        ("sotalol", AF, 59.9, "BID", "daily"),
        ("sotalol", "ventricular tachycardia", 29.9, "daily", "Q36H"),
    ],
)
def test_minimum_intervals(drug, reason, edge, too_often, allowed):
    assert judged(drug, "", reason, edge, 25, too_often) == "warning"
    assert judged(drug, "", reason, edge, 25, allowed) == "pass"
    assert judged(drug, "", reason, edge + 0.1, 25, too_often) == "pass"


def test_metformin_is_not_started_up_to_45_but_may_go_on():
    assert judged("metformin", "oral", "", 45, 500) == "warning"
    assert judged("metformin", "oral", "", 45.1, 500) == "pass"
    chart = with_egfr(40)
    assert Bedside(chart).withholds("metformin|oral").startswith("Do not start at eGFR 40")
    chart.order("metformin", 2, 500, "BID")
    assert outcome(Bedside(chart).verdicts[0]) == "pass"
    assert Bedside(chart).withholds("metformin|oral") is None


@pytest.mark.parametrize(
    ("creatinine", "age", "kg", "diagnosis", "expected"),
    [
        (1.5, 80, 70, "I48.91", "warning"),
        (1.5, 79, 60, "I48.91", "warning"),
        (0.8, 80, 60, "I48.91", "warning"),
        (1.49, 80, 60.1, "I48.91", "pass"),
        (1.5, 79, 60.1, "I48.91", "pass"),
        (1.5, 79, None, "I48.91", Gap.NO_WEIGHT),
        (None, 80, 70, "I48.91", Gap.NO_RESULT),
        (1.5, 80, 60, "I26.99", "pass"),
        (1.5, 80, 60, "J18.9", "info"),
    ],
)
def test_apixaban_is_halved_for_fibrillation_with_two_of_three(
    creatinine, age, kg, diagnosis, expected
):
    chart = adult(creatinine, age=age, kg=kg)
    chart.diagnosis(diagnosis)
    assert outcome(verdict(chart, "apixaban", 5, "BID")) == expected
    assert verdict(chart, "apixaban", 2.5, "BID").flags == []


@pytest.mark.parametrize(
    ("age", "egfr", "expected"), [(64, 29.9, "warning"), (64, 30, "pass"), (65, 59.9, "warning")]
)
def test_baclofen_is_ruled_out_sooner_in_older_adults(age, egfr, expected):
    assert outcome(verdict(with_egfr(egfr, age), "baclofen", 5, "TID")) == expected


def test_low_dose_aspirin_has_no_renal_rule_and_is_not_withheld():
    assert verdict(adult(), "aspirin", 325, "daily").rules == ["aspirin ceiling"]
    assert outcome(verdict(adult(), "aspirin", 650, "Q6H")) == "warning"
    assert Bedside(adult()).withholds("aspirin|oral") is None


def test_oral_vancomycin_has_no_renal_rule_and_an_unknown_route_is_not_guessed():
    assert verdict(adult(), "vancomycin", 125, "Q6H").rules == ["vancomycin ceiling"]
    assert outcome(verdict(adult(), "acyclovir", 800, "Q8H", "")) == Gap.NO_ROUTE


def test_every_product_with_a_rule_drug_meets_its_rule_unless_it_is_local(reference_data):
    renal, checked = default_safety().doses, 0
    plain = [r.scope for r in renal.rules if r.kind == "renal" and not (r.scope.routes or r.forms)]
    names = {name for scope in plain if not scope.all_of for name in scope.names}
    names |= {"ibuprofen", "diclofenac", "celecoxib", "indomethacin", "meloxicam", "ketoprofen"}
    # With their partners, these have a rule of their own or none.
    partnered = {"meropenem", "emtricitabine"}
    mentions = re.compile(rf"(?:^|/ |\d (?:HR|ML) )({'|'.join(names)})\b(?! antib| immune)", re.I)
    for file in ("clinical_drug.tsv", "branded_drug.tsv"):
        with (reference_data / "terminology/dron" / file).open(encoding="utf-8") as lines:
            rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
            labels = [row["label"] for row in rows if mentions.search(row["label"])]
        for label in labels:
            drug = SITE.lexicon.identify((), (label,))
            ruled = {name for _, subject in renal.about(drug.code) for name in subject}
            named = {name.lower() for name in mentions.findall(label)}
            if re.search("Topical|Ophthalmic|Otic|Vaginal|Medicated|Irrigation", label):
                assert not ruled, label
            elif re.search("Oral (Tablet|Capsule)|Inject", label):
                assert named - partnered <= ruled, label
            checked += 1
    assert checked > 2000
