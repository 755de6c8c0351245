"""The eICU tables that are read, each with only the columns used.

An offset counts minutes from the start of the row's unit stay. Columns that tell how things
turned out, such as `activeupondischarge`, are not read.
"""

from typing import ClassVar

import msgspec


class EicuRow(msgspec.Struct, kw_only=True, gc=False):
    """A row of an eICU table. Each subclass names its table and the columns that are read."""

    table: ClassVar[str]
    patientunitstayid: int


class UnitStay(EicuRow, kw_only=True):
    table = "patient"
    uniquepid: str
    patienthealthsystemstayid: int
    gender: str = ""
    age: str = ""
    ethnicity: str = ""
    hospitaladmittime24: str
    hospitaladmitoffset: int
    hospitaladmitsource: str = ""
    hospitaldischargeyear: int
    hospitaldischargeoffset: int
    hospitaldischargelocation: str = ""
    hospitaldischargestatus: str = ""
    unittype: str = ""
    unitstaytype: str = ""
    unitdischargeoffset: int
    unitdischargelocation: str = ""
    admissionheight: float | None = None
    admissionweight: float | None = None


class DrugRow(EicuRow, kw_only=True):
    drugname: str = ""
    drughiclseqno: int | None = None


class EicuMedication(DrugRow, kw_only=True):
    table = "medication"
    medicationid: int
    drugorderoffset: int = 0
    drugstartoffset: int = 0
    drugstopoffset: int = 0
    drugivadmixture: str = ""
    drugordercancelled: str = ""
    dosage: str = ""
    routeadmin: str = ""
    frequency: str = ""
    prn: str = ""


class EicuHomeDrug(DrugRow, kw_only=True):
    table = "admissionDrug"
    admissiondrugid: int
    drugenteredoffset: int


class EicuAllergy(DrugRow, kw_only=True):
    table = "allergy"
    allergyid: int
    allergyenteredoffset: int
    allergyname: str = ""


class EicuInfusion(EicuRow, kw_only=True):
    table = "infusionDrug"
    infusiondrugid: int
    infusionoffset: int
    drugname: str = ""
    drugrate: str = ""


class EicuLab(EicuRow, kw_only=True):
    table = "lab"
    labid: int
    labresultoffset: int
    labresultrevisedoffset: int | None = None
    labname: str = ""
    labresult: float | None = None
    labresulttext: str = ""
    labmeasurenamesystem: str = ""


class EicuCulture(EicuRow, kw_only=True):
    table = "microLab"
    microlabid: int
    culturetakenoffset: int
    culturesite: str = ""


class EicuBloodPressure(EicuRow, kw_only=True):
    table = "vitalAperiodic"
    vitalaperiodicid: int
    observationoffset: int
    noninvasivesystolic: float | None = None
    noninvasivediastolic: float | None = None


class EicuDiagnosis(EicuRow, kw_only=True):
    table = "diagnosis"
    diagnosisid: int
    diagnosisoffset: int
    diagnosisstring: str = ""
    icd9code: str = ""


class EicuAdmissionDiagnosis(EicuRow, kw_only=True):
    table = "admissionDx"
    admissiondxid: int
    admitdxenteredoffset: int
    admitdxpath: str = ""
    admitdxname: str = ""


class EicuHistory(EicuRow, kw_only=True):
    table = "pastHistory"
    pasthistoryid: int
    pasthistoryenteredoffset: int
    pasthistorypath: str = ""


class EicuTreatment(EicuRow, kw_only=True):
    table = "treatment"
    treatmentid: int
    treatmentoffset: int
    treatmentstring: str = ""


class EicuCarePlan(EicuRow, kw_only=True):
    table = "carePlanGeneral"
    cplgeneralid: int
    cplitemoffset: int
    cplgroup: str = ""
    cplitemvalue: str = ""


REQUIRED = (UnitStay, EicuMedication)
TABLES: tuple[type[EicuRow], ...] = (
    *REQUIRED,
    *(EicuHomeDrug, EicuAllergy, EicuInfusion, EicuLab, EicuCulture, EicuBloodPressure),
    *(EicuDiagnosis, EicuAdmissionDiagnosis, EicuHistory, EicuTreatment, EicuCarePlan),
)
