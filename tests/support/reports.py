"""Leaderboards of made-up runs."""

from graphmill.reporting.entries import Entry
from graphmill.reporting.leaderboard import Leaderboard
from graphmill.reporting.manifest import Problem
from graphmill.storage.description import Description
from graphmill.storage.runs import Run, SeedMetadata, SeedRun


def entry(model, scores, *, seconds=1.0, classical=False, splits=1):
    """Each score is one seed's, in validation and in test alike. None is a seed that diverged."""
    seeds = [
        {"seed": seed, "split": seed % splits, "status": "failed" if score is None else "ok"}
        | {"validation": score, "test": score, "train_seconds": seconds, "peak_mb": 1.0}
        for seed, score in enumerate(scores)
    ]
    graph = Description(
        nodes=5200,
        edges=9000,
        types={"node": 5200},
        features=1,
        of="nodes",
        split="random",
        splits=splits,
        sizes=(100, 100, 5000),
    )
    run = Run([SeedRun(SeedMetadata(**metadata), {}, {}) for metadata in seeds], graph, {})
    return Entry(model, "full", "", baseline=model == "mlp", classical=classical, run=run)


def board(*entries, name="made-up"):
    return Leaderboard(Problem(name=name, task="node", metric="accuracy"), list(entries))
