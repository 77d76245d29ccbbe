"""The package's import graph, and which dependencies its entry points load."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import daggerfleet as df

PACKAGE_DIRECTORY = Path(df.__file__).parent


def get_module_name(path):
    parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def list_imported_modules(path, known_modules):
    """Includes imports inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in known_modules else node.module


def test_import_graph_is_acyclic():
    paths = {get_module_name(path): path for path in PACKAGE_DIRECTORY.rglob("*.py")}
    graph = {name: set(list_imported_modules(path, paths)) for name, path in paths.items()}
    assert "daggerfleet.pytorch" in graph["daggerfleet.run"]
    TopologicalSorter(graph).prepare()  # Raises CycleError.


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Error", []),
        ("train", []),
        ("Policy", ["numpy", "onnxruntime"]),
        ("Guard", ["numpy", "onnxruntime"]),
        ("connect", ["grpc", "numpy", "onnxruntime"]),
    ],
)
def test_entry_point_loads_only_what_it_needs(name, expected):
    slow = ["cloudpickle", "grpc", "gymnasium", "h5py", "numpy", "onnxruntime", "ray", "torch"]
    script = f"import sys, daggerfleet as df; df.{name}; print(*filter(sys.modules.get, {slow}))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == expected


def test_every_exported_name_resolves():
    assert [getattr(df, name).__name__ for name in df.__all__] == df.__all__
