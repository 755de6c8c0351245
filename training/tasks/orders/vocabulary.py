"""Choosing the orders to predict and the tokens to read, from training patients."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from app.order_sets import Orderable, OrderKind
from app.tasks.ages import AgeGroup, age_group
from app.tasks.orders.items import ranked_kind
from app.tasks.orders.tokens import ROLES, OrdersVocabulary, fact_tokens, state_tokens
from app.terminology.drugs import Lexicon
from app.timeline.chart import Chart
from app.timeline.events import Event, Kind
from training.dataset.cohort import Cohort
from training.modeling.vocabulary import PatientCounts, PrivacyFloor, UsualLabels

MOST_ORDERS = 2_000
MOST_OTHER_TOKENS = 8_000
_MOST_PATIENTS_READ = 20_000
_FEWEST_OF_AN_AGE = 10


@dataclass
class OrderCounts:
    """How many patients had each order, with its usual kind and name."""

    lexicon: Lexicon
    patients: PatientCounts[str] = field(default_factory=PatientCounts)
    _kinds: defaultdict[str, Counter[OrderKind]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    _names: UsualLabels = field(default_factory=lambda: UsualLabels(PrivacyFloor.ORDER_NAME))

    def add_patient(self, events: Iterable[Event]) -> None:
        orders = {(e.code, e.display, kind) for e in events if (kind := ranked_kind(e))}
        self.patients.add_patient(code for code, _, _ in orders)
        self._names.add_patient(
            (code, name) for code, name, kind in orders if name and kind != "medication"
        )
        for code, _, kind in orders:
            self._kinds[code][kind] += 1

    def items(self, floor: int) -> list[Orderable]:
        return [self._item(code) for code in self.patients.vocabulary(floor, MOST_ORDERS)]

    def _item(self, code: str) -> Orderable:
        kinds = self._kinds[code]
        kind = max(sorted(kinds), key=kinds.__getitem__)
        if kind == "medication":
            return Orderable(code, self.lexicon.describe(code).display, kind)
        return Orderable(code, self._names.of(code) or code, kind)


def build_vocabulary(
    cohort: Cohort, seed: int, inherited: OrdersVocabulary | None = None
) -> OrdersVocabulary:
    """With `inherited`, the tokens of a model being fine-tuned are kept."""
    lexicon = cohort.site.lexicon
    order_counts = OrderCounts(lexicon)
    patients, ages = PatientCounts[str](), PatientCounts[AgeGroup]()
    for timeline in cohort.at_most(_MOST_PATIENTS_READ, seed):
        order_counts.add_patient(timeline.events)
        arrivals = list(_arrivals(timeline.events))
        patients.add_patient(_tokens_in(timeline.events, arrivals, lexicon))
        years = (chart.age_years(time) for chart, time in arrivals)
        ages.add_patient(age_group(age) for age in years if age is not None)
    orders = order_counts.items(PrivacyFloor.ORDERS_TOKEN)
    others = patients.vocabulary(PrivacyFloor.ORDERS_TOKEN, MOST_OTHER_TOKENS)
    if inherited is not None:
        others += inherited.tokens[:MOST_OTHER_TOKENS]
    own = {f"{role} {order.code}" for order in orders for role in ROLES}
    # With no ages on record, the patients are taken to be a general hospital's adults.
    fewest = min(_FEWEST_OF_AN_AGE, max(ages.values(), default=0))
    groups = sorted(group for group, count in ages.items() if count >= fewest) or ["adults"]
    return OrdersVocabulary(orders, [t for t in dict.fromkeys(others) if t not in own], groups)


def _arrivals(events: Sequence[Event]) -> Iterator[tuple[Chart, float]]:
    """The patient's sex and birth date, with the start of each encounter."""
    chart = Chart()
    for event in events:
        if event.kind is Kind.PATIENT:
            chart.apply(event)
        elif event.kind is Kind.ENCOUNTER_START:
            yield chart, event.known_at


def _tokens_in(
    events: Sequence[Event], arrivals: Iterable[tuple[Chart, float]], lexicon: Lexicon
) -> set[str]:
    facts = {(event.kind, event.code, event.category) for event in events}
    tokens = {token for fact in facts for token in fact_tokens(*fact, lexicon)}
    return tokens.union(*(state_tokens(chart, time) for chart, time in arrivals))
