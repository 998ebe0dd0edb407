"""How a model, a sampler or a task asks for preprocessing."""

import json
from typing import Any, Literal, NamedTuple


class Transform(NamedTuple):
    """A call of `graphmill.transforms.<method>.compute(view, **options)`, made by `stage`.

    It is computed on the training view.

    per_view: whether it is computed again on every view that the model is applied to
    carried:  whether it is saved with the model and serves all views, as the weights depend on it
    reach:    the number of hops on which a node's output depends, where that is bounded
    exact:    whether it changes no result, so that evaluation on the training view may use it too
    """

    stage: Literal["cluster", "hag", "precompute"]
    method: str
    options: dict[str, Any]
    per_view: bool = False
    carried: bool = False
    reach: int | None = None
    exact: bool = False

    @property
    def key(self) -> str:
        """What identifies its output for a view."""
        return f"{self.method} {json.dumps(self.options, sort_keys=True)}"

    def views(self, training: str, evaluation: str) -> list[str]:
        """Which of a split's two views it is made for."""
        return [training, evaluation] if self.per_view else [training]

    def input_name(self, view: str) -> str:
        """Its name among a job's inputs, which may hold several of one method."""
        return f"{view}/{self.key}"
