import csv
import gzip
import zlib
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import count

import pytest

from app.errors import InvalidInput
from app.terminology.drugs import Lexicon
from tests.sources.exports import assert_conforms, resources_in
from training.sources.eicu import convert, rows


class Source:
    """Writes small eICU tables."""

    def __init__(self, folder):
        self.folder, self.out = folder / "eicu", folder / "fhir"
        self.tables = defaultdict(list, {rows.UnitStay: [], rows.EicuMedication: []})
        self.ids = count(1)

    def unit(self, unit=1, stay=10, **cells):
        usual = {
            "uniquepid": "002-1",
            "age": "70",
            "gender": "Female",
            "hospitaladmittime24": "08:00:00",
            "hospitaladmitoffset": -60,
            "hospitaldischargeyear": 2014,
            "hospitaldischargeoffset": 2820,
            "unitdischargeoffset": 600,
            "unittype": "MICU",
        }
        ids = {"patientunitstayid": unit, "patienthealthsystemstayid": stay}
        self.tables[rows.UnitStay].append(usual | ids | cells)

    def add(self, table, unit=1, **cells):
        own_id = next(name for name in table.__struct_fields__[1:] if name.endswith("id"))
        self.tables[table].append({"patientunitstayid": unit, own_id: next(self.ids)} | cells)

    def order(self, name, at=30, **cells):
        self.add(rows.EicuMedication, drugname=name, drugorderoffset=at, **cells)

    def write(self):
        self.folder.mkdir(exist_ok=True)
        for table, members in self.tables.items():
            with (self.folder / f"{table.table}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, table.__struct_fields__)
                writer.writeheader()
                writer.writerows(members)

    def convert(self, kind):
        if not self.out.exists():
            self.write()
            convert(self.folder, self.out)
        resources = resources_in(self.out)
        assert_conforms(resources)
        return [each for each in resources if each["resourceType"] == kind]

    def stays(self):
        return [each for each in self.convert("Encounter") if "partOf" not in each]

    def minutes_in(self, stamp):
        start = self.stays()[0]["period"]["start"]
        return (datetime.fromisoformat(stamp) - datetime.fromisoformat(start)) / timedelta(
            minutes=1
        )


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path)


def names(requests):
    return [each["medicationCodeableConcept"].get("text") for each in requests]


def test_offsets_of_two_units_land_on_one_admission(source):
    source.unit(1, unitdischargelocation="Floor")
    source.unit(2, hospitaladmitoffset=-1500, hospitaldischargeoffset=1380, unittype="SICU")
    source.order("Heparin", at=30)
    source.order("Aspirin", at=30, unit=2)
    (stay,) = source.stays()
    assert stay["period"]["start"].endswith("T08:00:00Z")
    assert source.minutes_in(stay["period"]["end"]) == 2880
    assert [place["location"]["display"] for place in stay["location"]] == ["MICU", "Floor", "SICU"]
    orders = source.convert("MedicationRequest")
    assert [source.minutes_in(each["authoredOn"]) for each in orders] == [90, 1530]


def test_a_unit_discharge_does_not_tell_the_outcome_early(source):
    source.unit(unitdischargelocation="Death", hospitaldischargestatus="Expired", age="> 89")
    (stay,), (patient,) = source.stays(), source.convert("Patient")
    assert [place["location"]["display"] for place in stay["location"]] == ["MICU"]
    assert stay["hospitalization"]["dischargeDisposition"]["coding"][0]["code"] == "exp"
    assert (patient["id"], patient["birthDate"]) == ("002-1", "2024-01-01")
    assert patient["deceasedDateTime"] == stay["period"]["end"]


def test_admissions_of_unknown_order_never_share_a_record(source, capsys):
    source.unit(1, stay=10)
    source.unit(2, stay=11)
    source.order("Heparin", unit=1)
    source.order("Aspirin", unit=2)
    assert len(source.stays()) == len(source.convert("MedicationRequest")) == 1
    assert "Left out 1 of 2 admissions" in capsys.readouterr().err


@pytest.mark.parametrize("later", [{"age": "71"}, {"hospitaldischargeyear": 2015}])
def test_age_or_year_puts_admissions_in_order(source, later):
    source.unit(1, stay=10, **later)
    source.unit(2, stay=11)
    first, second = source.stays()
    assert (first["id"], second["id"]) == ("11", "10")
    assert first["period"]["end"] < second["period"]["start"]


def test_an_unnamed_drug_takes_the_ingredient_most_rows_give_its_code(source):
    source.unit()
    for minute, name in enumerate(["TYLENOL 325 MG PO TABS", "acetaminophen", "WARFARIN"], 1):
        source.order(name, at=minute, drughiclseqno=1866)
    source.order("", at=10, drughiclseqno=1866, routeadmin="IV")
    source.order("", at=11, drughiclseqno=7)
    source.order("", at=12)
    *_, borrowed, coded = orders = source.convert("MedicationRequest")
    assert len(orders) == 5
    assert (
        Lexicon().identify((), tuple(names([borrowed])), ("IV",)).code == "acetaminophen|injection"
    )
    assert coded["medicationCodeableConcept"]["coding"][0]["code"] == "7"


def test_cancelled_orders_diluents_and_repeated_rows_are_not_orders(source):
    source.unit()
    source.order("Vancomycin", drugivadmixture="Yes")
    source.order("Vancomycin", drugivadmixture="Yes")
    source.order("Sodium chloride 0.9%", drugivadmixture="Yes")
    source.order("Sodium chloride 0.9%", at=90, drugivadmixture="Yes")
    source.order("Morphine", drugordercancelled="Yes")
    standing = [o for o in source.convert("MedicationRequest") if o["status"] != "cancelled"]
    assert names(standing) == ["Vancomycin", "Sodium chloride 0.9%"]


