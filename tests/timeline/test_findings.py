import pytest


@pytest.mark.parametrize(
    "unsure",
    [{"valueQuantity": {"value": 4.0}}, {"effectiveDateTime": None}],
    ids=["with no unit", "with no date"],
)
def test_unsure_results_do_not_push_out_a_high_potassium(service, chart, unsure):
    chart.potassium(6.5, 46)
    for _ in range(3):
        chart.potassium(4.0, 47, **unsure)
    service.feed(chart)
    withheld = service.medications(chart, top_k=10_000)["withheld"]
    assert "potassium chloride|oral" in [drug["code"] for drug in withheld]
