"""A test's FHIR chart, read and checked without a running service."""

import json
from functools import cache

from app.fhir.decoding import decode_stored
from app.fhir.readers import read_events
from app.fhir.readers.medications import order_event
from app.fhir.record import Known, Record
from app.safety import DrugIndex, Safety, SafetyContext
from app.safety.kidney import kidney_of
from app.site import Site
from app.timeline.clock import HOUR
from app.timeline.replay import Cursor, count_known_before
from tests.support.charts import Chart

SITE = Site()
SNOMED = "http://snomed.info/sct"


@cache
def default_safety():
    return Safety(SITE)


def decoded(resources):
    return [decode_stored(f"{r['resourceType']}/{r['id']}", json.dumps(r)) for r in resources]


def events_of(chart):
    return read_events(Record(decoded(chart.resources), SITE))


def adult(creatinine=2.4, *, age=75, sex="female", kg=60):
    """By default eGFR 20.5 and CrCl 19.2."""
    chart = Chart(age=age, sex=sex)
    if creatinine is not None:
        chart.creatinine(creatinine)
    if kg is not None:
        chart.weight(kg)
    return chart


def with_crcl(value):
    """A man of 68 kg and 68 years, whose CrCl is 68 over his creatinine."""
    return adult(68 / value, age=68, sex="male", kg=68)


def with_egfr(value, age=68):
    chart = adult(None, age=age)
    chart.result("98979-8", value, "mL/min/{1.73_m2}")
    return chart


def dialyse(chart, hour, code="302497006", until=None):
    period = {"start": chart.time(hour)} | ({} if until is None else {"end": chart.time(until)})
    coded = {"coding": [{"system": SNOMED, "code": code}]}
    chart.add("Procedure", status="completed", code=coded, performedPeriod=period)


class Bedside:
    def __init__(self, chart, *drafts, hour=48, safety=None, site=SITE):
        self.safety = safety or default_safety()
        self.time = chart.admitted_at.timestamp() + hour * HOUR
        record = Record(decoded(chart.resources), site)
        events = read_events(record)
        pending = events[count_known_before(events, self.time) :]
        self.chart = Cursor(events).advance_to(self.time).with_facts_on_hand(pending)
        self.drafts = [order_event(d, Known(self.time, False), record) for d in decoded(drafts)]

    @property
    def context(self):
        return SafetyContext(self.chart, self.time, self.drafts)

    @property
    def kidney(self):
        return kidney_of(self.chart, self.time)

    @property
    def screen(self):
        return self.safety.screen(self.context)

    @property
    def verdicts(self):
        """On the drafts or, with none, on the active orders."""
        review = self.safety.review_drafts if self.drafts else self.safety.review_active
        return review(self.context)

    def withholds(self, code):
        return self.screen.withheld(DrugIndex([SITE.lexicon.describe(code)])).get(code)


def verdict(chart, *order, hour=48, safety=None, **fields):
    return Bedside(chart, chart.draft(*order, **fields), hour=hour, safety=safety).verdicts[0]


def outcome(found):
    """The severity of the flag, the first reason for a not-checked card, or "pass"."""
    assert found.rules or found.gaps
    gaps = (each.cause for each in found.unchecked if each.needs_card)
    return found.flags[0].severity if found.flags else next(gaps, "pass")
