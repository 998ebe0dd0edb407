"""Graphmill: compare graph neural networks and their samplers on a graph.

The public interface is the command line, the study file, the output files and the names in
`__all__`. The modules of this package are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .collector import collector_paused
from .errors import GraphmillError

if TYPE_CHECKING:
    from .api.fit import fit
    from .api.model import Model, load
    from .api.save_graph import save_graph

__all__ = ["GraphmillError", "Model", "fit", "load", "save_graph"]

_MODULES = {"Model": "model", "fit": "fit", "load": "model", "save_graph": "save_graph"}


def __getattr__(name: str) -> Any:
    # The API is imported lazily, because jobs and the planner do not need it.
    if name not in _MODULES:
        raise AttributeError(f"module 'graphmill' has no attribute {name!r}")
    with collector_paused():
        globals()[name] = value = getattr(import_module(f"graphmill.api.{_MODULES[name]}"), name)
    return value
