import pytest

from app.errors import InvalidInput
from app.site import Site
from app.site.profile import SiteProfile
from app.terminology.drugs import Lexicon
from app.terminology.drugs.codes import NDC, RXNORM
from app.timeline.coding import Coding

# Apart from metformin's, these identifiers are invented.
CONCEPTS = [
    ("6809", "IN", "metFORMIN"),
    ("9001", "IN", "(+)-zorblex"),
    ("9002", "IN", "naproxen choline"),
    ("9003", "PIN", "metformin hydrochloride"),
    ("9010", "SCDC", "metformin hydrochloride 500 MG"),
    ("9011", "SCDC", "(+)-zorblex 5 MG"),
    ("9020", "SCD", "metformin hydrochloride 500 MG Oral Tablet"),
    ("9021", "SCD", "metformin hydrochloride 500 MG / (+)-zorblex 5 MG Topical Gel"),
    ("9030", "SBD", "metformin hydrochloride 500 MG Oral Tablet [Brand]"),
    ("9031", "BN", "Brand"),
    ("9040", "DF", "Oral Tablet"),
    ("9041", "DF", "Topical Gel"),
]
RELATIONS = [
    ("9003", "form_of", "6809", "has_form"),
    ("9010", "has_ingredient", "6809", "ingredient_of"),
    ("9011", "has_ingredient", "9001", "ingredient_of"),
    ("9020", "consists_of", "9010", "constitutes"),
    ("9021", "consists_of", "9010", "constitutes"),
    ("9021", "consists_of", "9011", "constitutes"),
    ("9030", "tradename_of", "9020", "has_tradename"),
    ("9030", "has_ingredient", "9031", "ingredient_of"),
    ("9031", "tradename_of", "6809", "has_tradename"),
    ("9031", "tradename_of", "9001", "has_tradename"),
    ("9020", "has_dose_form", "9040", "dose_form_of"),
    ("9030", "has_dose_form", "9040", "dose_form_of"),
    ("9021", "has_dose_form", "9041", "dose_form_of"),
]


@pytest.fixture
def release(tmp_path):
    (tmp_path / "RXNCONSO.RRF").write_text(
        "".join(
            f"{rxcui}|ENG||||||1|1|{rxcui}||RXNORM|{kind}|{rxcui}|{name}||N|4096|\n"
            for rxcui, kind, name in CONCEPTS
        )
    )
    (tmp_path / "RXNREL.RRF").write_text(
        "".join(
            f"{target}||CUI|RO|{subject}||CUI|{relation}|1||RXNORM|||||4096|\n"
            f"{subject}||CUI|RO|{target}||CUI|{inverse}|2||RXNORM|||||4096|\n"
            for subject, relation, target, inverse in RELATIONS
        )
    )
    (tmp_path / "RXNSAT.RRF").write_text(
        "9030|||1|AUI|9030|||NDC|RXNORM|01234056708|N|4096|\n"
        "9021|||2|AUI|x|||NDC|MTHSPL|4321-8765-09|N|4096|\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    ("system", "code", "expected"),
    [
        (RXNORM, "9020", "metformin|oral"),
        (RXNORM, "9030", "metformin|oral"),
        (RXNORM, "9003", "metformin|oral"),
        (RXNORM, "9002", "naproxen|oral"),
        (RXNORM, "9021", "( plus )-zorblex+metformin|topical"),
        (NDC, "01234056708", "metformin|oral"),
        (NDC, "1234-0567-08", "metformin|oral"),
        (NDC, "01234-567-08", "metformin|oral"),
        (NDC, "01234-0567-8", "metformin|oral"),
        (NDC, "04321876509", "( plus )-zorblex+metformin|topical"),
    ],
)
def test_a_bare_code_resolves_with_its_dose_form(release, system, code, expected):
    lexicon = Lexicon(rxnorm=release)
    drug = lexicon.identify((Coding(system, code),), ())
    assert (drug.code, drug.resolved) == (expected, True)
    assert lexicon.describe(drug.code) == drug


def test_an_ingredient_with_no_class_never_passes_as_screened(release):
    lexicon, outsider = Lexicon(rxnorm=release), (Coding(RXNORM, "9001"),)
    drug = lexicon.identify(outsider, ())
    assert (drug.rxcuis, drug.recognised) == (("9001",), False)
    assert lexicon.identify((Coding(RXNORM, "9030"),), ()).recognised
    assert lexicon.allergens(outsider, ()).incomplete
    assert not lexicon.allergens((Coding(RXNORM, "9030"),), ()).incomplete


def test_a_release_changes_only_its_own_lexicon(release):
    assert Lexicon(rxnorm=release).knows("( plus )-zorblex")
    assert not Lexicon().knows("( plus )-zorblex")


def test_the_sites_fingerprint_follows_the_release(release):
    profile = SiteProfile(maps={"rxnorm": release})
    before = Site(profile).fingerprint
    (release / "RXNSAT.RRF").write_text("")
    assert Site(profile).fingerprint != before


def test_a_broken_release_is_refused(release):
    (release / "RXNSAT.RRF").write_text("\n9030|NDC\n")
    with pytest.raises(InvalidInput, match=r"RXNSAT\.RRF, line 2: expected 13 columns"):
        Lexicon(rxnorm=release)
    (release / "RXNREL.RRF").unlink()
    with pytest.raises(InvalidInput, match=r"RXNREL\.RRF cannot be read"):
        Lexicon(rxnorm=release)
