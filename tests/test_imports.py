"""Imports point down the table of packages in docs/architecture.md, and never in a circle."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## ")[1]
ROWS = re.findall(r"^\| (`.*?) \|", PACKAGES, re.M)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"\w+", row)}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "imgcomp").rglob("*.py")
}
ENTRY_POINTS = ("imgcomp", "imgcomp.__main__")


def imports_of(module):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            package = getattr(node, "module", alias.name)
            name = f"{package}.{alias.name}" if f"{package}.{alias.name}" in MODULES else package
            if name in MODULES and name not in ENTRY_POINTS:
                yield name


GRAPH = {module: set(imports_of(module)) for module in MODULES.keys() - ENTRY_POINTS}


def test_imports_point_down_the_table_of_packages():
    pairs = {(one.split(".")[1], other.split(".")[1]) for one in GRAPH for other in GRAPH[one]}
    assert {
        pair for pair in pairs if pair[0] != pair[1] and LEVELS[pair[0]] >= LEVELS[pair[1]]
    } == set()
    assert LEVELS.keys() == {module.split(".")[1] for module in GRAPH}


def test_no_imports_go_in_a_circle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


@pytest.mark.parametrize(("words", "library"), [("encode --help", "numpy"), ("info", "numba")])
def test_quick_commands_leave_slow_libraries_alone(words, library):
    arguments = [*words.split(), str(ROOT / "tests/golden")]
    command = [sys.executable, "-X", "importtime", "-m", "imgcomp", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imported.split() and library not in imported.split()


def test_named_tuples_differ_in_name_or_fields():
    """Numba's quick dispatch knows one by those alone, so twins would take its slow path."""
    kinds = [
        (node.name, *(field.target.id for field in node.body if isinstance(field, ast.AnnAssign)))
        for path in MODULES.values()
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and "NamedTuple" in map(ast.unparse, node.bases)
    ]
    assert len(set(kinds)) == len(kinds) > 0
