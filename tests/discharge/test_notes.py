import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from app.fhir.decoding import encode
from app.fhir.note_values import extract_values
from app.site import Site
from app.site.nicu import NicuSettings
from app.site.profile import SiteProfile
from tests.discharge.hospital import SITE
from tests.discharge.records import attachment, events_of, note, taken


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("WEIGHT:\t2050 G", {"weight": 2.05}),
        ("\ufeffWt = 2,05 kg\r\n", {"weight": 2.05}),
        ("- Current weight: 2,050 g", {"weight": 2.05}),
        ("Weight: 2,050 kg", {"weight": 2.05}),
        ("Birth weight: 1480 g", {"birth_weight": 1.48}),
        ("Weight: 2050", {}),
        ("GA at birth: 31+4", {"gestational_age_at_birth": 31 + 4 / 7}),
        ("GA at birth: 31w4d", {"gestational_age_at_birth": 31 + 4 / 7}),
        ("GA at birth: 31 4/7 weeks", {"gestational_age_at_birth": 31 + 4 / 7}),
        ("GA at birth: 31.5 weeks", {"gestational_age_at_birth": 31.5}),
        ("GA at birth: 31 weeks, 2 kg", {"gestational_age_at_birth": 31}),
        ("PO: 210 mL; Gavage: none", {"oral_intake": 210, "tube_intake": 0}),
        ("Oral feeds: 150 mL/kg/day", {}),
        ("Oral feeds: 40 mL q3h", {}),
        ("O2: RA. Caffeine: off", {"oxygen_flow": 0, "on_caffeine": 0}),
        ("Oxygen: 250 mL/min", {"oxygen_flow": 0.25}),
        ("Ventilator: not yet weaned", {}),
    ],
)
def test_default_patterns(text, values):
    assert extract_values(text, SITE) == pytest.approx(values)


def test_a_site_replaces_a_pattern_or_turns_it_off():
    patterns = {"weight": r"Gewicht (?P<value>\S+) (?P<unit>g)", "on_caffeine": ""}
    site = Site(SiteProfile(nicu=NicuSettings(note_patterns=patterns)))
    text = "Gewicht viel g\nGewicht 1900 g\nCaffeine: yes\nVentilator: yes"
    assert extract_values(text, site) == {"weight": 1.9, "ventilator": 1}


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        ({"weight": "(?P<value>"}, "not a regular expression"),
        ({"weight": r"Wt (\d+)"}, "group named value"),
        ({"wieght": "(?P<value>1)"}, "Input should be 'weight'"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(patterns, cause):
    with pytest.raises(ValidationError, match=cause):
        NicuSettings(note_patterns=patterns)


@given(st.integers(0, 1300))
def test_a_value_is_read_whole_wherever_it_lies_in_a_long_note(padding):
    text = "x" * padding + "\nBirth weight: 1480 g; A&B: 12\n" + "y" * 700
    assert extract_values(text, SITE) == {"birth_weight": 1.48, "apnea_bradycardia": 12}


def test_only_the_values_are_stored(chart):
    sent = note(
        "Baby Okafor\nWeight: 2.05 kg",
        date=chart.time(1),
        description="Okafor",
        extension=[{"url": "urn:wardcast:recorded", "valueCoding": {"display": "Okafor"}}],
        extracted={"birth_weight": 9},
    )
    [entry] = taken([chart.make("DocumentReference", **sent)], SITE).entries
    stored = encode(entry.resource)
    assert entry.resource.extracted == {"weight": 2.05}
    assert b"Okafor" not in stored
    assert b"content" not in stored


@pytest.mark.parametrize(
    "fields",
    [
        {"extracted": {"Okafor": 1}},
        {"extracted": {"weight": "Okafor"}},
        {"status": "Okafor"},
        {"content": [attachment("Okafo")]},
        {"content": [attachment("AAAA", "text/plain; charset=Okafor")]},
    ],
)
def test_text_in_the_wrong_place_is_refused_and_not_repeated(chart, fields):
    intake = taken([chart.make("DocumentReference", **fields)], SITE)
    [problem] = intake.problems
    assert intake.entries == []
    assert "Okafo" not in problem.message


def test_notes_without_ids_are_told_apart_by_their_text(chart):
    texts = ["Weight: 2 kg", "Weight: 2.1 kg", "Weight: 2 kg"]
    notes = [chart.make("DocumentReference", id=None, **note(text)) for text in texts]
    first, second, again = (entry.key for entry in taken(notes, SITE).entries)
    assert first == again != second


def test_the_declared_charset_is_used_and_other_media_are_skipped(chart):
    data = base64.b64encode("Weight: 2 kg".encode("utf-16")).decode()
    content = [attachment("?", "application/pdf"), attachment(data, "Text/Plain; charset=UTF-16")]
    [entry] = taken([chart.make("DocumentReference", content=content)], SITE).entries
    assert entry.resource.extracted == {"weight": 2}


@pytest.mark.parametrize(
    "fields", [{"status": "superseded"}, {"docStatus": "entered-in-error"}], ids=str
)
def test_a_withdrawn_note_says_nothing(chart, fields):
    sent = chart.make("DocumentReference", **note("Weight: 2 kg", date=chart.time(1), **fields))
    assert events_of([sent], SITE) == []


def test_a_weight_from_a_note_cannot_reach_a_dose_check(chart):
    sent = chart.make("DocumentReference", **note("Weight: 80 kg", date=chart.time(1)))
    [event] = events_of([sent], SITE)
    assert (event.code, event.value, event.concept) == ("note:weight", 80, "")
