"""The cells of the safety tables. A fault is refused with its file, line and column."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from app.csv_tables import CsvRow, read_table, read_text
from app.errors import InvalidInput
from app.site.fields import SiteFile
from app.terminology.codes import concept_unit
from app.terminology.drugs import Lexicon

_COMPARISON = re.compile(r"(?P<subject>[^<>=]*)(?P<sign>[<>]=?)(?P<limit>[^<>=]+)")
_SIGNS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


Choice = TypeVar("Choice", bound=str)

_DATA = Path(__file__).with_name("data")
_NUMBER = re.compile(r"\d{1,9}([.,]\d+)?|[.,]\d+")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def built_in(name: str) -> SiteFile:
    return SiteFile(name=name, text=read_text(_DATA / name))


@dataclass(frozen=True)
class TableRow:
    row: CsvRow

    def __getitem__(self, column: str) -> str:
        return " ".join(self.row[column].split())

    def fault(self, column: str, cause: str) -> InvalidInput:
        return self.row.fault(cause, column)

    def required(self, column: str) -> str:
        if not self[column]:
            raise self.fault(column, "it is empty")
        return self[column]

    def listed(self, column: str, separator: str = ";") -> list[str]:
        return [item.strip() for item in self[column].lower().split(separator) if item.strip()]

    def concept(self, column: str, text: str) -> str:
        name = "_".join(text.lower().split())
        try:
            concept_unit(name)
        except KeyError:
            raise self.fault(column, f"'{text}' is not a concept") from None
        return name

    def drugs(
        self, column: str, lexicon: Lexicon, *, optional: bool = False, separator: str = ";"
    ) -> frozenset[str]:
        names = self.listed(column, separator)
        if not names and not optional:
            raise self.fault(column, "it names no ingredient or class")
        for name in names:
            if not lexicon.knows(name):
                near = lexicon.near_matches(name)
                hint = f" (did you mean {near[0]}?)" if near else ""
                raise self.fault(column, f"'{name}' is not an ingredient or a class{hint}")
        return frozenset(names)

    def choice(self, column: str, choices: Sequence[Choice], text: str | None = None) -> Choice:
        text = (self[column] if text is None else text).lower()
        for choice in choices:
            if choice.lower() == text:
                return choice
        options = ", ".join(filter(None, choices))
        raise self.fault(column, f"'{text}' is not understood; choose from {options}")

    def number(self, column: str, text: str | None = None, *, small: bool = False) -> float:
        """`small` says that the number cannot be in the thousands, as with grams of a drug."""
        text = self[column] if text is None else text
        if _THOUSANDS_OR_DECIMALS.fullmatch(text) and not small:
            either = f"{re.sub('[.,]', '', text)} or {text}0"
            raise self.fault(column, f"'{text}' could be thousands or decimals; write {either}")
        if not _NUMBER.fullmatch(text):
            raise self.fault(column, f"'{text}' is not a number")
        return float(text.replace(",", "."))


def lines_of(
    file: SiteFile, columns: Sequence[str], optional: Sequence[str] = ()
) -> list[TableRow]:
    # Every other column is required: a misspelt heading must not read as a column left empty.
    rows = read_table(file.text, file.name, columns, optional)
    if not rows:
        raise InvalidInput(f"{file.name}: the table has no rows.")
    return list(map(TableRow, rows))


@dataclass(frozen=True, slots=True)
class Comparison:
    subject: str
    sign: str
    limit: float

    def holds(self, value: float, bound: str = "") -> bool | None:
        """None when the value is only a bound, such as ">60", that leaves the answer open."""
        if not bound:
            return _SIGNS[self.sign](value, self.limit)
        if not _SIGNS[bound[0] + "="](value, self.limit):
            return None
        return bound[0] == self.sign[0]

    def __str__(self) -> str:
        return f"{self.subject} {self.sign} {self.limit:g}".strip()


def comparison_in(line: TableRow, column: str, text: str) -> Comparison | None:
    """None when the text has no sign at all."""
    text = text.lower().replace("≤", "<=").replace("≥", ">=")
    if not re.search("[<>=]", text):
        return None
    if (parts := _COMPARISON.fullmatch(text)) is None:
        raise line.fault(column, f"'{text}' needs one sign: <, <=, > or >=")
    limit = line.number(column, parts["limit"].strip())
    return Comparison(parts["subject"].strip(), parts["sign"], limit)
