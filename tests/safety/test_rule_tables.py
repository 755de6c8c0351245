"""The knowledge in the built-in rule tables: what interrupts, what does not, what is withheld."""

import pytest

from app.safety import DrugIndex
from tests.safety.bedside import SITE, Bedside, adult, default_safety
from tests.safety.stories import interruptions, patient

PAIRS = [
    # One or more for each entry of the ONC's high-priority list.
    ("dextroamphetamine", "phenelzine"),
    ("atazanavir", "pantoprazole"),
    ("febuxostat", "mercaptopurine"),
    ("fluoxetine", "isocarboxazid"),
    ("irinotecan, IV", "ketoconazole"),
    ("tramadol", "selegiline"),
    ("amitriptyline", "rasagiline"),
    ("methadone", "haloperidol"),
    ("ramelteon", "ciprofloxacin"),
    ("carbamazepine", "lopinavir / ritonavir"),
    ("lovastatin, 40 mg", "posaconazole"),
    ("methylergonovine", "ritonavir"),
    ("tizanidine", "mexiletine"),
    ("tranylcypromine", "procarbazine"),
    ("rizatriptan", "phenelzine"),
    # Contraindicated or boxed.
    ("sacubitril / valsartan", "ramipril"),
    ("allopurinol", "azathioprine"),
    ("methotrexate", "sulfamethoxazole / trimethoprim"),
    ("colchicine", "clarithromycin"),
    ("tacrolimus", "Paxlovid"),
    ("voriconazole", "rifampin"),
    ("rivaroxaban", "phenytoin"),
    ("warfarin", "fluconazole"),
    ("apixaban", "naproxen"),
    ("dofetilide", "hydrochlorothiazide"),
    ("linezolid", "venlafaxine"),
    ("lithium", "chlorthalidone"),
    ("digoxin, 0.25 mg", "amiodarone"),
    ("verapamil, IV", "metoprolol"),
    ("riociguat", "sildenafil"),
    ("naltrexone", "oxycodone"),
    ("oxycodone, Q6H", "alprazolam, TID"),
    ("ertapenem, IV", "valproic acid"),
    ("Odefsey", "Protonix"),
    ("Vosevi", "amiodarone"),
]
DANGEROUS = [
    ("home: Viagra", "nitroglycerin, SL, once", "interaction"),
    ("home: Xarelto", "enoxaparin, 70 mg, BID, SC", "interaction"),
    ("lisinopril", "losartan", "duplication"),
    ("sertraline", "duloxetine", "duplication"),
    ("metoprolol, 25 mg, BID", "Lopressor, 50 mg, BID", "duplication"),
    ("levetiracetam, 500 mg, BID", "levetiracetam, 500 mg, BID, IV", "duplication"),
    ("clopidogrel", "prasugrel", "duplication"),
    ("insulin glargine, 20 units, SC", "insulin detemir, 20 units, SC", "duplication"),
    ("heparin, 5000 units, Q8H, SC", "enoxaparin, 40 mg, SC", "duplication"),
    ("heparin, 5000 units, Q8H, SC", "heparin, 25000 units, IV", "duplication"),
    ("warfarin; inr = 2.4", "dabigatran, BID", "duplication"),
    ("ibuprofen, Q6H, PRN", "naproxen, BID", "duplication"),
    ("cefepime, Q8H, IV", "meropenem, Q8H, IV", "duplication"),
    ("I61.9", "alteplase, 63 mg, once, IV", "diagnosis"),
    ("dx: Upper GI haemorrhage", "clopidogrel", "diagnosis"),
    ("Z86.73", "prasugrel", "diagnosis"),
    ("Z95.2", "dabigatran", "diagnosis"),
    ("I50.22", "pioglitazone", "diagnosis"),
    ("dx: Chronic systolic heart failure", "cilostazol", "diagnosis"),
    ("I44.2", "diltiazem", "diagnosis"),
    ("G70.00", "levofloxacin", "diagnosis"),
    ("G40.909", "bupropion", "diagnosis"),
    ("T78.3XXA", "enalapril", "diagnosis"),
    ("D55.0", "rasburicase, once, IV", "diagnosis"),
    ("K56.609", "metoclopramide, IV", "diagnosis"),
    ("A04.72", "loperamide, PRN", "diagnosis"),
    ("age 28; dx: High-risk pregnancy", "valproate", "diagnosis"),
    ("age 28; O26.892", "methotrexate", "diagnosis"),
    ("age 9; J10.1", "aspirin, 325 mg", "age"),
    ("age 5", "tetracycline", "age"),
    ("age 0.02", "ceftriaxone, IV", "age"),
    ("age 0.1", "Bactrim", "age"),
    ("age 84", "glyburide", "age"),
    ("age 84", "diazepam, 10 mg, TID", "age"),
    ("potassium = 6.1", "losartan", "lab"),
    ("potassium = 2.7", "digoxin", "lab"),
    ("sodium = 121", "hydrochlorothiazide", "lab"),
    ("magnesium = 4.5", "magnesium sulfate, once, IV", "lab"),
    ("calcium = 13", "calcitriol", "lab"),
    ("glucose = 45", "insulin glargine, SC", "lab"),
    ("lactate = 6", "metformin", "lab"),
    ("alt = 2500", "acetaminophen, 650 mg, Q6H", "lab"),
    ("neutrophils = 0.4", "clozapine", "lab"),
    ("qtc = 540", "haloperidol, once, IV", "lab"),
    ("phenytoin_level = 34", "fosphenytoin, IV", "lab"),
    ("heart_rate = 38", "atenolol", "lab"),
    ("systolic_pressure = 74", "amlodipine", "lab"),
    ("respiratory_rate = 6", "hydromorphone, PRN, IV", "lab"),
    ("", "bortezomib, once, intrathecal", "route"),
    ("", "insulin glargine, IV", "route"),
    ("", "haloperidol decanoate, once, IV", "route"),
    ("", "bupivacaine, once, IV", "route"),
    ("", "nimodipine, IV", "route"),
    ("", "OxyContin, BID, PEG tube", "route"),
    ("", "clozapine", "monitoring"),
    ("", "lithium", "monitoring"),
    ("T45.511A", "enoxaparin, 40 mg, SC", "diagnosis"),
    ("T38.3X2A", "glipizide", "diagnosis"),
    ("T44.7X2A", "diltiazem", "diagnosis"),
    ("T40.2X1A", "morphine, PRN, IV", "diagnosis"),
    ("T42.4X2A", "lorazepam, PRN", "diagnosis"),
    ("dx: Tylenol OD", "acetaminophen", "diagnosis"),
    ("dx: CHB", "metoprolol", "diagnosis"),
    ("D75.829", "Kcentra, once, IV", "diagnosis"),
    ("I63.9; alteplase, 63 mg, once, IV", "aspirin, 81 mg", "interaction"),
    ("home: Xanax", "flumazenil, once, IV", "interaction"),
    ("spironolactone; furosemide; potassium = 4.8", "potassium chloride, 20 mEq", "interaction"),
    ("spironolactone; potassium = 4.1", "potassium chloride, 20 mEq", "interaction"),
    ("T78.2XXA", "epinephrine, 1 mg, once, IV", "route"),
]
ROUTINE = [
    ("lisinopril", "ibuprofen, 400 mg, once"),
    ("atorvastatin, 80 mg", "diltiazem"),
    ("simvastatin, 10 mg", "diltiazem"),
    ("pravastatin", "clarithromycin"),
    ("clopidogrel", "pantoprazole"),
    ("warfarin; inr = 2.2", "aspirin, 81 mg"),
    ("warfarin; inr = 1.3", "heparin, 25000 units, IV"),
    ("heparin, 5000 units, Q8H, SC", "ketorolac, 15 mg, once, IV"),
    ("heparin, 25000 units, IV", "heparin, 4000 units, once, IV"),
    ("sertraline", "ondansetron, Q8H, PRN, IV"),
    ("sertraline", "sumatriptan, once"),
    ("home: apixaban", "apixaban, BID"),
    ("home: omeprazole", "pantoprazole"),
    ("home: warfarin; inr = 1.4", "enoxaparin, 70 mg, BID, SC"),
    ("MS Contin, BID", "morphine, Q4H, PRN"),
    ("metoprolol, BID", "metoprolol, 5 mg, Q6H, PRN, IV"),
    ("phenytoin, TID", "fosphenytoin, once, IV"),
    ("quetiapine, 25 mg, BID", "quetiapine, 100 mg"),
    ("furosemide, BID", "metolazone"),
    ("potassium chloride, 20 mEq", "potassium chloride, 40 mEq, once, IV"),
    ("spironolactone; potassium = 3.1", "potassium chloride, 20 mEq, BID"),
    ("vancomycin, BID, IV", "vancomycin, Q6H"),
    ("ampicillin, Q4H, IV", "ceftriaxone, BID, IV"),
    ("senna; docusate", "polyethylene glycol 3350"),
    ("warfarin; inr = 2.4", "diclofenac gel, topical"),
    ("J45.909", "metoprolol"),
    ("G20.A1", "quetiapine"),
    ("I44.2; Z95.0; heart_rate = 48", "metoprolol"),
    ("age 28; Z33.1", "labetalol"),
    ("age 28; Z33.1", "aspirin, 81 mg"),
    ("age 28; Z3A.39; Z37.0", "ibuprofen, Q6H"),
    ("age 28; O00.109", "methotrexate, once, IM"),
    ("age 3; M30.3", "aspirin, 325 mg, Q6H"),
    ("age 6", "doxycycline"),
    ("age 84", "zolpidem, 5 mg, PRN"),
    ("dx: Family history of epilepsy", "bupropion"),
    ("dx: History of GI bleed", "apixaban, BID"),
    ("dx: Pedestrian hit by car", "enoxaparin, 30 mg, BID, SC"),
    ("age 28; dx: Ectopic pregnancy", "methotrexate, once, IM"),
    ("K25.9", "aspirin, 81 mg"),
    ("vancomycin_level = 38", "vancomycin, Q6H"),
    ("spironolactone, 25 mg; furosemide; potassium = 4.1", "potassium chloride, 20 mEq"),
    ("I21.09; tenecteplase, 40 mg, once, IV", "aspirin, 81 mg"),
    ("I63.9; alteplase, 2 mg, once, IV", "aspirin, 81 mg"),
    ("I63.9; home: aspirin", "alteplase, 63 mg, once, IV"),
    ("midazolam, 2 mg, once, IV", "flumazenil, once, IV"),
    ("T45.516A", "enoxaparin, 40 mg, SC"),
    ("Cabenuva, IM", "Protonix"),
]
TREATMENTS = [
    ("potassium = 6.8; E87.5", "insulin regular, 10 units, once, IV", "insulin, regular, human"),
    ("potassium = 6.8; calcium = 11.2", "calcium gluconate, once, IV", "calcium gluconate"),
    ("qtc = 580; I47.21", "magnesium sulfate, once, IV", "magnesium sulfate"),
    ("O14.13; magnesium = 2.0", "magnesium sulfate, IV", "magnesium sulfate"),
    ("D75.829; platelets = 30", "argatroban, IV", "argatroban"),
    ("warfarin; inr = 9; I61.9", "phytonadione, once, IV", "vitamin k1"),
    ("respiratory_rate = 5; morphine, IV", "naloxone, once, IV", "naloxone"),
    ("T39.1X2A; alt = 6000", "acetylcysteine, IV", "acetylcysteine"),
    ("heart_rate = 30; I44.2", "atropine, once, IV", "atropine"),
    ("systolic_pressure = 70; R65.21", "norepinephrine, IV", "norepinephrine"),
    ("glucose = 30", "glucagon, once, IM", "glucagon"),
    ("K92.2; hemoglobin = 6", "pantoprazole, BID, IV", "pantoprazole"),
    ("age 84; F10.231", "diazepam, 10 mg, once, IV", "diazepam"),
    ("T46.1X2A; glucose = 200", "insulin regular, 70 units, once, IV", "insulin, regular, human"),
]
UNWISE = [
    ("dx: Subdural haematoma", "heparin|injection"),
    ("R04.2", "aspirin|oral"),
    ("platelets = 30", "clopidogrel|oral"),
    ("apixaban", "aspirin|oral"),
    ("home: apixaban", "heparin|injection"),
    ("diet: NPO", "metoprolol|oral"),
    ("R19.7", "docusate|oral"),
    ("vancomycin, Q6H", "sennosides, usp|oral"),
    ("respiratory_rate = 10", "lorazepam|injection"),
    ("oxycodone, Q4H, PRN", "zolpidem|oral"),
    ("norepinephrine, IV", "lisinopril|oral"),
    ("R65.21", "furosemide|injection"),
    ("K72.90", "acetaminophen|oral"),
    ("acetaminophen, 1000 mg, Q6H", "acetaminophen+hydrocodone|oral"),
    ("acetaminophen, 1000 mg, Q6H", "acetaminophen|injection"),
    ("potassium = 4.9", "potassium chloride|oral"),
    ("potassium = 3.6; creatinine = 4", "potassium chloride|injection"),
    ("", "magnesium sulfate|injection"),
    ("", "warfarin|oral"),
    ("qtc = 520", "prochlorperazine|oral"),
    ("glucose = 60", "insulin lispro|injection"),
    ("N17.9", "ibuprofen|oral"),
    ("age 85", "diphenhydramine|oral"),
    ("pantoprazole", "omeprazole|oral"),
    ("acetylcysteine, IV", "acetaminophen|oral"),
    ("Kcentra, once, IV", "heparin|injection"),
    ("phytonadione, once, IV", "aspirin|oral"),
    ("naloxone, Q2H, IV", "morphine|injection"),
    ("DigiFab, once, IV", "digoxin|oral"),
    ("T45.511A", "heparin|injection"),
    ("E11.649", "insulin lispro|injection"),
    ("E16.2", "metformin|oral"),
    ("R40.20", "metoprolol|oral"),
    ("R40.20", "morphine|injection"),
    ("R13.10; J69.0", "metoprolol|oral"),
    ("glucose = 850", "glucose|injection"),
    ("I85.00", "aspirin|oral"),
]
WISE = [
    ("potassium = 3.3", "potassium chloride|oral"),
    ("magnesium = 1.5", "magnesium sulfate|injection"),
    ("heparin, 5000 units, Q8H, SC", "heparin|injection"),
    ("acetaminophen, 1000 mg, Q6H", "acetaminophen|oral"),
    ("home: warfarin; inr = 2.2", "warfarin|oral"),
    ("home: omeprazole", "pantoprazole|oral"),
    ("aspirin, 81 mg", "heparin|injection"),
    ("diet: NPO except medications", "metoprolol|oral"),
    ("diet: NPO", "pantoprazole|injection"),
    ("", "vancomycin|injection"),
    ("naloxone, PRN, IV", "morphine|injection"),
    ("acetylcysteine, Q6H, inhaled", "acetaminophen|oral"),
    ("glucagon, PRN, IM", "insulin lispro|injection"),
    ("E11.649; glucose = 320", "insulin lispro|injection"),
    ("R13.10", "metoprolol|oral"),
    ("R40.2412", "metoprolol|oral"),
]


