"""NLM's RxNorm release files: product codes and NDCs to ingredients and dose forms."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from app.errors import InvalidInput
from app.terminology.drugs.codes import NDC, canonical_code
from app.terminology.drugs.names import ParsedName, read_name
from app.terminology.drugs.vocabulary import DrugTables, IngredientEntry

_COLUMN_COUNTS = {"RXNCONSO.RRF": 18, "RXNREL.RRF": 16, "RXNSAT.RRF": 13}
_SYNONYM_TYPES = frozenset({"SY", "TMSY", "PSN", "ET"})
# Each leads from a product, pack, brand or salt one step towards its ingredients.
_TOWARDS_INGREDIENTS = frozenset(
    {"has_ingredient", "consists_of", "tradename_of", "contains", "form_of", "has_part"}
)


class RxNorm:
    """`vocabulary` is the given one plus the release's other ingredients, which have no class."""

    def __init__(self, folder: Path, vocabulary: DrugTables) -> None:
        self._folder = folder / "rrf" if (folder / "rrf").is_dir() else folder
        self._digest = hashlib.sha256()
        self._types: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._parts: dict[str, list[str]] = defaultdict(list)
        self._forms: dict[str, str] = {}
        self._ndcs: dict[str, str] = {}
        self._read_concepts()
        self._read_relationships()
        self._read_ndcs()
        self._ingredients = self._name_ingredients(vocabulary)
        self.vocabulary = vocabulary.extended(
            IngredientEntry(name, rxcui) for rxcui, name in self._ingredients.items()
        )
        self.digest = self._digest.hexdigest()

    def rxcui_of_ndc(self, ndc: str) -> str:
        return self._ndcs.get(ndc, "")

    def dose_form(self, rxcui: str) -> str:
        return self._forms.get(rxcui, "")

    def reading(self, rxcui: str) -> ParsedName:
        found, seen, waiting = set(), {rxcui}, [rxcui]
        while waiting:
            concept = waiting.pop()
            if concept in self._ingredients:
                found.add(self._ingredients[concept])
                continue
            parts = set(self._parts.get(concept, ())) - seen
            seen |= parts
            waiting += parts
        return ParsedName(frozenset(found))

    def _read_concepts(self) -> None:
        for row in self._rows("RXNCONSO.RRF"):
            rxcui, source, term_type, name = row[0], row[11], row[12], row[14]
            if source == "RXNORM" and term_type not in _SYNONYM_TYPES:
                self._types[rxcui], self._names[rxcui] = term_type, name
        if not self._names:
            raise InvalidInput(f"{self._folder / 'RXNCONSO.RRF'} holds no RxNorm concepts")

    def _read_relationships(self) -> None:
        for row in self._rows("RXNREL.RRF"):
            # A row reads from its second concept to its first: RXCUI2 has_ingredient RXCUI1.
            target, subject, relation = row[0], row[4], row[7]
            if row[10] != "RXNORM" or target not in self._names:
                continue
            if relation == "has_dose_form":
                self._forms[subject] = self._names[target]
            # A brand may span products with different ingredients, so no path leads through one.
            elif relation in _TOWARDS_INGREDIENTS and self._types[target] != "BN":
                self._parts[subject].append(target)

    def _read_ndcs(self) -> None:
        for row in self._rows("RXNSAT.RRF"):
            rxcui, attribute, source, value = row[0], row[8], row[9], row[10]
            if attribute == "NDC" and rxcui in self._names:
                ndc = canonical_code(NDC, value)
                if source == "RXNORM" or ndc not in self._ndcs:
                    self._ndcs[ndc] = rxcui

    def _name_ingredients(self, vocabulary: DrugTables) -> dict[str, str]:
        """Built-in names win, so that lithium carbonate meets the rules for lithium."""
        names = {}
        for rxcui in sorted(rxcui for rxcui, kind in self._types.items() if kind == "IN"):
            name = self._names[rxcui].lower().replace("+", " plus ")
            reading = read_name(name, vocabulary)
            is_built_in = reading.is_complete and len(reading.known) == 1
            # A number in an ingredient's name tells it apart, as in interferon beta-1a.
            if is_built_in and not any(map(str.isdigit, name)):
                name = min(reading.known)
            names[rxcui] = vocabulary.by_rxcui.get(rxcui) or " ".join(name.split())
        return names

    def _rows(self, file_name: str) -> Iterator[list[str]]:
        path, columns = self._folder / file_name, _COLUMN_COUNTS[file_name]
        try:
            with path.open(encoding="utf-8-sig") as file:
                for number, line in enumerate(file, start=1):
                    self._digest.update(line.encode())
                    row = line.split("|")
                    if len(row) >= columns:
                        yield row
                    elif line.strip():
                        raise InvalidInput(
                            f"{path}, line {number}: expected {columns} columns separated by |"
                        )
        except OSError as error:
            raise InvalidInput(f"{path} cannot be read: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise InvalidInput(f"{path} is not UTF-8 text") from error
