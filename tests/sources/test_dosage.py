import pytest

from training.sources.dosage import dose_and_rate, schedule


@pytest.mark.parametrize(
    ("frequency", "times", "period", "unit"),
    [
        ("BID", 2, 1, "d"),
        ("tid w/meals", 3, 1, "d"),
        ("Q 12H", 1, 12, "h"),
        ("Q6H:PRN", 1, 6, "h"),
        ("Q15MIN:PRN", 1, 15, "min"),
        ("3X/WEEK", 3, 1, "wk"),
        ("EVERY OTHER DAY", 1, 2, "d"),
        ("QTHUR", 1, 1, "wk"),
    ],
)
def test_repeating_frequencies(frequency, times, period, unit):
    assert schedule(frequency) == {"frequency": times, "period": period, "periodUnit": unit}


@pytest.mark.parametrize(
    ("frequency", "repeat"),
    [
        ("NOW X1", {"count": 1}),
        ("X2 PRN", {"count": 2}),
        ("ONCE MR1", {"count": 1, "countMax": 2}),
        ("ASDIR", {}),
        ("PRN", {}),
        ("Q2H PER MOVIPREP PROTOCOL", {}),
    ],
)
def test_single_doses_and_frequencies_that_cannot_be_expressed(frequency, repeat):
    assert schedule(frequency) == repeat


def test_a_thousands_separator_is_not_a_decimal_point():
    assert dose_and_rate("25,000", "UNIT")["doseQuantity"]["value"] == 25_000


def test_a_range_keeps_both_ends():
    ends = dose_and_rate("0.5-1", "mcg")["doseRange"]
    assert (ends["low"]["value"], ends["high"]["value"], ends["high"]["code"]) == (0.5, 1, "ug")


@pytest.mark.parametrize("text", ["0", "", "___", "2,5", "0,125"])
def test_a_placeholder_or_doubtful_number_is_no_dose(text):
    assert dose_and_rate(text, "mg") == {}
