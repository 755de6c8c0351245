"""Allergies by reaction, as a pharmacist would read them."""

import json
import random

import pytest

from app.errors import InvalidInput
from app.fhir.decoding import encode
from app.safety.allergies import AllergyCheck, allergy_caveats
from app.safety.gaps import Gap
from app.site import Site
from app.site.fields import SiteFile
from app.site.profile import SafetySettings, SiteProfile
from app.terminology.drugs.codes import RXNORM
from tests.safety.bedside import SITE, SNOMED, Bedside, adult, decoded, events_of


def allergic(substance, reaction=None, **fields):
    chart = adult(0.8)
    if reaction:
        fields["reaction"] = [{"manifestation": [{"text": reaction}]}]
    chart.allergy(substance, **fields)
    return chart


def result(chart, drug):
    return Bedside(chart, chart.draft(drug, 1, route="")).verdicts[0].results["allergy"]


def severity(chart, drug):
    return next((finding.severity for finding in result(chart, drug).findings), None)


@pytest.mark.parametrize(
    ("substance", "reaction", "drug", "expected"),
    [
        ("Penicillin", "anaphylaxis", "Zosyn", "critical"),
        ("Penicillin", "anaphylaxis", "cefazolin", None),
        ("Morphine", "itching", "hydromorphone", "info"),
        ("Morphine", "hives", "hydromorphone", "warning"),
        ("Vancomycin", "red man syndrome", "vancomycin", "info"),
        ("Penicillin", "anaphylaxis", "meropenem", None),
        ("Penicillin", "anaphylaxis", "ceftriaxone", None),
        ("Penicillin", "anaphylaxis", "cefoxitin", "warning"),
        ("Amoxicillin", "rash", "cephalexin", "warning"),
        ("Ceftriaxone", "hives", "cefepime", "warning"),
        ("Ceftriaxone", "hives", "cefazolin", None),
        ("Ceftriaxone", "hives", "amoxicillin", None),
        ("Cephalosporins", "hives", "amoxicillin", "warning"),
        ("Ceftazidime", "anaphylaxis", "aztreonam", "warning"),
        ("Amoxicillin", "Stevens-Johnson syndrome", "cefazolin", "critical"),
        ("Penicillin - DRESS", None, "meropenem", "critical"),
        ("Penicillin", "rash ten years ago, no blistering or peeling", "cefazolin", None),
        ("Penicillin", None, "ceftriaxone", "warning"),
        ("Penicillin", None, "cefazolin", "info"),
        ("Penicillin (tolerates cephalosporins)", None, "ceftriaxone", None),
        ("Amoxicillin (tolerates cephalosporins)", None, "cephalexin", "warning"),
        ("Amoxicillin (tolerates cephalexin)", None, "cephalexin", None),
        ("Codeine (tolerates acetaminophen)", None, "Percocet", "warning"),
        ("Ibuprofen", "upset stomach", "aspirin", None),
        ("Ibuprofen", "upset stomach", "ibuprofen", "info"),
        ("Ibuprofen", "nausea and turned blue", "aspirin", "critical"),
        ("Ibuprofen", "GI bleed", "naproxen", "warning"),
        ("Aspirin", "bronchospasm", "ketorolac", "critical"),
        ("Aspirin", "hives", "celecoxib", "warning"),
        ("Codeine (nausea)", None, "morphine", None),
        ("Cough syrup with codeine", None, "codeine", "critical"),
        ("Morphine", "anaphylaxis", "hydromorphone", "warning"),
        ("Morphine", "anaphylaxis", "fentanyl", None),
        ("Lisinopril", "dry cough", "Entresto", None),
        ("Lisinopril", "lip swelling", "Entresto", "critical"),
        ("Sulfa", "SJS", "furosemide", None),
        ("Heparin", "HIT", "enoxaparin", "critical"),
        ("Carbamazepine", "DRESS", "phenytoin", "critical"),
        ("Novocain", "hives", "lidocaine", None),
        ("Betadine", "rash", "iohexol", None),
        ("Eggs", "hives", "clevidipine", "warning"),
        ("amoxicilin", "hives", "ampicillin", "critical"),
    ],
)
def test_what_a_reaction_rules_out(substance, reaction, drug, expected):
    chart = allergic(substance, reaction)
    assert severity(chart, drug) == expected
    code = SITE.lexicon.identify((), (drug,)).code
    assert (Bedside(chart).withholds(code) is None) == (expected is None)


def test_type_and_criticality_stand_in_for_a_reaction_but_never_soften_one():
    assert severity(allergic("Codeine", type="intolerance"), "morphine") is None
    assert (
        severity(allergic("Codeine", "anaphylaxis", type="intolerance"), "oxycodone") == "warning"
    )
    assert severity(allergic("Codeine", "nausea", criticality="high"), "morphine") == "warning"
    assert severity(allergic("Penicillin", criticality="low"), "ceftriaxone") is None


