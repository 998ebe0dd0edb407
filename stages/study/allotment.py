"""Which members of `auto` run, with which sampler and for how long, from the data's size and kind.

Work is counted in the seconds of one core of a 2 GHz server, by formulas fitted to measured runs.
No clock is read, so the same data always get the same plan.
"""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ..ranking.questions import MOST_VALIDATED
from ..settings.model import ModelSettings
from ..settings.registry import load
from ..storage.artifact import Metadata
from .portfolio import Member

# The work for a graph of up to this size. It grows a little more slowly than a larger graph does.
SECONDS = 130
SIZE = 1_200_000
GROWTH = 0.7
# From this size, networks train on sampled batches and only some members run.
LARGE = 8_000_000
GPU_SPEED_UP = 10
WIDE = 256

FEWEST_EPOCHS = 40
# A network that could not have this many epochs is made cheaper first.
ENOUGH_EPOCHS = 120
PROJECTION = 128
NARROWEST = 32
SAMPLED_EPOCHS = 8
FANOUT = [15, 8]
BATCH = 512
USUAL_ROUNDS = 150
FEWEST_EXAMPLES = 10_000
HISTORY_COLUMNS = 600
# A network of a forecast that could not take this many steps is skipped.
FEWEST_STEPS = 60


@dataclass(frozen=True)
class Profile:
    """What the rules know of a problem.

    features:  columns of the node features; 0 where something stands in for them
    nonzeros:  of those features, or of what stands in
    relations: kinds of neighbour, with each direction as one
    examples:  for training
    outputs:   per example
    steps:     in an epoch, with the task's own sampler
    lists:     whether the task makes lists
    reach:     in a forecast, the entries of a step's block at each hop from the examples
    """

    nodes: int
    entries: int
    features: int
    nonzeros: int
    relations: int
    examples: int
    outputs: int
    steps: int
    gpu: bool
    lists: bool = False
    reach: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return self.entries + 10 * self.nodes

    def lacks(self, need: str) -> str | None:
        """Why the data do not meet a member's need."""
        met, reason = {
            "features": (self.features > 0, "the nodes have no features"),
            "wide": (not 0 < self.features <= WIDE, "it is for many features, and there are few"),
            "narrow": (self.features <= WIDE, "it is for few features, and there are many"),
        }[need]
        return None if met else reason


class Allotment(NamedTuple):
    """A member's `settings` for its job and the most `seconds` of work, or why it is skipped."""

    settings: Metadata
    seconds: float = 0.0
    skipped: str | None = None


def allot(
    members: list[tuple[Member, Metadata]], profile: Profile, most_seconds: float | None = None
) -> list[Allotment]:
    """For each member with its job's settings. What one does not use goes to the next."""
    budget = SECONDS * max(1, profile.size / SIZE) ** GROWTH
    budget = min(budget, most_seconds or budget)
    reasons = [_unsuited(member, profile) for member, _ in members]
    shares = sum(m.share for (m, _), reason in zip(members, reasons, strict=True) if not reason)
    allotments = []
    for (member, settings), reason in zip(members, reasons, strict=True):
        if reason:
            allotments.append(Allotment(settings, skipped=reason))
            continue
        if profile.size > LARGE:
            settings = _changed(settings, model=member.large or {})
        if profile.lists:
            allotment = _for_lists(settings, profile, budget * member.share / shares)
        elif settings["model"]["family"] == "models" and profile.reach:
            allotment = _temporal(settings, profile, budget * member.share / shares)
        elif settings["model"]["family"] == "models":
            allotment = _network(settings, profile, budget * member.share / shares)
        elif member.name == "trees":
            allotment = _trees(settings, profile, budget * member.share / shares)
        else:
            allotment = Allotment(settings, 2e-8 * profile.entries * profile.outputs)
        allotments.append(allotment)
        budget = max(0.0, budget - allotment.seconds)
        shares -= member.share
    return allotments


def _unsuited(member: Member, profile: Profile) -> str | None:
    if profile.size > LARGE and member.large is None:
        return "the graph is large, and other members do more for their time"
    return next(filter(None, map(profile.lacks, member.needs)), None)


