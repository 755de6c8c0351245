"""Writes this folder's data with the release's code. README.md says how to run it."""

import json
import lzma
import re
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from app.storage.keys import create_key, revoke_key
from app.storage.scopes import Scope
from tests.support.charts import Chart
from tests.support.servers import new_postgres_database
from tests.support.service import Running
from training.sources.simulator import current_ward

HERE = Path(__file__).parent
NOW = datetime(2026, 3, 10, 15, tzinfo=UTC)
TIMES = [NOW.isoformat(), (NOW - timedelta(hours=20)).isoformat()]
PATIENTS = [f"demo-{number}" for number in range(1, 9)] + ["merged-away"]
# Enough patients for each group of tasks, and the simulator's seed.
TRAINING = {
    "medications,orders,order-sets,associations,discharge": (150, 3),
    "nicu": (190, 4),
    "renal": (800, 5),
}


def probabilities(service, patient_id, at, top_k):
    """Every model's figures for a patient by code, and the drugs that were withheld."""
    query = {"patient_id": patient_id, "at": at, "top_k": top_k}
    found, withheld = {}, set()
    for route, field in (("medications",) * 2, ("orders",) * 2, ("order-sets", "order_sets")):
        answer = service.post(f"/predict/{route}", query)
        withheld |= {f"{route}/{drug['code']}" for drug in answer["withheld"]}
        for item in answer[field] or []:
            found[f"{route}/{item.get('code') or item['id']}"] = item["probability"]
    for route, field in (("dose-risk", "risk"), ("discharge-risk", "within_days")):
        answer = service.get(f"/patients/{patient_id}/{route}", at=at)
        found |= {f"{route}/{name}": value for name, value in (answer[field] or {}).items()}
    return found, withheld


def associations(service):
    answer = service.post("/associations", {"items": ["furosemide|oral"], "top_k": 10})
    return {item["code"]: item["ppv"] for item in answer["associations"]}


def _train(folder):
    wardcast = Path(sys.executable).with_name("wardcast")
    for tasks, (patients, seed) in TRAINING.items():
        data = folder / f"hospital-{seed}"
        for command in (
            ["simulate", data, "--patients", str(patients), "--seed", str(seed)],
            ["train", data, "--out", folder / "bundle", "--add", "--tasks", tasks],
        ):
            subprocess.run([wardcast, *command], check=True)
    return folder / "bundle"


def _use(service):
    """A ward's day: a feed, a merge, a deletion, keys, predictions and an overridden card."""
    database = service.service.database
    for name, scope in (("feed", Scope.INGEST), ("ehr", Scope.PREDICT), ("old", Scope.PREDICT)):
        with patch("secrets.token_urlsafe", return_value=f"simulated-{name}"):
            create_key(database, name, [scope])
    revoke_key(database, "old")
    service.feed(*current_ward(NOW, len(PATIENTS) - 1, seed=1))
    other = Chart("merged-away", admitted=False, admitted_at=NOW - timedelta(hours=30))
    other.patient["link"] = [{"type": "replaced-by", "other": {"reference": "Patient/demo-4"}}]
    other.potassium(5.1)
    mistake = other.creatinine(9.9, id="deleted", meta={"versionId": "1"})
    service.feed(other)
    service.http.delete(f"/fhir/Observation/{mistake['id']}").raise_for_status()
    chart = Chart("demo-2")
    draft = chart.draft("metformin", 1000, "BID")
    card = service.cards(chart.hook("order-sign", [draft], extension={"wardcast.at": TIMES[0]}))[0]
    override = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": TIMES[0]}
    service.post("/cds-services/order-sign/feedback", {"feedback": [override]})
    service.post("/predict/medications", {"patient_id": "demo-1", "at": TIMES[0], "top_k": 3})


def _answers(service):
    by_patient = {
        f"{patient_id} {at}": probabilities(service, patient_id, at, 12)[0]
        for patient_id in PATIENTS
        for at in TIMES
    }
    return {
        "note": "Simulated patients",
        "patients": by_patient,
        "associations": associations(service),
        "version": service.service.engine.bundle.version,
    }


def _fill(url, bundle):
    with closing(Running(database_url=url, model=str(bundle))) as service:
        _use(service)
        with service.service.database.writing() as connection:
            moved = "UPDATE deployments SET started_with = '/models/a', location = '/models/a'"
            connection.exec_driver_sql(moved)


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(folder, bundle):
    with tarfile.open(HERE / "simulated-bundle.tar.xz", "w:xz") as archive:
        archive.add(bundle, ".", filter=_anonymous)
    with new_postgres_database() as url:
        _fill(url, bundle)
        dump = ["pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=500", url]
        sql = subprocess.run(dump, check=True, capture_output=True).stdout
    # Comments and psql's own commands.
    sql = re.sub(rb"(?m)^(--|\\).*\n", b"", sql)
    (HERE / "simulated-postgres.sql.xz").write_bytes(lzma.compress(sql))
    url = f"sqlite:///{folder}/wardcast.db"
    _fill(url, bundle)
    with closing(sqlite3.connect(folder / "wardcast.db")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "copy.db")])
    (HERE / "simulated.db.xz").write_bytes(lzma.compress((folder / "copy.db").read_bytes()))
    with closing(Running(database_url=url, model=str(bundle))) as service:
        (HERE / "probabilities.json").write_text(json.dumps(_answers(service), indent=0) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name), Path(sys.argv[1]) if sys.argv[1:] else _train(Path(name)))
