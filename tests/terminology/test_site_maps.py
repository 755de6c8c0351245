import pytest

from app.errors import InvalidInput
from app.site import Site
from app.site.profile import SiteProfile, read_profile
from app.timeline.coding import Coding
from tests.support.charts import LOINC


def site_with(folder, setting, table):
    (folder / "map.csv").write_text(table)
    (folder / "site.toml").write_text(f'[maps]\n{setting} = "map.csv"')
    return Site(read_profile(folder / "site.toml"))


@pytest.mark.parametrize(
    ("setting", "table", "cause"),
    [
        ("codes", "code,standard\nK,2823-3\nK,2160-0", "line 3: an earlier line"),
        ("codes", "code,standard\n,2823-3", "line 2: the row has neither"),
        ("codes", "code,standard\nK,potasium", "Did you mean 'potassium'"),
        ("units", "unit,standard\nkilos,kgg", "line 2: 'kgg' is not a unit"),
        ("units", "unit,standard\n,mg/dL", "never guessed"),
        ("units", "unit,standard\nk,kg\nK,lb", "line 3: an earlier line"),
        ("encounter_classes", "code,setting\n1,ward", "line 2: setting must be"),
        ("encounter_classes", "code,setting\n1,other\n1,inpatient", "line 3: an earlier line"),
    ],
)
def test_a_faulty_map_is_refused_with_its_line(tmp_path, setting, table, cause):
    with pytest.raises(InvalidInput, match=cause):
        site_with(tmp_path, setting, table)


def test_two_suggestion_codes_for_one_item_are_refused():
    table = {"name": "ehr.csv", "text": "item,code\nheparin|injection,1\nHeparin|injection,2"}
    with pytest.raises(InvalidInput, match="line 3: an earlier line maps Heparin"):
        Site(SiteProfile(cards={"suggestion_codes": table}))


def test_a_name_in_the_map_does_not_override_a_standard_code(tmp_path):
    codes = site_with(tmp_path, "codes", "name,standard\nCreatinine,2160-0").codes
    assert codes.resolve((), "CREATININE").concept == "creatinine"
    assert codes.resolve((Coding(LOINC, "2161-8"),), "Creatinine").concept == ""
