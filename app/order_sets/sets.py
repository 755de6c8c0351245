"""An order set and its items."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from app.terminology.drugs import Drug
from app.terminology.drugs.codes import NDC, RXNORM, canonical_system
from app.timeline.coding import Coding

OrderKind = Literal["medication", "lab", "imaging", "procedure", "consult", "diet"]
KINDS: tuple[OrderKind, ...] = get_args(OrderKind)
ITEM_SYSTEM = "urn:wardcast:item"
"""Codes in this system are Wardcast's own, and are read back as they stand."""


class Orderable(msgspec.Struct, frozen=True):
    """Something that can be ordered, by the code that its events carry."""

    code: str
    display: str
    kind: OrderKind

    @classmethod
    def of(cls, drug: Drug) -> "Orderable":
        return cls(drug.code, drug.display, "medication")


class Member(msgspec.Struct, frozen=True):
    item: Orderable
    default: bool = False


class OrderSet(msgspec.Struct, frozen=True, omit_defaults=True):
    """A group of orders that are placed together, from the catalogue or discovered."""

    id: str
    title: str
    members: tuple[Member, ...]
    origin: Literal["catalogue", "discovered"] = "catalogue"
    aliases: tuple[str, ...] = ()
    """Other names that orders may record it by."""
    left_out: tuple[str, ...] = ()
    """The words of actions that name nothing orderable."""

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(member.item.code for member in self.members)


def names_a_drug(codings: Iterable[Coding]) -> bool:
    return any(canonical_system(coding.system) in (RXNORM, NDC) for coding in codings)


def distinct(members: Iterable[Member]) -> tuple[Member, ...]:
    """One member for each code: a set often lists a drug at several doses."""
    by_code: dict[str, Member] = {}
    for member in members:
        first = by_code.get(member.item.code, member)
        by_code[member.item.code] = Member(first.item, first.default or member.default)
    return tuple(by_code.values())
