"""Estimating the cost of training, and reducing a network's settings to meet a time budget.

Costs are in seconds of one core of a 2 GHz server, from formulas fitted to measured runs. No clock
is read, so the same data always get the same settings.
"""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ..ranking.evaluation import MAX_VALIDATION_QUERIES
from ..settings.model import ModelSettings
from ..settings.registry import load
from ..storage.artifact import Metadata

# Above this `size`, networks train on sampled batches, and only some members of `auto` run.
LARGE = 8_000_000
# Data with more features than this are wide. Trees read no more than this many.
WIDE = 256
GPU_SPEEDUP = 10
# A network that cannot afford this many epochs gets projected features, and then a smaller width.
TARGET_EPOCHS = 120
PROJECTION = 128
MIN_WIDTH = 32
# A network is skipped if it cannot afford this many epochs or, in a forecast, steps.
MIN_EPOCHS = 40
MIN_STEPS = 60
TOO_SLOW = "it would take too long on this graph"
# Neighbour sampling on a large graph.
SAMPLED_EPOCHS = 8
FANOUT = [15, 8]
BATCH_SIZE = 512


@dataclass(frozen=True)
class Profile:
    """The statistics of a problem that the cost of training depends on."""

    nodes: int
    edges: int  # each counted in both directions
    features: int  # columns of node features; 0 if the tables have none
    nonzeros: int  # of those features, or of their substitutes
    relations: int  # each direction counted as one
    examples: int  # for training
    outputs: int  # per example
    steps: int  # per epoch, with the task's default sampler
    gpu: bool
    ranks: bool = False  # whether the task is to rank items
    block_edges: tuple[int, ...] = ()  # in a forecast, a batch's edges at each hop

    @property
    def size(self) -> int:
        return self.edges + 10 * self.nodes

    @property
    def is_large(self) -> bool:
        return self.size > LARGE


class Allotment(NamedTuple):
    """The settings of a training job with a bound on its cost, or the reason to skip it."""

    settings: Metadata
    seconds: float = 0.0
    skipped: str | None = None


def override(
    settings: Metadata, model: Metadata | None = None, training: Metadata | None = None
) -> Metadata:
    """Return a training job's settings with some keys of the model or of training replaced."""
    return settings | {
        "model": settings["model"] | {"settings": settings["model"]["settings"] | (model or {})},
        "training": settings["training"] | (training or {}),
    }


