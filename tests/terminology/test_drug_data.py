"""The built-in tables: consistent in themselves, and right about real names."""

import re
from collections import Counter

import pytest

from app.terminology.drugs import Lexicon
from app.terminology.drugs.allergens import substances
from app.terminology.drugs.phrases import plain
from app.terminology.drugs.routes import ROUTES
from app.terminology.drugs.vocabulary import built_in, listed, table
from benchmarks import drug_coverage

LEXICON = Lexicon()
VOCABULARY = built_in()
RENAL_RULE_DRUGS = {
    *("metformin", "enoxaparin", "fondaparinux", "apixaban", "rivaroxaban", "dabigatran"),
    *("edoxaban", "gabapentin", "pregabalin", "levetiracetam", "baclofen", "duloxetine"),
    *("lithium", "tramadol", "famotidine", "sitagliptin", "rosuvastatin", "eplerenone"),
    *("sotalol", "dofetilide", "nitrofurantoin", "cefepime", "piperacillin", "tazobactam"),
    *("meropenem", "ertapenem", "levofloxacin", "ciprofloxacin", "sulfamethoxazole"),
    *("trimethoprim", "daptomycin", "acyclovir", "valacyclovir", "oseltamivir", "methotrexate"),
    *("vancomycin", "morphine", "meperidine", "digoxin", "spironolactone", "glyburide"),
    *("colchicine", "fluconazole"),
    *(name for name in VOCABULARY.ingredients if "nsaid" in LEXICON.classes_of(name)),
}
DIGOXIN_ANTIDOTE = re.compile("digoxin (antibodies|immune fab)")
LOCAL_FORM = re.compile("Topical|Ophthalmic|Otic|Vaginal|Medicated|Irrigation|Mouthwash")


def test_every_ingredient_reads_as_itself():
    misread = [n for n in VOCABULARY.ingredients if LEXICON.identify((), (n,)).ingredients != (n,)]
    assert misread == []


def test_no_name_or_rxcui_has_two_meanings():
    meanings = set()
    rxcuis = Counter()
    for row in table("ingredients.csv", "ingredient", "rxcui", "other names"):
        names = (row["ingredient"], *listed(row["other names"]))
        meanings |= {(plain(name), row["ingredient"]) for name in names}
        rxcuis.update(listed(row["rxcui"]))
    for row in table("products.csv", "ingredients", "names"):
        meanings |= {(plain(name), row["ingredients"]) for name in listed(row["names"])}
    uses = Counter(name for name, _ in meanings) + rxcuis
    assert [name for name, count in uses.items() if count > 1] == []


def test_tables_refer_only_to_what_exists():
    names = {name for _, term in VOCABULARY.terms.items() for name in term.ingredients}
    for mapping in (VOCABULARY.umbrellas, VOCABULARY.solutions):
        names = names.union(mapping, *mapping.values())
    names = names.union(*(listed(row["means"]) for row in table("allergens.csv", "means")))
    assert [name for name in names - substances() if not LEXICON.knows(name)] == []
    routes = {
        row["route"] for name in ("routes.csv", "products.csv") for row in table(name, "route")
    }
    assert routes.union(*(i.routes for i in VOCABULARY.ingredients.values())) <= set(ROUTES)


def test_every_class_has_a_member():
    used = set().union(*map(LEXICON.classes_of, VOCABULARY.ingredients))
    assert used == set(VOCABULARY.classes)


def test_every_rxcui_is_an_ingredient_in_the_drug_ontology(reference_data):
    rows = drug_coverage.rows(reference_data / "terminology/dron/ingredient.tsv")
    assert set(VOCABULARY.by_rxcui) <= {row["rxcui"] for row in rows}


def test_mimic_orders_map_to_rxnorm_ingredients(reference_data):
    counts = {kind: c.total() for kind, c in drug_coverage.mimic_orders(reference_data).items()}
    assert counts[drug_coverage.IN_RXNORM] / sum(counts.values()) >= 0.95


@pytest.fixture(scope="module")
def rule_drug_products(reference_data):
    products = []
    for name, form, rxcuis in drug_coverage.dron_products(reference_data):
        # Some products have no ingredient link, so the name's own words count too.
        words = plain(DIGOXIN_ANTIDOTE.sub("", name.split("[")[0])).split()
        if contained := RENAL_RULE_DRUGS & {*map(VOCABULARY.by_rxcui.get, rxcuis), *words}:
            products.append((name, form, contained, LEXICON.identify((), (name,))))
    return products


def test_every_product_with_a_rule_drug_maps_to_it(rule_drug_products):
    assert len(rule_drug_products) > 3_500
    missed = [n for n, _, drugs, found in rule_drug_products if not drugs <= set(found.ingredients)]
    assert missed == []


def test_no_local_form_of_a_rule_drug_is_systemic(rule_drug_products):
    local = [(n, found) for n, form, _, found in rule_drug_products if LOCAL_FORM.search(form)]
    assert len(local) > 200
    assert [name for name, found in local if found.is_systemic] == []


def test_tablets_and_injections_of_rule_drugs_are_systemic(rule_drug_products):
    forms = re.compile("Oral Tablet|Oral Capsule|Inject|Syringe|Rectal")
    assert all(found.is_systemic for _, form, _, found in rule_drug_products if forms.search(form))
