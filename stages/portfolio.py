"""Stage: divide the time budget of `auto` among its members, and log the expected duration.

Each estimator estimates its own cost from a profile of the data, and adapts its settings.
"""

import logging
import math
from dataclasses import replace

import numpy as np
import torch

from .estimators.cost import WIDE, Allotment, Profile, override
from .estimators.registry import estimator_class
from .graph.record import Role
from .graph.view import WHOLE_VIEW, whole_view
from .ops.cpu.random import key_of
from .sampling import temporal
from .sampling.base import SamplerInput
from .sampling.history import GlobalRowIds, History
from .settings.method import Method
from .settings.registry import load
from .settings.task import capabilities
from .storage.artifact import write_artifact
from .storage.splits import read_encoded_graph, read_split
from .study import clock
from .study.job import Job
from .study.job_settings import PortfolioSettings
from .study.presets import PortfolioMember

# The depth of the deepest network for a forecast.
MAX_HOPS = 3
# The time of the stages after training: a fraction of the training time, plus a constant.
OVERHEAD_FRACTION = 0.4
OVERHEAD_SECONDS = 15
# The budget is BASE_SECONDS up to BASE_SIZE, and then grows as a power of the size.
BASE_SECONDS = 130
BASE_SIZE = 1_200_000
GROWTH_EXPONENT = 0.7

log = logging.getLogger(__name__)


def run(job: Job[PortfolioSettings]) -> None:
    members = [(m.member, m.settings) for m in job.settings.members]
    n_workers = min(clock.cores(), len(members))
    limit = job.settings.seconds_per_seed
    allotments = allot(members, _profile(job), limit and limit * n_workers)

    seconds = [allotment.seconds for allotment in allotments]
    total = max(sum(seconds) / n_workers, *seconds) * (1 + OVERHEAD_FRACTION) + OVERHEAD_SECONDS
    n_running = sum(not allotment.skip_reason for allotment in allotments)
    duration = _format_duration(min(total, limit / clock.TRAINED_BEFORE_REFIT) if limit else total)
    log.info("auto trains %d models. Expect up to about %s for each seed.", n_running, duration)
    by_label = {
        member.label: allotment._asdict() | {"settings": allotment.settings.model_dump(mode="json")}
        for (member, _), allotment in zip(members, allotments, strict=True)
    }
    write_artifact(job.output, "portfolio", {}, by_label, job.provenance())


def _profile(job: Job[PortfolioSettings]) -> Profile:
    graph = read_encoded_graph(job.inputs, WHOLE_VIEW)
    view = whole_view(graph)
    split = read_split(job.inputs["split"], 0)
    featured_types = [nodes for nodes in graph.node_types.values() if not nodes.encoding.stand_in]
    examples = np.flatnonzero(split.roles == Role.TRAIN)
    batch_size = load("sampling", "minibatch").Settings().batch_size
    device = job.settings.device
    profile = Profile(
        n_nodes=view.edges.n_nodes,
        n_edges=view.n_edges * (1 + view.edges.directed),
        n_features=sum(nodes.features.shape[1] for nodes in featured_types),
        n_nonzeros=int(view.features.size),
        n_relations=sum(1 + edges.directed for edges in view.relations or [view.edges]),
        n_examples=len(examples),
        n_outputs=len(split.metadata.classes or [None]),
        n_steps=1 if split.graph_index is None else math.ceil(len(examples) / batch_size),
        # With `cuda`, the training jobs have a GPU even if this job's machine has none.
        has_gpu=device == "cuda" or (device == "auto" and torch.cuda.is_available()),
        is_ranking=bool(capabilities(job.settings.task).ranks),
    )
    if not view.database:
        return profile
    # The cost of a forecast's networks is estimated from one sampled batch.
    history = History(view)
    sampler_input = SamplerInput(view.edges, examples, MAX_HOPS, {}, view.features, history=history)
    sampler = temporal.Sampler(temporal.Settings(), sampler_input)
    seed_batches = sampler.node_batches(key_of(0))
    blocks = sampler.batch(seed_batches[0], key_of(0)).blocks
    return replace(
        profile,
        n_relations=len(GlobalRowIds(history).relations),
        n_steps=len(seed_batches),
        block_edges=tuple(block.n_edges for block in reversed(blocks)),
    )


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{10 * math.ceil(seconds / 10)} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def allot(
    members: list[tuple[PortfolioMember, Method]],
    profile: Profile,
    max_seconds: float | None = None,
) -> list[Allotment]:
    """Fit each member's settings to its part of the budget. Later members get unused time."""
    budget = BASE_SECONDS * max(1, profile.size / BASE_SIZE) ** GROWTH_EXPONENT
    budget = min(budget, max_seconds or budget)
    weight_left = sum(
        member.budget_weight for member, _ in members if not _reason_to_skip(member, profile)
    )
    allotments = []
    for member, settings in members:
        if reason := _reason_to_skip(member, profile):
            allotments.append(Allotment(settings, skip_reason=reason))
            continue
        if profile.is_large:
            settings = override(settings, model=member.large_graph_overrides)
        estimator = estimator_class(settings.model)
        seconds = budget * member.budget_weight / weight_left
        allotments.append(estimator.allot(settings, profile, seconds))
        budget = max(0.0, budget - allotments[-1].seconds)
        weight_left -= member.budget_weight
    return allotments


def _reason_to_skip(member: PortfolioMember, profile: Profile) -> str | None:
    if profile.is_large and member.large_graph_overrides is None:
        return "the graph is large, and other models use the time better"
    requirements = {
        "features": (profile.n_features > 0, "the nodes have no features"),
        "wide": (not 0 < profile.n_features <= WIDE, "it is meant for data with many features"),
        "narrow": (profile.n_features <= WIDE, "it is meant for data with few features"),
    }
    checks = (requirements[need] for need in member.needs)
    return next((reason for is_met, reason in checks if not is_met), None)
