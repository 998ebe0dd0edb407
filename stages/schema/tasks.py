"""What each task needs of a node table and an edge table, and its defaults in a new study.

This is apart from `graphmill.tasks`, so that `graphmill init` need not import torch.
"""

from typing import Any, Literal, NamedTuple

from ..settings.task import LINK_METRICS, PAIR_METRICS, USER_METRICS


class TaskInputs(NamedTuple):
    """The inputs of one task.

    rows:       the table whose rows the task is about, and which holds any label
    label:      whether a label is required, optional or refused
    options:    the task-specific options that it accepts
    target:     the data set's default name if there is no label
    models:     the study's `models`
    settings:   the study's settings of the task
    metrics:    its metrics, with the default first, if they do not depend on a label
    bipartite:  whether the sources and targets are always users and items
    forecast:   whether each example may see only earlier rows
    """

    rows: Literal["nodes", "edges", "graphs"]
    label: Literal["required", "optional", "refused"]
    options: tuple[str, ...] = ()
    target: str = ""
    models: str | list[str] = "auto"
    settings: dict[str, Any] = {}
    metrics: tuple[str, ...] = ()
    bipartite: bool = False
    forecast: bool = False


ONE_TYPE = ("directed", "same_type")
OF_NODES = (*ONE_TYPE, "relation", "inductive", "folds", "edge_features")
OF_EDGES = (*ONE_TYPE, "time", "edge_features", "refit")
OF_GRAPHS = (*ONE_TYPE, "graph", "edge_features")
TASKS = {
    "node": TaskInputs("nodes", "required", (*OF_NODES, "refit")),
    "embed": TaskInputs("nodes", "optional", OF_NODES, "embeddings", ["sage", "dgi"]),
    "edge": TaskInputs("edges", "required", OF_EDGES),
    "forecast": TaskInputs("edges", "required", OF_EDGES, forecast=True),
    "link": TaskInputs(
        "edges",
        "refused",
        (*ONE_TYPE, "time", "show"),
        "links",
        settings={"k": 10},
        metrics=(*LINK_METRICS, *PAIR_METRICS),
    ),
    "recommend": TaskInputs(
        "edges",
        "refused",
        ("time", "show", "liked"),
        "recommendations",
        settings={"k": 10, "query": "history"},
        metrics=USER_METRICS,
        bipartite=True,
    ),
    "graph": TaskInputs("graphs", "required", (*OF_GRAPHS, "folds", "refit")),
    "separate": TaskInputs(
        "graphs", "refused", OF_GRAPHS, "graphs", ["wl", "gin"], metrics=("unique",)
    ),
}
TASK_OPTIONS = {option for task in TASKS.values() for option in task.options}
