import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.errors import InvalidInput, NotFound
from app.storage.keys import create_key, list_keys
from app.storage.schema import open_database
from app.storage.scopes import Scope
from app.storage.tokens import forget_expired_tokens, spend_token
from tests.production.calls import admit, feed, risk
from tests.support.charts import Chart


@pytest.fixture
def wardcast(sqlite_url):
    def run(*arguments):
        env = {"WARDCAST_DATABASE_URL": sqlite_url}
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_key_works_from_creation_to_revocation(start_service, wardcast, chart, tmp_path):
    running = start_service()
    admit(running.http, chart)
    printed = wardcast("keys", "create", "ehr", "--scope", "predict", "--scope", "ingest")
    (key,) = printed.splitlines()
    assert risk(running.http, chart, Authorization=f"Bearer {key}").status_code == 200
    assert "ehr\tingest,predict" in wardcast("keys", "list")
    assert key not in repr(list_keys(running.service.database))

    wardcast("keys", "revoke", "ehr")
    assert risk(running.http, chart, Authorization=f"Bearer {key}").status_code == 401
    assert wardcast("keys", "list").endswith("revoked\n")
    with pytest.raises(NotFound):
        wardcast("keys", "revoke", "ehr")
    assert wardcast("keys", "create", "ehr", "--scope", "predict") != printed


def test_each_scope_opens_only_its_routes(start_service, chart):
    running = start_service()
    admit(http := running.http, chart)
    for scope, allowed in ((Scope.INGEST, "write"), (Scope.PREDICT, "ask")):
        http.headers.update(running.key(scope))
        responses = {
            "write": feed(http, chart.patient),
            "ask": risk(http, chart),
            "erase": http.delete(f"/patients/{chart.id}"),
            "audit": http.get("/admin/audit"),
            "swap": http.post("/admin/model"),
            "roll back": http.post("/admin/model/rollback"),
        }
        statuses = {name: response.status_code for name, response in responses.items()}
        assert statuses == dict.fromkeys(responses, 403) | {allowed: 200}
    del http.headers["Authorization"]
    paths = "/metrics", "/model", "/health/ready", "/health/live"
    assert [http.get(path).status_code for path in paths] == [401, 401, 200, 200]


def test_one_name_gets_one_key_however_many_ask_at_once(database_url, cleanup):
    database = cleanup(open_database(database_url))
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(create_key, database, "ehr", [Scope.ADMIN]) for _ in range(8)]
    assert sum(isinstance(each.exception(), InvalidInput) for each in attempts) == 7
    assert len(list_keys(database)) == 1


@pytest.mark.parametrize("name", ["", " ehr", "a\nb", "a\tb", "x" * 65])
def test_name_that_would_garble_a_listing_is_refused(wardcast, name):
    with pytest.raises(InvalidInput, match="name"):
        wardcast("keys", "create", name, "--scope", "admin")


def test_token_is_spent_once_and_kept_past_its_expiry(database_url, cleanup):
    database = cleanup(open_database(database_url))
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: spend_token(database, "t", 1000), range(8))) == 1
    forget_expired_tokens(database, now=1300)
    assert not spend_token(database, "t", 1000)
    forget_expired_tokens(database, now=10_000)
    assert spend_token(database, "t", 1000)


def test_search_finds_a_patient_under_merged_ids(start_service, database_url):
    running = start_service(database_url=database_url)
    kept, merged, other = Chart(), Chart(), Chart()
    running.feed(kept, merged, other)
    answers = [risk(running.http, chart).json() for chart in (merged, other, kept)]
    link = {"type": "replaced-by", "other": {"reference": f"Patient/{kept.id}"}}
    running.feed(merged.patient | {"link": [link]})

    first, last = running.get("/admin/audit", patient_id=kept.id)["entries"]
    assert [first["answer"], last["answer"]] == answers[::2]
    assert (first["caller"], first["model_version"]) == ("key-0", answers[0]["model"]["version"])
    (search,) = running.get("/admin/audit", patient_id=kept.id)["entries"][2:]
    assert (search["action"], search["answer"]) == ("admin/audit", {"entries": 2})
    assert running.get("/admin/audit", until="2020-01-01T00:00:00Z")["entries"] == []
    assert len(running.get("/admin/audit", since="2020-01-01T00:00:00Z")["entries"]) == 6


def test_paging_ends_although_each_page_is_audited(start_service, chart):
    running = start_service()
    running.feed(chart)
    asked = [risk(running.http, chart).json()["prediction_id"] for _ in range(3)]
    pages = [running.get("/admin/audit", limit=1)]
    for _ in range(2):
        pages.append(running.get("/admin/audit", limit=1, cursor=pages[-1]["next_cursor"]))
    assert [page["entries"][0]["prediction_id"] for page in pages] == asked
    assert pages[-1]["next_cursor"] is None
    assert running.http.get("/admin/audit", params={"cursor": "x"}).status_code == 422


def test_export_is_private_and_overwrites_nothing(start_service, wardcast, chart, tmp_path):
    running = start_service()
    running.feed(chart, other := Chart())
    answer, _ = (risk(running.http, each).json() for each in (chart, other))
    wardcast("audit", "--patient", chart.id, "--out", out := tmp_path / "audit.ndjson")
    assert json.loads(out.read_text())["answer"] == answer
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    with pytest.raises(FileExistsError):
        wardcast("audit", "--out", out)
    assert len(wardcast("audit", "--since", "2020-01-01").splitlines()) == 2
    assert wardcast("audit", "--until", "2020-01-01T08:00:00+02:00") == ""
