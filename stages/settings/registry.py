"""Finding a task, model, sampler or reader by name. Each is a module that declares `Settings`."""

import ast
import keyword
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).parent.parent
# The packages of the models, under the names by which runs and saved models know them.
FAMILIES = {"models": "nn", "estimators": "estimators", "classical": "estimators.baselines"}


def module_name(package: str, name: str) -> str:
    """A name that is a keyword, such as the sampler `pass`, has a trailing underscore."""
    return f"{package}.{name}_" if keyword.iskeyword(name) else f"{package}.{name}"


def load(package: str, name: str) -> ModuleType:
    return import_module(f"graphmill.{module_name(package, name)}")


@cache
def available(package: str) -> dict[str, str]:
    """The names in a package, each with the first line of its docstring. None is imported."""
    found = {}
    for path in sorted(PACKAGE.joinpath(*package.split(".")).glob("*.py")):
        tree = ast.parse(path.read_bytes(), path)
        if any(isinstance(node, ast.ClassDef) and node.name == "Settings" for node in tree.body):
            description = ast.get_docstring(tree) or ""
            found[path.stem.removesuffix("_")] = description.partition("\n")[0]
    return found


def model_families() -> dict[str, str]:
    """The family of each model, by its name."""
    return {name: family for family, package in FAMILIES.items() for name in available(package)}
