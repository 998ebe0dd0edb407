"""The run artifact: the scores, costs and weights of each seed of one configuration."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import AliasChoices, ConfigDict, Field

from ..settings.goal import Goal
from .artifact import Arrays, Artifact, Metadata, add_prefix, select_group, write_artifact
from .description import Description
from .record import Record

GROUPS = ("curves", "weights", "picture", "map", "outputs")
# The member index that is used when the winner is a single model and not an ensemble.
SINGLE_MODEL = -1


class Confusion(Record):
    """A confusion matrix, `counts[true][predicted]`. An extra row and column pool rare classes."""

    classes: list[str]
    counts: list[list[int]]


class ScoreAsCount(Record):
    """The test result as a count of correct predictions, or as an error in the label's units.

    rows:          the number of test examples, or of those ranked highest for `ranked_for`
    right:         how many of those rows are correct
    ranked_for:    the minority class of a binary target
    typical_error: the median absolute error of a regression
    """

    rows: int = 0
    right: float = 0
    ranked_for: str | None = None
    typical_error: float | None = None


class Breakdown(Record):
    """The test score, broken down by class, degree and period.

    by_degree: (degree band, number of examples, score) for each band
    by_period: (start time, number of examples, score) for each period of a forecast
    lists:     the number of evaluated queries, and the number of all queries
    """

    confusion: Confusion | None = None
    in_rows: ScoreAsCount | None = None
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
    """A configuration's name and properties, as the report shows them.

    variant: the settings that differ from the defaults
    classical: whether the model is not a neural network
    trivial: whether it is the constant baseline, which wins only if the study has no other model
    """

    model: str
    sampler: str
    variant: str
    ignores_edges: bool = Field(validation_alias=AliasChoices("ignores_edges", "baseline"))
    classical: bool
    trivial: bool = False


class TriedDesign(Design):
    """One trial of a search. Its validation `score` is None if training diverged."""

    score: float | None
    inference_seconds: float
    won: bool


class SearchResult(Record):
    """The result of a search on one split: the chosen design, and whether it `met` the goal."""

    settings: Metadata
    chosen: Design
    goal: Goal
    met: bool
    designs: list[TriedDesign]
    seconds: float


class MemberWeight(Record):
    """A member of an ensemble: the index of its run, and its weight."""

    run: int
    weight: float


class SeedMetadata(Record):
    """The scores and costs of one seed. docs/reference/outputs.md defines those of results.csv.

    reason: why the seed was skipped
    members: the members of an ensemble that have a non-zero weight
    other_scores: the task's other test scores, by metric
    estimator: the non-array part of the estimator's state
    growth: the number of input nodes that a small batch needs at depth 1, 2, …
    """

    model_config = ConfigDict(extra="forbid")

    seed: int
    split: int
    status: Literal["ok", "failed", "skipped"]
    reason: str | None = None
    members: list[MemberWeight] = []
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

    curves: each loss and score by epoch
    picture: a 2D projection of all nodes of a small graph, before and after training
    map: a 2D projection of a sample of the validation embeddings
    outputs: the model's outputs for the labelled `validation` and `test` examples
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
        """True if the run has seeds and all of them finished."""
        return 0 < len(self.finished) == len(self.seeds)

    @property
    def is_ensemble(self) -> bool:
        return any(seed.metadata.members for seed in self.seeds)

    @property
    def selection_key(self) -> tuple[bool, bool, float]:
        """The sort key for model selection: complete runs, then ensembles, then validation score.

        An ensemble outranks its members because its score is cross-fitted, whereas the best
        member's score is biased upwards by selection.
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
            arrays |= add_prefix(f"seeds/{seed.metadata.seed}/{group}", getattr(seed, group))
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
        arrays = select_group(f"seeds/{record.seed}", artifact.arrays)
        seeds.append(SeedRun(record, *(select_group(group, arrays) for group in GROUPS)))
    return Run(seeds, description, artifact.provenance, artifact.versions)


def member_name(number: int) -> str:
    """Return the key of a member's run in the inputs of an ensemble job."""
    return f"member/{number}"


def search_name(split: int) -> str:
    """Return the key of one split's search result in the inputs of a training job."""
    return f"search/{split}"