def allot_network(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """Reduce a network's epochs, width or sampling so that its training fits into `seconds`."""
    if profile.ranks:
        return _allot_ranking(settings, profile, seconds)
    if profile.block_edges:
        return _allot_temporal(settings, profile, seconds)
    if profile.is_large and settings["sampler"]["name"] == "full":
        return _allot_sampled(settings, profile, seconds)
    reductions = [{"width": min(MIN_WIDTH, _model(settings).width)}]
    if profile.nonzeros > PROJECTION * profile.nodes:
        reductions.insert(0, {"projection": PROJECTION})
    target = min(settings["training"]["epochs"], TARGET_EPOCHS)
    for reduction in reductions:
        if seconds < target * _epoch_seconds(settings, profile):
            settings = override(settings, model=reduction)
    return _allot_epochs(settings, _epoch_seconds(settings, profile), seconds)


def _allot_epochs(settings: Metadata, epoch_seconds: float, seconds: float) -> Allotment:
    requested = settings["training"]["epochs"]
    epochs = min(requested, int(seconds / epoch_seconds))
    if epochs < min(requested, MIN_EPOCHS):
        return Allotment(settings, skipped=TOO_SLOW)
    return Allotment(override(settings, training={"epochs": epochs}), epochs * epoch_seconds)


def _allot_ranking(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """In a ranking task, each step passes over the whole graph."""
    model = _model(settings)
    sampler = settings["sampler"]["settings"]
    step = _pass_seconds(model, profile, profile.nodes, profile.edges, 1)
    if model.reads_common_neighbours:
        steps = max(sampler["parts"], profile.examples / sampler["batch_size"])
        pairs = 2 * profile.examples + 20 * min(profile.examples / 10, MAX_VALIDATION_QUERIES)
        epoch = steps * (step + 3e-7 * profile.edges) + 2e-7 * model.width * pairs
    else:
        epoch = settings["training"]["steps"] * (step + 0.04)
    return _allot_epochs(settings, epoch, seconds)


def _allot_temporal(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """In a forecast, epochs are shortened to fit. Each still ends in a full validation."""
    model = _model(settings)
    edges = sum(profile.block_edges[: model.hops()])
    factor = 2.5 if model.aggregation() != "linear" else 1
    layers = model.hops() * 3e-4 * profile.relations + factor * 2e-8 * model.width * edges
    step = 0.01 + 6e-7 * edges + layers / _speedup(profile)
    # Inference takes a third of the time of a training step, on a fifth as many examples.
    validation = step * profile.steps / 15
    epochs = settings["training"]["epochs"]
    while epochs > 1 and epochs * validation > seconds / 3:
        epochs -= 1
    steps = min(profile.steps, int((seconds / epochs - validation) / step))
    if steps < profile.steps and epochs * steps < MIN_STEPS:
        return Allotment(settings, skipped=TOO_SLOW)
    training = {"epochs": epochs} | ({"steps": steps} if steps < profile.steps else {})
    return Allotment(override(settings, training=training), epochs * (steps * step + validation))


def _allot_sampled(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """Switch to neighbour sampling, for a few epochs. Each validates on the whole graph."""
    model = _model(settings)
    rows = [BATCH_SIZE]
    for fanout in (FANOUT + FANOUT[-1:] * model.hops())[: model.hops()]:
        rows.append(min(profile.nodes, rows[-1] * (1 + fanout)))
    # A convolution computes only its destination nodes. An input layer computes all sources too.
    mean_rows = int(fmean(rows if model.input_layer else rows[:-1]))
    gathering = 3e-9 * rows[-1] * profile.nonzeros / profile.nodes
    step = gathering + _pass_seconds(model, profile, mean_rows, rows[-1], 1) / _speedup(profile)
    validation = _epoch_seconds(settings, profile) / 3
    steps = min(max(50, int((seconds / SAMPLED_EPOCHS - validation) / step)), 1000)
    epochs = min(SAMPLED_EPOCHS, settings["training"]["epochs"])
    sampler = load("sampling", "neighbor").Settings(fanout=FANOUT, batch_size=BATCH_SIZE)
    settings = settings | {"sampler": {"name": "neighbor", "settings": sampler.model_dump()}}
    training = {"epochs": epochs, "steps": steps}
    return Allotment(override(settings, training=training), epochs * (steps * step + validation))


def _epoch_seconds(settings: Metadata, profile: Profile) -> float:
    seconds = _pass_seconds(_model(settings), profile, profile.nodes, profile.edges, profile.steps)
    return seconds / _speedup(profile)


def _pass_seconds(
    model: ModelSettings, profile: Profile, nodes: int, edges: int, steps: int
) -> float:
    """Estimate the CPU time to train once on this many nodes and edges, and to validate."""
    layers = model.depth + model.input_layer
    relations = profile.relations if model.separates_edges() else 1
    features = profile.nonzeros / profile.nodes
    features = min(features, model.projection) / 8 if model.projection else features
    node_relations = min(relations, max(1, profile.edges / profile.nodes))
    per_node = 3e-8 * layers * (0.8 + node_relations / 5) + 5e-10 * features * (1 + model.residual)
    per_edge = 8e-10 * model.hops() * (3 if model.aggregation() != "linear" else 1)
    per_step = layers * (0.0027 + 0.0003 * relations)
    return model.width * (nodes * per_node + edges * per_edge) + steps * per_step


def _speedup(profile: Profile) -> int:
    return GPU_SPEEDUP if profile.gpu else 1


def _model(settings: Metadata) -> ModelSettings:
    return load("nn", settings["model"]["name"]).Settings(**settings["model"]["settings"])
