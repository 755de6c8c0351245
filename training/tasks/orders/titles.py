"""Readable titles for discovered order sets."""

import math
from collections.abc import Mapping, Sequence

from app.order_sets import Orderable
from app.terminology.drugs import Lexicon

_NAMED = 3
_MOST_USES = 0.6
_LEAST_LIFT = 2


def title_of(
    members: Sequence[Orderable],
    shares: Mapping[str, float],
    overall: Mapping[str, float],
    settings: Mapping[str, float],
    lexicon: Lexicon,
) -> str:
    """The items that most set it apart, after any service or diagnosis that it goes with."""

    def distinction(item: Orderable) -> float:
        return shares[item.code] * math.log(shares[item.code] / overall[item.code])

    ranked = sorted(members, key=distinction, reverse=True)
    names = list(dict.fromkeys(_short_name(item, lexicon) for item in ranked))[:_NAMED]
    rest = len(members) - len(names)
    *first, last = [*names, f"{rest} more"] if rest else names
    listed = f"{', '.join(first)} and {last}"
    lifts = {name: share / overall[name] for name, share in settings.items() if share >= _MOST_USES}
    setting = max(
        (name for name in lifts if lifts[name] >= _LEAST_LIFT), key=lifts.__getitem__, default=""
    )
    return f"{setting}: {listed}" if setting else listed[0].upper() + listed[1:]


def _short_name(item: Orderable, lexicon: Lexicon) -> str:
    if item.kind != "medication":
        return item.display.rpartition(": ")[2]
    drug = lexicon.describe(item.code)
    # RxNorm's "insulin, regular, human" would read as three items.
    names = (name.partition(",")[0] for name in drug.ingredients)
    return "/".join(names) + (" flush" if drug.is_flush else "")
