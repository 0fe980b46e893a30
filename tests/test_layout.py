"""The package has no import circles, not even inside functions or for type checking."""

import graphlib
from pathlib import Path

import grimp

import hazreg


def test_no_import_circles():
    graph = grimp.build_graph("hazreg", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def test_the_top_of_the_package_is_small():
    assert sum(path.is_file() for path in Path(hazreg.__file__).parent.iterdir()) <= 8
