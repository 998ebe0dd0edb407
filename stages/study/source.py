"""Reading the package's own source, for a planner that must not import torch or numba.

A task, a model, a sampler or a reader is one file. Its `Settings` class is compiled apart from the
rest of that file, so it may use only what the file imports from `LIGHT_IMPORTS`.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
LIGHT_IMPORTS = (
    "typing",
    "pydantic",
    *(f"graphmill.study.{m}" for m in ("settings", "strict", "tables")),
)


def _path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _tree(module: str) -> ast.Module:
    return ast.parse(_path(module).read_bytes(), _path(module))


def _declares_settings(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and node.name == "Settings"


@cache
def methods(package: str) -> dict[str, str]:
    """The files of a subpackage that declare `Settings`, with their docstrings' first lines."""
    found = {}
    for path in sorted(PACKAGE.joinpath(*package.split(".")).glob("*.py")):
        tree = _tree(f"{package}.{path.stem}")
        if any(map(_declares_settings, tree.body)):
            found[path.stem] = (ast.get_docstring(tree) or "").partition("\n")[0]
    return found


@cache
def settings_class(module: str) -> type[Any]:
    """The `Settings` of a module such as `models.gcn`."""
    body = [
        node
        for node in _tree(module).body
        if _declares_settings(node)
        or (isinstance(node, ast.ImportFrom) and node.module in LIGHT_IMPORTS)
    ]
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(ast.Module(body, []), _path(module), "exec"), namespace)
    return namespace["Settings"]


def _imports(module: str) -> Iterator[str]:
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        for root, _, name in (name.partition(".") for name in names):
            if root == "graphmill" and name and _path(name).is_file():
                yield name


@cache
def _summary(module: str) -> tuple[str, frozenset[str]]:
    """A module's code without comments, docstrings and layout, and the modules that it imports."""
    tree = ast.parse(_path(module).read_bytes())
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node, clean=False) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return ast.dump(tree), frozenset(_imports(module))


def imported_by(*modules: str) -> set[str]:
    """The modules given and all of the package's that they import, however indirectly."""
    reached: set[str] = set()
    waiting = set(modules)
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= _summary(module)[1] - reached
    return reached


@cache
def code_digest(*modules: str) -> str:
    """Changes when the code that these modules run does, or a template named after one of them."""
    digest = hashlib.sha256()
    for module in sorted(imported_by(*modules)):
        digest.update(_summary(module)[0].encode())
        if (template := _path(module).with_suffix(".html")).is_file():
            digest.update(template.read_bytes())
    return digest.hexdigest()[:16]
