"""Find the code that a module runs, so that a stored result can depend on exactly that code."""

import ast
import importlib.util
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import grimp

from eanbs.hashing import digest

PACKAGES = ("eanbs", "eanbs_export")


def package_folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def imported_files(modules: Iterable[str]) -> list[str]:
    """List the files of these modules and of all our modules that they import, as in `eanbs/model/blocks.py`."""
    graph = _import_graph()
    names = {name for module in modules for name in (module, *graph.find_upstream_modules(module))}
    return sorted(f"{name.replace('.', '/')}{'/__init__' if graph.find_children(name) else ''}.py" for name in names)


def code_hash(modules: Iterable[str]) -> str:
    """Hash what these modules and their imports do. A change in a comment or a docstring leaves the hash alone."""
    sources = []
    for file in imported_files(modules):
        package, _, inside = file.partition("/")
        sources.append(_without_prose((package_folder(package) / inside).read_bytes()))
    return digest("\n".join(sources).encode())


@cache
def _import_graph() -> grimp.ImportGraph:
    return grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)


def _without_prose(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.dump(tree)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
