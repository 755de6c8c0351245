import base64
import json

import pytest
from typer.testing import CliRunner

from app.cli.main import cli

PROFILE = "[nicu.note_patterns]\nweight = 'Gewicht (?P<value>\\S+) (?P<unit>g)'"


@pytest.fixture
def load(sqlite_url, tmp_path):
    def run(lines, *options):
        (tmp_path / "export").mkdir(exist_ok=True)
        (tmp_path / "export/all.ndjson").write_text("\n".join(lines))
        arguments = ["load", str(tmp_path / "export"), *options]
        return CliRunner().invoke(cli, arguments, env={"WARDCAST_DATABASE_URL": sqlite_url})

    return run


def test_a_second_load_changes_nothing(load, chart):
    lines = list(map(json.dumps, chart.resources))
    first, second = load(lines), load(lines)
    assert (first.exit_code, first.stdout) == (0, "2 stored, 0 unchanged, 0 skipped, 0 bad\n")
    assert (second.exit_code, second.stdout) == (0, "0 stored, 2 unchanged, 0 skipped, 0 bad\n")


def test_a_bad_line_is_named_and_the_rest_is_stored(load, chart):
    patient, stay = map(json.dumps, chart.resources)
    result = load([patient, stay[:-5], stay])
    assert (result.exit_code, result.stdout) == (1, "2 stored, 0 unchanged, 0 skipped, 1 bad\n")
    assert "all.ndjson, line 2" in result.stderr


def test_notes_are_read_with_the_named_profile(load, chart, start_service, tmp_path):
    text = {"contentType": "text/plain", "data": base64.b64encode(b"Gewicht 1900 g").decode()}
    content = [{"attachment": text}]
    chart.add("DocumentReference", status="current", date=chart.time(2), content=content)
    (tmp_path / "profile.toml").write_text(PROFILE)
    load(map(json.dumps, chart.resources), "--site", str(tmp_path / "profile.toml"))
    assert [event["value"] for event in start_service().events(chart, "result")] == [1.9]