def _trees(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """They always run, if need be on a sample of the examples and with longer steps."""
    model = settings["model"]["settings"]
    columns = 20 + min(profile.features, WIDE)
    table = 5e-8 * profile.nonzeros
    if model["graph"] and profile.reach:
        columns += min(HISTORY_COLUMNS, 20 * profile.relations)
        table += 2e-7 * profile.size + 1e-7 * columns * profile.nodes
    elif model["graph"]:
        columns += 60 + 4 * min(profile.features, model["projection"]) + 3 * profile.outputs
        table += 2e-6 * profile.size
    trees = profile.outputs if profile.outputs > 2 else 1
    per_example = 3e-9 * columns * trees * USUAL_ROUNDS
    predicting = 5e-8 * trees * USUAL_ROUNDS * profile.nodes
    examples = max(
        FEWEST_EXAMPLES, int(max(seconds - table - predicting, seconds / 3) / per_example)
    )
    changes = {"examples": min(examples, model["examples"])}
    boosting = per_example * min(changes["examples"], profile.examples) + 0.1 * trees + predicting
    haste = min(3.0, boosting / max(seconds, 1.0))
    if haste > 1:
        changes["learning_rate"] = round(haste * model["learning_rate"], 3)
        changes["rounds"] = round(USUAL_ROUNDS / haste)
    return Allotment(_changed(settings, model=changes), table + boosting / max(1, haste))


def _network(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    speed = GPU_SPEED_UP if profile.gpu else 1

    def epoch_seconds(settings: Metadata) -> float:
        sizes = (profile.nodes, profile.entries, profile.steps)
        return _pass_seconds(_design(settings), profile, *sizes) / speed

    if profile.size > LARGE and settings["sampler"]["name"] == "full":
        return _sampled(settings, profile, seconds, epoch_seconds(settings), speed)
    most = settings["training"]["epochs"]
    economies = (
        [{"projection": PROJECTION}] if profile.nonzeros > PROJECTION * profile.nodes else []
    )
    for economy in [*economies, {"width": min(NARROWEST, _design(settings).width)}]:
        if seconds < min(most, ENOUGH_EPOCHS) * epoch_seconds(settings):
            settings = _changed(settings, model=economy)
    epochs = min(most, int(seconds / epoch_seconds(settings)))
    if epochs < min(most, FEWEST_EPOCHS):
        return Allotment(settings, skipped="it would take too long on this graph")
    settings = _changed(settings, training={"epochs": epochs})
    return Allotment(settings, epochs * epoch_seconds(settings))


def _temporal(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """If there is no time for all epochs, they get shorter. Each ends in a whole validation."""
    design = _design(settings)
    entries = sum(profile.reach[: design.hops()])
    effort = 2.5 if design.aggregation() != "linear" else 1
    computing = design.hops() * 3e-4 * profile.relations + effort * 2e-8 * design.width * entries
    step = 0.01 + 6e-7 * entries + computing / (GPU_SPEED_UP if profile.gpu else 1)
    # Predicting takes a third of the time of learning, and a fifth as many examples validate.
    validation = step * profile.steps / 15
    epochs = settings["training"]["epochs"]
    while epochs > 1 and epochs * validation > seconds / 3:
        epochs -= 1
    steps = min(profile.steps, int((seconds / epochs - validation) / step))
    if steps < profile.steps and epochs * steps < FEWEST_STEPS:
        return Allotment(settings, skipped="it would take too long on this graph")
    training = {"epochs": epochs} | ({"steps": steps} if steps < profile.steps else {})
    return Allotment(_changed(settings, training=training), epochs * (steps * step + validation))


def _for_lists(settings: Metadata, profile: Profile, seconds: float) -> Allotment:
    """All but the networks bound their own work. A network takes its steps on the whole graph."""
    if settings["model"]["family"] != "models":
        return Allotment(settings, min(seconds, 1e-4 * profile.examples))
    design = _design(settings)
    training = settings["training"]
    sampler = settings["sampler"]["settings"]
    step = _pass_seconds(design, profile, profile.nodes, profile.entries, 1)
    if design.reads_common_neighbours:
        steps = max(sampler["parts"], profile.examples / sampler["batch_size"])
        scored = 2 * profile.examples + 20 * min(profile.examples / 10, MOST_VALIDATED)
        epoch = steps * (step + 3e-7 * profile.entries) + 2e-7 * design.width * scored
    else:
        epoch = training["steps"] * (step + 0.04)
    epochs = min(training["epochs"], int(seconds / epoch))
    if epochs < min(training["epochs"], FEWEST_EPOCHS):
        return Allotment(settings, skipped="it would take too long on this graph")
    return Allotment(_changed(settings, training={"epochs": epochs}), epochs * epoch)


def _design(settings: Metadata) -> ModelSettings:
    return load("nn", settings["model"]["name"]).Settings(**settings["model"]["settings"])


def _sampled(
    settings: Metadata, profile: Profile, seconds: float, epoch: float, speed: int
) -> Allotment:
    """A few epochs of as many steps as there is time for. Each validation reads the whole graph."""
    design = _design(settings)
    rows = [BATCH]
    for fanout in (FANOUT + FANOUT[-1:] * design.hops())[: design.hops()]:
        rows.append(min(profile.nodes, rows[-1] * (1 + fanout)))
    # A layer works on its destinations, and only one that reads no edge on all rows.
    worked = rows if design.input_layer else rows[:-1]
    gathering = 3e-9 * rows[-1] * profile.nonzeros / profile.nodes
    step = gathering + _pass_seconds(design, profile, int(fmean(worked)), rows[-1], 1) / speed
    steps = min(max(50, int((seconds / SAMPLED_EPOCHS - epoch / 3) / step)), 1000)
    training = {"epochs": min(SAMPLED_EPOCHS, settings["training"]["epochs"]), "steps": steps}
    sampler = load("sampling", "neighbor").Settings(fanout=FANOUT, batch_size=BATCH)
    settings = settings | {"sampler": {"name": "neighbor", "settings": sampler.model_dump()}}
    total = training["epochs"] * (steps * step + epoch / 3)
    return Allotment(_changed(settings, training=training), total)


def _pass_seconds(
    design: ModelSettings, profile: Profile, nodes: int, entries: int, steps: int
) -> float:
    """Of training on so many nodes and entries once, and validating."""
    layers = design.depth + design.input_layer
    relations = profile.relations if design.separates_edges() else 1
    features = profile.nonzeros / profile.nodes
    features = min(features, design.projection) / 8 if design.projection else features
    at_a_node = min(relations, max(1, profile.entries / profile.nodes))
    per_node = 3e-8 * layers * (0.8 + at_a_node / 5) + 5e-10 * features * (1 + design.residual)
    per_entry = 8e-10 * design.hops() * (3 if design.aggregation() != "linear" else 1)
    per_step = layers * (0.0027 + 0.0003 * relations)
    return design.width * (nodes * per_node + entries * per_entry) + steps * per_step


def _changed(
    settings: Metadata, model: Metadata | None = None, training: Metadata | None = None
) -> Metadata:
    of_model = settings["model"]["settings"] | (model or {})
    return settings | {
        "model": settings["model"] | {"settings": of_model},
        "training": settings["training"] | (training or {}),
    }
