"""Digests of the code that a job runs, so that an edit reruns only the jobs that it affects."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from ..settings.registry import PACKAGE

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


@cache
def _modules() -> dict[str, Path]:
    """The file of each module, by its name within the package."""
    files = PACKAGE.rglob("*.py")
    return {".".join(file.relative_to(PACKAGE).with_suffix("").parts): file for file in files}


@cache
def _tree(module: str) -> ast.Module:
    """The module without its docstrings."""
    path = _modules()[module]
    tree = ast.parse(path.read_bytes(), path)
    for node in _statements(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return tree


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all statements within it. Expressions are most of a tree, and are skipped."""
    yield node
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, part, ()):
            yield from _statements(child)


def _imports(module: str) -> Iterator[str]:
    """The package's modules that a module imports, at its top or within a function."""
    package = f"graphmill.{module}".rpartition(".")[0]
    for node in _statements(_tree(module)):
        if isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            names = [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        for root, _, name in (name.partition(".") for name in names):
            if root == "graphmill" and name in _modules():
                yield name


def _files_read(module: str) -> list[Path]:
    """The data files beside a module that match the pattern in its constant `READS`, if any."""
    for node in _tree(module).body:
        match node:
            case ast.Assign(targets=[ast.Name(id="READS")], value=ast.Constant(value=str(pattern))):
                return sorted(_modules()[module].parent.glob(pattern))
    return []


@cache
def _summary(module: str) -> tuple[bytes, frozenset[str]]:
    """A digest of a module without comments, docstrings and layout, and the modules it imports."""
    tree = _tree(module)
    code = ast.dump(tree, annotate_fields=False).encode()
    code += b"".join(path.read_bytes() for path in _files_read(module))
    return hashlib.sha256(code).digest(), frozenset(_imports(module))


def imported_by(*modules: str) -> set[str]:
    """The modules given and all of the package's that they import, however indirectly."""
    reached: set[str] = set()
    waiting = set(modules)
    while waiting:
        module = waiting.pop()
        reached.add(module)
        waiting |= _summary(module)[1] - reached
    return reached


@cache
def code_digest(*modules: str) -> str:
    """Changes when the code that these modules run does, or a file that one of them `READS`."""
    summaries = (_summary(module)[0] for module in sorted(imported_by(*modules)))
    return hashlib.sha256(b"".join(summaries)).hexdigest()[:16]
