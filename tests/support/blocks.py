"""A stochastic block model with two classes, and new nodes that attach to it."""

import numpy as np
import pandas as pd

import graphmill

WITHIN_CLASS = 0.85


def block_nodes(n_nodes, seed, prefix="n"):
    """Each node has a class `side`, and the weak column `x` and the number `value` depend on it."""
    random = np.random.default_rng(seed)
    side = random.integers(2, size=n_nodes)
    x = 0.5 * side + random.normal(size=n_nodes)
    ids = [f"{prefix}{number}" for number in range(n_nodes)]
    value = 10 * side + random.normal(size=n_nodes)
    return pd.DataFrame({"id": ids, "x": x, "side": np.array(["a", "b"])[side], "value": value})


def block_edges(sources, targets, n_edges_each, seed):
    """Link each source to so many random targets, most of them in its own class."""
    random = np.random.default_rng(seed)
    sources = sources.loc[sources.index.repeat(n_edges_each)]
    is_b = (sources.side == "b").to_numpy() == (random.random(len(sources)) < WITHIN_CLASS)
    a, b = (random.choice(targets.id[targets.side == side], len(sources)) for side in "ab")
    return pd.DataFrame({"source": sources.id.to_numpy(), "target": np.where(is_b, b, a)})


def fit_quickly(dataset, models=({"name": "trees", "rounds": 60},), **experiment):
    """Fit one seed of some models to a study's data set, whose tables are frames."""
    experiments = [{"datasets": ["own"], "models": list(models), **experiment}]
    study = {"seeds": 1, "datasets": {"own": dataset}, "experiments": experiments}
    return graphmill.fit(study=study, progress=False)


def fit_nodes(nodes, edges, label, keys=None, **options):
    table = {"path": nodes, "label": label, "features": ["x"], **(keys or {})}
    return fit_quickly({"nodes": table, "edges": {"path": edges}}, **options)


def predict_new(model, nodes, degree, n_new=1000, **keys):
    """Predict for new nodes with so many edges, in batches that are small beside the graph."""
    new = block_nodes(n_new, seed=100, prefix="new")
    edges = block_edges(new, nodes, degree, seed=101)
    batches = (new[start : start + 200] for start in range(0, n_new, 200))
    answers = [
        model.predict(
            batch[["id", "x"]],
            edges[edges.source.isin(batch.id)] if degree else None,
            join=True,
            **keys,
        )
        for batch in batches
    ]
    return pd.concat(answers).join(new[["side", "value"]])
