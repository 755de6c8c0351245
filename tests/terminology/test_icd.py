import pytest

from app.terminology.icd import icd_category


@pytest.mark.parametrize(
    ("code", "category", "cut"),
    [
        ("icd10:I5023", "icd10:I50", "icd10:I50"),
        ("icd10:E119", "icd10:E11", "icd10:E11"),
        ("icd9:4280", "icd9:428", "icd9:428"),
        ("icd9:E8497", "icd9:E849", "icd9:E84"),
    ],
)
def test_only_an_icd_9_external_cause_has_a_longer_category(code, category, cut):
    assert icd_category(code) == category
    assert icd_category(code, cut_e_codes=True) == cut
