"""Installed outside the checkout, in a new environment."""

import json
import sys
import zipfile

import pytest

from benchmarks.servers.wardcast import Wardcast
from tests.support.commands import ROOT, running_demo, shell

pytestmark = pytest.mark.slow

INSTALL = f"pip install --quiet --no-compile -c {ROOT}/constraints.txt"


def new_environment(folder):
    shell(f"{sys.executable} -m venv environment", folder)
    return folder / "environment/bin"


def assert_the_demo_works(folder, bin_folder):
    with running_demo(folder, bin_folder) as (demo, curl):
        assert len(json.loads(shell(curl, folder))["medications"]) == 3
        assert [demo.http.get(path).status_code for path in ("/", "/docs")] == [200, 200]


def test_the_wheel_serves_without_torch_and_trains_with_the_extra(tmp_path):
    bin_folder = new_environment(tmp_path)
    shell(f"pip wheel --quiet --no-deps --wheel-dir dist {ROOT}", tmp_path, bin_folder)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        starter = [f for f in archive.infolist() if f.filename.startswith("model_store/starter/")]
    assert 0 < sum(file.file_size for file in starter) < 15_000_000

    shell(f"{INSTALL} {wheel}", tmp_path, bin_folder)
    assert "torch" not in shell("pip freeze", tmp_path, bin_folder)
    assert_the_demo_works(tmp_path, bin_folder)
    shell("wardcast simulate hospital --patients 60 --seed 3", tmp_path, bin_folder)
    train = "wardcast train hospital --out model --tasks medications,discharge"
    assert 'pip install ".[train]"' in shell(train, tmp_path, bin_folder, succeeds=False)

    shell(f"{INSTALL} '{wheel}[train]'", tmp_path, bin_folder)
    shell(f"{train} && wardcast load hospital", tmp_path, bin_folder)
    key = shell("wardcast keys create test --scope predict", tmp_path, bin_folder).strip()
    settings = {"model": tmp_path / "model", "database_url": f"sqlite:///{tmp_path}/wardcast.db"}
    service = Wardcast(tmp_path, "serve", program=bin_folder / "wardcast", **settings)
    with service.started():
        http = service.http
        http.headers["Authorization"] = f"Bearer {key}"
        at = http.get("/patients/sim-1/timeline").json()["stay"]["admitted_at"]
        answer = http.post("/predict/medications", json={"patient_id": "sim-1", "at": at}).json()
    assert (len(answer["medications"]), answer["model"]["simulated"]) == (10, True)


def test_the_last_commit_installs_from_a_git_url(tmp_path):
    bin_folder = new_environment(tmp_path)
    shell(f"{INSTALL} git+file://{ROOT}", tmp_path, bin_folder)
    assert_the_demo_works(tmp_path, bin_folder)
