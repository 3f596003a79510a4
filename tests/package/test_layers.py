"""The package's parts depend on each other in one direction, and no two classes share a name."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import quickwood

PACKAGE = Path(quickwood.__file__).parent
SOURCES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def test_no_part_depends_on_a_part_that_depends_on_it():
    needs = {}
    for path, source in SOURCES.items():
        part = path.parts[0].removesuffix(".py")
        modules = (node.module for node in ast.walk(source) if isinstance(node, ast.ImportFrom))
        used = {module.split(".")[1] for module in modules if module.startswith("quickwood.")}
        needs.setdefault(part, set()).update(used - {part})
    TopologicalSorter(needs).prepare()  # Raises on a cycle.


def test_no_two_classes_share_a_name():
    nodes = (node for source in SOURCES.values() for node in ast.walk(source))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
