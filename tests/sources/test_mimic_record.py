import pytest

from tests.fhir.feeding import events_in
from training.sources.mimic_iv import rows


def lab(mimic, **cells):
    times = {"charttime": "2150-03-02 06:00:00", "storetime": "2150-03-02 07:18:00"}
    creatinine = {"labevent_id": "1", "itemid": "50912", "valueuom": "mg/dL"}
    mimic.add(rows.MimicLab, **creatinine | times | cells)


def order(mimic, number, order_type, subtype="", transaction_type="New", **details):
    poe_id = f"1-{number}"
    cells = {"order_type": order_type, "order_subtype": subtype, "ordertime": "2150-03-02 09:00"}
    mimic.add(rows.MimicOrder, poe_id=poe_id, transaction_type=transaction_type, **cells)
    for name, value in details.items():
        mimic.add(rows.MimicOrderDetail, poe_id=poe_id, field_name=name, field_value=value)


def codes(concept):
    return [coding["code"] for coding in concept["coding"]]


def test_a_stay_has_its_units_its_services_and_an_emergency_visit_apart(mimic):
    mimic.admission.update(discharge_location="HOSPICE", admission_type="EU OBSERVATION")
    for number, event, unit, hour in [(1, "ED", "", 8), (3, "transfer", "MICU", 20)]:
        cells = {"eventtype": event, "careunit": unit, "intime": f"2150-03-01 {hour:02}:00"}
        mimic.add(rows.MimicTransfer, transfer_id=number, **cells)
    mimic.add(rows.MimicService, transfertime="2150-03-03 09:00", curr_service="SURG")
    mimic.add(rows.MimicService, transfertime="2150-03-01 11:00", curr_service="MED")
    visit, stay, medicine, surgery = mimic.converted("Encounter")
    assert (visit["class"]["code"], stay["class"]["code"]) == ("EMER", "IMP")
    assert [place["location"]["display"] for place in stay["location"]] == ["MICU"]
    assert codes(stay["hospitalization"]["dischargeDisposition"]) == ["hosp"]
    assert "serviceType" not in stay
    assert medicine["period"] == {"start": "2150-03-01T12:00:00Z", "end": "2150-03-03T09:00:00Z"}
    assert (surgery["serviceType"]["text"], surgery["partOf"]["reference"]) == (
        "Surgery",
        "Encounter/20",
    )


def test_a_result_from_before_admission_belongs_to_the_emergency_visit(mimic):
    mimic.add(rows.MimicTransfer, transfer_id="4", eventtype="ED", intime="2150-03-01 08:00")
    lab(mimic, valuenum="1", charttime="2150-03-01 09:00")
    assert mimic.converted("Observation")[0]["encounter"] == {"reference": "Encounter/ed-4"}


def test_a_death_in_hospital_has_its_time(mimic):
    mimic.admission.update(deathtime="2150-03-05 15:00:00", race="BLACK/CAPE VERDEAN")
    (patient,) = mimic.converted("Patient")
    assert patient["deceasedDateTime"] == "2150-03-05T15:00:00Z"
    assert patient["birthDate"] == "2080-01-01"
    assert patient["extension"][0]["extension"][0]["valueCoding"]["code"] == "2054-5"


def test_a_creatinine_is_known_when_stored_and_has_its_loinc_without_a_map(mimic):
    lab(mimic, valuenum="2.4", ref_range_upper="1.1", flag="abnormal", comments="CALLED DR X")
    (result,) = mimic.converted("Observation")
    assert (result["issued"], codes(result["code"])) == (
        "2150-03-02T07:18:00Z",
        ["2160-0", "50912"],
    )
    assert codes(result["interpretation"][0]) == ["H"]
    assert "DR X" not in str(result)


def test_a_result_never_stored_is_not_known_before_the_day_ends(mimic):
    lab(mimic, valuenum="1", storetime="")
    (result,) = mimic.converted("Observation")
    assert (result["effectiveDateTime"], result.get("issued")) == ("2150-03-02", None)


@pytest.mark.parametrize("cells", [{"value": "<0.2"}, {"comments": "<0.2.  VERIFIED BY REPEAT."}])
def test_a_bound_stays_a_bound(mimic, cells):
    lab(mimic, **cells)
    value = mimic.converted("Observation")[0]["valueQuantity"]
    assert (value["comparator"], value["value"]) == ("<", 0.2)


