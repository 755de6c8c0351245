"""What may be suggested, and what speaks against an order."""

from collections.abc import Sequence

from app.safety.allergies import Allergies
from app.safety.guards import Guards
from app.safety.kidney import kidney_of
from app.safety.packs import rules_of
from app.safety.renal import RenalRules, Situation
from app.safety.scope import Contraindication, DrugIndex, DrugMatcher
from app.safety.screen import Screen
from app.safety.sheets import built_in, lines_of
from app.safety.verdicts import Flag, Verdict
from app.site import Site
from app.terminology.drugs import Drug
from app.timeline.chart import Chart
from app.timeline.events import Event, Kind

__all__ = ["Contraindication", "DrugIndex", "Flag", "Safety", "Screen", "Verdict"]


class Safety:
    """Reads the site's safety tables, and refuses a broken one."""

    def __init__(self, site: Site) -> None:
        self._settings = settings = site.profile.safety
        self._lexicon = lexicon = site.lexicon
        cross_reactivity = settings.cross_reactivity or built_in("cross_reactivity.csv")
        self._allergies = Allergies(cross_reactivity, lexicon)
        self._guards = Guards(settings.guards or built_in("guards.csv"), lexicon)
        lines = lines_of(settings.high_alert or built_in("high_alert.csv"), ["drug"])
        names = (name for line in lines for name in line.drugs("drug", lexicon))
        self._high_alert = DrugMatcher(frozenset(names))
        self.renal = RenalRules(rules_of(settings, lexicon), lexicon)

    def screen(self, chart: Chart, time: float, drafts: Sequence[Event] = ()) -> Screen:
        codes = [order.code for order in _in_force(chart, drafts)] if drafts else list(chart.orders)
        kidney = kidney_of(chart, time)
        bars = self._allergies.bars(chart) + self.renal.bars(chart, time, kidney)
        bars += self._guards.bars(chart, time, kidney, codes)
        return Screen(chart, kidney, bars, codes, self._lexicon)

    def allows_one_click(self, drug: Drug) -> bool:
        return self._settings.one_click_high_alert or not self._high_alert.covers(drug)

    def situation(self, chart: Chart, time: float, drafts: Sequence[Event] = ()) -> Situation:
        """What `renal.judge` and `conflicts` hold an order against."""
        return Situation(chart, time, kidney_of(chart, time), _in_force(chart, drafts))

    def judge_active(self, chart: Chart, time: float) -> list[Verdict]:
        """Only the orders that a renal rule is about. With none, the kidneys are not read."""
        if not (ruled := [order for order in active_orders(chart) if self.renal.about(order.code)]):
            return []
        situation = self.situation(chart, time)
        return [self.renal.judge(order, situation) for order in ruled]

    def conflicts(
        self, orders: Sequence[Event], at: Situation
    ) -> list[tuple[Event, Contraindication]]:
        """For each of `orders`, the gravest allergy and the gravest guard that it meets."""
        guards = self._guards.bars(at.chart, at.time, at.kidney, [o.code for o in at.orders])
        found = []
        for bars in filter(None, (self._allergies.bars(at.chart), guards)):
            for order in orders:
                drug = self._lexicon.describe(order.code)
                if met := [bar for bar in bars if bar.scope.covers(drug)]:
                    found.append((order, max(met, key=lambda bar: bar.rank)))
        return found


def active_orders(chart: Chart, drafts: Sequence[Event] = ()) -> list[Event]:
    """In a fixed order, and without those that a draft revises or replaces."""
    replaced = {source for draft in drafts for source in (draft.source, draft.part_of)}
    return [
        o for _, orders in sorted(chart.orders.items()) for o in orders if o.source not in replaced
    ]


def drug_drafts(drafts: Sequence[Event]) -> list[Event]:
    return [draft for draft in drafts if draft.kind is Kind.MEDICATION_ORDER]


def _in_force(chart: Chart, drafts: Sequence[Event]) -> list[Event]:
    orders = active_orders(chart, drafts) + drug_drafts(drafts)
    replaced = {order.part_of for order in orders if order.part_of != order.source}
    return [order for order in orders if order.source not in replaced]
