"""An order whose drug is in doubt keeps its warnings, and never passes cleanly."""

from app.safety.gaps import Gap
from app.terminology.drugs.codes import RXNORM
from tests.safety.bedside import Bedside, adult, verdict


def test_misspelt_amoxicillin_meets_a_penicillin_allergy():
    chart = adult(0.8)
    chart.allergy("Penicillin")
    found = verdict(chart, "amoxicilin", 500)
    assert found.conflicts[0].severity == "critical"
    assert "was taken for amoxicillin" in found.conflicts[0].message
    assert found.gaps[0] == Gap.UNRECOGNISED


def test_a_misspelt_drug_is_offered_no_new_dose():
    (flag,) = verdict(adult(), "gabapentn", 1800).flags
    assert (flag.drug, flag.suggestion) == ("gabapentin", None)


def test_a_misspelt_active_order_still_interacts():
    chart = adult(0.8)
    chart.order("apixiban", 1)
    assert verdict(chart, "rivaroxaban", 20).conflicts


def test_inhaled_metformin_is_still_stopped_in_kidney_failure():
    found = verdict(adult(), "metformin", 1000, route="inhalation")
    assert any("The route is odd for metformin" in finding.message for finding in found.findings)
    assert Gap.ODD_ROUTE in found.gaps


def test_eye_drops_are_not_held_to_the_kidneys():
    found = verdict(adult(), "ketorolac", 1, route="ophthalmic")
    assert (found.findings, found.gaps) == ([], [])


def test_a_wrong_code_hides_neither_drug_nor_its_dose():
    chart = adult()
    chart.allergy("codeine")
    draft = chart.draft("gabapentin", 1800)
    draft["medicationCodeableConcept"]["coding"] = [{"system": RXNORM, "code": "2670"}]
    (found,) = Bedside(chart, draft).verdicts
    assert "allergy" in {conflict.kind for conflict in found.conflicts}
    assert "gabapentin" in {flag.drug for flag in found.flags}
    assert Gap.NAMES_DISAGREE in found.gaps
