"""The preprocessing that a model, a sampler or a task requests."""

import json
from typing import Any, Literal, NamedTuple


class Transform(NamedTuple):
    """A call of `graphmill.transforms.<method>.compute(view, **options)`, run by `stage`.

    It is computed on the training view of the graph.

    per_view: whether it is recomputed on every view that the model is applied to
    carried:  whether it is saved with the model and used for all views, as the weights depend on it
    local:    whether it exchanges its states with the view's halo, and so can run on a subgraph
    exact:    whether it changes no result, so that evaluation on the training view may use it too
    """

    stage: Literal["cluster", "hag", "precompute"]
    method: str
    options: dict[str, Any]
    per_view: bool = False
    carried: bool = False
    local: bool = False
    exact: bool = False

    @property
    def key(self) -> str:
        """The identifier of the transform's output within a view."""
        return f"{self.method} {json.dumps(self.options, sort_keys=True)}"

    def views(self, training: str, evaluation: str) -> list[str]:
        """Return the names of the views on which the transform is computed."""
        return [training, evaluation] if self.per_view else [training]

    def input_name(self, view: str) -> str:
        """Return its name among a job's inputs, which may include several of one method."""
        return f"{view}/{self.key}"
