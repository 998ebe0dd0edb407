"""Finding a task, model, sampler or reader by name. Each is a module that declares `Settings`."""

import ast
import keyword
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).parent.parent
# The package of each model family, by its stored name: `models` are the neural networks,
# `classical` the baselines, and `estimators` the rest, such as boosted trees.
FAMILIES = {"models": "nn", "estimators": "estimators", "classical": "estimators.baselines"}


def module_name(package: str, name: str) -> str:
    """Return a module's dotted name. A Python keyword, such as `pass`, gets an underscore."""
    return f"{package}.{name}_" if keyword.iskeyword(name) else f"{package}.{name}"


def load(package: str, name: str) -> ModuleType:
    return import_module(f"graphmill.{module_name(package, name)}")


@cache
def list_modules(package: str, class_name: str = "Settings") -> dict[str, str]:
    """List the modules of a package that define a class, without importing them.

    Returns each module's name with the first line of its docstring. In `class_name`, {} stands
    for the module's capitalised name.
    """
    modules = {}
    for path in sorted(PACKAGE.joinpath(*package.split(".")).glob("*.py")):
        source = path.read_text(encoding="utf-8")
        if re.search(rf"^class {re.escape(class_name.format(path.stem.title()))}\b", source, re.M):
            description = ast.get_docstring(ast.parse(source, path)) or ""
            modules[path.stem.removesuffix("_")] = description.partition("\n")[0]
    return modules


def model_families() -> dict[str, str]:
    """Map each model's name to its family."""
    return {name: family for family, package in FAMILIES.items() for name in list_modules(package)}