def test_a_culture_is_one_result_however_many_antibiotics_were_tried(mimic):
    for number in (1, 2):
        cells = {"test_itemid": "9", "org_name": "E. COLI", "storedate": "2150-03-04 00:00:00"}
        mimic.add(rows.MimicCulture, microevent_id=number, chartdate="2150-03-02", **cells)
    (result,) = mimic.converted("Observation")
    assert result["issued"] == "2150-03-04T23:59:59Z"


def test_every_result_that_is_written_is_also_read(mimic):
    lab(mimic, value="MANY")
    lab(mimic, labevent_id="2", itemid="51492", flag="abnormal")
    for number, organism in enumerate(["E. COLI", ""]):
        cells = {"test_itemid": "9", "org_name": organism, "storetime": f"2150-03-04 0{number}:00"}
        mimic.add(rows.MimicCulture, microevent_id=number, chartdate="2150-03-02", **cells)
    events = events_in(mimic.converted("Observation"))
    assert [e.category for e in events] == ["many", "abnormal", "e. coli", "no organism named"]


def test_weights_keep_their_units_and_slips_are_dropped(mimic):
    for number, pounds in enumerate(["154", "15.4"]):
        cells = {"chartdate": "2150-02-01", "result_name": "Weight (Lbs)", "result_value": pounds}
        mimic.add(rows.MimicMeasurement, seq_num=number, **cells)
    for hour in (14, 16):
        cells = {"starttime": f"2150-03-02 {hour}:00", "storetime": f"2150-03-02 {hour}:30"}
        mimic.add(rows.MimicInput, itemid="1", orderid=hour, patientweight="71", **cells)
    clinic, icu = mimic.converted("Observation")
    assert (clinic["valueQuantity"]["value"], clinic["valueQuantity"]["code"]) == (154, "[lb_av]")
    assert (icu["valueQuantity"]["code"], icu["issued"]) == ("kg", "2150-03-02T14:30:00Z")


def test_only_vital_signs_are_taken_from_the_flowsheet(mimic):
    for item, stored in [("220045", "10:40"), ("220045", "10:20"), ("224642", "10:20")]:
        cells = {"charttime": "2150-03-02 10:00", "storetime": f"2150-03-02 {stored}"}
        mimic.add(rows.MimicChartEvent, itemid=item, valuenum="88", **cells)
    (pulse,) = mimic.converted("Observation")
    assert (codes(pulse["code"]), pulse["issued"]) == (["8867-4"], "2150-03-02T10:20:00Z")


@pytest.mark.parametrize(
    ("version", "code", "dotted"),
    [
        ("9", "5849", "584.9"),
        ("9", "E8497", "E849.7"),
        ("10", "E119", "E11.9"),
        ("10", "I10", "I10"),
    ],
)
def test_a_billed_diagnosis_is_dotted_and_undated(mimic, version, code, dotted):
    mimic.add(rows.MimicDiagnosis, icd_code=code, icd_version=version)
    (condition,) = mimic.converted("Condition")
    assert codes(condition["code"]) == [dotted]
    assert "recordedDate" not in condition


def test_billed_dialysis_is_known_only_at_discharge(mimic):
    mimic.add(rows.BilledProcedure, icd_code="3995", icd_version="9", chartdate="2150-03-02")
    (procedure,) = mimic.converted("Procedure")
    assert codes(procedure["code"]) == ["39.95", "302497006"]
    assert procedure["extension"][0]["valueInstant"] == "2150-03-05T15:00:00Z"


def test_orders_are_sorted_into_kinds_and_discontinuations_are_not_orders(mimic):
    order(mimic, 1, "Lab")
    order(mimic, 2, "Radiology", "CT Scan")
    order(mimic, 3, "ADT orders", "Discharge", **{"Discharge When": "Discharge Now"})
    order(mimic, 4, "ADT orders", "Discharge", **{"Discharge Planning": "Finalized"})
    order(mimic, 5, "Radiology", "MRI", transaction_type="D/C")
    order(mimic, 6, "Nutrition", "Diet Order")
    requests = mimic.converted("ServiceRequest")
    assert [codes(each["category"][0]) + codes(each["code"]) for each in requests] == [
        ["108252007", "unnamed-lab"],
        ["363679005", "radiology-ct-scan"],
        ["58000006", "58000006"],
        ["58000006", "discharge-planning"],
    ]
    assert len(mimic.converted("NutritionOrder")) == 1
