"""What a model reads and ranks, and the numbers it knows them by.

A token is something that can recur: one use of a drug, a test, an order, a unit. A symbol is a
token with its band, such as a test's decile; each symbol has an embedding.
"""

from enum import IntEnum

import msgspec
import numpy as np

from app.tasks.ages import AgeGroup
from app.terminology.icd import icd_category
from app.timeline.events import Kind

ITEM_KINDS = (
    Kind.RESULT, Kind.ORDER, Kind.ORDER_SET, Kind.PROCEDURE, Kind.CONDITION, Kind.ALLERGY,
    Kind.TRANSFER, Kind.SERVICE,
)  # fmt: skip
DECILES = 10
RESULT_BANDS = 2 * (DECILES + 1)
"""No number, or one of ten deciles; then the same again for a result flagged as abnormal."""


class DrugUse(IntEnum):
    """The ways a drug appears in a record. Each has its own token."""

    ORDERED = 0
    GIVEN = 1
    STOPPED = 2
    AT_HOME = 3
    """On the home list, or still active at a discharge."""
    ORDERED_ON_ARRIVAL = 4
    """In a stay's first day, when home medicines are carried over."""


FAMILIES = len(DrugUse) + len(ITEM_KINDS)


class VocabularyItem(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Kind
    code: str
    display: str = ""
    unit: str = ""
    edges: tuple[float, ...] = ()
    """The nine values, in `unit`, that part a result's deciles."""


class MedicationsVocabulary(msgspec.Struct, frozen=True):
    """The drugs that the ranker predicts, and the other codes that it reads."""

    drugs: tuple[str, ...]
    items: tuple[VocabularyItem, ...]
    """In the order of `ITEM_KINDS`."""
    age_groups: tuple[AgeGroup, ...]
    reads_medications: bool = True


def item_code(kind: Kind, code: str) -> str:
    """ICD diagnoses are read by their three-character category."""
    if kind is Kind.CONDITION and code.startswith("icd"):
        return icd_category(code, cut_e_codes=True)
    return code


class Tokens:
    """Drug `d` in use `u` is token `u * drug_count + d`. The items follow."""

    def __init__(self, vocabulary: MedicationsVocabulary) -> None:
        items = vocabulary.items
        self.drug_count = len(vocabulary.drugs)
        self.first_item = len(DrugUse) * self.drug_count
        self.count = self.first_item + len(items)
        self.drug_of = {code: drug for drug, code in enumerate(vocabulary.drugs)}
        self.input_drug_of = self.drug_of if vocabulary.reads_medications else {}
        self.item_of: dict[Kind, dict[str, int]] = {kind: {} for kind in ITEM_KINDS}
        self.scales: dict[int, tuple[str, tuple[float, ...]]] = {}
        for token, item in enumerate(items, self.first_item):
            self.item_of[item.kind][item.code] = token
            if item.edges:
                self.scales[token] = item.unit, item.edges
        kinds = [len(DrugUse) + ITEM_KINDS.index(item.kind) for item in items]
        self.family = np.append(np.repeat(np.arange(len(DrugUse)), self.drug_count), kinds).astype(
            int
        )
        self.is_banded = np.isin(np.arange(self.count), list(self.scales))
        widths = np.where(self.is_banded, RESULT_BANDS, 1)
        self.first_symbol = np.cumsum(widths) - widths
        self.symbol_count = int(widths.sum())
