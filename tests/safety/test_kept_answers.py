"""What the checks keep between calls never changes an answer."""

from app.safety import Safety
from tests.safety.bedside import SITE, Bedside, adult, dialyse, with_egfr


def test_the_same_kidneys_forbid_a_start_only_until_the_drug_is_taken():
    chart = with_egfr(40)
    assert Bedside(chart).withholds("metformin|oral").startswith("Do not start")
    chart.order("metformin", 2, 500, "daily")
    assert Bedside(chart).withholds("metformin|oral") is None


def test_an_order_is_judged_anew_as_the_record_and_the_time_move_on():
    chart = adult(0.6)
    chart.order("gabapentin", 1, 600, "TID")
    chart.order("ketorolac", 1, 30, "Q6H", route="")
    contexts = [Bedside(chart).context, Bedside(chart, hour=300).context]
    for change in (
        lambda: chart.creatinine(2.4, hour=30),
        lambda: chart.weight(45, hour=35),
        lambda: chart.order("gabapentin", 40, 300, "daily"),
        lambda: dialyse(chart, 45),
    ):
        change()
        contexts.append(Bedside(chart).context)
    safety = Safety(SITE)
    answers = list(map(safety.review_active, contexts))
    assert len(set(map(repr, answers))) == len(contexts)
    for again in (safety, Safety(SITE)):
        assert list(map(again.review_active, contexts[::-1])) == answers[::-1]
