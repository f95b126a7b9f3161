import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"\w+", row)}
ENTRY_POINTS = ("__init__", "__main__")
PARTS = sorted({path.stem for path in (ROOT / "imgcomp").iterdir()} - {"models", "__pycache__"})


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "imgcomp" and name[1:])


@pytest.mark.parametrize("part", [part for part in PARTS if part not in ENTRY_POINTS])
def test_imports_point_down_the_table_of_packages(part):
    package = ROOT / "imgcomp" / part
    for path in package.rglob("*.py") if package.is_dir() else [package.with_suffix(".py")]:
        others = set(imported_parts(path)) - {part, "__version__"}
        assert {other for other in others if LEVELS[other] <= LEVELS[part]} == set(), path
