"""Alert burden over every check."""

from tests.safety.bedside import adult, default_safety, events_of
from training.dataset.cohort import Timeline
from training.metrics.bootstrap import Bootstrap, estimates
from training.tasks.renal.burden import Burden


def test_interruptions_are_counted_by_order_and_by_kind():
    chart = adult()
    chart.allergy("ibuprofen")
    chart.order("ibuprofen", 20, 400, "TID")
    chart.order("metformin", 21, 500, "BID")
    chart.order("pantoprazole", 22, 40, "daily")
    chart.order("zorblex", 23, 5, "daily")
    burden, bootstrap = Burden(), Bootstrap(1, 0)
    burden.add([Timeline("one", events_of(chart))], default_safety())
    figures = estimates(burden.figures(bootstrap))
    assert figures["interruptions_per_100_orders"].value == 50
    assert figures["not_checked_card_share"].value == 0.25
    [kinds] = [t for t in burden.tables(bootstrap, []) if t.title == "Interruptions by kind"]
    assert [row[:2] for row in kinds.rows] == [["renal", 2], ["allergy", 1], ["Any kind", 2]]
