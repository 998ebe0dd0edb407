"""Digests of the code that a job runs, so that an edit reruns only the jobs that it affects.

Parsing the package takes most of a second, so the results are cached beside its bytecode.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from typing import NamedTuple

from ..errors import GraphmillError
from ..io.atomic import replacing
from ..settings.registry import PACKAGE

CACHE_FILE = Path(cache_from_source(__file__)).with_suffix(".json")
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


class ParsedModule(NamedTuple):
    """The cache entry of one module.

    Attributes:
        key: A digest of its source and of this file, under which the other fields are valid.
        digest: A digest of its syntax tree, which ignores comments, docstrings and layout.
        imports: The names within the package that it imports, at its top or in a function.
        reads: Its constant `READS`, a pattern of the data files beside it that it uses.
    """

    key: str
    digest: str
    imports: list[str]
    reads: str | None


@cache
def code_digest(*modules: str) -> str:
    """Return a digest of these modules, all that they import, and the files that they read."""
    cached = dict(_parse_cache())
    digests: dict[str, bytes] = {}
    pending = set(modules)
    while pending:
        module = pending.pop()
        digests[module], imports = _digest_and_imports(module)
        pending |= imports - digests.keys()
    if cached != _parse_cache():
        # The installation may be read-only, or another process may be writing the same file.
        with suppress(OSError, GraphmillError), replacing(CACHE_FILE) as temporary:
            temporary.write_text(json.dumps(_parse_cache()), encoding="utf-8")
    return hashlib.sha256(b"".join(map(digests.__getitem__, sorted(digests)))).hexdigest()[:16]


@cache
def _module_files() -> dict[str, Path]:
    files = PACKAGE.rglob("*.py")
    return {".".join(file.relative_to(PACKAGE).with_suffix("").parts): file for file in files}


@cache
def _parse_cache() -> dict[str, ParsedModule]:
    try:
        stored = json.loads(CACHE_FILE.read_bytes())
        return {module: ParsedModule(*fields) for module, fields in stored.items()}
    except (OSError, ValueError, TypeError):
        return {}


@cache
def _digest_and_imports(module: str) -> tuple[bytes, set[str]]:
    path = _module_files()[module]
    source = path.read_bytes()
    key = hashlib.sha256(source + Path(__file__).read_bytes()).hexdigest()
    parsed = _parse_cache().get(module)
    if parsed is None or parsed.key != key:
        parsed = _parse_cache()[module] = _parse(module, ast.parse(source, path), key)
    data_files = sorted(path.parent.glob(parsed.reads)) if parsed.reads else []
    content = parsed.digest.encode() + b"".join(file.read_bytes() for file in data_files)
    return hashlib.sha256(content).digest(), _module_files().keys() & parsed.imports


def _parse(module: str, tree: ast.Module, key: str) -> ParsedModule:
    package = f"graphmill.{module}".rpartition(".")[0]
    names = []
    reads = None
    for node in _statements(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        match node:
            case ast.ImportFrom():
                origin = resolve_name("." * node.level + (node.module or ""), package)
                names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.Assign(targets=[ast.Name(id="READS")], value=ast.Constant(value=str(pattern))):
                reads = pattern
    imports = [name.removeprefix("graphmill.") for name in names if name.startswith("graphmill.")]
    digest = hashlib.sha256(ast.dump(tree, annotate_fields=False).encode()).hexdigest()
    return ParsedModule(key, digest, imports, reads)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the node and all statements in it. Expressions are most of a tree, and are skipped."""
    yield node
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, part, ()):
            yield from _statements(child)
