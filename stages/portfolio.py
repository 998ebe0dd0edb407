"""Stage: decide from the data which members of `auto` run, and say how long that will take."""

import logging
import math

import numpy as np
import torch

from graphmill.graph.record import Role
from graphmill.graph.view import WHOLE_VIEW
from graphmill.runner import clock
from graphmill.runner.provenance import provenance_of
from graphmill.storage.artifact import write_artifact
from graphmill.storage.graphs import read_graph
from graphmill.storage.splits import read_split
from graphmill.storage.views import read_view
from graphmill.study.allotment import Profile, allot
from graphmill.study.job import Job
from graphmill.study.portfolio import Member
from graphmill.study.schedule import TRAINED_BEFORE_REFIT

GRAPHS_PER_STEP = 64
# What follows the members' training, as a share of it and in seconds.
CLOSING_SHARE = 0.4
CLOSING_SECONDS = 15

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    listed = job.settings["members"]
    members = [(Member(**entry["member"]), entry["settings"]) for entry in listed]

    lanes = min(clock.cores(), len(members))
    limit = job.settings["seconds_per_seed"]
    allotments = allot(members, _profile(job), limit and limit * lanes)

    seconds = [allotment.seconds for allotment in allotments]
    wall = max(sum(seconds) / lanes, *seconds) * (1 + CLOSING_SHARE) + CLOSING_SECONDS
    wall = min(wall, limit / TRAINED_BEFORE_REFIT) if limit else wall
    running = sum(not allotment.skipped for allotment in allotments)
    log.info("auto trains %d models. Expect up to about %s for each seed.", running, _spoken(wall))
    decided = {m.label: one._asdict() for (m, _), one in zip(members, allotments, strict=True)}
    write_artifact(job.output, "portfolio", {}, decided, provenance_of(job))


def _profile(job: Job) -> Profile:
    graph = read_graph(job.inputs["graph"])
    view = read_view({"graph": job.inputs["graph"]}, WHOLE_VIEW)
    split = read_split(job.inputs["split"], 0)
    described = [nodes for nodes in graph.node_types.values() if not nodes.encoding.stand_in]
    examples = int(np.count_nonzero(split.roles == Role.TRAIN))
    device = job.settings["device"]
    return Profile(
        nodes=view.edges.node_count,
        entries=len(view.edges.indices) * (1 + view.edges.directed),
        features=sum(nodes.features.shape[1] for nodes in described),
        nonzeros=int(view.features.size),
        relations=sum(1 + edges.directed for edges in view.relations or [view.edges]),
        examples=examples,
        outputs=len(split.metadata.classes or [None]),
        steps=1 if split.graph_index is None else math.ceil(examples / GRAPHS_PER_STEP),
        gpu=device == "cuda" or (device == "auto" and torch.cuda.is_available()),
    )


def _spoken(seconds: float) -> str:
    if seconds < 100:
        return f"{10 * math.ceil(seconds / 10)} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
