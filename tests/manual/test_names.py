"""A class name means one thing, so that no search, traceback or schema name is ambiguous."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_public_class_name_is_used_twice():
    files = defaultdict(list)
    for path in sorted([*ROOT.glob("app/**/*.py"), *ROOT.glob("training/**/*.py")]):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(path.relative_to(ROOT).as_posix())

    assert {"Chart", "Cohort"} <= files.keys()
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
