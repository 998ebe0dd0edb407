"""Digests of the code that a job runs, so that an edit reruns only the jobs that it affects."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from graphmill.settings.registry import PACKAGE


def _path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _tree(module: str) -> ast.Module:
    """The module without its docstrings."""
    tree = ast.parse(_path(module).read_bytes(), _path(module))
    for node in _statements(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node, clean=False) is not None:  # type: ignore[arg-type]
            node.body = node.body[1:] or ast.parse("pass").body  # type: ignore[attr-defined]
    return tree


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all statements within it. Expressions are most of a tree, and are skipped."""
    yield node
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, part, ()):
            yield from _statements(child)


def _imports(statements: list[ast.AST]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        for root, _, name in (name.partition(".") for name in names):
            if root == "graphmill" and name in _modules():
                yield name


@cache
def _modules() -> set[str]:
    return {".".join(p.relative_to(PACKAGE).with_suffix("").parts) for p in PACKAGE.rglob("*.py")}


def _files_read(module: str) -> list[Path]:
    """Those that match the module's `READS`, if it has that constant."""
    for node in _tree(module).body:
        match node:
            case ast.Assign(targets=[ast.Name(id="READS")], value=ast.Constant(value=str(pattern))):
                return sorted(_path(module).parent.glob(pattern))
    return []


@cache
def _summary(module: str) -> tuple[bytes, frozenset[str]]:
    """A digest of a module without comments, docstrings and layout, and the modules it imports."""
    statements = list(_statements(tree := _tree(module)))
    code = ast.dump(tree, annotate_fields=False).encode()
    code += b"".join(path.read_bytes() for path in _files_read(module))
    return hashlib.sha256(code).digest(), frozenset(_imports(statements))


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
    """Changes when the code that these modules run does, or a file that one of them `READS`."""
    summaries = (_summary(module)[0] for module in sorted(imported_by(*modules)))
    return hashlib.sha256(b"".join(summaries)).hexdigest()[:16]
