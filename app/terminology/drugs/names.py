"""Which ingredients a drug's name orders. Matching is exact; what is not known stays visible."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from app.terminology.drugs.phrases import WORD, fold
from app.terminology.drugs.vocabulary import DrugTables, Term

# Brackets that open with "with" or "+" carry on the name, and are not set aside.
_ASIDE = re.compile(r"[(\[{](?! ?(?:with\b|w/|and\b|plus\b|[+&]))([^()\[\]{}]*)[)\]}]")
_JOINING_MARK = re.compile(r"[/+&]|^-$")
_LONGEST_UNKNOWN_NAME = 120
_NUMBER = Term(role="number")
_UNKNOWN = Term(role="unknown")
_FILLER = Term(role="filler")


@dataclass(frozen=True, slots=True)
class ParsedName:
    """Known ingredients, cleaned text that may name others, and the route a brand implies."""

    known: frozenset[str] = frozenset()
    unknown: str = ""
    route: str = ""
    is_order: bool = True

    @property
    def is_complete(self) -> bool:
        return bool(self.known) and not self.unknown


@dataclass(frozen=True, slots=True)
class _Piece:
    text: str
    term: Term
    is_joined: bool


def read_name(name: str, vocabulary: DrugTables) -> ParsedName:
    text = fold(name)
    whole = _pieces(text, vocabulary)
    asides = [_pieces(aside, vocabulary) for aside in _ASIDE.findall(text)]
    outside = _pieces(_ASIDE.sub(" ", text), vocabulary) if asides else whole
    if _is_not_an_order(outside, asides):
        return ParsedName(unknown=_cleaned(whole), is_order=False)
    reading = _read(outside, vocabulary)
    if not asides:
        return reading
    if not reading.known and not reading.unknown:
        return _read(whole, vocabulary)
    # Brackets may finish a name, as in "insulin (regular)", without naming a drug of their own.
    if _count_drugs(whole) <= max(_count_drugs(outside), 1):
        unbracketed = _read(whole, vocabulary)
        reading = unbracketed if unbracketed.is_complete else reading
    for aside in asides:
        if aside and aside[0].term.role != "purpose":
            reading = _with_aside(reading, _read(aside, vocabulary), vocabulary)
    return reading


def says_more(later: ParsedName, earlier: ParsedName, vocabulary: DrugTables) -> bool:
    """Whether `later` names the same drug as `earlier`, but more fully or more exactly."""
    if not later.is_complete or later.known <= earlier.known:
        return False
    return earlier.known - _loose(earlier.known, later.known, vocabulary) <= later.known


def most_exact(names: frozenset[str], vocabulary: DrugTables) -> frozenset[str]:
    """Without names such as bare "insulin" that a more exact one beside them makes redundant."""
    return names - _loose(names, names, vocabulary)


def are_fluids(names: Iterable[str], vocabulary: DrugTables) -> bool:
    return all("fluid" in vocabulary.classes_of(name) for name in names)


def _count_drugs(pieces: Sequence[_Piece]) -> int:
    return sum(bool(piece.term.ingredients) for piece in pieces)


def _is_not_an_order(outside: Sequence[_Piece], asides: Sequence[Sequence[_Piece]]) -> bool:
    """A trough level is no order, but "1 g, trough before dose 4" and "(hold if ...)" are."""
    roles = [piece.term.role for piece in outside]
    before_dose = takewhile(lambda role: role not in {"strength unit", "purpose"}, roles)
    return (
        "never an order" in roles
        or (roles[:1] == ["excludes next"] and _count_drugs(outside) == 1)
        or "not an order" in before_dose
        or any({piece.term.role for piece in aside} == {"not an order"} for aside in asides)
    )


def _with_aside(reading: ParsedName, aside: ParsedName, vocabulary: DrugTables) -> ParsedName:
    """Brackets give an unknown brand's generic name, or more of a combination, or only a remark."""
    if not aside.is_complete or (reading.unknown and are_fluids(aside.known, vocabulary)):
        return reading
    if says_more(aside, reading, vocabulary):
        return replace(aside, route=reading.route or aside.route)
    if aside.known == reading.known:
        return replace(reading, route=reading.route or aside.route)
    if not reading.unknown and are_fluids(reading.known, vocabulary):
        return replace(aside, known=reading.known | aside.known)
    return reading


