"""The named parts that embeddings are summed from, so that related things share what is learned.

Oral and injected furosemide share an ingredient part; all deciles of a test share its own part,
with more of its `low` or `high` part the further out they lie.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.tasks.medications.bags import Bags, Integers
from app.tasks.medications.vocabulary import (
    DECILES,
    RESULT_BANDS,
    DrugUse,
    MedicationsVocabulary,
    VocabularyItem,
)
from app.terminology.drugs import Drug, Lexicon

_Recipe = dict[str, float]


@dataclass(frozen=True)
class Recipes:
    names: Sequence[str]
    bags: Bags
    """For each thing, its parts by their place in `names`."""

    @classmethod
    def of(cls, recipes: Sequence[_Recipe]) -> "Recipes":
        names = sorted({name for recipe in recipes for name in recipe})
        place = {name: number for number, name in enumerate(names)}
        bags = Bags(
            np.array([len(recipe) for recipe in recipes]),
            np.array([place[name] for recipe in recipes for name in recipe]),
            np.array([[share] for recipe in recipes for share in recipe.values()], np.float32),
        )
        return cls(names, bags)


@dataclass(frozen=True)
class Parts:
    symbols: Recipes
    drugs: Recipes
    kin: Sequence[Integers]
    """Each drug's group by ingredients, and by class."""

    @classmethod
    def of(cls, vocabulary: MedicationsVocabulary, lexicon: Lexicon) -> "Parts":
        drugs = [lexicon.describe(code) for code in vocabulary.drugs]
        symbols = [_use_recipe(drug, use) for use in DrugUse for drug in drugs]
        symbols += [recipe for item in vocabulary.items for recipe in _item_recipes(item)]
        ingredients = ["+".join(drug.ingredients) for drug in drugs]
        classes = [min(d.duplicate_classes or d.classes or d.ingredients) for d in drugs]
        kin = [np.unique(names, return_inverse=True)[1] for names in (ingredients, classes)]
        return cls(Recipes.of(symbols), Recipes.of([_drug_recipe(d) for d in drugs]), kin)


def _drug_recipe(drug: Drug) -> _Recipe:
    return {
        f"drug {drug.code}": 1.0,
        f"route {drug.route}": 0.5,
        **{f"ingredient {name}": 0.7 / len(drug.ingredients) for name in drug.ingredients},
        **{f"class {name}": 0.7 / len(drug.classes) for name in sorted(drug.classes)},
    }


def _use_recipe(drug: Drug, use: DrugUse) -> _Recipe:
    if use is DrugUse.ORDERED:
        return _drug_recipe(drug)
    if use is DrugUse.ORDERED_ON_ARRIVAL:
        return {}
    return {f"{use.name} {name}": share / 2 for name, share in _drug_recipe(drug).items()}


def _item_recipes(item: VocabularyItem) -> Iterator[_Recipe]:
    name = f"{item.kind} {item.code}"
    if not item.edges:
        yield {name: 1.0}
        return
    for band in range(RESULT_BANDS):
        flagged, decile = divmod(band, DECILES + 1)
        recipe = {name: 0.5}
        if decile:
            side = "high" if decile > DECILES / 2 else "low"
            recipe[f"{name} {side}"] = 2 * ((decile - 5.5) / 4.5) ** 2
            if flagged:
                recipe[f"{name} flagged {side}"] = 1.0
        yield recipe
