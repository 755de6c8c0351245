from training.modeling.vocabulary import PatientCounts, UsualLabels


def test_one_patients_many_doses_do_not_lift_a_drug_over_the_floor():
    patients = PatientCounts()
    patients.add_patient(["riluzole"] * 40 + ["senna", "heparin", "aspirin"])
    patients.add_patient(["senna", "heparin", "aspirin"])
    patients.add_patient(["senna"])

    assert patients.vocabulary(floor=2) == ["senna", "aspirin", "heparin"]
    assert patients.vocabulary(floor=2, limit=1) == ["senna"]


def test_wording_from_one_record_is_not_used_as_a_name():
    names = UsualLabels(floor=2)
    names.add_patient([("cxr", "Chest film"), ("ct", "CT after her fall at the mill")] * 2)
    names.add_patient([("cxr", "Chest film"), ("ct", "CT head")])

    assert names.of("cxr") == "Chest film"
    assert names.of("ct") is None
