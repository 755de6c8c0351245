"""What the checks are told of an order, beyond its code."""

import pytest

from app.terminology.drugs import Lexicon
from app.terminology.drugs.codes import RXNORM
from app.terminology.drugs.forms import exact_routes
from app.terminology.drugs.routes import ROUTES
from app.terminology.drugs.vocabulary import listed, table
from app.timeline.coding import Coding
from app.timeline.details import DrugDoubt

LEXICON = Lexicon()
ACETAMINOPHEN, CODEINE, WARFARIN = (Coding(RXNORM, code) for code in ("161", "2670", "11289"))


def read(name, route="", codings=()):
    label = codings, (name,) if name else (), (route,)
    drug = LEXICON.identify(*label)
    return drug.code, LEXICON.details(drug, *label)


@pytest.mark.parametrize(
    ("name", "route", "exact"),
    [
        ("vincristine", "IT", "intrathecal"),
        ("vincristine", "72607000", "intrathecal"),
        ("bupivacaine epidural", "", "epidural"),
        ("ceftriaxone IV", "intramuscular", "intramuscular"),
        ("heparin", "SubQ", "subcutaneous"),
        ("nifedipine", "Per G tube", "feeding tube"),
        ("nifedipine", "PO/NG", ""),
        ("nitroglycerin", "SL", "sublingual"),
        ("nimodipine oral solution", "IV", "intravenous"),
        ("morphine injection", "", ""),
    ],
)
def test_the_exact_route(name, route, exact):
    assert read(name, route)[1].route == exact


def test_each_exact_route_is_in_the_group_that_its_words_give():
    assert set(exact_routes().values()) <= set(ROUTES)
    for row in table("exact_routes.csv", "group", "codes", "wording"):
        for text in (*listed(row["codes"]), *listed(row["wording"])):
            assert read("morphine", text)[0] == f"morphine|{row['group']}", text


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("Toprol XL", "extended-release"),
        ("MS Contin", "extended-release"),
        ("24 HR diltiazem hydrochloride 240 MG Oral Capsule", "extended-release"),
        ("Depakote ER", "extended-release"),
        ("aspirin EC 81 mg", "enteric-coated"),
        ("oxycodone IR", "immediate-release"),
        ("amphotericin B liposomal injection", "liposomal"),
        ("gabapentin 300 mg every 12 hr", ""),
        ("morphine injection (ER stock)", ""),
    ],
)
def test_the_release_form(name, form):
    assert read(name)[1].form == form


@pytest.mark.parametrize("name", ["", "APAP/COD 300-30 MG TAB"])
def test_a_combination_coded_by_its_ingredients_keeps_both(name):
    code, details = read(name, "oral", (ACETAMINOPHEN, CODEINE))
    assert (code, details.doubts) == ("acetaminophen+codeine|oral", ())


@pytest.mark.parametrize(
    ("name", "codings"), [("codeine", (WARFARIN,)), ("warfarin", (WARFARIN, CODEINE))]
)
def test_names_that_disagree_are_both_checked(name, codings):
    code, details = read(name, "oral", codings)
    assert (code, details.checked_as) == ("warfarin|oral", "codeine+warfarin|oral")
    assert details.doubts == (DrugDoubt.NAMES_DISAGREE,)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("amoxicilin", "amoxicillin"),
        ("Ibuprophen 800 mg tablet", "ibuprofen"),
        ("metropolol", "metoprolol"),
        ("Bactrum DS", "sulfamethoxazole+trimethoprim"),
        ("potasium chloride", "potassium chloride"),
        ("acetaminophen / codiene", "acetaminophen+codeine"),
        ("hydrochlorothia", "hydrochlorothiazide"),
        ("prednisolne", "prednisolone+prednisone"),
    ],
)
def test_a_misspelt_drug_keeps_its_code_and_is_checked_as_its_near_match(name, meant):
    code, details = read(name, "oral")
    assert not LEXICON.describe(code).recognised
    assert (details.checked_as, details.doubts) == (f"{meant}|oral", (DrugDoubt.MISSPELT,))


@pytest.mark.parametrize("name", ["zorblex", "inulin", "clidinium", "vancomicin trough", "Celexa"])
def test_another_word_or_real_drug_is_not_taken_for_a_slip(name):
    assert read(name)[1].doubts == ()


@pytest.mark.parametrize(
    ("name", "route", "checked_as"),
    [
        ("metformin", "inhalation", "metformin|oral"),
        ("warfarin topical", "", "warfarin|oral"),
        ("morphine", "otic", "morphine|unknown"),
        ("ciprofloxacin 500 mg tablet", "ophthalmic", "ciprofloxacin|unknown"),
        ("enoxaparin", "oral", "enoxaparin|injection"),
    ],
)
def test_a_route_that_the_drug_does_not_come_in_is_checked_as_systemic(name, route, checked_as):
    details = read(name, route)[1]
    assert (details.checked_as, details.doubts) == (checked_as, (DrugDoubt.ODD_ROUTE,))


@pytest.mark.parametrize(
    "name",
    [
        *("ketorolac eye drops", "diclofenac gel", "heparin lock flush", "oral vancomycin"),
        *("inhaled tobramycin", "estradiol vaginal tablet", "Ciprodex otic", "tacrolimus ointment"),
    ],
)
def test_true_local_forms_raise_no_doubt(name):
    assert read(name)[1].doubts == ()


def test_the_local_forms_name_only_what_exists():
    rows = table("local_forms.csv", "ingredients or classes")
    names = {name for row in rows for name in listed(row["ingredients or classes"])}
    assert [name for name in names if not LEXICON.knows(name)] == []
