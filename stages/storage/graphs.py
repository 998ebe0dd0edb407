"""The layout of graph.h5. Groups are numbered, so a type's name can be any text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.graph.record import Adjacency, Collection, FeatureMatrix, Graph, Nodes
from graphmill.storage.artifact import Arrays, Artifact, Metadata, nested, within, write_artifact

NODE_FACTS = ("classes", "logarithm", "encoding")
RELATION_FACTS = ("directed", "source", "destination", "classes", "future")


def write_graph(path: str | Path, graph: Graph, provenance: Metadata) -> None:
    arrays: Arrays = {}
    metadata: Metadata = {"node_types": [], "relations": [], "cleaned": graph.cleaned}
    metadata |= {"warnings": graph.warnings, "edge_tables": graph.edge_tables}
    for number, (name, nodes) in enumerate(graph.node_types.items()):
        arrays |= nested(f"nodes/{number}", _node_arrays(nodes))
        metadata["node_types"].append({"name": name, **_node_facts(nodes)})
    if many := graph.collection:
        arrays |= nested("graphs", _node_arrays(many.graphs) | {"owners": many.graph_index})
        metadata["graphs"] = _node_facts(many.graphs)
    for number, (name, relation) in enumerate(graph.relations.items()):
        arrays |= nested(f"relations/{number}", {"indptr": relation.indptr, **relation.columns()})
        metadata["relations"].append(
            {"name": name} | {k: getattr(relation, k) for k in RELATION_FACTS}
        )
    write_artifact(path, "graph", arrays, metadata, provenance)


def read_graph(path: str | Path) -> Graph:
    artifact = Artifact(path, "graph")
    node_types = {
        metadata["name"]: _read_nodes(within(f"nodes/{number}", artifact.arrays), metadata)
        for number, metadata in enumerate(artifact.metadata["node_types"])
    }
    relations = {
        metadata["name"]: _read_relation(within(f"relations/{number}", artifact.arrays), metadata)
        for number, metadata in enumerate(artifact.metadata["relations"])
    }
    notes = (artifact.metadata[key] for key in ("cleaned", "warnings", "edge_tables"))
    graph = Graph(node_types, relations, *notes)
    if many := within("graphs", artifact.arrays):
        graphs = _read_nodes(many, artifact.metadata["graphs"])
        return replace(graph, collection=Collection(graphs, many["owners"]))
    return graph


def text_arrays(texts: pa.LargeStringArray) -> Arrays:
    _, offsets, utf8 = texts.buffers()
    return {
        "offsets": np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset),
        "utf8": np.frombuffer(utf8, np.uint8),
    }


def read_texts(arrays: Arrays) -> pa.LargeStringArray:
    offsets, utf8 = pa.py_buffer(arrays["offsets"]), pa.py_buffer(arrays["utf8"])
    return pa.LargeStringArray.from_buffers(len(arrays["offsets"]) - 1, offsets, utf8)


def _node_facts(nodes: Nodes) -> Metadata:
    shape = {"count": len(nodes), "features": nodes.features.shape[1]}
    return {key: getattr(nodes, key) for key in NODE_FACTS} | shape


def _node_arrays(nodes: Nodes) -> Arrays:
    return {
        **nested("ids", text_arrays(nodes.ids)),
        "labels": nodes.labels,
        **nested("features", matrix_arrays(nodes.features)),
        **nested("splits", nodes.splits),
    }


def matrix_arrays(features: FeatureMatrix) -> Arrays:
    if isinstance(features, np.ndarray):
        return {"dense": features}
    return {
        "indptr": features.indptr.astype(np.int64),
        "indices": features.indices.astype(np.int32),
        "values": features.data,
    }


def read_matrix(stored: Arrays, columns: int) -> FeatureMatrix:
    if "dense" in stored:
        return stored["dense"]
    # scipy wants one index type. Narrow offsets keep it from copying the indices to widen them.
    indptr = stored["indptr"].astype(np.int32 if len(stored["indices"]) < 2**31 else np.int64)
    parts = (stored["values"], stored["indices"], indptr)
    return sparse.csr_array(parts, shape=(len(indptr) - 1, columns))


def _read_relation(arrays: Arrays, metadata: Metadata) -> Adjacency:
    fields: Metadata = {key: metadata[key] for key in RELATION_FACTS} | arrays
    return Adjacency(**fields)


def _read_nodes(arrays: Arrays, metadata: Metadata) -> Nodes:
    features = read_matrix(within("features", arrays), metadata["features"])
    ids, splits = read_texts(within("ids", arrays)), within("splits", arrays)
    meaning = {key: metadata[key] for key in NODE_FACTS}
    return Nodes(ids, features, arrays["labels"], splits=splits, **meaning)
