import json
import socket
import subprocess
import sys

import pytest

from benchmarks.servers.processes import LOOPBACK, eventually
from tests.production.calls import admit, feed, log_of, risk
from tests.support.charts import Chart

MARK = "zq7"
_LEAKY_LIBRARY = f"""
import asyncio, logging, threading, warnings
from app.logs import configure_logs

def fail(*_):
    raise KeyError("{MARK}")

class Dying:
    __del__ = fail

async def forget_a_failure():
    asyncio.get_running_loop().call_soon(fail, "{MARK}")
    await asyncio.sleep(0)

configure_logs()
logging.getLogger("library").error("GET /Patient/{MARK}")
logging.getLogger("library").error("GET %s", "{MARK}")
warnings.warn("unexpected value {MARK}")
asyncio.run(forget_a_failure())
Dying()
threading.Thread(target=fail).start()
"""


def test_what_libraries_and_python_print_is_json_without_values():
    command = [sys.executable, "-c", _LEAKY_LIBRARY]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert MARK not in log
    errors = [json.loads(line).get("error") for line in log.splitlines()]
    assert errors == [None] * 3 + ["KeyError"] * 3


@pytest.mark.slow
def test_no_path_logs_patient_data_or_a_credential(
    serve, postgres, database_name, postgres_url, redis
):
    redis.client.config_set("requirepass", MARK)
    replica = serve(
        database_url=postgres_url.replace("wardcast@", f"wardcast:{MARK}@"),
        redis_url=redis.url.replace("//", f"//:{MARK}@"),
    )
    http, chart = replica.http, Chart(MARK)
    chart.order(f"{MARK} tablets")
    admit(http, chart)
    authorization = {"access_token": MARK, "token_type": "Bearer", "expires_in": 60}
    hook = chart.hook(user=f"Practitioner/{MARK}", fhirServer=f"{http.base_url}/{MARK}")
    hook["fhirAuthorization"] = authorization | {"scope": "user/*.read", "subject": MARK}
    responses = [
        http.post("/cds-services/patient-view", json=hook),
        http.post("/fhir", content=f'{{"{MARK}'),
        http.get(f"/patients/{MARK}/dose-risk", params={"at": MARK}),
        feed(http, chart.patient | {"birthDate": MARK}),
        risk(http, chart, Authorization=f"Bearer wc_{MARK}"),
        http.post("/cds-services/order-sign", headers={"Authorization": f"Bearer {MARK}.a.b"}),
        http.get(f"/{MARK}", headers={"X-Request-ID": MARK}),
        risk(http, Chart(f"{MARK}-unknown")),
    ]
    for sent in (f"{MARK} /{MARK}\r\n\r\n", f"GET /{MARK} HTTP/1.1\r\nUpgrade {MARK}\r\n\r\n"):
        with socket.create_connection((LOOPBACK, replica.port)) as line:
            line.sendall(sent.encode())
            line.recv(1)
    # PostgreSQL's message for this failure quotes the whole row.
    postgres.run("ALTER TABLE audit ADD CHECK (id < 0) NOT VALID", database_name)
    responses.append(risk(http, chart))
    exposition = http.get("/metrics").text
    redis.kill()
    postgres.kill()
    responses += [risk(http, chart), feed(http, chart.patient)]
    eventually(
        lambda: log_of(replica, "maintenance_delayed") and log_of(replica, "redis_unreachable")
    )
    replica.stop()

    statuses = [200, 400, 422, 422, 401, 401, 404, 404, 500, 503, 503]
    assert [response.status_code for response in responses] == statuses
    logged = {line["request_id"]: line["status"] for line in log_of(replica, "request")}
    assert [logged[response.headers["x-request-id"]] for response in responses] == statuses
    for text in (replica.log.read_text(), exposition, *(r.text for r in responses[-3:])):
        assert MARK not in text
        assert replica.key not in text
