import json
import shutil
import tempfile

import pytest

from app.errors import InvalidInput
from app.model_card import model_card
from app.models import ModelBundle


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sources(bundle):
    return {name: task.data.simulated for name, task in ModelBundle(bundle).manifest.tasks.items()}


@pytest.fixture
def bundle(wardcast, hospital, tmp_path):
    wardcast("train", hospital, "--out", tmp_path / "bundle")
    return tmp_path / "bundle"


def test_a_task_without_enough_data_is_skipped_with_its_reason(
    wardcast, trainers, hospital, tmp_path
):
    trainers["discharge"].needs = 50
    output = wardcast("train", hospital, "--out", tmp_path)
    assert "discharge: 12 patients, and it needs 50" in output
    assert "Trained on simulated patients" in output
    assert sources(tmp_path) == {"medications": True}
    assert "needs 50" in ModelBundle(tmp_path).why_missing("discharge")


def test_when_nothing_can_be_trained_out_is_left_alone(wardcast, trainers, hospital, bundle):
    before = contents(bundle)
    for trainer in trainers.values():
        trainer.needs = 50
    for out in (bundle, bundle.with_name("new")):
        with pytest.raises(InvalidInput, match="Nothing could be trained"):
            wardcast("train", hospital, "--out", out, "--replace")
    assert contents(bundle.parent) == before
    assert not bundle.with_name("new").exists()


def test_other_tasks_or_other_data_in_out_need_a_decision(
    wardcast, hospital, other_hospital, bundle
):
    before = contents(bundle)
    for arguments in ([hospital, "--tasks", "discharge"], [other_hospital]):
        with pytest.raises(InvalidInput, match=r"medications.*--add"):
            wardcast("train", *arguments, "--out", bundle)
    assert contents(bundle) == before


def test_add_mixes_tasks_of_different_data(wardcast, other_hospital, bundle):
    site = ModelBundle(bundle).manifest.site
    output = wardcast("train", other_hospital, "--out", bundle, "--add", "--tasks", "Discharge,")
    assert "Replaced discharge" in output
    assert "Kept the earlier medications" in output
    assert "keeps its own site profile" in output
    assert sources(bundle) == {"medications": True, "discharge": False}
    assert ModelBundle(bundle).manifest.site == site
    assert "Its keepers" in model_card(ModelBundle(bundle)).credits


def test_add_says_nothing_of_a_profile_that_is_the_same(wardcast, hospital, bundle):
    output = wardcast("train", hospital, "--out", bundle, "--add", "--tasks", "discharge")
    assert "site profile" not in output


def test_replace_discards_tasks_and_keeps_the_users_files(wardcast, other_hospital, bundle):
    (bundle / "notes.txt").write_text("mine")
    wardcast("train", other_hospital, "--out", bundle, "--replace", "--tasks", "discharge")
    assert sources(bundle) == {"discharge": False}
    assert not (bundle / "medications").exists()
    assert (bundle / "notes.txt").read_text() == "mine"


def test_a_model_that_cannot_be_retrained_is_kept(wardcast, trainers, hospital, bundle):
    trainers["discharge"].needs = 50
    assert "Kept the earlier discharge" in wardcast("train", hospital, "--out", bundle)
    assert ModelBundle(bundle).has("discharge")


def test_only_a_model_that_was_fine_tuned_claims_its_parents_data(
    wardcast, trainers, other_hospital, bundle, tmp_path
):
    trainers["medications"].parent, trainers["discharge"].parent = "discharge", None
    output = wardcast("train", other_hospital, "--out", tmp_path / "tuned", "--from", bundle)
    assert "Trained afresh, with nothing taken from --from: discharge" in output
    tasks = ModelBundle(tmp_path / "tuned").manifest.tasks
    assert tasks["medications"].started_from == [ModelBundle(bundle).manifest.site.data]
    assert tasks["discharge"].started_from == []


