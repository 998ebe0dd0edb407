"""Describing a graph and its split for the report."""

from itertools import pairwise

import numpy as np

from ..data.timing import untimed_tables
from ..graph.database import Database
from ..graph.flatten import flatten
from ..graph.homophily import adjusted_homophily
from ..graph.record import Graph, is_known
from ..storage.description import ClassShare, Degrees, Description, Timing
from ..storage.splits import Split
from ..tasks.breakdown import MOST_CLASSES, degree_bands, most_common


def describe(graph: Graph, split: Split) -> Description:
    if isinstance(graph, Database):
        return _describe_database(graph, split)
    flat = flatten(graph)
    metadata = split.metadata
    entries = len(flat.edges.indices)
    degrees = np.diff(flat.edges.indptr)
    graphs = graph.collection.graphs if graph.collection else None
    labelled = {"nodes": flat.nodes, "graphs": graphs}.get(metadata.of)
    labels = None if metadata.of in ("links", "histories") else split.labels
    return Description(
        nodes=len(flat.nodes),
        edges=entries if flat.edges.directed else entries // 2,
        directed=flat.edges.directed,
        graphs=len(graphs) if graphs else None,
        types={name: len(nodes) for name, nodes in graph.node_types.items()},
        features=flat.nodes.features.shape[1],
        stand_in=flat.nodes.encoding.stand_in,
        degrees=Degrees(
            bands=np.bincount(degree_bands(degrees)).tolist(),
            median=float(np.median(degrees)),
            largest=int(degrees.max()),
        ),
        homophily=adjusted_homophily(flat.nodes, flat.edges),
        cleaned=flat.cleaned,
        warnings=flat.warnings,
        of=metadata.of,
        split=metadata.name,
        splits=len(metadata.views),
        folds=metadata.folds,
        sizes=metadata.sizes,
        periods=metadata.periods,
        later_edges=metadata.later_edges,
        label_kind=labelled.label_kind if labelled else None,
        classes=len(metadata.classes) if metadata.classes else None,
        balance=balance(labels, metadata.classes),
        logarithm=labelled.logarithm if labelled else None,
    )


def _describe_database(database: Database, split: Split) -> Description:
    metadata = split.metadata
    tables = database.node_types
    links = [link for nodes in tables.values() for link in nodes.links.values()]
    untimed = untimed_tables(tables)
    return Description(
        nodes=sum(map(len, tables.values())),
        edges=sum(int(np.count_nonzero(link.rows >= 0)) for link in links),
        types={name: len(nodes) for name, nodes in tables.items()},
        features=sum(table.features for table in metadata.refitted[0].values()),
        cleaned=database.cleaned,
        warnings=database.warnings,
        of=metadata.of,
        split=metadata.name,
        sizes=metadata.sizes,
        periods=metadata.periods,
        forecast=Timing(dropped=metadata.dropped, frozen=metadata.frozen, untimed=untimed),
        label_kind=database.examples.label_kind,
        classes=len(metadata.classes) if metadata.classes else None,
        balance=balance(split.labels, metadata.classes),
        logarithm=metadata.logarithm,
    )


def balance(labels: np.ndarray | None, classes: list[str] | None) -> list[ClassShare]:
    """The shares of the most common classes, or of ranges of a numeric target."""
    if labels is None or not len(known := labels[is_known(labels)]):
        return []
    if classes is None:
        counts, classes = _histogram(known)
    else:
        counts = known.sum(0) if known.ndim == 2 else np.bincount(known, minlength=len(classes))
    return [
        ClassShare(number=number, name=classes[number], share=float(counts[number] / len(known)))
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
