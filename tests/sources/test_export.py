import tomllib

import pytest

from app.errors import InvalidInput
from tests.sources.exports import resources_in
from training.sources.export import Origin, open_export

ORIGIN = Origin(name='St "Élan"', credit="a\\b", simulated=True, dates_shifted=True)
PATIENT = {"resourceType": "Patient", "id": "1"}


def test_an_export_is_one_file_per_type_and_a_site_profile(tmp_path):
    resources = [{"resourceType": "Encounter", "id": "2"}, PATIENT]
    with open_export(tmp_path, ORIGIN) as export:
        export.write(resources)
        assert not [*tmp_path.glob("*.ndjson"), *tmp_path.glob("*.toml")]
    assert resources_in(tmp_path) == resources
    assert export.counts == {"Encounter": 1, "Patient": 1}
    assert tomllib.loads((tmp_path / "site.toml").read_text(encoding="utf-8")) == {
        "timezone": "UTC",
        "data": {
            "name": 'St "Élan"',
            "credit": "a\\b",
            "simulated": True,
            "demonstration": False,
            "dates_shifted": True,
        },
    }


def test_a_folder_with_other_data_is_refused_and_untouched(tmp_path):
    (tmp_path / "Patient.ndjson").write_text("theirs")
    with pytest.raises(InvalidInput, match="already holds Patient"), open_export(tmp_path, ORIGIN):
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_file_is_not_a_folder(tmp_path):
    (path := tmp_path / "out").touch()
    with pytest.raises(InvalidInput, match="cannot be used as a folder"), open_export(path, ORIGIN):
        pass


@pytest.mark.parametrize("name", [".", "new"])
def test_an_interrupted_export_leaves_nothing(tmp_path, name):
    def interrupted():
        yield PATIENT
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_export(tmp_path / name, ORIGIN) as export:
        export.write(interrupted())
    assert list(tmp_path.iterdir()) == []
