"""The table of drugs that an allergy to another drug speaks against."""

from dataclasses import dataclass, replace

from app.safety.findings import SEVERITIES, Severity
from app.safety.tables import TableRow, built_in, lines_of
from app.site import Site
from app.terminology.drugs import Lexicon
from app.terminology.drugs.allergens import substances
from app.timeline.details import ReactionClass

UNNAMED = "unnamed "
"""Before a class, it limits a row to records that name the class, and no one drug of it."""

_COLUMNS = ("allergy to", "also avoid", "severity", "note")
_OPTIONAL_COLUMNS = ("reaction", "except", "source")
_CHOICES = [each for each in ReactionClass if each is not ReactionClass.UNREAD]


@dataclass(frozen=True, slots=True)
class CrossReaction:
    """One row of `cross_reactivity.csv`."""

    allergens: frozenset[str]
    reactions: frozenset[ReactionClass]
    drugs: frozenset[str]
    excepted: frozenset[str]
    severity: Severity
    note: str
    source: str


def cross_reactions_of(site: Site) -> list[CrossReaction]:
    table = site.profile.safety.cross_reactivity or built_in("cross_reactivity.csv")
    return [
        CrossReaction(
            _allergens(row, site.lexicon),
            _reactions(row),
            row.drugs("also avoid", site.lexicon),
            row.drugs("except", site.lexicon, optional=True),
            row.choice("severity", SEVERITIES),
            row["note"].rstrip(".") or "it may cross-react",
            row["source"],
        )
        for row in lines_of(table, _COLUMNS, _OPTIONAL_COLUMNS)
    ]


def _allergens(row: TableRow, lexicon: Lexicon) -> frozenset[str]:
    names = frozenset(row.listed("allergy to"))
    drugs = ";".join(sorted(name.removeprefix(UNNAMED) for name in names - substances()))
    checked = TableRow(replace(row.row, cells={"allergy to": drugs}))
    checked.drugs("allergy to", lexicon, optional=bool(names))
    return names


def _reactions(row: TableRow) -> frozenset[ReactionClass]:
    """An empty cell stands for every reaction but an intolerance."""
    named = {row.choice("reaction", _CHOICES, text) for text in row.listed("reaction")}
    return frozenset(named or set(_CHOICES) - {ReactionClass.INTOLERANCE})
