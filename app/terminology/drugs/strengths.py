"""How much drug a tablet or a millilitre holds, from the product's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from app.terminology.drugs.amounts import MILLIGRAMS
from app.terminology.drugs.phrases import fold, plain, words_of
from app.terminology.drugs.vocabulary import built_in, listed, table

_LONGEST_NAME = 300
_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
# "500 mg", "50-1,000 mg", "250 mg/5 mL", "2 g in 50 mL"; with "/kg" or "/h" it is a dose instead.
_STRENGTH = re.compile(
    rf"(?<![\d.,])(?P<amounts>(?:(?:{_NUMBER}) ?[-/] ?){{0,5}}(?:{_NUMBER})) ?"
    rf"(?P<unit>{'|'.join(MILLIGRAMS)})\b"
    rf"(?:(?: ?/ ?| in | per )(?P<volume>{_NUMBER})? ?(?P<liquid>ml)\b"
    r"|(?P<rate> ?/ ?(?:kg|hr?)\b))?"
)
# "1.000 mg" and "1 500 mg" are over a thousand in much of Europe. "3.375 g" needs its digits.
MAYBE_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d?(?:\.\d\d0| \d\d0)(?![\d.,]) ?(?:m?c?g|[-/])")
_FILL = re.compile(rf"({_NUMBER}) ml ")


@dataclass(frozen=True, slots=True)
class Strength:
    mg: tuple[float, ...]
    """For each ingredient in the drug's order, or one figure for all of them together."""
    in_ml: float | None = None
    in_pieces: float | None = 1.0


@lru_cache(maxsize=4096)
def _read(name: str, ingredients: tuple[str, ...]) -> Strength | None:
    if MAYBE_THOUSANDS.search(name):
        return None
    found = [match for match in _STRENGTH.finditer(name) if not match["rate"]]
    if not found:
        return _named_strength(name, ingredients)
    if len(ingredients) == 1 and len({_amounts(m) for m in found}) == 1:
        found = found[:1]
    volumes = [_number(m["volume"] or "1") if m["liquid"] else None for m in found]
    # In "200 mg-40 mg/5 mL" the last volume is that of both.
    if not set(volumes[:-1]) <= {None, volumes[-1]} or volumes[-1] == 0:
        return None
    mg = _assigned([amount for match in found for amount in _amounts(match)], name, ingredients)
    if mg is None or volumes[-1] is None:
        return Strength(mg) if mg else None
    # RxNorm starts a syringe's name with its fill: "0.4 ML enoxaparin 100 MG/ML".
    fill = _FILL.match(name)
    filled = _number(fill[1]) if fill else None
    if filled is None and found[-1]["volume"] and re.search("syringe|premix|ivpb|bag", name):
        filled = volumes[-1]
    return Strength(mg, volumes[-1], volumes[-1] / filled if filled else None)


def strength_in(name: str, ingredients: tuple[str, ...]) -> Strength | None:
    """None unless the name leaves no doubt."""
    return _read(" ".join(fold(name).split()), ingredients) if len(name) <= _LONGEST_NAME else None


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _amounts(match: re.Match[str]) -> tuple[float, ...]:
    factor = MILLIGRAMS[match["unit"]]
    return tuple(_number(text) * factor for text in re.findall(_NUMBER, match["amounts"]))


def _assigned(
    amounts: Sequence[float], name: str, ingredients: tuple[str, ...]
) -> tuple[float, ...] | None:
    if not all(amounts) or len(amounts) not in (1, len(ingredients)):
        return None
    if len(amounts) == 1:
        return tuple(amounts)
    if known := _combinations().get(ingredients):
        # Names of these list their ingredients and their strengths in either order.
        order, amounts = known[0], sorted(amounts, reverse=True)
    else:
        terms = (term for _, _, term in built_in().terms.scan(words_of(name)) if term)
        singles = (t.ingredients[0] for t in terms if len(t.ingredients) == 1)
        order = tuple(dict.fromkeys(each for each in singles if each in ingredients))
    if len(order) != len(ingredients):
        return None
    return tuple(amounts[order.index(ingredient)] for ingredient in ingredients)


def _named_strength(name: str, ingredients: tuple[str, ...]) -> Strength | None:
    _, named = _combinations().get(ingredients, ((), {}))
    for words, amounts in named.items():
        if f" {words} " in f" {plain(name)} " and (mg := _assigned(amounts, name, ingredients)):
            return Strength(mg)
    return None


@cache
def _combinations() -> dict[tuple[str, ...], tuple[tuple[str, ...], dict[str, list[float]]]]:
    combinations = {}
    for row in table("combinations.csv", "ingredients from most to least", "named strengths"):
        order = listed(row["ingredients from most to least"])
        named = {}
        for entry in listed(row["named strengths"]):
            words, _, amounts = entry.rpartition(" = ")
            numbers = amounts.split("/")
            # A strength with no name is known by its bare numbers, as in "Norco 10/325".
            for wording in [words] if words else [" ".join(numbers), " ".join(numbers[::-1])]:
                named[wording] = list(map(float, numbers))
        combinations[tuple(sorted(order))] = order, named
    return combinations
