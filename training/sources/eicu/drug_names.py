"""Names the drugs of rows that have only a HICL code, from the rows that have both."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

from app.terminology.drugs import Lexicon
from training.sources import fhir
from training.sources.eicu import rows
from training.sources.fhir import Element

R = TypeVar("R", bound=rows.EicuRow)


class DrugNames:
    def __init__(self) -> None:
        self._lexicon = Lexicon()
        self._spellings: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def learning_from(self, table: Iterable[R]) -> Iterator[R]:
        for row in table:
            if isinstance(row, rows.DrugRow) and row.drugname and row.drughiclseqno:
                self._spellings[row.drughiclseqno][row.drugname] += 1
            yield row

    def concept(self, row: rows.DrugRow) -> Element:
        """Empty for a row with neither name nor code."""
        name, code = self._name(row), row.drughiclseqno
        if name or not code:
            return fhir.concept(text=name)
        return fhir.concept(fhir.coding("urn:wardcast:eicu:hicl", str(code)))

    def is_fluid(self, row: rows.DrugRow) -> bool:
        return "fluid" in self._lexicon.identify((), (self._name(row),)).classes

    def _name(self, row: rows.DrugRow) -> str:
        return row.drugname or self._by_code.get(row.drughiclseqno or 0, "")

    @cached_property
    def _by_code(self) -> dict[int, str]:
        return {code: self._most_likely(names) for code, names in self._spellings.items()}

    def _most_likely(self, spellings: Counter[str]) -> str:
        """A HICL code gives the ingredients alone, so another row's form and route must not pass.

        Some rows carry the wrong code, hence the vote.
        """
        votes: Counter[str] = Counter()
        for name, count in spellings.items():
            if (drug := self._lexicon.identify((), (name,))).recognised:
                votes[" / ".join(drug.ingredients)] += count
        if 2 * votes.total() < spellings.total():
            votes = spellings
        return max(sorted(votes), key=votes.__getitem__)