def _loose(names: frozenset[str], beside: frozenset[str], vocabulary: DrugTables) -> set[str]:
    """Names such as bare "insulin" that a more exact name beside them makes redundant."""
    return {
        name
        for name in names & vocabulary.umbrellas.keys()
        for other in beside - {name}
        if vocabulary.umbrellas[name] & ({other} | vocabulary.classes_of(other))
    }


def _pieces(text: str, vocabulary: DrugTables) -> list[_Piece]:
    matches = list(WORD.finditer(text))
    words = [match[0] for match in matches]
    pieces: list[_Piece] = []
    for start, end, term in vocabulary.terms.scan(words):
        if term is None:
            word = words[start]
            term = _NUMBER if word[0].isdigit() else _UNKNOWN if word.isalpha() else _FILLER
        is_joined = False
        if pieces:
            gap, before = text[matches[start - 1].end() : matches[start].start()], pieces[-1].term
            is_listed = "," in gap and before.role == "strength unit"
            is_joined = is_listed or before.role == "joins" or bool(_JOINING_MARK.search(gap))
        pieces.append(_Piece(" ".join(words[start:end]), term, is_joined))
    return pieces


def _read(pieces: Sequence[_Piece], vocabulary: DrugTables) -> ParsedName:
    known: set[str] = set()
    unknown: list[_Piece] = []
    route = ""
    has_drug = is_past_name = False
    for index, piece in enumerate(pieces):
        term = piece.term
        if known and term.role == "purpose" and _names_something(pieces[index + 1 : index + 2]):
            break
        if _is_salt_of_previous(pieces, index, vocabulary) or _is_excluded(pieces, index):
            continue
        if term.ingredients:
            known.update(term.ingredients)
            route = route or term.route
            has_drug = has_drug or not are_fluids(term.ingredients, vocabulary)
            is_past_name = False
        elif term.role in {"number", "form"}:
            # Whatever follows a bag of fluid may be the drug that is in it.
            is_past_name = has_drug or bool(unknown)
        elif _may_be_ingredient(pieces, index, is_past_name):
            unknown.append(piece)
    return ParsedName(most_exact(frozenset(known), vocabulary), _cleaned(unknown), route)


def _names_something(pieces: Sequence[_Piece]) -> bool:
    return any(piece.term.ingredients or piece.term.role == "unknown" for piece in pieces)


def _is_salt_of_previous(pieces: Sequence[_Piece], index: int, vocabulary: DrugTables) -> bool:
    """The potassium of losartan potassium, but not that of "saline with potassium"."""
    if index == 0 or pieces[index].term.role != "salt" or pieces[index].is_joined:
        return False
    previous = pieces[index - 1].term
    if previous.ingredients:
        return previous.role != "salt" and not are_fluids(previous.ingredients, vocabulary)
    return previous.role == "unknown"


def _is_excluded(pieces: Sequence[_Piece], index: int) -> bool:
    """The drug in "without epinephrine" or "heparin-free"."""
    before = pieces[index - 1].term.role if index else ""
    after = pieces[index + 1].term.role if index + 1 < len(pieces) else ""
    return before == "excludes next" or after == "excludes previous"


def _may_be_ingredient(pieces: Sequence[_Piece], index: int, is_past_name: bool) -> bool:
    """An unknown word is only a remark when it trails the strength or form and stands alone."""
    piece = pieces[index]
    if piece.term.role == "salt":
        return _is_salt_of_nothing(pieces, index)
    if piece.term.role != "unknown":
        return False
    following = (later.term.role for later in pieces[index + 1 : index + 6])
    roles = [role for role in following if role not in {"salt", "unknown", "filler"}]
    has_own_strength = roles[:1] == ["number"] and roles[1:2] != ["other unit"]
    return not is_past_name or piece.is_joined or has_own_strength


def _is_salt_of_nothing(pieces: Sequence[_Piece], index: int) -> bool:
    """The acetate of zinc acetate, or the benzoate of "benzoate / caffeine"."""
    previous = pieces[index - 1].term if index else None
    if previous and not pieces[index].is_joined:
        return previous.role == "salt" and previous.ingredients != ()
    following = pieces[index + 1 : index + 2]
    return not any(p.term.ingredients and not p.is_joined for p in following)


def _cleaned(pieces: Sequence[_Piece]) -> str:
    """The words that name something, without strengths and forms, so that the code is stable."""
    naming = {"unknown", "salt", "not an order", "never an order", "excludes next"}
    kept = (piece.text for piece in pieces if piece.term.ingredients or piece.term.role in naming)
    return " ".join(kept)[:_LONGEST_UNKNOWN_NAME].strip()
