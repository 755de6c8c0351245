"""What a running service holds, put there or read back without the browser."""

import sqlite3
from contextlib import closing

from tests.support.charts import bundle


def feed(server, chart):
    server.http.post("/fhir", json=bundle(chart.resources)).raise_for_status()


def ordered(server, patient_id):
    """The codes of the patient's orders, oldest first."""
    page = server.http.get(f"/patients/{patient_id}/timeline", params={"limit": 100_000}).json()
    return [e["code"] for e in page["events"] if e["kind"] in ("medication_order", "order")]


def feedback(server, patient_id):
    """The hook, kind, outcome and reason of each card that has an outcome in the store."""
    [database] = server.folder.rglob("*.db")
    query = (
        "SELECT service, kind, outcome, override_reason FROM cards "
        "WHERE patient_id = ? AND outcome IS NOT NULL ORDER BY outcome_at"
    )
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query, [patient_id]).fetchall()
