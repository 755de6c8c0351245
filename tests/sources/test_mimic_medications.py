import pytest

from training.sources.mimic_iv import rows


def prescribe(mimic, drug, pharmacy_id="5", **cells):
    defaults = {"poe_id": "1-1", "drug_type": "MAIN", "starttime": "2150-03-02 10:00:00"}
    mimic.add(rows.MimicPrescription, drug=drug, pharmacy_id=pharmacy_id, **defaults | cells)


def scan(mimic, event, at="2150-03-02 10:05:00", **cells):
    mimic.add(rows.MimicEmar, emar_id="1-9", event_txt=event, charttime=at, **cells)


def infuse(mimic, item, label, role="Main order parameter", **cells):
    defaults = {"orderid": "7", "ordercategoryname": "01-Drips", "starttime": "2150-03-02 10:00:00"}
    mimic.add(rows.IcuItem, itemid=item, label=label)
    mimic.add(rows.MimicInput, itemid=item, ordercomponenttypedescription=role, **defaults | cells)


def names(resources):
    return [each["medicationCodeableConcept"]["text"] for each in resources]


@pytest.mark.parametrize(
    ("ordered", "entered"), [("02 08:00", "02 08:10"), ("04 17:00", "02 08:00")]
)
def test_an_order_is_placed_at_the_earlier_of_its_two_entries(mimic, ordered, entered):
    prescribe(mimic, "Furosemide")
    mimic.add(
        rows.MimicOrder, poe_id="1-1", ordertime=f"2150-03-{ordered}", order_type="Medications"
    )
    mimic.add(rows.MimicPharmacy, pharmacy_id="5", entertime=f"2150-03-{entered}", frequency="BID")
    (order,) = mimic.converted("MedicationRequest")
    assert order["authoredOn"] == "2150-03-02T08:00:00Z"
    assert order["dosageInstruction"][0]["timing"]["repeat"]["frequency"] == 2


def test_a_diluent_is_no_order_but_a_fluid_alone_is(mimic):
    prescribe(mimic, "Vancomycin")
    prescribe(mimic, "5% Dextrose", drug_type="BASE")
    prescribe(mimic, "Lactated Ringers", pharmacy_id="6", drug_type="BASE")
    assert names(mimic.converted("MedicationRequest")) == ["Vancomycin", "Lactated Ringers"]


def test_an_order_stopped_before_its_start_was_still_placed(mimic):
    prescribe(mimic, "Warfarin", stoptime="2150-03-02 08:00:00")
    mimic.add(rows.MimicPharmacy, pharmacy_id="5", entertime="2150-03-02 08:20:00")
    (order,) = mimic.converted("MedicationRequest")
    bounds = order["dosageInstruction"][0]["timing"]["repeat"]["boundsPeriod"]
    assert order["status"] == "stopped"
    assert bounds["start"] == bounds["end"] == "2150-03-02T08:20:00Z"


@pytest.mark.parametrize(("ended", "stop"), [("14:40", "14:40"), ("19:05", "14:00")])
def test_a_stop_rounded_down_is_dated_by_the_order_that_caused_it(mimic, ended, stop):
    prescribe(mimic, "Warfarin", stoptime="2150-03-02 14:00:00")
    ending = {"ordertime": f"2150-03-02 {ended}", "order_type": "Medications"}
    mimic.add(rows.MimicOrder, poe_id="1-2", discontinue_of_poe_id="1-1", **ending)
    (order,) = mimic.converted("MedicationRequest")
    bounds = order["dosageInstruction"][0]["timing"]["repeat"]["boundsPeriod"]
    assert bounds["end"] == f"2150-03-02T{stop}:00Z"


def test_an_order_with_no_time_at_all_is_left_out(mimic):
    prescribe(mimic, "Senna", starttime="")
    assert mimic.converted("MedicationRequest") == []


def test_insulin_is_named_by_the_product_ordered(mimic):
    prescribe(mimic, "Insulin", gsn="047780", formulary_drug_cd="GLAR")
    (order,) = mimic.converted("MedicationRequest")
    assert order["medicationCodeableConcept"]["coding"][0]["display"] == "Insulin glargine"


def test_a_dose_is_the_sum_of_its_scans_and_known_when_charted(mimic):
    prescribe(mimic, "Acetaminophen", route="PO")
    scan(mimic, "Administered", pharmacy_id="5", storetime="2150-03-02 11:30:00")
    for _ in range(2):
        mimic.add(rows.MimicEmarDetail, emar_id="1-9", dose_given="325", dose_given_unit="mg")
    (dose,) = mimic.converted("MedicationAdministration")
    assert (dose["dosage"]["dose"]["value"], dose["dosage"]["route"]["text"]) == (650, "PO")
    assert dose["extension"][0]["valueInstant"] == "2150-03-02T11:30:00Z"


@pytest.mark.parametrize(
    ("event", "statuses"),
    [
        ("Delayed Administered", ["completed"]),
        ("Removed Existing / Applied New", ["completed"]),
        ("Not Given per Sliding Scale", ["not-done"]),
        ("Not Flushed", ["not-done"]),
        ("Hold Dose", ["not-done"]),
        ("Confirmed", []),
        ("Stopped", []),
        ("", []),
    ],
)
def test_only_a_dose_that_was_given_counts(mimic, event, statuses):
    scan(mimic, event, medication="Heparin")
    assert [each["status"] for each in mimic.converted("MedicationAdministration")] == statuses


def test_an_insulin_dose_is_not_guessed_from_an_order_for_two_kinds(mimic):
    prescribe(mimic, "Insulin", gsn="047780", formulary_drug_cd="GLAR")
    prescribe(mimic, "Insulin", pharmacy_id="6", gsn="027413", formulary_drug_cd="LISP")
    scan(mimic, "Administered", medication="Insulin", poe_id="1-1")
    (dose,) = mimic.converted("MedicationAdministration")
    assert dose["medicationCodeableConcept"] == {"text": "Insulin"}


def test_an_infusion_has_its_rate_and_neither_its_carrier_nor_its_final_amount(mimic):
    infuse(mimic, "1", "Norepinephrine", rate="0.1", rateuom="mcg/kg/min", amount="7")
    infuse(mimic, "2", "NaCl 0.9%", role="Mixed solution")
    infuse(mimic, "3", "Piggyback", orderid="8")
    (dose,) = mimic.converted("MedicationAdministration")
    assert names([dose]) == ["Norepinephrine"]
    assert dose["dosage"].keys() == {"route", "rateQuantity"}


@pytest.mark.parametrize(("scanned", "doses"), [("2150-03-02 10:20", 1), ("2150-03-04 10:00", 2)])
def test_a_flowsheet_dose_is_not_counted_again_where_emar_was_kept(mimic, scanned, doses):
    infuse(mimic, "1", "Vancomycin", amount="1", amountuom="dose")
    scan(mimic, "Administered", at=scanned, medication="Vancomycin")
    assert len(mimic.converted("MedicationAdministration")) == doses
