"""A site's own pack and tables, and how a broken one is refused."""

import re
from dataclasses import astuple

import pytest

from app.errors import InvalidInput
from app.safety import Safety
from app.site import Site
from app.site.profile import SiteProfile, read_profile
from tests.safety.bedside import SITE, Bedside, adult, outcome, verdict, with_egfr

# The columns of the first release, which a site's pack may still have alone.
HEADER = ["rule", "drug", "except", "route", "measure", "indication", "up to", "only if", "action"]
HEADER += ["dose", "every hours", "keep interval", "single dose", "severity", "note", "source"]
ROW = {"rule": "atenolol", "drug": "atenolol", "measure": "CrCl", "up to": "<= 35"}
ROW |= {"action": "limit", "dose": "50 mg", "every hours": "24", "severity": "warning"}
ROW |= {"source": "Our formulary"}


def pack(*changes, separator=","):
    rows = [HEADER, *([(ROW | change).get(column, "") for column in HEADER] for change in changes)]
    return "\n".join(separator.join(row) for row in rows)


@pytest.fixture
def profile(tmp_path):
    def read(settings, table=""):
        (tmp_path / "own.csv").write_text(table)
        (tmp_path / "site.toml").write_text(f"[safety]\n{settings}")
        return read_profile(tmp_path / "site.toml")

    return read


def test_a_sites_pack_replaces_the_default_and_travels_in_the_profile(profile):
    saved = profile('renal_pack = "own.csv"', pack({})).model_dump_json()
    safety = Safety(Site(SiteProfile.model_validate_json(saved)))
    assert (
        verdict(adult(), "atenolol", 100, "daily", safety=safety).flags[0].source == "Our formulary"
    )
    assert verdict(adult(), "metformin", safety=safety).rules == ["metformin ceiling"]


def test_a_pack_as_a_spreadsheet_saves_it_reads_the_same(profile):
    typed = {"drug": "Atenolol ", "measure": "crcl", "up to": "≤35,0", "dose": "0,05 G"}
    texts = pack({}), "Renal rules\n\n" + pack(typed | {"action": "Limit"}, separator=";")
    clean, saved = (Safety(Site(profile('renal_pack = "own.csv"', text))) for text in texts)
    assert list(map(astuple, saved.doses.rules)) == list(map(astuple, clean.doses.rules))


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"drug": "atenalol"}, "drug"),
        ({"route": "swallowed"}, "route"),
        ({"measure": "GFR"}, "measure"),
        ({"indication": "gout"}, "indication"),
        ({"up to": "15-35"}, "up to"),
        ({"up to": "> 35"}, "up to"),
        ({"up to": ""}, "up to"),
        ({"only if": "height > 3"}, "only if"),
        ({"only if": "3 of age > 80"}, "only if"),
        ({"dose": "50"}, "dose"),
        ({"dose": "1.000 mg"}, "dose"),
        ({"dose": "0 mg"}, "dose"),
        ({"dose": ""}, "dose"),
        ({"every hours": "0"}, "every hours"),
        ({"action": "avoid"}, "action"),
        ({"severity": "high"}, "severity"),
        ({"source": ""}, "source"),
    ],
)
def test_a_broken_row_is_refused_with_its_place(profile, change, column):
    with pytest.raises(InvalidInput, match=re.escape(f"own.csv, line 2, column '{column}'")):
        Safety(Site(profile('renal_pack = "own.csv"', pack(change))))


@pytest.mark.parametrize(
    ("second", "column"),
    [({}, "up to"), ({"measure": "eGFR"}, "measure"), ({"indication": "other"}, "indication")],
)
def test_rows_of_one_rule_must_agree(profile, second, column):
    with pytest.raises(InvalidInput, match=f"line 3, column '{column}'"):
        Safety(Site(profile('renal_pack = "own.csv"', pack({}, second))))


def test_a_limit_for_one_indication_is_conditional_when_that_is_unknown(profile):
    own = profile('renal_pack = "own.csv"', pack({"indication": "atrial fibrillation"}))
    assert outcome(verdict(adult(), "atenolol", 100, "daily", safety=Safety(Site(own)))) == "info"


def test_rules_are_switched_off_by_name(profile):
    safety = Safety(Site(profile('rules_off = ["Metformin"]')))
    assert verdict(adult(), "metformin", safety=safety).rules == ["metformin ceiling"]
    assert Bedside(adult(), safety=safety).withholds("metformin|oral") is None
    with pytest.raises(InvalidInput, match="Did you mean 'metformin'"):
        Safety(Site(profile('rules_off = ["metfromin"]')))