@pytest.mark.parametrize("hours", [(1, 2), (2, 1)])
def test_the_worst_of_several_records_counts(hours):
    chart = allergic("Penicillin", "nausea", hour=hours[0])
    coded = {"coding": [{"system": SNOMED, "code": "73442001"}]}
    chart.allergy("PCN", hours[1], reaction=[{"manifestation": [coded]}])
    assert severity(chart, "cefazolin") == "critical"
    assert len(result(chart, "amoxicillin").findings) == 1


def test_each_allergy_that_a_draft_meets_is_said_once():
    chart = allergic("Codeine", "hives")
    chart.allergy("Tylenol")
    chart.allergy("Bactrim")
    assert len(result(chart, "acetaminophen-codeine").findings) == 2
    assert len(result(chart, "Bactrim DS").findings) == 1


def test_a_reaction_that_was_not_understood_leaves_a_relative_unchecked():
    found = result(allergic("Penicillin", "zorblex"), "cefazolin")
    assert [unchecked.cause for unchecked in found.unchecked] == [Gap.UNREAD_REACTION]


def test_a_misspelt_allergen_says_what_it_was_taken_for_and_stays_unmapped():
    chart = allergic("amoxicilin")
    assert "a name taken for amoxicillin" in result(chart, "Augmentin").findings[0].message
    assert "amoxicilin" in allergy_caveats(Bedside(chart).chart)[0]
    assert [e.code for e in events_of(chart) if e.kind == "allergy"] == ["amoxicilin"]


@pytest.mark.parametrize(
    "text", ["No known food allergy", "No known contrast allergy", "Not asked"]
)
def test_a_record_that_says_nothing_of_drugs_is_no_information(text):
    assert "No allergy information" in allergy_caveats(Bedside(allergic(text)).chart)[0]


def test_only_the_class_of_a_reaction_is_stored():
    notes = [{"text": "Mrs Quill was admitted with TEN. Any anaphylaxis? No"}]
    (allergy,) = decoded(allergic("Penicillin", "hives at Quill's", note=notes).resources[-1:])
    allergy.drop_free_text(SITE)
    stored = encode(allergy)
    assert b"Quill" not in stored
    (again,) = decoded([json.loads(stored)])
    assert again.reaction_classes == {"immediate", "severe delayed", "unread"}


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ("zorblex,,heparin", "allergy to"),
        (",,heparin", "allergy to"),
        ("egg,hivs,heparin", "reaction"),
    ],
)
def test_a_fault_in_a_sites_table_is_placed(cells, column):
    text = f"allergy to,reaction,also avoid,severity,note\n{cells},warning,"
    settings = SafetySettings(cross_reactivity=SiteFile(name="ours.csv", text=text))
    with pytest.raises(InvalidInput, match=f"ours.csv, line 2, column '{column}'"):
        AllergyCheck(Site(SiteProfile(safety=settings)))


FLAGGED = [
    ("Penicillin", "7980", "anaphylaxis", "amoxicillin", "723"),
    ("Amoxicillin", "723", "Stevens-Johnson syndrome", "cefazolin", "2180"),
    ("Lisinopril", "29046", "angioedema", "captopril", "1998"),
    ("Aspirin", "1191", "bronchospasm", "ibuprofen", "5640"),
    ("Codeine", "2670", "hives", "oxycodone", "7804"),
    ("Carbamazepine", "2002", "DRESS", "phenytoin", "8183"),
]


def strings_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from [(value, key)] if isinstance(item, str) else strings_in(item)


def garbled(text, rng):
    at = rng.randrange(len(text))
    slips = [text[:at] + text[at + 1 :], text[:at] + "x" + text[at:], text[: at + 1], text[::-1]]
    return rng.choice([*filter(None, slips), "zzqx", "161", "otic"])


def test_garbling_one_field_leaves_the_flag_or_says_what_was_not_checked():
    rng = random.Random(15)
    for _ in range(600):
        substance, substance_code, reaction, drug, drug_code = rng.choice(FLAGGED)
        kind, status = rng.choice(["allergy", "intolerance"]), {"coding": [{"code": "active"}]}
        fields = {"type": kind, "criticality": "high", "clinicalStatus": status}
        chart = allergic(substance, reaction, category=["medication"], **fields)
        allergy, draft = chart.resources[-1], chart.draft(drug, 100)
        concepts = [
            (allergy["code"], substance_code),
            (draft["medicationCodeableConcept"], drug_code),
        ]
        for concept, code in rng.sample(concepts, rng.randrange(3)):
            concept["coding"] = [{"system": RXNORM, "code": code}]
        places = [(allergy, "type"), (allergy, "criticality")]
        parts = [allergy["category"], allergy["reaction"], status, *(c for c, _ in concepts)]
        places += strings_in([*parts, draft["dosageInstruction"][0]["route"]])
        holder, key = rng.choice(places)
        holder[key] = garbled(holder[key], rng)

        bedside = Bedside(chart, draft)
        (found,) = bedside.verdicts
        is_flagged = any(f.severity != "info" for f in found.results["allergy"].findings)
        is_unchecked = {Gap.UNRECOGNISED, Gap.NO_DRUG, Gap.UNREAD_REACTION} & set(found.gaps)
        assert is_flagged or is_unchecked or allergy_caveats(bedside.chart), (drug, holder)
