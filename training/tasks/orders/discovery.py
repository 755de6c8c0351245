"""Finding order sets in what is ordered together."""

import hashlib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

from app.order_sets import Member, Orderable, OrderSet
from app.terminology.drugs import Lexicon
from training.dataset.cohort import Cohort
from training.modeling.vocabulary import PrivacyFloor
from training.tasks.orders.moments import OrderEvent, Ordering
from training.tasks.orders.set_use import FEWEST_SHARED, Overlap
from training.tasks.orders.titles import title_of

"""A set needs this many patients, and so does each of its items."""
_LEAST_SHARE = 0.15
_SEED_LOADING = 0.25
_SAME_SET = 0.5
_ROUNDS = 6
_MOST_SETS, _MOST_ITEMS = 200, 40
_MOST_PATIENTS_READ = 5_000
_BASKETS_A_SET = 30


@dataclass(frozen=True, slots=True)
class Basket:
    patient: int
    codes: frozenset[str]
    settings: frozenset[str]
    """The service or unit, and the reasons for admission, in words."""


Use = tuple[Basket, frozenset[str]]
"""A basket, and those of its orders that no other set explains."""


def discover_sets(cohort: Cohort, orders: Sequence[Orderable], seed: int) -> list[OrderSet]:
    items = {order.code: order for order in orders}
    baskets = {
        Basket(patient, event.codes.intersection(items), _settings(event)): None
        for patient, timeline in enumerate(cohort.at_most(_MOST_PATIENTS_READ, seed))
        for event in Ordering(timeline.events).events
    }
    full = [basket for basket in baskets if len(basket.codes) >= FEWEST_SHARED]
    return sets_in(full, items, cohort.site.lexicon, seed)


def _settings(event: OrderEvent) -> frozenset[str]:
    return frozenset(filter(None, (event.setting, *(reason.display for reason in event.reasons))))


def sets_in(
    baskets: Sequence[Basket], items: Mapping[str, Orderable], lexicon: Lexicon, seed: int
) -> list[OrderSet]:
    """Seeds from a matrix factorisation, then rounds of matching baskets and re-listing items."""
    sets = _seeds(baskets, list(items), seed)
    for _ in range(_ROUNDS):
        sets = _distinct(frozenset(_members(uses)) for uses in _uses(baskets, sets))
    overall = shares_by_patient((b.patient, b.codes | b.settings) for b in baskets)
    found = []
    for uses in _uses(baskets, sets):
        if len(shares := _members(uses)) >= FEWEST_SHARED:
            members = [items[code] for code in shares]
            settings = shares_by_patient((b.patient, b.settings) for b, _ in uses)
            title = title_of(members, shares, overall, settings, lexicon)
            found.append(OrderSet(_id(shares), title, tuple(map(Member, members)), "discovered"))
    return list({order_set.id: order_set for order_set in found}.values())


def shares_by_patient(rows: Iterable[tuple[int, Iterable[str]]]) -> dict[str, float]:
    """The share of rows with each name, with patients counted equally. Rare names are left out."""
    by_patient = defaultdict(list)
    for patient, names in rows:
        by_patient[patient].append(names)
    shares: defaultdict[str, float] = defaultdict(float)
    patients: Counter[str] = Counter()
    for own in by_patient.values():
        for name, count in Counter(name for names in own for name in names).items():
            shares[name] += count / len(own) / len(by_patient)
            patients[name] += 1
    common = (name for name in shares if patients[name] >= PrivacyFloor.ORDER_SET)
    return {name: shares[name] for name in sorted(common, key=lambda n: (-round(shares[n], 9), n))}


def _seeds(baskets: Sequence[Basket], codes: Sequence[str], seed: int) -> list[frozenset[str]]:
    count = min(len(baskets) // _BASKETS_A_SET, len(codes) // FEWEST_SHARED, _MOST_SETS)
    if count < 1:
        return []
    numbers = {code: n for n, code in enumerate(codes)}
    cells = [(row, numbers[code]) for row, b in enumerate(baskets) for code in sorted(b.codes)]
    rows, columns = np.array(cells).T
    # Without this, the commonest orders would take up every factor.
    scales = np.bincount(columns, minlength=len(codes)).clip(PrivacyFloor.ORDER_SET) ** -0.25
    table = sparse.csr_array((scales[columns], (rows, columns)), (len(baskets), len(codes)))
    with warnings.catch_warnings():
        # Rough factors are enough to start from.
        warnings.simplefilter("ignore", ConvergenceWarning)
        factors = NMF(count, init="nndsvd", max_iter=60, random_state=seed).fit(table)
    return _distinct(
        frozenset(compress(codes, loadings > _SEED_LOADING * loadings.max()))
        for loadings in factors.components_ / scales
    )


def _uses(baskets: Sequence[Basket], sets: Sequence[frozenset[str]]) -> list[list[Use]]:
    """For each set, the most used first."""
    overlap = Overlap(sets)
    uses: list[list[Use]] = [[] for _ in sets]
    for basket in baskets:
        explained = overlap.used(basket.codes)
        loose = basket.codes.difference(*explained.values())
        for number in explained:
            uses[number].append((basket, loose | basket.codes & sets[number]))
    return sorted(uses, key=lambda own: -len({basket.patient for basket, _ in own}))


def _members(uses: Sequence[Use]) -> dict[str, float]:
    shares = shares_by_patient((basket.patient, codes) for basket, codes in uses)
    return dict([pair for pair in shares.items() if pair[1] >= _LEAST_SHARE][:_MOST_ITEMS])


def _distinct(sets: Iterable[frozenset[str]]) -> list[frozenset[str]]:
    kept: list[frozenset[str]] = []
    for codes in sets:
        is_new = all(len(codes & other) < _SAME_SET * len(codes | other) for other in kept)
        if len(codes) >= FEWEST_SHARED and is_new:
            kept.append(codes)
    return kept


def _id(codes: Iterable[str]) -> str:
    """From the items, so that approving an id never approves other contents."""
    return "discovered-" + hashlib.sha256("\n".join(sorted(codes)).encode()).hexdigest()[:10]
