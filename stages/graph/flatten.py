"""Flattening a heterogeneous graph to a homogeneous one, which every sampler and model reads."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError
from .build import canonical_features
from .record import Adjacency, Encoding, Graph, Nodes, Relation


def flatten(graph: Graph) -> Graph:
    """Concatenate the node types, and take the union of the relations that pass messages.

    Each type has feature columns of its own, so a first layer has separate weights for each.
    """
    if graph.homogeneous:
        return graph
    nodes = _concatenated(list(graph.node_types.values()))
    relation = Relation(all_edges(graph))
    return Graph({"node": nodes}, {"edge": relation}, graph.cleaned, graph.warnings)


def all_edges(graph: Graph) -> Adjacency:
    """Return the union of the relations that pass messages."""
    return union_of(
        [relation.edges for relation in graph.relations.values() if not relation.future]
    )


def node_identifiers(graph: Graph) -> pa.Table:
    """Return the columns that identify each node: `id`, and `type` if there are several."""
    columns = {"id": pa.concat_arrays([nodes.ids for nodes in graph.node_types.values()])}
    if len(graph.node_types) > 1:
        columns["type"] = pa.array(list(graph.node_types)).take(graph.types)
    return pa.table(columns)


def union_of(relations: list[Adjacency]) -> Adjacency:
    """Take the union of relations. A shared edge gets the largest weight, and all features."""
    if len(relations) == 1:
        return relations[0]
    count = relations[0].node_count
    keys = np.concatenate(
        [r.destinations().astype(np.int64) * count + r.indices for r in relations]
    )
    distinct, inverse = np.unique(keys, return_inverse=True)
    weights = None
    if any(relation.weights is not None for relation in relations):
        weights = np.zeros(len(distinct), np.float32)
        np.maximum.at(weights, inverse, np.concatenate([r.to_scipy().data for r in relations]))
    indptr = distinct.searchsorted(np.arange(count + 1) * count)
    indices = distinct % count
    features = None
    if any(relation.feature_count for relation in relations):
        parts = np.split(inverse, np.cumsum([len(r.indices) for r in relations])[:-1])
        columns = [np.zeros((len(distinct), r.feature_count), np.float32) for r in relations]
        for relation, rows, block in zip(relations, parts, columns, strict=True):
            block[rows] = 0 if relation.features is None else relation.features
        features = np.hstack(columns)
    directed = any(relation.directed for relation in relations)
    return Adjacency(indptr, indices.astype(np.int32), weights, directed, features=features)


def _concatenated(types: list[Nodes]) -> Nodes:
    if len(types) == 1:
        return types[0]
    labelled = [nodes for nodes in types if nodes.labelled.any()] or types[:1]
    if len({(nodes.label_kind, nodes.logarithm) for nodes in labelled}) > 1:
        raise GraphmillError("The node types have labels of different kinds. Label only one type.")
    first = labelled[0]
    names = list(dict.fromkeys(name for nodes in labelled for name in nodes.classes or ()))
    counts = {name: len(roles) for nodes in types for name, roles in nodes.splits.items()}
    splits = {
        name: np.hstack([n.splits.get(name, np.zeros((count, len(n)), np.int8)) for n in types])
        for name, count in counts.items()
    }
    return Nodes(
        ids=pa.concat_arrays([nodes.ids for nodes in types]),
        features=canonical_features(
            sparse.block_diag([sparse.csr_array(n.features) for n in types])
        ),
        labels=np.concatenate([_relabelled(nodes, first, names) for nodes in types]),
        classes=None if first.classes is None else names,
        splits=splits,
        logarithm=first.logarithm,
        encoding=Encoding(first.encoding.table),
    )


def _relabelled(nodes: Nodes, like: Nodes, names: list[str]) -> np.ndarray:
    """Convert labels to the format of `like`, matching classes across types by name."""
    shape = (len(nodes), len(names)) if like.labels.ndim == 2 else len(nodes)
    labels = np.full(shape, np.nan if like.classes is None else -1, like.labels.dtype)
    if not (known := np.flatnonzero(nodes.labelled)).size:
        return labels
    if nodes.classes is None:
        return nodes.labels
    classes = np.array([names.index(name) for name in nodes.classes])
    if labels.ndim == 1:
        labels[known] = classes[nodes.labels[known]]
    else:
        labels[known] = 0
        labels[np.ix_(known, classes)] = nodes.labels[known]
    return labels
