"""What an allergy record names. Finding too much is safer here than finding too little."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from app.terminology.drugs.negations import (
    MORE_OF_NAME,
    NAME,
    OTHER,
    REACTION,
    filler_wording,
    read_statement,
)
from app.terminology.drugs.phrases import Phrases, words_of
from app.terminology.drugs.reactions import reaction_wording, reactions_in_name
from app.terminology.drugs.spelling import Speller, respellings
from app.terminology.drugs.vocabulary import DrugTables, built_in, listed, table, with_wider
from app.timeline.details import ReactionClass

_LIST_SEPARATOR = re.compile(r"[,;/&+\n]|\b(?:and|or|except|but)\b", re.IGNORECASE)
_LONGEST_PARSED = 1_000
_ALLERGENS = ("ingredient", "class", "non-drug")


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
    denied: bool = False
    """Some allergy is denied, as in "no known latex allergy", which says nothing of others."""
    not_asked: bool = False
    tolerated: frozenset[str] = frozenset()
    taken_for: frozenset[str] = frozenset()
    """Ingredients and classes whose names are close to a word that was not understood."""
    substances: frozenset[str] = frozenset()
    reactions: frozenset[ReactionClass] = frozenset()
    """Those that the name itself gives, as in "Codeine (nausea)"."""


@dataclass(frozen=True, slots=True)
class _Mention:
    kind: str
    names: tuple[str, ...] = ()


_REACTION = _Mention("remark")


@cache
def substances() -> frozenset[str]:
    """The allergens other than drugs that a cross-reaction can start from."""
    rows = table("allergens.csv", "kind", "means")
    return frozenset(n for row in rows if row["kind"] == "non-drug" for n in listed(row["means"]))


class AllergenReader:
    """Finds the drugs and classes in an allergy's codes and texts."""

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
        for text in reaction_wording():
            self._wording.add(text, _REACTION)
        for text in filler_wording():
            self._wording.add(text, _Mention("remark"))

    def read(
        self, coded: Iterable[str], snomed_codes: Iterable[str], texts: Iterable[str]
    ) -> Allergens:
        """Everything named by `coded` ingredients, SNOMED CT codes and free text together."""
        mentions = [_Mention("ingredient", (name,)) for name in coded]
        mentions += [self._codes[code] for code in snomed_codes if code in self._codes]
        incomplete = is_doubtful = False
        guessed: list[_Mention] = []
        reactions: set[ReactionClass] = set()
        for whole in texts:
            text, found = self._without_denials(whole)
            items = _LIST_SEPARATOR.split(text)
            by_item = [self._mentions(item) for item in items]
            found += [mention for mentioned in by_item for mention in mentioned]
            # Some names hold a separator: "insulin 70/30", "N/K/A".
            found += [mention for mention in self._mentions(text) if mention.kind != "class"]
            mentions += found
            guessed += self._misspelt(text)
            reactions |= reactions_in_name(text)
            # Another wording of the same record that means nothing to us is not a second allergen.
            if found:
                unread = [item for item, seen in zip(items, by_item, strict=True) if not seen]
                incomplete |= any(map(self._unknown_words, unread))
                is_doubtful |= bool(self._unknown_words(text))
        ingredients, classes = _named(mentions, "ingredient"), _named(mentions, "class")
        taken_for = _drugs(guessed) - ingredients - classes
        # One that only the RxNorm files know has no class to find its relatives by.
        incomplete |= bool(taken_for) or not ingredients <= built_in().ingredients.keys()
        names_a_drug = bool(ingredients or classes)
        # "No drug is involved" is said only when every word was understood.
        kinds = set() if names_a_drug or is_doubtful or taken_for else {m.kind for m in mentions}
        return Allergens(
            ingredients,
            classes,
            non_drug="non-drug" in kinds,
            none_known="none known" in kinds and "not asked" not in kinds,
            incomplete=incomplete and names_a_drug,
            denied="denied" in kinds and kinds.isdisjoint({"non-drug", "none known"}),
            not_asked="not asked" in kinds,
            tolerated=_named(mentions, "tolerated"),
            taken_for=taken_for,
            substances=_named(mentions, "non-drug"),
            reactions=frozenset(reactions),
        )

    def _without_denials(self, text: str) -> tuple[str, list[_Mention]]:
        """What a text affirms, and what the rest of it denies or says is tolerated."""
        if len(text) > _LONGEST_PARSED:
            return text, []
        said = read_statement(text, self._letters)
        affirmed = self._mentions(said.affirmed)
        tolerated, excepted = (_drugs(self._mentions(t)) for t in (said.tolerated, said.excepted))
        families = _named(affirmed, "class")
        if all(families & self._vocabulary.classes_of(name) for name in excepted):
            tolerated |= excepted
        else:
            said = said._replace(affirmed=f"{said.affirmed}; {said.excepted}")
        # "Tolerated penicillin, then anaphylaxis" has nothing else that the reaction could be to.
        if not affirmed and REACTION in self._letters(words_of(said.affirmed)):
            return text, []
        found = [_Mention("tolerated", tuple(tolerated))] if tolerated else []
        found += [_Mention("denied")] if said.denied or tolerated else []
        found += [_Mention("none known")] if said.denies_all_drugs else []
        return said.affirmed, found

    def _letters(self, words: Sequence[str]) -> list[str]:
        letters = [OTHER] * len(words)
        for start, end, term in self._vocabulary.terms.scan(words):
            if term and term.role == "salt" and start and letters[start - 1] != OTHER:
                letters[start:end] = MORE_OF_NAME * (end - start)
            elif term and term.ingredients:
                letters[start:end] = NAME + MORE_OF_NAME * (end - start - 1)
        for start, end, mention in self._wording.scan(words):
            if mention is _REACTION and letters[start] == OTHER:
                letters[start:end] = REACTION * (end - start)
            elif mention and mention.kind in _ALLERGENS and letters[start] != MORE_OF_NAME:
                letters[start:end] = NAME + MORE_OF_NAME * (end - start - 1)
        return letters

    def _misspelt(self, text: str) -> list[_Mention]:
        unknown = self._unknown_words(text[:_LONGEST_PARSED])
        spellings = respellings(text[:_LONGEST_PARSED], unknown, self._speller)
        return [mention for spelling in spellings for mention in self._mentions(spelling)]

    @cached_property
    def _speller(self) -> Speller:
        names = [text for text, term in self._vocabulary.terms.items() if term.ingredients]
        names += [text for text, mention in self._wording.items() if mention.kind in _ALLERGENS]
        return Speller(word for name in names for word in name.split())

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

    def _unknown_words(self, text: str) -> list[str]:
        words = words_of(text)
        rest = [words[start] for start, _, mention in self._wording.scan(words) if mention is None]
        unknown = (rest[start] for start, _, term in self._vocabulary.terms.scan(rest) if not term)
        return [word for word in unknown if word.isalpha()]


def _drugs(mentions: Sequence[_Mention]) -> frozenset[str]:
    return _named(mentions, "ingredient") | _named(mentions, "class")


def _named(mentions: Iterable[_Mention], kind: str) -> frozenset[str]:
    return frozenset(name for mention in mentions if mention.kind == kind for name in mention.names)
