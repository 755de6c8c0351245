"""The MIMIC-IV tables that are read, each with only the columns used. Cells are text."""

from typing import ClassVar

import msgspec


class MimicRow(msgspec.Struct, array_like=True, gc=False):
    """A row of a MIMIC-IV table. Each subclass names its table and the columns that are read."""

    table: ClassVar[str]
    optional: ClassVar[bool] = False


class PatientRow(MimicRow):
    """A row about one patient."""

    subject_id: str


class StayRow(PatientRow):
    hadm_id: str


class IcuRow(StayRow):
    optional = True
    stay_id: str
    itemid: str
    storetime: str


class MimicPatient(PatientRow):
    table = "hosp/patients"
    gender: str
    anchor_age: str
    anchor_year: str
    dod: str


class MimicAdmission(StayRow):
    table = "hosp/admissions"
    admittime: str
    dischtime: str
    deathtime: str
    admission_type: str
    admission_location: str
    discharge_location: str
    race: str
    hospital_expire_flag: str


class MimicTransfer(StayRow):
    table = "hosp/transfers"
    transfer_id: str
    eventtype: str
    careunit: str
    intime: str
    outtime: str


class MimicService(StayRow):
    table = "hosp/services"
    transfertime: str
    curr_service: str


class MimicPrescription(StayRow):
    table = "hosp/prescriptions"
    pharmacy_id: str
    poe_id: str
    starttime: str
    stoptime: str
    drug_type: str
    drug: str
    formulary_drug_cd: str
    gsn: str
    prod_strength: str
    dose_val_rx: str
    dose_unit_rx: str
    route: str


class MimicPharmacy(PatientRow):
    table = "hosp/pharmacy"
    pharmacy_id: str
    proc_type: str
    status: str
    entertime: str
    frequency: str
    duration: str
    duration_interval: str


class MimicEmar(StayRow):
    table = "hosp/emar"
    optional = True
    emar_id: str
    poe_id: str
    pharmacy_id: str
    charttime: str
    medication: str
    event_txt: str
    storetime: str


class MimicEmarDetail(PatientRow):
    table = "hosp/emar_detail"
    optional = True
    emar_id: str
    dose_given: str
    dose_given_unit: str
    product_description: str
    route: str


class MimicOrder(StayRow):
    table = "hosp/poe"
    poe_id: str
    ordertime: str
    order_type: str
    order_subtype: str
    transaction_type: str
    discontinue_of_poe_id: str


class MimicOrderDetail(PatientRow):
    table = "hosp/poe_detail"
    poe_id: str
    field_name: str
    field_value: str


class MimicLab(StayRow):
    table = "hosp/labevents"
    labevent_id: str
    itemid: str
    charttime: str
    storetime: str
    value: str
    valuenum: str
    valueuom: str
    ref_range_lower: str
    ref_range_upper: str
    flag: str
    comments: str


class MimicCulture(StayRow):
    table = "hosp/microbiologyevents"
    optional = True
    microevent_id: str
    micro_specimen_id: str
    chartdate: str
    charttime: str
    storedate: str
    storetime: str
    test_itemid: str
    test_name: str
    org_name: str


class MimicMeasurement(PatientRow):
    table = "hosp/omr"
    optional = True
    chartdate: str
    seq_num: str
    result_name: str
    result_value: str


class MimicDiagnosis(StayRow):
    table = "hosp/diagnoses_icd"
    icd_code: str
    icd_version: str


class BilledProcedure(MimicDiagnosis):
    table = "hosp/procedures_icd"
    chartdate: str


class IcuProcedure(IcuRow):
    table = "icu/procedureevents"
    starttime: str
    endtime: str
    orderid: str
    ordercategoryname: str
    statusdescription: str


class MimicInput(IcuProcedure):
    table = "icu/inputevents"
    amount: str
    amountuom: str
    rate: str
    rateuom: str
    ordercomponenttypedescription: str
    patientweight: str


class MimicChartEvent(IcuRow):
    table = "icu/chartevents"
    charttime: str
    valuenum: str


class LabItem(MimicRow):
    table = "hosp/d_labitems"
    itemid: str
    label: str
    fluid: str


class IcuItem(MimicRow):
    table = "icu/d_items"
    optional = True
    itemid: str
    label: str


class DiagnosisTitle(MimicRow):
    table = "hosp/d_icd_diagnoses"
    icd_code: str
    icd_version: str
    long_title: str


class ProcedureTitle(DiagnosisTitle):
    table = "hosp/d_icd_procedures"


PATIENT_TABLES: tuple[type[PatientRow], ...] = (
    *(
        MimicPatient,
        MimicAdmission,
        MimicTransfer,
        MimicService,
        MimicPrescription,
        MimicPharmacy,
        MimicEmar,
        MimicEmarDetail,
        MimicOrder,
    ),
    *(
        MimicOrderDetail,
        MimicLab,
        MimicCulture,
        MimicMeasurement,
        MimicDiagnosis,
        BilledProcedure,
        IcuProcedure,
        MimicInput,
    ),
    MimicChartEvent,
)
DICTIONARIES: tuple[type[MimicRow], ...] = (LabItem, IcuItem, DiagnosisTitle, ProcedureTitle)
