"""Imports run one way."""

import ast
from pathlib import Path

import malocate

ROOT = Path(malocate.__file__).parent
#: A module may import from its own part, and from the layers below.
LAYERS = [
    {"_types", "_atomic", "_cores"},
    {"_checks", "_native"},
    {"_runtime"},
    {"data"},
    {"kernels", "files"},
    {"model"},
    {"confidence"},
    {"allocation"},
    {"study", "simulation"},
    {"the public names"},
    {"cli", "sklearn"},
    {"__init__", "__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imported_parts(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            parts = (name.split(".")[0] for name in names if name != "__version__")
            yield from ("the public names" if part in malocate.__all__ else part for part in parts)


def test_no_part_imports_from_its_own_layer_or_above():
    edges = {
        (path.relative_to(ROOT).parts[0].removesuffix(".py"), target)
        for path in ROOT.rglob("*.py")
        for target in imported_parts(path)
    }
    assert len(edges) > 30
    assert not {(a, b) for a, b in edges if LEVELS[b] >= LEVELS[a]}