@pytest.mark.parametrize(
    ("dosage", "frequency", "dose", "repeat"),
    [
        ("40 3", "q 6 hour PRN", (40, "mg"), {"period": 6, "periodUnit": "h"}),
        ("1,000 MG", "2 times daily", (1000, "mg"), {"frequency": 2, "periodUnit": "d"}),
        ("2 Gm", "Once X1", (2, "g"), {"count": 1}),
        ("20 MEQ", "Once daily", (20, "mEq"), {"frequency": 1, "periodUnit": "d"}),
        ("10 5002", "as directed", (None, None), {}),
    ],
)
def test_free_text_doses(source, dosage, frequency, dose, repeat):
    source.unit()
    source.order("Drug", dosage=dosage, frequency=frequency)
    (instruction,) = source.convert("MedicationRequest")[0]["dosageInstruction"]
    amount = instruction.get("doseAndRate", [{}])[0].get("doseQuantity", {})
    assert (amount.get("value"), amount.get("unit")) == dose
    assert repeat.items() <= instruction["timing"]["repeat"].items()


def test_an_offset_of_zero_is_a_missing_one(source):
    source.unit()
    source.order("Heparin", at=0, drugstartoffset=-40, drugstopoffset=0, frequency="Q8H")
    (order,) = source.convert("MedicationRequest")
    bounds = order["dosageInstruction"][0]["timing"]["repeat"]["boundsPeriod"]
    assert (source.minutes_in(order["authoredOn"]), source.minutes_in(bounds["end"])) == (20, 2880)


def test_a_lab_is_known_from_its_last_revision(source):
    source.unit()
    times = {"labresultoffset": 10, "labresultrevisedoffset": 100}
    source.add(
        rows.EicuLab, labname="creatinine", labresult=".5", labmeasurenamesystem="mg/dL", **times
    )
    source.add(rows.EicuLab, labname="troponin - I", labresulttext="<0.02", labresultoffset=20)
    source.add(rows.EicuLab, labname="sodium", labresult=140, labresultoffset=-52_000_000)
    creatinine, troponin = source.convert("Observation")
    assert creatinine["code"]["coding"][0]["code"] == "2160-0"
    assert (creatinine["valueQuantity"]["value"], source.minutes_in(creatinine["issued"])) == (
        0.5,
        160,
    )
    assert troponin["valueQuantity"] == {"value": 0.02, "comparator": "<"}


def test_a_diagnosis_is_known_from_its_first_entry(source):
    source.unit()
    for offset in (500, 65):
        cells = {"diagnosisstring": "heart|failure", "icd9code": "428.0, I50.9"}
        source.add(rows.EicuDiagnosis, diagnosisoffset=offset, **cells)
    (condition,) = source.convert("Condition")
    assert source.minutes_in(condition["recordedDate"]) == 125
    systems = {c["code"]: c["system"].rpartition("/")[2] for c in condition["code"]["coding"]}
    assert (systems["428.0"], systems["I50.9"]) == ("icd-9-cm", "icd-10-cm")


def test_a_bad_cell_is_located_and_nothing_is_left_behind(source):
    source.unit()
    source.order("Heparin")
    source.order("Aspirin", at="soon")
    with pytest.raises(InvalidInput, match=r"medication.csv, line 3: .*drugorderoffset"):
        source.convert("Patient")
    assert not source.out.exists()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_saved_by_a_spreadsheet_reads_the_same(source, separator):
    source.unit()
    source.order("Heparin")
    source.write()
    path = source.folder / "medication.csv"
    header, row = path.read_text().replace(",", separator).splitlines()
    path.write_text(f"\ufeffOrders\n\n{header.upper()}\n\n{row}\n{separator * 3}\n")
    convert(source.folder, source.out)
    assert names(source.convert("MedicationRequest")) == ["Heparin"]


def test_a_decimal_comma_is_never_taken_for_thousands(source):
    source.unit()
    source.add(
        rows.EicuInfusion, infusionoffset=5, drugname="Milrinone (mcg/kg/min)", drugrate="RATE"
    )
    source.write()
    path = source.folder / "infusionDrug.csv"
    path.write_text(path.read_text().replace(",", ";").replace("RATE", "0,125"))
    with pytest.raises(InvalidInput, match="line 2: drugrate seems to have a decimal comma"):
        convert(source.folder, source.out)


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"neither patient\.csv\.gz nor patient\.csv"):
        convert(tmp_path, tmp_path / "out")


def test_part_of_the_open_demo_becomes_valid_fhir(reference_data, source):
    demo = reference_data / "data" / "eicu-demo-2.0.1-part"
    source.folder.mkdir()
    for path in [*demo.glob("*.csv.gz"), demo / "lab-sample" / "lab.csv.gz"]:
        header, *lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        if path.name != "patient.csv.gz":
            lines = lines[:1500]
        else:
            lines = [line for line in lines if zlib.crc32(line.rpartition(b",")[2]) % 3 == 0]
            patients = {line.rpartition(b",")[2].strip().decode() for line in lines}
        (source.folder / path.stem).write_bytes(b"".join([header, *lines]))
    counts = convert(source.folder, source.out)
    assert {each["id"] for each in source.convert("Patient")} == patients
    assert {"MedicationRequest", "Observation", "Condition", "Procedure"} <= counts.keys()