@pytest.mark.parametrize("pair", PAIRS, ids=" + ".join)
def test_an_interaction_interrupts_whichever_drug_comes_second(pair):
    for first, second in (pair, reversed(pair)):
        assert "interaction" in {found.kind for found in interruptions(patient(first), second)}


@pytest.mark.parametrize(("story", "order", "kind"), DANGEROUS)
def test_a_dangerous_order_interrupts(story, order, kind):
    assert kind in {found.kind for found in interruptions(patient(story), order)}


@pytest.mark.parametrize(("story", "order"), ROUTINE)
def test_a_routine_order_that_looks_risky_does_not(story, order):
    assert interruptions(patient(story), order) == []


@pytest.mark.parametrize(("story", "order", "ingredient"), TREATMENTS)
def test_the_treatment_for_a_finding_is_not_stopped_by_it(story, order, ingredient):
    chart = patient(story)
    assert interruptions(chart, order) == []
    assert Bedside(chart).withholds(f"{ingredient}|injection") is None


@pytest.mark.parametrize(("story", "code"), UNWISE)
def test_what_is_unwise_is_withheld(story, code):
    assert Bedside(patient(story)).withholds(code)


@pytest.mark.parametrize(("story", "code"), WISE)
def test_what_is_reasonable_is_offered(story, code):
    assert Bedside(patient(story)).withholds(code) is None


