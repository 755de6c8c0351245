"""A resource with a modifierExtension may raise a warning, and never clears one."""

import pytest

from tests.safety.bedside import Bedside, adult

MODIFIED = {"modifierExtension": [{"url": "http://example.org/unsure", "valueString": "Dr Quill"}]}


@pytest.mark.parametrize(
    "status", [{}, {"clinicalStatus": "resolved"}, {"verificationStatus": "refuted"}]
)
def test_an_allergy_stands_whatever_its_status(status):
    chart = adult(0.7)
    chart.allergy("penicillin", **status, **MODIFIED)
    assert Bedside(chart).withholds("amoxicillin|oral")


def test_it_does_not_say_that_there_are_no_allergies():
    chart = adult(0.7)
    chart.allergy("no known allergies", **MODIFIED)
    assert Bedside(chart).chart.allergies == {}


@pytest.mark.parametrize(("fields", "withheld"), [({}, False), (MODIFIED, True)])
def test_a_stopped_order_still_counts_against_another_drug_but_not_for_models(fields, withheld):
    chart = adult(0.7)
    chart.order("sildenafil", status="stopped", meta={"lastUpdated": chart.time(5)}, **fields)
    assert bool(Bedside(chart).withholds("isosorbide|oral")) == withheld
    assert Bedside(chart).chart.orders == {}
