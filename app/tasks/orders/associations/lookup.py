"""Finding the fact that a person names, by code or by exact name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from app.errors import InvalidInput
from app.tasks.orders.associations.counts import FEWEST_PATIENTS, AssociationItem
from app.terminology.drugs import Lexicon

_MOST_CHOICES = 5
_LONGEST_COMPARED = 80


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _spellings(fact: AssociationItem) -> list[Iterable[str]]:
    """From the most exact to the loosest. An order comes before the result of the same test."""
    code, _, suffix = fact.code.partition("|")
    bare = code.partition(":")[2]
    dotted = [f"{bare[:n]}.{bare[n:]}" for n in (3, 4) if code.startswith("icd") and bare[n:]]
    prefix = code.removesuffix(bare)
    codes = [code, bare, *dotted, *(prefix + spelling for spelling in dotted)]
    name = fact.display.removesuffix(f" ({suffix})")
    if not suffix:
        return [[code], [*codes, name], []]
    loose = [*codes, name] if suffix in ("result", "done") or fact.kind == "order" else []
    exact = [fact.display, *(f"{spelling}|{suffix}" for spelling in codes)]
    return [[fact.code], exact, loose]


class Lookup:
    def __init__(self, facts: Sequence[AssociationItem], lexicon: Lexicon) -> None:
        self._facts, self._lexicon = facts, lexicon
        self._tiers: list[defaultdict[str, set[int]]] = [defaultdict(set) for _ in range(3)]
        for number, fact in enumerate(facts):
            for tier, spellings in zip(self._tiers, _spellings(fact), strict=True):
                for spelling in filter(None, spellings):
                    tier[_plain(spelling)].add(number)
        self._names = {_plain(fact.display): number for number, fact in enumerate(facts)}

    def matches(self, text: str) -> list[int]:
        found = next(filter(None, (tier.get(_plain(text)) for tier in self._tiers)), None)
        if not found and (drug := self._lexicon.identify((), (text,))).resolved:
            any_route = drug.code.removesuffix("|unknown")
            found = self._tiers[0].get(drug.code) or self._tiers[2].get(any_route)
        return sorted(found or ())

    def find(self, text: str) -> int:
        found = self.matches(text)
        if len(found) == 1:
            return found[0]
        shown = text[:_LONGEST_COMPARED]
        if found:
            raise InvalidInput(f"'{shown}' names several items; choose {self._choices(found)}.")
        raise InvalidInput(
            f"'{shown}' is not the code or exact name of anything recorded for "
            f"{FEWEST_PATIENTS} or more training patients.{self.hint(text)}"
        )

    def hint(self, text: str) -> str:
        """Near matches, for a person to choose from."""
        wanted = _plain(text)[:_LONGEST_COMPARED]
        codes = self._tiers[0]
        near = [self._names[name] for name in get_close_matches(wanted, self._names, cutoff=0.75)]
        near += [number for name, number in self._names.items() if wanted and wanted in name]
        near += [n for code in get_close_matches(wanted, codes, cutoff=0.8) for n in codes[code]]
        return f" Did you mean {self._choices(near)}?" if near else ""

    def _choices(self, numbers: Iterable[int]) -> str:
        facts = [self._facts[n] for n in list(dict.fromkeys(numbers))[:_MOST_CHOICES]]
        return " or ".join(f"'{fact.code}' ({fact.display})" for fact in facts)
