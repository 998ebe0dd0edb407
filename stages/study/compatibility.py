"""Which model suits which sampler, task and graph.

Models and samplers only declare what they are, in their settings. Every rule is here. Each function
returns the reason why a combination cannot run, or None if it can.
"""

from ..settings.model import Aggregation, EstimatorSettings, ModelSettings
from ..settings.sampler import (
    AggregatingSettings,
    LearnedSettings,
    RewiringSettings,
    SamplerSettings,
    SharingSettings,
)
from ..settings.training import Training
from .problem import Problem

# A kind of sampler, the aggregations that it cannot train, and why not.
UNSUITED: list[tuple[type[SamplerSettings], set[Aggregation], str]] = [
    (
        RewiringSettings,
        {"edgewise", "subgraph"},
        "it replaces the graph's edges, and the model reads those themselves",
    ),
    (
        LearnedSettings,
        {"ordered"},
        "it learns from each neighbour's own message, and an LSTM has none",
    ),
    (
        LearnedSettings,
        {"typed"},
        "it learns from one kind of message, and the model has one for each type",
    ),
    (
        LearnedSettings,
        {"edgewise", "subgraph"},
        "it learns from one message per node, and the model's differ by the receiver",
    ),
    (
        SharingSettings,
        {"attention"},
        "a HAG shares sums, and attention gives each node its own coefficients",
    ),
    (
        SharingSettings,
        {"typed"},
        "a HAG shares one sum per node, and the model reads each type apart",
    ),
    (
        SharingSettings,
        {"edgewise", "subgraph"},
        "a HAG shares messages, and the model's differ by the receiver",
    ),
]


def incompatibility(
    problem: Problem, model: EstimatorSettings, sampler: SamplerSettings, training: Training
) -> str | None:
    """Why a model and a sampler cannot run on a problem."""
    if reason := model_with_task(model, problem.task_name):
        return reason
    if isinstance(model, ModelSettings) and (reason := _with_time(problem, model, sampler)):
        return reason
    if model.combines and getattr(problem.task, "query", None) == "latest":
        return "it needs the task's `query: history`"
    if sampler.hides_links and problem.task_name != "link":
        return "the sampler is for the task link"
    weighted = getattr(problem.options, "weighted", problem.entry.weighted)
    if weighted and not sampler.takes_weights:
        return "the sampler needs a graph without edge weights"
    if problem.protocol.split_kind == "graphs" and not sampler.keeps_graphs_whole:
        return "the sampler cuts graphs apart, and a readout needs them whole"
    if training.workers > 1 and not sampler.divisible:
        return "workers need a sampler whose batches are many and independent"
    return model_with_sampler(model, sampler) if isinstance(model, ModelSettings) else None


def _with_time(problem: Problem, model: ModelSettings, sampler: SamplerSettings) -> str | None:
    """In a forecast, nothing may be computed from the whole graph or shared among examples."""
    if not problem.is_forecast:
        return "the sampler is for the task forecast" if sampler.follows_time else None
    if not sampler.follows_time:
        return "the sampler would show an example what came after it"
    if not model.plain_inputs() or model.transforms() or model.unit_features:
        return "the model's inputs are made from the whole graph, and not as of an example's time"
    if model.normalisation == "pair":
        return "PairNorm would let an example hear the later ones of its batch"
    if model.aggregation() in ("ordered", "typed", "subgraph"):
        return "the model reads a node's number or its subgraph, which later rows would change"
    return None


def model_with_task(model: EstimatorSettings, task: str) -> str | None:
    """Why a model cannot serve a task."""
    if isinstance(model, ModelSettings):
        if model.readout != "sum" and task not in ("graph", "separate"):
            return "only the tasks graph and separate have a readout"
        if model.decoder == "mlp" and task not in ("link", "edge"):
            return "only the tasks link and edge have a decoder"
        if (model.labels or model.correct_and_smooth) and task != "node":
            return "only the task node has labels on the nodes"
        if model.spectral and task in ("graph", "separate"):
            return "a place in one graph of a collection says nothing of another"
    elif task == "link" and model.ignores_edges() and not model.trivial:
        return "it finds the candidates for a link along the edges"
    if model.tasks and task not in model.tasks:
        return f"the model is for the task {' or '.join(model.tasks)}"
    return None


def model_with_sampler(model: ModelSettings, sampler: SamplerSettings) -> str | None:
    """Why a sampler cannot train a network."""
    for kind, aggregations, reason in UNSUITED:
        if isinstance(sampler, kind) and model.aggregation() in aggregations:
            return reason
    if model.reads_common_neighbours and not sampler.hides_links:
        return "the model would find each training link among its own inputs"
    if sampler.hides_links and (model.separates_edges() or model.transforms() or not model.hops()):
        return (
            "the sampler hides links only from a model that passes messages along the plain edges"
        )
    if sampler.follows_time:
        return None
    prepared = any(t.stage != "cluster" for t in sampler.transforms(model).values())
    if (model.direction != "along" or model.separates_edges()) and (
        prepared or isinstance(sampler, LearnedSettings)
    ):
        return "the sampler knows neither the edges' relations nor their reverse"
    if isinstance(sampler, AggregatingSettings | SharingSettings) and not model.hops():
        return "the model aggregates nothing while it trains"
    if sampler.needs_self_loops() and not model.self_loops():
        return "the model has no self loops to enhance"
    return None
