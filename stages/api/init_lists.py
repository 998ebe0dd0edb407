"""`graphmill init --task`: a study for new links or for recommendations, from a table of edges."""

from pathlib import Path
from typing import Any

from ..data.assembly import assemble
from ..errors import GraphmillError, unknown
from ..ranking.metrics import LINK_METRICS, PAIR_METRICS, USER_METRICS
from ..schema.interactions import propose_interactions
from .init import KEYS, ProposedStudy, check_arguments, rendered

LIST_KEYS = KEYS - {"label", "label_kind", "separator", "logarithm", "split", "missing", "relation"}
LIST_KEYS |= {"time", "show", "liked"}
METRICS = {"link": (*LINK_METRICS, *PAIR_METRICS), "recommend": USER_METRICS}


def propose_list_study(
    nodes: str | Path | None,
    edges: str | Path,
    *,
    task: str,
    folder: str | Path = ".",
    name: str | None = None,
    metric: str | None = None,
    time_limit: float | None = None,
    **keys: Any,
) -> ProposedStudy:
    """As `propose_study`. The node table is optional, and describes either end of the edges."""
    given = {key: value for key, value in keys.items() if value not in (None, {}, [])}
    if task not in METRICS:
        raise GraphmillError(
            f"--task: {unknown('task', task, METRICS)} For any other, give --label."
        )
    if extra := given.keys() - LIST_KEYS:
        raise GraphmillError(f"With --task: {unknown('argument', min(extra), LIST_KEYS)}")
    if not nodes and (idle := given.keys() & {"id", "features", "kinds", "feature_file", "show"}):
        raise GraphmillError(f"`{min(idle)}` is about a node table. Give one before the edges.")
    if task == "recommend" and (idle := given.keys() & {"directed", "same_type"}):
        raise GraphmillError(f"`{min(idle)}` goes with --task link only.")
    if "liked" in given and (task == "link" or given["liked"] <= 0):
        raise GraphmillError("--liked is a rating above 0, and goes with --task recommend only.")
    if metric and metric not in METRICS[task]:
        raise GraphmillError(f"--metric: {unknown('metric', metric, METRICS[task])}")
    for path in filter(None, [nodes, edges, given.get("feature_file")]):
        if not Path(path).exists():
            raise GraphmillError(f"There is no file {path}.")
    check_arguments(name, time_limit)

    node_file = None if nodes is None else str(nodes)
    found = propose_interactions(str(edges), node_file, task == "recommend", given)
    if found.liked and not found.edges.settings.weight:
        raise GraphmillError("--liked is a rating. Name the column of ratings with --weight.")
    # The whole graph is built, so that any fault in the tables shows now and not during the run.
    graph = assemble([found.nodes] if found.nodes else [], [found.edges])
    file, table = found.edges
    choices = {
        "found": found,
        "graph": graph,
        "edges": file,
        "nodes": found.nodes and found.nodes.settings,
        "rows": len(table),
        "unused": [
            c for c in table.named if c not in (file.source, file.target, *file.further_columns)
        ],
        "task": task,
        "metric": metric or METRICS[task][0],
        "metrics": METRICS[task],
        "time_limit": time_limit,
    }
    templates = "list-study.yaml.jinja", "list-summary.txt.jinja"
    return rendered(
        templates, choices, folder, name, "links" if task == "link" else "recommendations"
    )
