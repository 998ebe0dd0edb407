"""Importing LightGBM without scikit-learn and pandas, which would take most of the time.

LightGBM's module `compat` imports both if they are installed, for wrappers that are not used here.
They are hidden from a private copy of the package, so a caller's own `import lightgbm` is complete.
"""

import builtins
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import torch  # noqa: F401  It bundles the OpenMP library that LightGBM needs and a system may lack.

PRIVATE_NAME = "_graphmill_lightgbm"


def _import_unless_hidden(name: str, *arguments: Any) -> Any:
    if name.partition(".")[0] in ("sklearn", "pandas"):
        raise ImportError(name)
    return builtins.__import__(name, *arguments)


def _import_lightgbm() -> Any:
    spec = None if "lightgbm" in sys.modules else find_spec("lightgbm")
    if not (spec and spec.origin and Path(spec.origin).with_name("compat.py").exists()):
        return builtins.__import__("lightgbm")
    paths = {f"{PRIVATE_NAME}.compat": "compat.py", PRIVATE_NAME: "__init__.py"}
    for name, file in paths.items():
        private: Any = spec_from_file_location(name, Path(spec.origin).with_name(file))
        module = sys.modules[name] = module_from_spec(private)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_unless_hidden}
        private.loader.exec_module(module)
    return module


lightgbm = _import_lightgbm()
