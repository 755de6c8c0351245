import base64
import codecs
import gzip
import json

import pytest

from app.errors import InvalidInput
from tests.fhir.feeding import entry, envelope, is_unknown, ndjson, values, with_mrn
from tests.support.charts import Chart, bundle

PROFILE = "[nicu.note_patterns]\nweight = 'Gewicht (?P<value>\\S+) (?P<unit>g)'"


def test_bad_lines_are_located_and_the_rest_is_loaded(wardcast, start_service, tmp_path, chart):
    good, bad = chart.creatinine(1.0), chart.creatinine(2.0, issued="soon")
    lines = b'{"resourceType": "Obs\n' + ndjson([chart.patient, bad]) + b"\xff\n\n" + ndjson([good])
    (tmp_path / "export.ndjson").write_bytes(lines)
    run = wardcast("load", tmp_path)
    assert run.exit_code == 1
    assert "2 stored, 0 unchanged, 0 skipped, 3 bad" in run.stdout
    for place in ("line 1: ", "line 3: Observation.issued: ", "line 4: "):
        assert f"export.ndjson, {place}" in run.stderr
    assert values(start_service(), chart) == [1.0]


def test_every_form_of_file_loads_and_loads_once(wardcast, start_service, tmp_path):
    forms = {
        "a.ndjson": lambda rs: codecs.BOM_UTF8 + ndjson(rs).replace(b"\n", b"\r\n\r\n"),
        "b.NDJSON.GZ": lambda rs: gzip.compress(ndjson(rs)),
        "lines.json": ndjson,
        "deep/bundle.json": lambda rs: json.dumps(bundle(rs), indent=2).encode(),
        "bundle.json.gz": lambda rs: gzip.compress(json.dumps(bundle(rs)).encode()),
    }
    (tmp_path / "deep").mkdir()
    charts = {name: Chart() for name in forms}
    for name, chart in charts.items():
        chart.creatinine(1.0)
        (tmp_path / name).write_bytes(forms[name](chart.resources))
    service = start_service()
    runs = [wardcast("load", tmp_path) for _ in range(2)]
    assert [(run.exit_code, run.stdout.split(", 0 skipped")[0]) for run in runs] == [
        (0, "15 stored, 0 unchanged"),
        (0, "0 stored, 15 unchanged"),
    ]
    assert [values(service, chart) for chart in charts.values()] == [[1.0]] * 5


@pytest.mark.parametrize("name", ["one.json", "many.ndjson"])
def test_a_transaction_in_a_file_is_all_or_nothing(wardcast, start_service, tmp_path, chart, name):
    chart.creatinine(2.0, issued="soon")
    (tmp_path / name).write_bytes(ndjson([bundle(chart.resources, "transaction")]))
    run = wardcast("load", tmp_path)
    assert (run.exit_code, "its transaction is refused" in run.stderr) == (1, True)
    assert is_unknown(start_service(), chart)


def test_a_cut_off_archive_is_reported(wardcast, tmp_path, chart):
    (tmp_path / "cut.ndjson.gz").write_bytes(gzip.compress(ndjson(chart.resources))[:-12])
    run = wardcast("load", tmp_path)
    assert (run.exit_code, "could not be read to the end" in run.stderr) == (1, True)


def test_an_empty_document_is_bad_but_a_type_with_no_lines_is_not(wardcast, tmp_path):
    for name in ("Procedure.ndjson", "bundle.json"):
        (tmp_path / name).touch()
    run = wardcast("load", tmp_path)
    assert ("1 bad" in run.stdout, "bundle.json: it is empty" in run.stderr) == (True, True)


def test_a_conditional_create_sees_earlier_lines(wardcast, tmp_path, chart):
    query = f"identifier={with_mrn(chart)['value']}"
    create = envelope("transaction", entry({"resourceType": "Patient"}, ifNoneExist=query))
    (tmp_path / "feed.ndjson").write_bytes(ndjson([chart.patient, create]))
    assert wardcast("load", tmp_path).stdout.startswith("1 stored, 0 unchanged, 1 skipped")


def test_a_folder_without_fhir_is_an_error(wardcast, tmp_path):
    with pytest.raises(InvalidInput, match="holds no"):
        wardcast("load", tmp_path)


def test_a_second_load_changes_nothing(wardcast, tmp_path, chart):
    (tmp_path / "all.ndjson").write_bytes(ndjson(chart.resources))
    first, second = wardcast("load", tmp_path), wardcast("load", tmp_path)
    assert (first.exit_code, first.stdout) == (0, "2 stored, 0 unchanged, 0 skipped, 0 bad\n")
    assert (second.exit_code, second.stdout) == (0, "0 stored, 2 unchanged, 0 skipped, 0 bad\n")


def test_a_cut_off_line_does_not_hide_its_whole_repeat(wardcast, tmp_path, chart):
    patient, stay = map(json.dumps, chart.resources)
    (tmp_path / "all.ndjson").write_text("\n".join([patient, stay[:-5], stay]))
    result = wardcast("load", tmp_path)
    assert (result.exit_code, result.stdout) == (1, "2 stored, 0 unchanged, 0 skipped, 1 bad\n")
    assert "all.ndjson, line 2" in result.stderr


def test_notes_are_read_with_the_named_profile(wardcast, start_service, tmp_path, chart):
    text = {"contentType": "text/plain", "data": base64.b64encode(b"Gewicht 1900 g").decode()}
    content = [{"attachment": text}]
    chart.add("DocumentReference", status="current", date=chart.time(2), content=content)
    (tmp_path / "all.ndjson").write_bytes(ndjson(chart.resources))
    (tmp_path / "profile.toml").write_text(PROFILE)
    wardcast("load", tmp_path, "--site", tmp_path / "profile.toml")
    assert values(start_service(), chart) == [1.9]