def test_nothing_is_offered_that_would_be_flagged_if_signed():
    rules = next(check for check in default_safety().checks if check.name == "rules")
    names = {name for rule in rules.rules for name in rule.drugs.drugs.reach}
    drugs = [SITE.lexicon.identify((), (name,)) for name in sorted(names)]
    drugs = [drug for drug in drugs if drug.recognised and drug.route == "oral"]
    for story, _, _ in DANGEROUS[::4]:
        chart = patient(story)
        bedside = Bedside(chart)
        unsuggested = {*bedside.screen.withheld(DrugIndex(drugs)), *bedside.chart.orders}
        for drug in drugs[::3]:
            if drug.code not in unsuggested:
                assert interruptions(chart, " / ".join(drug.ingredients)) == [], story


@pytest.mark.parametrize(
    ("order", "rules"),
    [
        ("potassium chloride, 20 mEq, IV push, once", ["potassium by push"]),
        ("potassium chloride, 20 mEq, IVPB, once", []),
        ("Depo-Medrol, 80 mg, IV, once", ["depot by vein"]),
        ("Solu-Medrol, 80 mg, IV, once", []),
        ("tolvaptan, 15 mg", ["vaptan without a sodium"]),
    ],
)
def test_the_way_a_drug_is_given_and_the_test_that_it_needs(order, rules):
    assert [found.rule for found in interruptions(patient(), order)] == rules


def test_a_nephrotoxic_course_needs_a_creatinine_and_one_urgent_dose_does_not():
    chart = adult(None)
    chart.potassium(4.0, 40)
    assert interruptions(chart, "tobramycin, 400 mg, IV")
    assert interruptions(chart, "cisplatin, 100 mg, IV, once")
    assert not interruptions(chart, "tobramycin, 400 mg, IV, once")
