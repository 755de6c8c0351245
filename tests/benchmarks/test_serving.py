import json
import shutil
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import pytest

from benchmarks.serving import calls
from benchmarks.serving.agreement import require_same_ranking
from benchmarks.serving.calls import WrongAnswer
from benchmarks.serving.day import ACTIVITIES, hospital_day
from benchmarks.serving.histories import many_stays, one_long_stay
from benchmarks.tables import Target
from tests.support.commands import ROOT

NOW = datetime(2026, 3, 2, 15, tzinfo=UTC)


def ranking(**probabilities):
    drugs = [{"code": code, "probability": value} for code, value in probabilities.items()]
    return {"patient_id": "p", "medications": drugs, "withheld": []}


def run(tool, folder, *arguments):
    if sys.platform != "linux" or not all(map(shutil.which, ["redis-server", "wrk"])):
        pytest.skip("The benchmarks need Linux, redis-server and wrk")
    command = [sys.executable, "-m", f"benchmarks.serving.{tool}", "--folder", folder, *arguments]
    command += ["--patients", "8", "--seconds", "0.1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("shape", [many_stays, one_long_stay])
def test_a_history_has_the_size_asked_for_and_one_patient(shape):
    record = shape("someone", 700, NOW, seed=1)
    assert len({(each["resourceType"], each["id"]) for each in record}) == 700
    owners = {(each.get("subject") or each.get("patient", {})).get("reference") for each in record}
    assert owners == {"Patient/someone", None}
    assert "demo-" not in json.dumps(record)


def test_the_day_keeps_its_shares():
    day = Counter(name for name, _ in hospital_day(["a", "b"], 2000, seed=1))
    assert day == {activity.name: activity.share for activity in ACTIVITIES}


def test_no_write_is_a_repeat():
    call = calls.feed(calls.result("a"))
    assert json.loads(call.filled())["id"] != json.loads(call.filled())["id"]


@pytest.mark.parametrize(("status", "content"), [(503, b"{}"), (200, b'{"medications": null}')])
def test_a_failed_or_empty_answer_stops_the_run(status, content):
    with pytest.raises(WrongAnswer):
        calls.medications("a").check(status, content)


def test_rankings_may_differ_only_by_a_tie_at_the_cut():
    require_same_ranking(ranking(a=0.5, b=0.2), ranking(a=0.5, c=0.2), "two")
    for other in (ranking(a=0.4, b=0.2), ranking(c=0.5, b=0.2), ranking(a=0.5)):
        with pytest.raises(WrongAnswer):
            require_same_ranking(ranking(a=0.5, b=0.2), other, "two")


def test_a_target_is_judged_in_its_own_direction():
    assert Target(3).judge(2.0) == "2.00 (met)"
    assert Target(3, at_least=True).judge(2.0) == "2.00 (**missed**)"


def test_the_routes_tool_runs(tmp_path):
    assert "| hook order-select | at most 4 times |" in run("routes", tmp_path, "tasks")


@pytest.mark.slow
def test_the_other_sections_run(tmp_path):
    sections = ["routes", "commands", "history", "census", "footprint", "latency-sqlite"]
    output = run("routes", tmp_path, *sections)
    assert output.count("\n### ") == 8


@pytest.mark.slow
def test_the_replaying_peer_agrees_with_the_service(tmp_path):
    assert "| at least 20 times |" in run("peers", tmp_path, "replay", "--rounds", "1")
