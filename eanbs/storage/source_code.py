"""Find the code that a module runs, so that a stored result can depend on exactly that code."""

import ast
import importlib.util
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from eanbs.storage.hashing import digest

if TYPE_CHECKING:
    import grimp

PACKAGES = ("eanbs", "eanbs_export")
_parsing = threading.Lock()
"""Some releases of Python 3.11 cannot parse in several threads at once."""


def package_folder(package: str) -> Path:
    return source_file(package).parent


def source_file(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin)


def with_imports(modules: Iterable[str]) -> list[str]:
    """List these modules, and all of our modules that they import."""
    return sorted({name for module in modules for name in (module, *_import_graph().find_upstream_modules(module))})


def imported_files(modules: Iterable[str]) -> list[str]:
    """List the files of `with_imports`, as in `eanbs/model/blocks.py`."""
    paths = (f"{name}.__init__" if _import_graph().find_children(name) else name for name in with_imports(modules))
    return sorted(f"{name.replace('.', '/')}.py" for name in paths)


@cache
def code_hash(*modules: str) -> str:
    """Hash these modules' syntax trees, ignoring comments and docstrings."""
    with _parsing:
        return digest("\n".join(_without_prose(source_file(module).read_bytes()) for module in modules).encode())


@cache
def _import_graph() -> "grimp.ImportGraph":
    import grimp  # Only the pipeline extra brings it.

    return grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)


def _without_prose(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.dump(tree)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
