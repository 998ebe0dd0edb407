"""Leaderboards of made-up runs."""

from dataclasses import replace

import numpy as np

from graphmill.reporting.entries import Entry
from graphmill.reporting.leaderboard import Leaderboard
from graphmill.settings.manifest import Problem
from graphmill.storage.runs import GraphStatistics, Run, SeedMetadata, SeedRun

GRAPH = {
    "nodes": 10_100,
    "edges": 9000,
    "types": {"node": 10_100},
    "features": 1,
    "of": "nodes",
    "split": "random",
    "sizes": (100, 5000, 5000),
}


def entry(model, validations, *, tests=None, further=None, seconds=1.0, classical=False, **graph):
    """`validations` has each seed's validation metric, or None if it diverged.

    `tests` are the same by default. `graph` replaces fields of the description.
    """
    description = GraphStatistics(**GRAPH | graph)
    seeds = []
    for seed, (validation, test) in enumerate(zip(validations, tests or validations, strict=True)):
        metadata = SeedMetadata(
            seed=seed,
            split=seed % description.n_splits,
            status="failed" if validation is None else "ok",
            validation=validation,
            test=test,
            further=further or {},
            train_seconds=seconds,
            peak_mb=1.0,
        )
        curves = {"validation_score": np.zeros(2), "train_loss": np.ones(2)}
        seeds.append(SeedRun(metadata, curves, {}))
    settings = {"task": {}, "model": {"settings": {}}, "training": {}}
    settings["sampler"] = {"name": "full"}
    run = Run(seeds, description, {"settings": settings, "inputs": {}, "code": ""})
    constant = model == "constant"
    return Entry(
        model,
        "full",
        "",
        ignores_edges=constant or model == "mlp",
        classical=constant or classical,
        trivial=constant,
        run=run,
    )


def board(*entries, name="made-up", metric="accuracy"):
    return Leaderboard(Problem(name=name, task="node", metric=metric), list(entries))


def with_metadata(seed, **fields):
    """A copy of a seed's run, in which those fields of the metadata are replaced."""
    return replace(seed, metadata=SeedMetadata.model_validate(dict(seed.metadata) | fields))