def test_an_interrupted_run_resumes(wardcast, trainers, hospital, tmp_path, monkeypatch):
    command = ("train", hospital, "--out", tmp_path / "bundle", "--work-dir", tmp_path / "work")
    with monkeypatch.context() as broken:
        broken.setattr(trainers["discharge"], "needs", None)
        with pytest.raises(TypeError):
            wardcast(*command)
    assert "Reading FHIR" not in wardcast(*command)
    first, second = trainers["discharge"].fits
    assert first.checkpoints == second.checkpoints
    assert len(trainers["medications"].fits) == 1
    wardcast(*command, "--seed", 1)
    assert len(trainers["medications"].fits) == 2
    assert (tmp_path / "work").stat().st_mode & 0o077 == 0


def test_no_patient_id_is_left_in_the_bundle_or_a_temporary_folder(
    wardcast, hospital, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    wardcast("train", hospital, "--out", tmp_path / "bundle")
    patients = (hospital / "Patient.ndjson").read_text().splitlines()
    written = b"".join(contents(tmp_path).values())
    assert not any(json.loads(line)["id"].encode() in written for line in patients)
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_outputs_inside_the_export_are_not_read_as_fhir(wardcast, hospital, tmp_path):
    data = shutil.copytree(hospital, tmp_path / "data")
    command = ("train", data, "--out", data / "bundle", "--work-dir", data / "work")
    wardcast(*command)
    assert "Replaced medications: 12 patients" in wardcast(*command)


def test_another_profile_does_not_hide_that_data_is_simulated(wardcast, hospital, tmp_path):
    (tmp_path / "site.toml").write_text('timezone = "Europe/Paris"')
    wardcast("train", hospital, "--out", tmp_path / "bundle", "--site", tmp_path / "site.toml")
    assert ModelBundle(tmp_path / "bundle").stamp().simulated
    assert ModelBundle(tmp_path / "bundle").manifest.site.timezone.key == "Europe/Paris"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tasks", "medication"], "medications, discharge; not medication"),
        (["--add", "--replace"], "either"),
        (["--from", "nowhere"], "not a model bundle"),
        (["--dask", "tcp://127.0.0.1:8786"], "needs a --work-dir"),
    ],
)
def test_bad_options_are_explained(wardcast, hospital, tmp_path, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        wardcast("train", hospital, "--out", tmp_path, *arguments)


def test_a_folder_that_is_no_bundle_is_refused(wardcast, hospital):
    with pytest.raises(InvalidInput, match="is not a bundle"):
        wardcast("train", hospital, "--out", hospital, "--replace")


def test_the_card_has_nine_groups_and_shows_its_blanks(bundle):
    card = model_card(ModelBundle(bundle))
    groups = [group.attributes for group in card.source_attributes]
    assert list(map(len, groups)) == [4, 4, 2, 4, 2, 4, 5, 4, 2]
    attributes = {each.key: each for group in groups for each in group}
    assert "12 simulated patients" in attributes["inclusion"].text
    assert "For demonstration only" in attributes["cautions"].text
    assert attributes["external_validity"].blank
    assert "blank" in attributes["external_validity"].text
    assert card.model_dump(mode="json") == json.loads((bundle / "model-card.json").read_text())


def test_the_sites_answers_fill_the_card_and_outlive_retraining(wardcast, hospital, bundle):
    answers, version = bundle / "site-answers.toml", ModelBundle(bundle).version
    answers.write_text(answers.read_text().replace('funding = ""', 'funding = "Our own budget"'))
    wardcast("train", hospital, "--out", bundle)
    card = model_card(ModelBundle(bundle))
    funding = card.source_attributes[0].attributes[1]
    assert (funding.text, funding.blank, funding.from_site) == ("Our own budget", False, True)
    assert card.version == version
    answers.write_text('fundng = "Our own budget"')
    with pytest.raises(InvalidInput, match="no attribute called fundng"):
        model_card(ModelBundle(bundle))
