import pytest

from app.errors import InvalidInput
from app.site import Site
from app.site.profile import SiteProfile
from app.terminology.drugs import Lexicon
from app.terminology.drugs.codes import NDC
from app.timeline.coding import Coding

HEADER = "system,code,name,ingredients,route\n"
SITE = Lexicon(
    HEADER
    + "urn:site,17,,Piperacillin + 37617,\n"
    + ",HF,,heparin,flush\n"
    + ",,Magic Mix,lidocaine+diphenhydramine,Topical\n"
    + ",G1,Insulin,insulin glargine,\n"
    + ',R1,Insulin,"insulin, regular, human",IV\n'
    + f"{NDC},93104801,,metformin,\n"
    + "urn:site,18,Still to fill in,,\n"
)


@pytest.mark.parametrize(
    ("coding", "name", "code"),
    [
        (Coding("urn:site", "17"), "cefepime", "piperacillin+tazobactam|injection"),
        (Coding("urn:other", "17"), "cefepime", "cefepime|injection"),
        (Coding("urn:other", "HF"), "", "heparin|flush"),
        (Coding(), "MAGIC  mix", "diphenhydramine+lidocaine|topical"),
        (Coding("", "R1"), "Insulin", "insulin, regular, human|injection"),
        (Coding(), "Insulin", "insulin|injection"),
        (Coding(NDC, "0093-1048-01"), "", "metformin|injection"),
        (Coding("urn:site", "18"), "cefepime", "cefepime|injection"),
    ],
)
def test_the_site_map_comes_first(coding, name, code):
    assert SITE.identify((coding,), (name,), ("IV",)).code == code


def test_a_coded_row_lends_its_name_only_when_the_name_can_mean_nothing_else():
    rows = ",1,Insulin,lantus,\n,2,Other,lithium,\n,3,Other,,\n,4,Blue pill,lithium,\n"
    site = Lexicon(HEADER + rows)
    found = [site.identify((), (name,)).code for name in ("Insulin", "Other", "Blue pill")]
    assert found == ["insulin|injection", "other|unknown", "lithium|oral"]


def test_the_site_map_names_allergens_too():
    assert SITE.allergens((Coding("urn:site", "17"),), ()).ingredients == {
        "piperacillin",
        "tazobactam",
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",1,,metfromin,", "line 2: 'metfromin' is not a known .* Did you mean 'metformin'"),
        (",1,,metformin,sideways", "line 2: 'sideways' is not a route"),
        (",,,metformin,", "line 2: the row has neither a code nor a name"),
        (",1,,metformin,\n,1,,lithium,", "line 3: code 1 is mapped differently on line 2"),
        (",,A,metformin,\n,,a,lithium,", "line 3: this name is mapped differently on line 2"),
    ],
)
def test_a_faulty_map_is_refused(rows, message):
    with pytest.raises(InvalidInput, match=f"drug map, {message}"):
        Lexicon(HEADER + rows)


def test_the_sites_fingerprint_follows_the_map():
    mapped = SiteProfile(maps={"drugs": {"name": "drugs.csv", "text": HEADER + ",HF,,heparin,"}})
    assert Site().fingerprint == Site().fingerprint != Site(mapped).fingerprint
