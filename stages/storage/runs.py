"""The layout of a run artifact: the seeds of one configuration."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from graphmill.storage.artifact import Arrays, Artifact, Metadata, nested, within, write_artifact

GROUPS = ("curves", "weights", "picture", "map")


@dataclass(frozen=True)
class SeedRun:
    """`metadata` are the scores and costs. Each of `curves` has a value per epoch.

    `picture` shows a small graph's nodes as the network sees them, before and after training.
    `map` places a sample of the validation embeddings in a plane.
    """

    metadata: Metadata
    curves: Arrays
    weights: Arrays
    picture: Arrays = field(default_factory=dict)
    map: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """`graph` describes the graph and the split, so that a report needs neither."""

    seeds: list[SeedRun]
    graph: Metadata
    provenance: Metadata
    versions: Metadata = field(default_factory=dict)

    @property
    def finished(self) -> list[SeedRun]:
        return [seed for seed in self.seeds if seed.metadata["status"] == "ok"]

    @property
    def merit(self) -> tuple[bool, float]:
        """What ranks configurations: whether no seed failed, then the mean validation score."""
        scores = [seed.metadata["validation"] for seed in self.finished]
        return 0 < len(scores) == len(self.seeds), fmean(scores or [float("-inf")])

    @property
    def best_seed(self) -> SeedRun:
        return max(self.finished, key=lambda seed: seed.metadata["validation"])


def write_run(path: str | Path, run: Run) -> None:
    arrays: Arrays = {}
    for seed in run.seeds:
        for group in GROUPS:
            arrays |= nested(f"seeds/{seed.metadata['seed']}/{group}", getattr(seed, group))
    metadata = {"seeds": [seed.metadata for seed in run.seeds], "graph": run.graph}
    write_artifact(path, "run", arrays, metadata, run.provenance)


def read_run(path: str | Path) -> Run:
    artifact, seeds = Artifact(path, "run"), []
    for metadata in artifact.metadata["seeds"]:
        own = within(f"seeds/{metadata['seed']}", artifact.arrays)
        seeds.append(SeedRun(metadata, *(within(group, own) for group in GROUPS)))
    return Run(seeds, artifact.metadata["graph"], artifact.provenance, artifact.versions)


def search_name(split: int) -> str:
    """The name, among a training job's inputs, of the search that chose its settings on a split."""
    return f"search/{split}"
