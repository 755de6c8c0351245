import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.terminology.drugs import Lexicon
from app.terminology.drugs.codes import NDC, RXNORM
from app.timeline.coding import Coding

LEXICON = Lexicon()


def drug(name, *hints):
    return LEXICON.identify((), (name,), hints)


@pytest.mark.parametrize(
    ("name", "ingredients"),
    [
        ("MetFORMIN XR (Glucophage XR)", "metformin"),
        ("Eliquis", "apixaban"),
        ("Zosyn 3.375 g in dextrose (iso-osmotic) 50 mL IVPB", "piperacillin+tazobactam"),
        ("Co-amoxiclav 625mg tablets", "amoxicillin+clavulanate"),
        ("Sodium valproate 200mg gastro-resistant tablets", "valproate"),
        ("Newbrand (omeprazole) 20 mg", "omeprazole"),
        ("HYDROcodone (Norco)", "acetaminophen+hydrocodone"),
        ("lidocaine (with epinephrine)", "epinephrine+lidocaine"),
        ("lidocaine 1% without epinephrine", "lidocaine"),
        ("losartan potassium", "losartan"),
        ("dexamethasone sodium phosphate", "dexamethasone"),
        ("sodium phosphate 15 mmol in NS", "sodium phosphate"),
        ("D5 1/2NS + KCl 20 mEq/L", "potassium chloride"),
        ("dextrose 5% in water", "glucose"),
        ("calcium-vitamin D", "calcium+vitamin d"),
        ("ferrous sulfate 325 mg (65 mg iron) EC tablet", "ferrous sulfate"),
        ("dextrose 50% (for insulin protocol)", "glucose"),
        ("acetylcysteine for acetaminophen overdose", "acetylcysteine"),
        ("Tylenol #3", "acetaminophen+codeine"),
        ("Tylenol 3 g", "acetaminophen"),
        ("metformin 500mg BID with meals", "metformin"),
        ("metoprolol (hold for SBP < 100)", "metoprolol"),
        ("vancomycin 1 g IV - draw trough before 4th dose", "vancomycin"),
        ("warfarin - pharmacy to dose", "warfarin"),
        ("heparin-free saline flush", "sodium chloride"),
        ("insulin (regular)", "insulin, regular, human"),
        ("insulin human (Humulin N)", "insulin isophane"),
        ("HumuLIN 70/30", "insulin isophane+insulin, regular, human"),
        ("Insulin sliding scale", "insulin"),
        (
            "Aluminum-Magnesium Hydrox.-Simethicone",
            "aluminum hydroxide+magnesium hydroxide+simethicone",
        ),
        (
            "calcium chloride / lactate / potassium chloride / sodium chloride Injection",
            "lactated ringer's solution",
        ),
    ],
)
def test_a_name_gives_its_ingredients(name, ingredients):
    found = drug(name)
    assert ("+".join(found.ingredients), found.recognised) == (ingredients, True)


@pytest.mark.parametrize(
    ("name", "ingredients"),
    [
        ("acetaminophen 325 mg / zorblex 5 mg tablet", ("acetaminophen", "zorblex")),
        ("acetaminophen-zorblex", ("acetaminophen", "zorblex")),
        ("bupivacaine 0.1% zorblex 2 mcg/mL", ("bupivacaine", "zorblex")),
        ("benzoate / caffeine", ("benzoate", "caffeine")),
        ("Zorblex sodium 20 mg in D5W", ("zorblex",)),
        ("sodium chloride 0.9% 100 mL zorblex", ("zorblex",)),
        ("metformn", ("metformn",)),
        ("Vancomycin (trough)", ("vancomycin trough",)),
        ("digoxin level", ("digoxin level",)),
        ("No warfarin today", ("no warfarin",)),
        ("nicotine 21 mg patch removal", ("nicotine patch removal",)),
    ],
)
def test_a_name_not_wholly_understood_is_not_recognised(name, ingredients):
    found = drug(name)
    assert (found.ingredients, found.recognised) == (ingredients, False)


