"""What a run records of its graph and its split, so that a report needs neither."""

from itertools import pairwise

import numpy as np

from graphmill.graph.flatten import flatten
from graphmill.graph.homophily import adjusted_homophily
from graphmill.graph.record import Graph, is_known
from graphmill.storage.artifact import Artifact, Metadata
from graphmill.tasks.breakdown import MOST_CLASSES, degree_bands, most_common


def describe(typed: Graph, split: Artifact) -> Metadata:
    graph, metadata = flatten(typed), split.metadata
    entries, graphs = len(graph.edges.indices), typed.collection and typed.collection.graphs
    labelled = {"nodes": graph.nodes, "graphs": graphs}.get(metadata["of"])
    labels = split.arrays.get("examples/0/targets") if metadata["of"] == "edges" else None
    degrees = np.diff(graph.edges.indptr)
    return {
        "nodes": len(graph.nodes),
        "edges": entries if graph.edges.directed else entries // 2,
        "directed": graph.edges.directed,
        "graphs": graphs and len(graphs),
        "degrees": {
            "bands": np.bincount(degree_bands(degrees)).tolist(),
            "median": float(np.median(degrees)),
            "largest": int(degrees.max()),
        },
        "homophily": adjusted_homophily(graph.nodes, graph.edges),
        "balance": balance(split.arrays.get("targets", labels), metadata["classes"]),
        "cleaned": graph.cleaned,
        "types": {name: len(nodes) for name, nodes in typed.node_types.items()},
        "features": graph.nodes.features.shape[1],
        "classes": metadata["classes"] and len(metadata["classes"]),
        "of": metadata["of"],
        "split": metadata["name"],
        "splits": len(metadata["views"]),
        "folds": metadata.get("folds"),
        "sizes": metadata["sizes"],
        "label_kind": labelled and labelled.label_kind,
        "logarithm": labelled and labelled.logarithm,
        "stand_in": graph.nodes.encoding.get("stand_in"),
        "warnings": graph.warnings,
    }


def balance(labels: np.ndarray | None, classes: list[str] | None) -> list[Metadata]:
    """The `number`, `name` and `share` of the most common classes, or of ranges of values."""
    if labels is None or not len(known := labels[is_known(labels)]):
        return []
    if classes is None:
        counts, classes = _histogram(known)
    else:
        counts = known.sum(0) if known.ndim == 2 else np.bincount(known, minlength=len(classes))
    return [
        {"number": number, "name": classes[number], "share": float(counts[number] / len(known))}
        for number in most_common(counts).tolist()
    ]


def _histogram(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= MOST_CLASSES:
        return counts, [f"{value:.4g}" for value in distinct]
    # Unlike np.histogram, this accepts a range too narrow for distinct ends.
    ends = np.linspace(distinct[0], distinct[-1], MOST_CLASSES + 1)
    counts = np.bincount(np.digitize(values, ends[1:-1]), minlength=MOST_CLASSES)
    return counts, [f"{low:.4g} to {high:.4g}" for low, high in pairwise(ends)]
