"""Stage: give each labelled node a role, and say which view of the graph training may see."""

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.artifact import nested, origin_of, write_artifact
from graphmill.graph.record import Role
from graphmill.graph.store import read_graph
from graphmill.job import WHOLE_VIEW, Job
from graphmill.study.random_split import RandomSplit
from graphmill.tasks.splits import random_splits


def run(job: Job) -> None:
    graph = read_graph(job.inputs["graph"])
    nodes, edges, split = graph.nodes, graph.edges, job.settings["split"]
    if not nodes.labelled.any():
        raise GraphmillError("The graph has no labels, so there is nothing to learn on its nodes.")
    official = isinstance(split, str)
    roles = nodes.splits[split] if official else random_splits(nodes, RandomSplit(**split))
    roles = roles * nodes.labelled
    # A split that comes with the graph may do without a test.
    for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)[: 2 if official else 3]:
        if not (roles == role).any(axis=1).all():
            raise GraphmillError(
                f"The split {split} leaves no {role.name.lower()} nodes among the "
                f"{nodes.labelled.sum():,} labelled ones. Label more, or ask for smaller parts."
            )

    arrays = {"roles": roles, "targets": nodes.labels}
    for own, (training_view, _) in zip(roles, job.settings["views"], strict=True):
        if training_view != WHOLE_VIEW:
            visible = own < Role.VALIDATION
            kept = visible[edges.indices] & visible[edges.destinations()]
            arrays |= nested(f"views/{training_view}", {"nodes": visible, "edges": kept})
    facts = {
        "name": split if official else "random",
        "classes": nodes.classes,
        "logarithm": nodes.logarithm,
        "separator": nodes.encoding.get("nodes", {}).get("separator") or "|",
        "views": job.settings["views"],
        "sizes": np.bincount(roles[0], minlength=len(Role))[1:].tolist(),
    }
    write_artifact(job.output, "split", arrays, facts, origin_of(job))
