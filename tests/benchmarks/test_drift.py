"""The benchmarks reach into the service and into training, so a rename there can break one."""

import re
import runpy
import subprocess
import sys

import pytest

from tests.support.commands import ROOT

DOCUMENTED = sorted(
    {
        command
        for page in (ROOT / "docs").rglob("*.md")
        for command in re.findall(r"python -m (benchmarks[\w.]*\w)", page.read_text("utf-8"))
    }
)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize("command", DOCUMENTED)
def test_each_benchmark_that_the_docs_name_starts(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [command, "--help"])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_module(command, run_name="__main__")
    assert stopped.value.code == 0
    assert capsys.readouterr().out.startswith("usage:")


@pytest.mark.slow
def test_the_benchmarks_use_only_names_and_arguments_that_exist():
    """An import would not show a renamed field, and some need a package that is not installed."""
    untyped = ["--ignore-missing-imports", "--disable-error-code", "import-untyped"]
    command = [sys.executable, "-m", "mypy", "-p", "benchmarks", *untyped]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "source files" in output
    assert not re.findall(r".*\[(?:attr-defined|call-arg|arg-type|name-defined)\]", output)
