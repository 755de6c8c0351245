"""How much of real drug naming the built-in lexicon reads, and how often it is right.

python -m benchmarks.drug_coverage REFERENCE_DATA [--list N]
"""

import argparse
import csv
import gzip
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from app.terminology.drugs import Drug, Lexicon
from app.terminology.drugs.codes import NDC, RXNORM
from app.timeline.coding import Coding

LEXICON = Lexicon()
IN_RXNORM = "RxNorm ingredients"
Outcomes = dict[str, Counter[str]]


def rows(path: Path) -> Iterator[dict[str, str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        if ".tsv" in path.suffixes:
            yield from csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        else:
            yield from csv.DictReader(file)


def coverage(drug: Drug) -> str:
    if not drug.recognised:
        return "not recognised"
    if drug.ingredients == ("insulin",):
        return "insulin of no stated type"
    return IN_RXNORM if len(drug.rxcuis) == len(drug.ingredients) else "known, without an RXCUI"


def mimic_orders(reference: Path) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    for row in rows(reference / "data/mimic-iv-demo-2.2/hosp/prescriptions.csv.gz"):
        if row["drug_type"] != "BASE":
            drug = LEXICON.identify((Coding(NDC, row["ndc"]),), (row["drug"],), (row["route"],))
            outcomes[coverage(drug)][f"{row['drug']} -> {drug.code}"] += 1
    return outcomes


def eicu_orders(reference: Path) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    for row in rows(reference / "data/eicu-demo-2.0.1-part/medication.csv.gz"):
        if row["drugname"]:
            drug = LEXICON.identify((), (row["drugname"],), (row["routeadmin"],))
            outcomes[coverage(drug)][f"{row['drugname']} -> {drug.code}"] += 1
    return outcomes


def dron_products(reference: Path) -> Iterator[tuple[str, str, set[str]]]:
    """Each product's name, its dose form's name and the RXCUIs of its ingredients."""
    folder = reference / "terminology/dron"
    rxcuis = {row["curie"]: row["rxcui"] for row in rows(folder / "ingredient.tsv")}
    linked = defaultdict(set)
    for row in rows(folder / "clinical_drug_form_ingredient.tsv"):
        linked[row["clinical_drug_form"]].add(rxcuis.get(row["ingredient"], ""))
    forms = {}
    for row in rows(folder / "clinical_drug_form.tsv"):
        forms[row["curie"]] = (row["label"], linked[row["curie"]])
        yield row["label"], *forms[row["curie"]]
    for table, parent in ("clinical_drug", "clinical_drug_form"), ("branded_drug", "clinical_drug"):
        for row in rows(folder / f"{table}.tsv"):
            forms[row["curie"]] = forms.get(row[parent], (row["label"], set()))
            yield row["label"], *forms[row["curie"]]


def verdict(drug: Drug, parts: list[Drug]) -> str:
    """Compare a name's reading with its listed ingredients, leaving out diluents on both sides."""
    if not drug.recognised:
        return "not recognised"
    found, listed = LEXICON.mixture([drug]), LEXICON.mixture(parts)
    differing = set(found.ingredients) ^ set(listed.ingredients)
    agrees = all("fluid" in LEXICON.classes_of(name) for name in differing)
    return "agrees" if agrees and not (differing and "fluid" in listed.classes) else "differs"


def dron_names(reference: Path) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    for name, _, rxcuis in dron_products(reference):
        if rxcuis:
            drug = LEXICON.identify((), (name,))
            parts = [LEXICON.identify((Coding(RXNORM, rxcui),), ()) for rxcui in rxcuis]
            listed = LEXICON.mixture(parts).ingredients
            outcomes[verdict(drug, parts)][f"{name} -> {drug.code}, listed {listed}"] += 1
    return outcomes


def fda_names(reference: Path, *columns: str) -> Outcomes:
    """The listed substances are names too, so the lexicon reads both sides, one at a time."""
    outcomes: Outcomes = defaultdict(Counter)
    for row in rows(reference / "terminology/fda-ndc-2019/product.tsv.gz"):
        if row["SUBSTANCENAME"]:
            name = " ".join(row[column] for column in columns).strip()
            drug = LEXICON.identify((), (name,))
            parts = [LEXICON.identify((), (part,)) for part in row["SUBSTANCENAME"].split(";")]
            example = f"{name} -> {drug.code}, listed {row['SUBSTANCENAME']}"
            outcomes[verdict(drug, parts)][example.lower()] += 1
    return outcomes


def report(title: str, outcomes: Outcomes, examples: int) -> None:
    counts = {outcome: names.total() for outcome, names in sorted(outcomes.items())}
    total = sum(counts.values())
    print(f"{title}: {total:,}")
    for outcome, count in counts.items():
        print(f"  {outcome}: {count:,} ({count / total:.2%})")
        if outcome not in {IN_RXNORM, "agrees"}:
            for example, times in outcomes[outcome].most_common(examples):
                print(f"    {times:5} {example}")
    if "agrees" in counts:
        print(f"  precision: {counts['agrees'] / (counts['agrees'] + counts['differs']):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--list", type=int, default=0, help="show the N commonest misses")
    options = parser.parse_args()
    reference = options.reference
    for title, outcomes in {
        "MIMIC-IV demo orders": mimic_orders(reference),
        "eICU demo orders with a name": eicu_orders(reference),
        "Drug Ontology product names": dron_names(reference),
        "FDA generic names": fda_names(reference, "NONPROPRIETARYNAME"),
        "FDA brand names": fda_names(reference, "PROPRIETARYNAME", "PROPRIETARYNAMESUFFIX"),
    }.items():
        report(title, outcomes, options.list)


if __name__ == "__main__":
    main()
