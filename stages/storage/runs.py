"""The run artifact: the scores, costs and weights of each seed of one configuration."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import AliasChoices, ConfigDict, Field

from ..settings.goal import Goal
from .artifact import Arrays, Artifact, Metadata, nested, within, write_artifact
from .description import Description
from .record import Record

GROUPS = ("curves", "weights", "picture", "map", "outputs")
# Stands for a position among an ensemble's runs, where the winner is a single model.
THE_WINNER = -1


class Confusion(Record):
    """`counts[true][predicted]`. A last row and column beyond `classes` hold the rare classes."""

    classes: list[str]
    counts: list[list[int]]


class InRows(Record):
    """The test score as a count, or as the median error in the label's own units.

    Of so many `rows`, `right` are right. They are all test examples, or the ones that rank highest
    for the class `ranked_for`.
    """

    rows: int = 0
    right: float = 0
    ranked_for: str | None = None
    typical_error: float | None = None


class Breakdown(Record):
    """The test score in parts. `by_degree` has a band of degrees, its examples and their score.

    `by_period` has the same for the periods of a forecast, each with its first time. `lists`
    has how many lists were tested, and how many could have been.
    """

    confusion: Confusion | None = None
    in_rows: InRows | None = None
    by_degree: list[tuple[int, int, float]] = []
    by_period: list[tuple[str, int, float]] = []
    lists: tuple[int, int] | None = None


class Preprocessing(Record):
    """A transform that a run needed: its settings, the metadata of its output, and its cost."""

    method: str
    view: str
    options: Metadata
    metadata: Metadata = Field(
        validation_alias=AliasChoices("metadata", "facts"), serialization_alias="facts"
    )
    seconds: float
    cpu_seconds: float = 0.0
    threads: int = 1


class Design(Record):
    """A configuration as a report names it.

    variant: the settings that differ from the defaults
    classical: whether it trains no network
    trivial: whether it is only a yardstick, which wins only if the study lists no other model
    """

    model: str
    sampler: str
    variant: str
    ignores_edges: bool = Field(validation_alias=AliasChoices("ignores_edges", "baseline"))
    classical: bool
    trivial: bool = False


class TriedDesign(Design):
    """A design that a search tried. Its validation `score` is None if it diverged."""

    score: float | None
    inference_seconds: float
    won: bool


class SearchResult(Record):
    """The search on one split. `settings` are those of `chosen`, and `met` refers to the goal."""

    settings: Metadata
    chosen: Design
    goal: Goal
    met: bool
    designs: list[TriedDesign]
    seconds: float


class Share(Record):
    """A member of an ensemble: its position among the ensemble's runs, and its weight."""

    run: int
    weight: float


class SeedMetadata(Record):
    """The scores and costs of one seed. docs/reference/outputs.md defines those of results.csv.

    reason: why a seed was skipped
    members: those of an ensemble that have any weight
    other_scores: the task's other test scores, by metric
    estimator: the metadata of the estimator's state, whose arrays are the seed's weights
    growth: the input rows that a few seed nodes need at depth 1, 2, …
    """

    model_config = ConfigDict(extra="forbid")

    seed: int
    split: int
    status: Literal["ok", "failed", "skipped"]
    reason: str | None = None
    members: list[Share] = []
    validation: float | None
    test: float | None
    other_scores: dict[str, float] = Field(
        default={}, validation_alias=AliasChoices("other_scores", "further")
    )
    breakdown: Breakdown = Breakdown()
    search: SearchResult | None = None
    estimator: Metadata = {}

    epochs: int = 0
    kept_epoch: int | None = None
    parameters: int = 0
    vector_width: int = 0
    embedding_spread: float | None = None

    device: str = "cpu"
    hardware: str | None = None
    threads: int = 1
    train_seconds: float = 0.0
    cpu_seconds: float = 0.0
    converge_seconds: float | None = None
    peak_mb: float = 0.0
    peak_gpu_mb: float = 0.0
    preprocessing: list[Preprocessing] = []

    sampling_cpu_seconds: float | None = None
    sampling_mb: float | None = None
    batch_nodes: float | None = None
    batch_edges: float | None = None
    estimator_variance: float | None = None
    estimator_error: float | None = None
    empty_rows: float | None = None
    label_entropy: float | None = None
    utilisation: float | None = None
    growth: list[int] = []


@dataclass(frozen=True)
class SeedRun:
    """One seed of a configuration.

    curves: a value per epoch for each loss and score
    picture: the nodes of a small graph in a plane, before and after training
    map: a sample of the validation embeddings in a plane
    outputs: those for the `validation` and the `test` examples, where these have labels
    """

    metadata: SeedMetadata
    curves: Arrays
    weights: Arrays
    picture: Arrays = field(default_factory=dict)
    map: Arrays = field(default_factory=dict)
    outputs: Arrays = field(default_factory=dict)

    @property
    def validation(self) -> float:
        """The validation score, or minus infinity if the seed diverged."""
        score = self.metadata.validation
        return float("-inf") if score is None else score


@dataclass(frozen=True)
class Run:
    """All seeds of a configuration. One that has not been run has no seeds and no description."""

    seeds: list[SeedRun]
    description: Description | None
    provenance: Metadata
    versions: Metadata = field(default_factory=dict)

    @property
    def finished(self) -> list[SeedRun]:
        return [seed for seed in self.seeds if seed.metadata.status == "ok"]

    @property
    def complete(self) -> bool:
        """Whether it has seeds and none of them diverged."""
        return 0 < len(self.finished) == len(self.seeds)

    @property
    def is_ensemble(self) -> bool:
        return any(seed.metadata.members for seed in self.seeds)

    @property
    def merit(self) -> tuple[bool, bool, float]:
        """The key that ranks runs: completeness first, and last the mean validation score.

        An ensemble goes before its members. It has already chosen among them, and its score is
        cross-fitted, while the best of theirs is the luckiest of many.
        """
        scores = [seed.validation for seed in self.finished]
        return self.complete, self.is_ensemble, fmean(scores or [float("-inf")])

    @property
    def best_seed(self) -> SeedRun:
        return max(self.finished, key=lambda seed: seed.validation)


def write_run(path: str | Path, run: Run) -> None:
    arrays: Arrays = {}
    for seed in run.seeds:
        for group in GROUPS:
            arrays |= nested(f"seeds/{seed.metadata.seed}/{group}", getattr(seed, group))
    metadata = {
        "seeds": [seed.metadata.model_dump(by_alias=True) for seed in run.seeds],
        "graph": run.description and run.description.model_dump(),
    }
    write_artifact(path, "run", arrays, metadata, run.provenance)


def read_run(path: str | Path) -> Run:
    artifact = Artifact(path, "run")
    with artifact.checking():
        records = [SeedMetadata.model_validate(seed) for seed in artifact.metadata["seeds"]]
        description = Description.model_validate(artifact.metadata["graph"])
    seeds = []
    for record in records:
        arrays = within(f"seeds/{record.seed}", artifact.arrays)
        seeds.append(SeedRun(record, *(within(group, arrays) for group in GROUPS)))
    return Run(seeds, description, artifact.provenance, artifact.versions)


def member_name(number: int) -> str:
    """The name of a member's run among an ensemble's inputs."""
    return f"member/{number}"


def search_name(split: int) -> str:
    """The name, among a training job's inputs, of the search that chose its settings on a split."""
    return f"search/{split}"
