"""Stage: divide the time budget of `auto` among its members, and log the expected duration.

Each estimator estimates its own cost from a profile of the data, and adapts its settings.
"""

import logging
import math
from dataclasses import replace

import numpy as np
import torch

from .estimators.cost import Profile
from .graph.record import Role
from .graph.view import WHOLE_VIEW, whole_view
from .ops.cpu.random import key_of
from .runner import clock
from .sampling import temporal
from .sampling.base import SamplerInput
from .sampling.history import History
from .sampling.timed_block import GlobalRowIds
from .settings.registry import load
from .settings.task import capabilities
from .storage.artifact import write_artifact
from .storage.splits import read_split
from .storage.views import read_encoded_graph
from .study.allotment import allot
from .study.job import Job
from .study.job_settings import PortfolioSettings
from .study.schedule import TRAINED_BEFORE_REFIT

# The depth of the deepest network for a forecast.
MAX_HOPS = 3
# The time of the stages after training: a fraction of the training time, plus a constant.
OVERHEAD_FRACTION = 0.4
OVERHEAD_SECONDS = 15

log = logging.getLogger(__name__)


def run(job: Job[PortfolioSettings]) -> None:
    members = [(m.member, m.settings.model_dump(mode="json")) for m in job.settings.members]
    workers = min(clock.cores(), len(members))
    limit = job.settings.seconds_per_seed
    allotments = allot(members, _profile(job), limit and limit * workers)

    seconds = [allotment.seconds for allotment in allotments]
    total = max(sum(seconds) / workers, *seconds) * (1 + OVERHEAD_FRACTION) + OVERHEAD_SECONDS
    n_running = sum(not allotment.skipped for allotment in allotments)
    duration = _format_duration(min(total, limit / TRAINED_BEFORE_REFIT) if limit else total)
    log.info("auto trains %d models. Expect up to about %s for each seed.", n_running, duration)
    by_label = {m.label: a._asdict() for (m, _), a in zip(members, allotments, strict=True)}
    write_artifact(job.output, "portfolio", {}, by_label, job.provenance())


def _profile(job: Job[PortfolioSettings]) -> Profile:
    graph = read_encoded_graph(job.inputs, WHOLE_VIEW)
    view = whole_view(graph)
    split = read_split(job.inputs["split"], 0)
    with_features = [nodes for nodes in graph.node_types.values() if not nodes.encoding.stand_in]
    examples = np.flatnonzero(split.roles == Role.TRAIN)
    batch_size = load("sampling", "minibatch").Settings().batch_size
    device = job.settings.device
    profile = Profile(
        nodes=view.edges.node_count,
        edges=view.edge_count * (1 + view.edges.directed),
        features=sum(nodes.features.shape[1] for nodes in with_features),
        nonzeros=int(view.features.size),
        relations=sum(1 + edges.directed for edges in view.relations or [view.edges]),
        examples=len(examples),
        outputs=len(split.metadata.classes or [None]),
        steps=1 if split.graph_index is None else math.ceil(len(examples) / batch_size),
        # With `cuda`, the training jobs have a GPU even if this job's machine has none.
        gpu=device == "cuda" or (device == "auto" and torch.cuda.is_available()),
        ranks=bool(capabilities(job.settings.task).ranks),
    )
    if not view.database:
        return profile
    # The cost of a forecast's networks is estimated from one sampled batch.
    history = History(view)
    sampler_input = SamplerInput(view.edges, examples, MAX_HOPS, {}, view.features, history=history)
    sampler = temporal.Sampler(temporal.Settings(), sampler_input)
    groups = sampler.groups(key_of(0))
    blocks = sampler.batch(groups[0], key_of(0)).blocks
    return replace(
        profile,
        relations=len(GlobalRowIds(history).relations),
        steps=len(groups),
        block_edges=tuple(block.size for block in reversed(blocks)),
    )


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{10 * math.ceil(seconds / 10)} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
