from base64 import b64decode
from collections import Counter
from datetime import UTC, datetime
from random import Random

import pytest

from app.site import Site
from app.site.profile import read_profile
from app.timeline.coding import Coding
from training.sources.simulator import current_ward, simulate, ward_profile
from training.sources.simulator.nicu.course import draw_stay
from training.sources.simulator.nicu.facts import Birth, Day
from training.sources.simulator.nicu.notes import progress_note
from training.sources.simulator.population import past_patient


@pytest.fixture(scope="module")
def infants():
    return [past_patient(number, seed=1) for number in range(8, 801, 8)]


@pytest.fixture(scope="module")
def stays():
    rng = Random(1)
    return [draw_stay(rng) for _ in range(400)]


def test_every_sub_population_and_ending_occurs(stays):
    codes = {entry.code[:3] for stay in stays for entry, _ in stay.diagnoses}
    assert {"P07", "Q21", "Q79", "P77", "Q03", "Q05"} <= codes
    endings = Counter(stay.disposition for stay in stays)
    assert endings.keys() == {"home", "exp", "other-hcf"}
    assert endings["home"] > 0.85 * len(stays)


def test_maturation_drives_discharge_with_noise(stays):
    home = [stay for stay in stays if stay.disposition == "home"]
    early = [len(stay.days) for stay in home if stay.birth.weeks < 30]
    late = [len(stay.days) for stay in home if 34 < stay.birth.weeks < 37]
    assert sum(early) / len(early) > 3 * sum(late) / len(late)
    assert sum(stay.days[-1].feeds_by_mouth == 8 for stay in home) > 0.95 * len(home)
    days_on_full_feeds = {sum(day.feeds_by_mouth == 8 for day in stay.days) for stay in home}
    assert len(days_on_full_feeds) > 8


def test_an_infant_is_charted_in_notes_or_in_structured_data_with_some_days_missing(infants):
    days = charted = 0
    for infant in infants:
        resources = list(infant.resources())
        kinds = Counter(each["resourceType"] for each in resources)
        assert len(resources) < 1000
        assert not (kinds["DocumentReference"] and kinds["Observation"])
        if infant.stay.style == "notes":
            days += len(infant.stay.days) - 1
            charted += kinds["DocumentReference"]
            note = b64decode(resources[-1]["content"][0]["attachment"]["data"])
            assert note.startswith(b"NICU progress note\n")
    assert 0.9 * days < charted < days


def test_single_feeds_are_charted_until_the_infant_leaves(infants):
    def hours_unfed(infant):
        resources = list(infant.resources())
        feeds = [r for r in resources if r.get("code", {}).get("text") == "Oral intake"]
        left, fed = resources[1]["period"]["end"], feeds[-1]["effectiveDateTime"]
        return (datetime.fromisoformat(left) - datetime.fromisoformat(fed)).total_seconds() / 3600

    by_feed = (
        each for each in infants if (each.stay.style, each.stay.disposition) == ("feeds", "home")
    )
    gaps = sorted(map(hours_unfed, by_feed))
    assert gaps[0] > 0
    assert gaps[len(gaps) // 2] < 3.5


def test_a_note_states_the_day():
    birth = Birth(at=400, female=True, gestation_days=31 * 7 + 4, grams=1480)
    day = Day(1740, 3180, 3200, 2050, 40, 5, 1, 0.25, False, True, "", frozenset({"birth-weight"}))
    assert progress_note(birth, day).splitlines()[1:] == [
        "Gestational age at birth: 31 weeks 4 days",
        "Weight: 2.05 kg",
        "Oral feeds (24 h): 200 mL",
        "Tube feeds (24 h): 120 mL",
        "A&B events (24 h): 1",
        "Oxygen: 0.25 L/min",
        "Ventilator: no",
        "Caffeine: yes",
        "Infusions: no",
    ]


def test_the_wards_profile_is_the_exports_with_discovered_sets_for_its_catalogue(tmp_path):
    simulate(tmp_path, patients=1, seed=1)
    export, ward = read_profile(tmp_path / "site.toml"), ward_profile()
    assert ward == export.model_copy(update={"order_sets": ward.order_sets})
    assert (ward.order_sets.catalogue, ward.order_sets.approve_discovered) == ((), True)


def test_the_wards_flowsheet_maps_to_the_nicus_concepts():
    site = Site(ward_profile())
    concepts = {
        site.codes.resolve((Coding(**each["code"]["coding"][0]),), "").concept
        for each in current_ward(datetime(2026, 3, 8, 15, tzinfo=UTC), patients=24, seed=1)
        if each["resourceType"] == "Observation" and int(each["id"].split("-")[1]) % 6 == 0
    }
    assert concepts == {
        *("weight", "birth_weight", "gestational_age_at_birth", "oral_intake", "tube_intake"),
        *("apnea_bradycardia", "oxygen_flow"),
    }