def test_a_misspelt_pack_or_an_empty_one_is_refused(profile):
    with pytest.raises(InvalidInput, match="kaas-hansen"):
        profile('renal_pack = "kaas"')
    with pytest.raises(InvalidInput, match="no rows"):
        Safety(Site(profile('renal_pack = "own.csv"', pack())))


@pytest.mark.parametrize(
    "name",
    ["dabigatran", "rivaroxaban", "metformin", "ibuprofen", "celecoxib", "methotrexate", "lithium"],
)
def test_the_papers_pack_bans_seven_drugs_at_30(profile, name):
    safety = Safety(Site(profile('renal_pack = "kaas-hansen"')))
    assert outcome(verdict(with_egfr(30), name, safety=safety)) == "critical"
    assert outcome(verdict(with_egfr(30.1), name, 5, "once", safety=safety)) == "pass"


def test_the_papers_pack_caps_apixaban(profile):
    safety = Safety(Site(profile('renal_pack = "kaas-hansen"')))
    cases = [(30, 5), (30, 2.5), (30.1, 5)]
    found = [verdict(with_egfr(egfr), "apixaban", mg, "BID", safety=safety) for egfr, mg in cases]
    assert list(map(outcome, found)) == ["warning", "pass", "pass"]


def test_own_guards_cross_reactions_and_high_alert_drugs(profile):
    chart = adult(0.6)
    chart.allergy("penicillin")
    chart.potassium(3.0)
    header = "drug,except,finding,within days,taking,severity,reason,source\n"
    guards = profile('guards = "own.csv"', f"{header}digoxin,,Potassium < 3.5,2,,warning,Low,Us")
    assert Bedside(chart, safety=Safety(Site(guards))).withholds("digoxin|oral") == "Low (3 mmol/L)"
    table = "allergy to,also avoid,severity,note\npenicillin,cephalexin,warning,"
    narrow = Bedside(chart, safety=Safety(Site(profile('cross_reactivity = "own.csv"', table))))
    assert narrow.withholds("cephalexin|oral")
    assert narrow.withholds("cefazolin|injection") is None
    opted_in = Safety(Site(profile("one_click_high_alert = true")))
    assert opted_in.allows_one_click(SITE.lexicon.describe("warfarin|oral"))
    with pytest.raises(InvalidInput, match="line 2, column 'finding'"):
        Safety(Site(profile('guards = "own.csv"', f"{header}digoxin,,potassium,2,,warning,Low,Us")))


CEILINGS = "drug,except,route,form,indication,only if,one dose,a day,a week,infusion,single dose"
CEILINGS += ",severity,note,source\natenolol,,,,,,{},{},,{},,warning,,Our formulary"


def test_any_pack_comes_with_the_ceilings_which_a_site_can_replace_or_switch_off(profile):
    def flags(settings, table=""):
        safety = Safety(Site(profile(settings, table)))
        return [f.source for f in verdict(adult(0.5), "atenolol", 500, safety=safety).flags]

    assert flags('renal_pack = "own.csv"', pack({})) == flags('renal_pack = "kaas-hansen"') != []
    assert flags('ceilings = "own.csv"', CEILINGS.format("0.1 g", "", "")) == ["Our formulary"]
    assert flags('rules_off = ["atenolol ceiling"]') == []


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        (("", "", ""), "one dose"),
        (("2 tablets", "", ""), "one dose"),
        (("", "100 mg/day", ""), "a day"),
        (("", "100 mg ideal", ""), "a day"),
        (("", "", "10 mg"), "infusion"),
    ],
)
def test_a_broken_ceiling_is_refused_with_its_place(profile, cells, column):
    with pytest.raises(InvalidInput, match=f"own.csv, line 2, column '{column}'"):
        Safety(Site(profile('ceilings = "own.csv"', CEILINGS.format(*cells))))


def test_a_load_of_any_size_in_a_sites_pack_still_meets_the_ceiling(profile):
    safety = Safety(Site(profile('renal_pack = "own.csv"', pack({"single dose": "any"}))))
    found = [verdict(adult(), "atenolol", mg, "once", safety=safety) for mg in (100, 1000)]
    assert [[flag.kind for flag in each.flags] for each in found] == [[], ["dose"]]
