from contextlib import closing

import pytest

from app.site import Site
from app.site.profile import read_profile
from tests.orders.hospital import without_catalogue
from tests.support.service import Running
from training.bundling import train_bundle
from training.dataset.extraction import extract
from training.options import Options
from training.sources.simulator import simulate
from training.tasks.orders import fitting


@pytest.fixture(scope="package", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "MOST_EPOCHS", 3)
        patch.setattr(fitting, "ENSEMBLE", 2)
        yield


@pytest.fixture(scope="package")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    simulate(folder / "fhir", patients=150, seed=3)
    site = Site(read_profile(folder / "fhir" / "site.toml"))
    return extract(folder / "fhir", site, folder / "dataset")


@pytest.fixture(scope="package")
def patients(hospital):
    """Those trained on, and those held out."""
    return hospital.split(0.2, seed=0)


@pytest.fixture(scope="package")
def trained(patients, tmp_path_factory):
    tasks = ["orders", "order-sets", "associations"]
    return train_bundle(patients[0], tmp_path_factory.mktemp("trained"), tasks, Options())


@pytest.fixture(scope="package")
def discovered(patients, tmp_path_factory):
    """Only order sets, from a site with no catalogue."""
    cohort = without_catalogue(patients[0])
    return train_bundle(cohort, tmp_path_factory.mktemp("discovered"), ["order-sets"], Options())


@pytest.fixture(scope="package")
def ward(trained, tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('ward')}/wardcast.db"
    with closing(Running(model=str(trained.folder), database_url=url)) as running:
        yield running
