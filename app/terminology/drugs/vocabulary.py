"""The built-in drug tables, loaded once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from app.csv_tables import CsvRow, read_table, read_text
from app.terminology.drugs.phrases import Phrases

DATA = Path(__file__).with_name("data")


@dataclass(frozen=True, slots=True)
class IngredientEntry:
    name: str
    rxcui: str = ""
    classes: frozenset[str] = frozenset()
    routes: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class DrugClass:
    name: str
    within: tuple[str, ...]
    is_narrow: bool
    routes: frozenset[str]
    wording: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Term:
    """What a phrase in a drug's name means. `role` is from words.csv; a salt may be a drug too."""

    ingredients: tuple[str, ...] = ()
    route: str = ""
    role: str = ""


@dataclass(frozen=True, slots=True)
class DrugTables:
    ingredients: Mapping[str, IngredientEntry]
    by_rxcui: Mapping[str, str]
    classes: Mapping[str, DrugClass]
    terms: Phrases[Term]
    umbrellas: Mapping[str, frozenset[str]]
    solutions: Mapping[str, frozenset[str]]
    insulin_by_ndc_product: Mapping[str, str]

    def classes_of(self, name: str) -> frozenset[str]:
        ingredient = self.ingredients.get(name)
        return ingredient.classes if ingredient else frozenset()

    def extended(self, ingredients: Iterable[IngredientEntry]) -> "DrugTables":
        """This vocabulary with further ingredients; what it already knows stands."""
        known, by_rxcui, terms = dict(self.ingredients), dict(self.by_rxcui), self.terms.copy()
        for ingredient in ingredients:
            known.setdefault(ingredient.name, ingredient)
            by_rxcui.setdefault(ingredient.rxcui, ingredient.name)
            terms.add(ingredient.name, Term((ingredient.name,)))
        return replace(self, ingredients=known, by_rxcui=by_rxcui, terms=terms)


def table(name: str, *columns: str) -> list[CsvRow]:
    return read_table(read_text(DATA / name), name, columns)


def listed(cell: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in cell.split(";")) if cell else ()


@cache
def built_in() -> DrugTables:
    classes = _classes()
    terms: Phrases[Term] = Phrases()
    roles = {
        word: row["role"]
        for row in table("words.csv", "role", "words")
        for word in listed(row["words"])
    }
    for row in table("products.csv", "ingredients", "route", "names"):
        product = Term(tuple(row["ingredients"].split(" + ")), row["route"])
        for name in listed(row["names"]):
            terms.add(name, product)
    ingredients, by_rxcui = {}, {}
    for row in table("ingredients.csv", "ingredient", "rxcui", "classes", "routes", "other names"):
        name, rxcuis = row["ingredient"], listed(row["rxcui"])
        ingredients[name] = IngredientEntry(
            name,
            rxcuis[0] if rxcuis else "",
            with_wider(listed(row["classes"]), classes),
            frozenset(listed(row["routes"])),
        )
        by_rxcui.update(dict.fromkeys(rxcuis, name))
        for phrase in (name, *listed(row["other names"])):
            terms.add(phrase, Term((name,), role=roles.get(phrase, "")))
    for word, role in roles.items():
        terms.add(word, Term(role=role))
    # Every word that tells a route or a dose form is known not to be an ingredient.
    for row in table("routes.csv", "kind", "wording"):
        if row["kind"] != "code":
            for word in listed(row["wording"]):
                if not word[0].isdigit():
                    terms.add(word, Term(role="form"))
    insulins = _lists("insulin_ndcs.csv", "product", "ndc products")
    return DrugTables(
        ingredients,
        by_rxcui,
        classes,
        terms,
        _lists("umbrellas.csv", "loose name", "ingredients or classes that it may stand for"),
        _lists("solutions.csv", "solution", "salts"),
        {ndc.replace("-", ""): product for product, ndcs in insulins.items() for ndc in ndcs},
    )


def _lists(name: str, key: str, column: str) -> dict[str, frozenset[str]]:
    return {row[key]: frozenset(listed(row[column])) for row in table(name, key, column)}


def _classes() -> dict[str, DrugClass]:
    rows = table("classes.csv", "class", "within", "duplicates", "only by route", "allergy wording")
    return {
        row["class"]: DrugClass(
            row["class"],
            listed(row["within"]),
            row["duplicates"] == "yes",
            frozenset(listed(row["only by route"])),
            listed(row["allergy wording"]),
        )
        for row in rows
    }


def with_wider(names: Sequence[str], classes: Mapping[str, DrugClass]) -> frozenset[str]:
    return frozenset(names).union(*(with_wider(classes[name].within, classes) for name in names))
