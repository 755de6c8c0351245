import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.csv_tables import read_table, read_text, write_table
from app.errors import InvalidInput


def read(text):
    rows = read_table(text, "labs.csv", ["local code", "loinc"], ["note"])
    return [(row["local code"], row["loinc"], row["note"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "local code,loinc\nCR,2160-0\n",
        "\ufeffLocal_Code;LOINC\r\nCR;2160-0\r\n;\r\n",
        "LOCAL CODE\tloinc\rCR\t2160-0",
        "sep=|\nlocal code|loinc\nCR|2160-0\n",
        'Lab map, "final"; March\n\n,,\nlocal code,loinc,\n\n CR , 2160-0 ,\n',
        '"owner";"loinc";"local code"\n"Lab, main";"2160-0";"CR"\n',
        "local code,loinc,note\nCR,'2160-0\nlocal code,loinc,note\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == [("CR", "2160-0", "")]


def test_rows_know_the_line_they_start_on():
    text = 'Title\n\ncode,note\na,"two\nlines"\n\nb,\n'
    assert [row.line for row in read_table(text, "t", ["code"])] == [4, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row has the column local code, loinc"),
        ("local code;lonic\nCR;1", "no header row has the column loinc;"),
        ("local code,loinc,LOINC\n", "the column loinc twice"),
        ("local code,loinc\n\n1.2E+10,2160-0", r"line 3: local code is 1.2E\+10"),
        ("local code;loinc\n5,09E+10;2160-0", "line 2: .* spreadsheet rounded"),
        ("local code,loinc\nCR,serum,2160-0", "line 2: more cells than the header"),
        ('local code,loinc\nCR,"2160-0\nK,2823-3\n', "line 2: check its quotes"),
    ],
)
def test_a_broken_table_is_refused_with_the_place_and_cause(text, message):
    with pytest.raises(InvalidInput, match=f"^labs.csv.*{message}"):
        read(text)


def test_a_missing_or_wrongly_encoded_file_is_explained(tmp_path):
    path = tmp_path / "map.csv"
    with pytest.raises(InvalidInput, match=r"map\.csv cannot be read"):
        read_text(path)
    path.write_bytes("µg".encode("cp1252"))
    with pytest.raises(InvalidInput, match="not UTF-8"):
        read_text(path)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text('=+-@ \t\r\n",;aµ', max_size=8))
def test_written_cells_never_run_as_formulas_and_read_back(tmp_path_factory, cell):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, ["id", "name"], [[1, cell]])
    with path.open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.reader(file))[1][1]
    assert not written.lstrip().startswith(("=", "+", "-", "@"))
    (row,) = read_table(read_text(path), "t", ["id", "name"])
    assert row["name"].split() == cell.split()
