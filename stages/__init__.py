"""Graphmill: compare graph neural networks and their samplers on a graph.

The public interface is the command line, the study file, the output files and the two names in
`__all__`. The modules of this package are internal.
"""

from typing import TYPE_CHECKING, Any

from graphmill.errors import GraphmillError

if TYPE_CHECKING:
    from graphmill.api.save_graph import save_graph

__all__ = ["GraphmillError", "save_graph"]


def __getattr__(name: str) -> Any:
    # On demand, because every job and the planner import this package and need none of that.
    if name == "save_graph":
        from graphmill.api.save_graph import save_graph

        return save_graph
    raise AttributeError(f"module 'graphmill' has no attribute {name!r}")
