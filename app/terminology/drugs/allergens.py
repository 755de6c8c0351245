"""What an allergy record names. Finding too much is safer here than finding too little."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from app.terminology.drugs.phrases import Phrases, words_of
from app.terminology.drugs.vocabulary import DrugTables, built_in, listed, table, with_wider

_LIST_SEPARATOR = re.compile(r"[,;/&+\n]|\b(?:and|or|except|but)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Allergens:
    """With every field empty or false, the record is unmapped.

    `incomplete` marks a list, such as "penicillin, zorblex", of which only a part was understood.
    """

    ingredients: frozenset[str] = frozenset()
    classes: frozenset[str] = frozenset()
    non_drug: bool = False
    none_known: bool = False
    incomplete: bool = False


@dataclass(frozen=True, slots=True)
class _Mention:
    kind: str
    names: tuple[str, ...] = ()


class AllergenReader:
    def __init__(self, vocabulary: DrugTables) -> None:
        self._vocabulary = vocabulary
        self._codes: dict[str, _Mention] = {}
        self._wording: Phrases[_Mention] = Phrases()
        for row in table("allergens.csv", "kind", "means", "snomed", "wording"):
            mention = _Mention(row["kind"], listed(row["means"]))
            self._codes.update(dict.fromkeys(listed(row["snomed"]), mention))
            for text in listed(row["wording"]):
                self._wording.add(text, mention)
        for drug_class in vocabulary.classes.values():
            for text in (drug_class.name, *drug_class.wording):
                for form in (text, f"{text}s"):
                    self._wording.add(form, _Mention("class", (drug_class.name,)))

    def read(
        self, coded: Iterable[str], snomed_codes: Iterable[str], texts: Iterable[str]
    ) -> Allergens:
        """Everything named by `coded` ingredients, SNOMED CT codes and free text together."""
        mentions = [_Mention("ingredient", (name,)) for name in coded]
        mentions += [self._codes[code] for code in snomed_codes if code in self._codes]
        incomplete = is_doubtful = False
        for text in texts:
            items = _LIST_SEPARATOR.split(text)
            by_item = [self._mentions(item) for item in items]
            found = [mention for mentioned in by_item for mention in mentioned]
            # Some names hold a separator: "insulin 70/30", "N/K/A".
            found += [mention for mention in self._mentions(text) if mention.kind != "class"]
            mentions += found
            # Another wording of the same record that means nothing to us is not a second allergen.
            if found:
                unread = [item for item, seen in zip(items, by_item, strict=True) if not seen]
                incomplete |= any(map(self._has_unknown_word, unread))
                is_doubtful |= self._has_unknown_word(text)
        ingredients, classes = _named(mentions, "ingredient"), _named(mentions, "class")
        if ingredients or classes:
            # One that only the RxNorm files know has no class to find its relatives by.
            incomplete |= not ingredients <= built_in().ingredients.keys()
            return Allergens(ingredients, classes, incomplete=incomplete)
        # "No drug is involved" is said only when every word was understood.
        kinds = set() if is_doubtful else {mention.kind for mention in mentions}
        return Allergens(non_drug="non-drug" in kinds, none_known="none known" in kinds)

    def _mentions(self, text: str) -> list[_Mention]:
        words = words_of(text)
        found = [m for _, _, m in self._wording.scan(words) if m and m.kind != "remark"]
        follows_drug = False
        for _, _, term in self._vocabulary.terms.scan(words):
            if term and term.ingredients and not (follows_drug and term.role == "salt"):
                found.append(_Mention("ingredient", term.ingredients))
            follows_drug = bool(term and term.ingredients)
        described = self._families_of(found)
        return [m for m in found if m.kind != "class" or not described.issuperset(m.names)]

    def _families_of(self, mentions: list[_Mention]) -> set[str]:
        """Broad classes that only describe their neighbour, as in "macrolide antibiotics"."""
        classes = self._vocabulary.classes
        parents = [parent for name in _named(mentions, "class") for parent in classes[name].within]
        wider = set(with_wider(parents, classes))
        wider.update(*map(self._vocabulary.classes_of, _named(mentions, "ingredient")))
        return {name for name in wider if not classes[name].is_narrow and not classes[name].wording}

    def _has_unknown_word(self, text: str) -> bool:
        words = words_of(text)
        rest = [words[start] for start, _, mention in self._wording.scan(words) if mention is None]
        return any(
            term is None and rest[start].isalpha()
            for start, _, term in self._vocabulary.terms.scan(rest)
        )


def _named(mentions: Iterable[_Mention], kind: str) -> frozenset[str]:
    return frozenset(name for mention in mentions if mention.kind == kind for name in mention.names)
