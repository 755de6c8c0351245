import pytest

from app.serving import throttle


@pytest.mark.parametrize(("results", "busy", "rests"), [(20, 1, 0), (1500, 0, 0), (1500, 1, 1)])
def test_only_a_large_write_rests_and_only_for_predictions(
    service, chart, monkeypatch, results, busy, rests
):
    slept = []
    monkeypatch.setattr(throttle, "is_busy", lambda: busy)
    monkeypatch.setattr(throttle, "sleep", slept.append)
    for number in range(results):
        chart.potassium(4.0, number / 100)
    service.feed(chart)
    assert bool(slept) == rests
    assert len(service.events(chart, "result")) == results
