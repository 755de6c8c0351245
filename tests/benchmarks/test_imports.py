"""The benchmarks reach into the service and into training, so a rename there can break one."""

from importlib import import_module

import pytest

from tests.support.commands import ROOT

NEED_ANOTHER_PACKAGE = {"locustfile", "on_mlserver", "on_mosec"}
MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "benchmarks").rglob("*.py")
    if path.stem not in {"__init__", *NEED_ANOTHER_PACKAGE}
)


@pytest.mark.parametrize("name", MODULES)
def test_each_module_imports_and_says_what_it_is(name):
    assert import_module(name).__doc__