@pytest.mark.parametrize(
    ("name", "hints", "route", "is_systemic"),
    [
        ("furosemide", ["47625008"], "injection", True),
        ("furosemide", ["417985001"], "oral", True),
        ("furosemide", ["C38288", "Injection"], "oral", True),
        ("furosemide", ["local-7", "PO/NG"], "oral", True),
        ("furosemide 20 mg tab", ["PO/IV"], "oral", True),
        ("furosemide", [], "unknown", True),
        ("apixaban", [], "oral", True),
        ("Voltaren gel", [], "topical", False),
        ("ketorolac 0.5% eye drops", [], "ophthalmic", False),
        ("ketorolac nasal spray", [], "nasal", True),
        ("Flonase", [], "nasal", False),
        ("ciprofloxacin 500 mg tab for ear infection", [], "unknown", True),
        ("clotrimazole vaginal tablet", [], "vaginal", False),
        ("fentanyl patch", ["topical"], "transdermal", True),
        ("lidocaine patch", ["TD"], "topical", False),
        ("chlorhexidine 0.12% oral rinse", ["PO"], "topical", False),
        ("albuterol inhaler", ["oral"], "inhalation", False),
        ("Prismasate", ["IV"], "dialysis", False),
        ("Sodium Chloride 0.9% Flush", ["IV"], "flush", False),
        ("heparin 10 units/mL injection", ["IV"], "flush", False),
        ("heparin 100 units/mL infusion", ["IV"], "injection", True),
        ("furosemide 20 mg then flush", ["IV"], "injection", True),
        ("epoprostenol 5 ng/kg/min infusion", [], "injection", True),
    ],
)
def test_route(name, hints, route, is_systemic):
    found = drug(name, *hints)
    assert (found.route, found.is_systemic) == (route, is_systemic)


def test_a_drug_carries_its_codes_and_classes():
    found = drug("Lasix", "IV")
    assert (found.display, found.rxcuis) == ("Furosemide (injection)", ("4603",))
    assert found.classes == {"loop diuretic", "diuretic"}
    assert found.duplicate_classes == {"loop diuretic"}


@pytest.mark.parametrize(
    ("name", "display"),
    [
        ("Senna S", "Docusate / sennosides (oral)"),
        ("Vasostrict", "Vasopressin (injection)"),
        ("cyanocobalamin", "Vitamin B12"),
        ("Pen VK", "Penicillin V (oral)"),
        ("NovoSeven", "Factor VIIa (injection)"),
    ],
)
def test_a_display_is_written_as_a_clinician_would(name, display):
    assert drug(name).display == display


def test_classes_follow_the_route():
    assert "concentrated electrolyte" in drug("KCl", "IV").classes
    assert "concentrated electrolyte" not in drug("KCl", "PO").classes
    flush = drug("heparin lock flush")
    assert flush.is_flush
    assert "heparin" in flush.classes
    assert not flush.duplicate_classes


@pytest.mark.parametrize(
    ("coding", "name", "code"),
    [
        (Coding("urn:oid:2.16.840.1.113883.6.88", "4603"), "water pill", "furosemide|oral"),
        (Coding("local", "4603"), "", "code 4603|unknown"),
        (Coding(RXNORM, "999999999"), "", "rxnorm 999999999|unknown"),
        (Coding("local", "1", "Lantus"), "Insulin", "insulin glargine|injection"),
        (Coding(NDC, "0002-7510-01"), "Insulin", "insulin lispro|injection"),
        (Coding(RXNORM, "1", "apixaban 5 MG Oral Tablet"), "Apixaban XQZ", "apixaban|oral"),
        (Coding("local", "1", "vancomycin"), "vancomycin trough", "vancomycin trough|unknown"),
    ],
)
def test_codes_and_names_are_read_together(coding, name, code):
    assert LEXICON.identify((coding,), (name,)).code == code


def test_a_mixture_drops_diluents_unless_it_is_only_fluid():
    saline, dextrose = drug("NS", "IV"), drug("D5W", "IV")
    assert LEXICON.mixture([saline, drug("vancomycin")]).code == "vancomycin|injection"
    assert LEXICON.mixture([saline, dextrose]).code == "glucose+sodium chloride|injection"
    partly_known = LEXICON.mixture([saline, drug("fentanyl", "IV"), drug("zorblex")])
    assert (partly_known.code, partly_known.recognised) == ("fentanyl+zorblex|injection", False)
    assert "opioid" in partly_known.classes


WORDS = ["insulin", "regular", "heparin", "flush", "NS", "sodium", "potassium", "zorblex", "level"]
WORDS += ["(", ")", "/", "+", "|", ",", "with", "free", "for", "5", "mg", "tab", "gel", "Ü", "-"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join) | st.text(max_size=20))
def test_any_name_has_a_code_that_describes_the_same_drug(name):
    found = drug(name)
    assert all(found.ingredients)
    assert LEXICON.describe(found.code) == found


def test_a_very_long_name_gets_a_short_code():
    assert len(drug("zorblex (5 mg / " * 5_000).code) < 150
