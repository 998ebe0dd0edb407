"""Migrating the arrays and metadata of older artifacts in memory. The files stay as they are.

Only graphs and models need it. The fields that the other kinds have gained all have defaults.
The current keys are defined by `Encoding` (graph/encoding.py) and in graphs.py and models.py.
"""

from contextlib import suppress

import numpy as np

from ..errors import GraphmillError
from ..settings.tables import EdgeTable, NodeTable
from .artifact import Arrays, Artifact, Metadata, add_prefix, select_group

FITTED_KEYS = {"origin", "key", "time_format", "ends_days"}
LABEL_KINDS = {"classes": "multiclass", "label sets": "multilabel", "values": "regression"}


def upgrade_graph(graph: Artifact) -> tuple[Arrays, Metadata]:
    arrays, metadata = _graph_to_format_2(graph)
    return arrays, _graph_to_format_3(metadata) if graph.format_version < 3 else metadata


def upgrade_model(model: Artifact) -> tuple[Arrays, Metadata]:
    is_format_1 = model.format_version < 2
    arrays, metadata = _model_to_format_2(model) if is_format_1 else (model.arrays, model.metadata)
    if model.format_version < 3:
        metadata = metadata | {"graph": _graph_to_format_3(metadata["graph"])}
    return arrays, metadata


def _graph_to_format_3(graph: Metadata) -> Metadata:
    """Split each table's `settings` into its options and its fitted state, which format 2 mixed."""

    def convert(part: Metadata, schema: type[NodeTable | EdgeTable]) -> Metadata:
        settings = part["encoding"]["settings"]
        options = {key: settings[key] for key in settings.keys() & schema.model_fields.keys()}
        state = {key: settings[key] for key in settings.keys() & FITTED_KEYS}
        explicit_endpoints = settings.get("source") and (settings["source"], settings["target"])
        state["endpoints"] = settings.get("ends") or explicit_endpoints
        # Format 2 did not store its default for text that is not UTF-8.
        options |= {"path": "", "encoding": options.get("encoding") or "cp1252"}
        state["table"] = options if settings else None
        return part | {"encoding": part["encoding"] | state}

    return graph | {
        "node_types": [convert(nodes, NodeTable) for nodes in graph["node_types"]],
        "relations": [convert(relation, EdgeTable) for relation in graph["relations"]],
        "graphs": graph.get("graphs") and convert(graph["graphs"], NodeTable),
    }


def _graph_to_format_2(graph: Artifact) -> tuple[Arrays, Metadata]:
    """Upgrade format 1, which reduced duplicate edges by their maximum (`repeats: max`)."""
    if graph.format_version > 1:
        return graph.arrays, graph.metadata
    arrays = dict(graph.arrays)
    metadata = graph.metadata
    types = [nodes["name"] for nodes in metadata["node_types"]]
    edge_columns = metadata["node_types"][0]["encoding"].get("edge_columns", {})
    relations = []
    for index, relation in enumerate(metadata["relations"]):
        group = f"relations/{index}"
        source_first = types.index(relation["source"]) <= types.index(relation["destination"])
        events = _edges_as_events(select_group(group, arrays), relation["directed"], source_first)
        arrays |= add_prefix(f"{group}/events", events)
        settings = metadata["edge_tables"].get(relation["name"], {})
        encoding = {"settings": settings, "columns": edge_columns}
        relations.append(relation | {"repeats": "max", "dated": False, "encoding": encoding})
    return arrays, metadata | {
        "node_types": list(map(_upgrade_nodes, metadata["node_types"])),
        "relations": relations,
        "graphs": _upgrade_nodes(metadata["graphs"]) if "graphs" in metadata else None,
    }


def _model_to_format_2(model: Artifact) -> tuple[Arrays, Metadata]:
    """Upgrade format 1, which held the path of its training graph and not the graph itself.

    If that file is gone, the model gets a graph with its encoders and no edges. Format 1 calls
    a homogeneous graph `ordinary`.
    """
    metadata = model.metadata
    graph = _training_graph(model)
    graph_arrays, graph_metadata = _graph_to_format_2(graph) if graph else _edgeless_graph(model)
    if metadata["ordinary"]:
        graph_metadata["node_types"][0]["encoding"]["settings"] = metadata["encoding"]["nodes"]
    relation = None
    if "served" in metadata:  # format 1 has this key only for a model that predicts edges
        names = [other["name"] for other in graph_metadata["relations"] if not other["future"]]
        requested = metadata["task"]["settings"].get("relation")
        relation = requested if requested in names else names[0]
    settings = metadata["model"]["settings"]
    is_transductive = settings.get("learn_ids") or settings.get("contents")
    is_network = metadata["model"]["family"] == "models"
    reads_new_tables = is_network and metadata["ordinary"] and not is_transductive
    return model.arrays | add_prefix("graph", graph_arrays), metadata | {
        "graph": graph_metadata,
        "has_training_rows": graph is not None,
        "estimator": metadata["shape"],
        "relation": relation,
        "target": upgrade_objective(metadata["target"]),
        "carried": [],
        "refusal": None if reads_new_tables else "Graphmill 0.1.0 did not save the data for that",
    }


def upgrade_objective(old: Metadata) -> Metadata:
    """Convert a format-1 objective to the current fields. Its predictions stay the same."""
    fields: Metadata = old | {"kind": LABEL_KINDS.get(old["kind"], old["kind"])}
    if "temperature" in fields:
        # Class weights in the loss biased the old predictions. These thresholds keep that bias.
        thresholds = fields["weights"] and (-np.log(fields["weights"])).tolist()
        fields["calibration"] = {"slope": 1 / fields.pop("temperature"), "thresholds": thresholds}
    if "shift" in fields:
        fields["calibration"] = {"slope": fields.pop("slope"), "intercepts": [fields.pop("shift")]}
    return fields


def _edges_as_events(relation: Arrays, directed: bool, source_first: bool) -> Arrays:
    """Make one event per edge, directed from the source type, if the edges have times or labels."""
    if not relation.keys() & {"times", "labels"}:
        return {}
    sources = relation["indices"]
    degrees = np.diff(relation["indptr"])
    targets = np.repeat(np.arange(len(degrees), dtype=np.int32), degrees)
    is_forward = directed | ((sources < targets) == source_first)
    columns = {name: relation[name] for name in relation.keys() - {"indptr", "indices"}}
    columns |= {"sources": sources, "destinations": targets}
    return {name: column[is_forward] for name, column in columns.items()}


def _upgrade_nodes(metadata: Metadata) -> Metadata:
    old = metadata["encoding"]
    encoding = {
        "settings": old.get("nodes", {}),
        "columns": old.get("columns", {}),
        "matrix": old.get("matrix", 0 if old else metadata["features"]),
        "stand_in": old.get("stand_in"),
    }
    return metadata | {"encoding": encoding}


def _training_graph(model: Artifact) -> Artifact | None:
    with suppress(GraphmillError):
        graph = Artifact(model.path.resolve().parent / model.metadata["graph"], "graph", copy=True)
        if graph.digest == model.provenance["inputs"]["graph"]:
            return graph
    return None


def _edgeless_graph(artifact: Artifact) -> tuple[Arrays, Metadata]:
    """Make a graph without edges, of the nodes that the model has learned an embedding for."""
    metadata = artifact.metadata
    encodings = metadata["node_types"]
    if metadata["ordinary"]:
        encodings = dict.fromkeys(encodings, metadata["encoding"])
    no_ids: Arrays = {"offsets": np.zeros(1, np.int64), "utf8": np.empty(0, np.uint8)}
    ids = select_group("ids", artifact.arrays) if metadata["ordinary"] else {}
    n_nodes = len((ids or no_ids)["offsets"]) - 1
    rows = add_prefix("ids", ids or no_ids) | {
        "features/dense": np.empty((n_nodes, 0), np.float32),
        "labels": np.full(n_nodes, -1, np.int32),
    }
    arrays: Arrays = {
        "relations/0/indptr": np.zeros(n_nodes + 1, np.int64),
        "relations/0/indices": np.empty(0, np.int32),
    }
    node_types = []
    for index, (name, encoding) in enumerate(encodings.items()):
        arrays |= add_prefix(f"nodes/{index}", rows)
        nodes = {"name": name, "count": n_nodes, "features": 0, "classes": [], "logarithm": False}
        node_types.append(_upgrade_nodes(nodes | {"encoding": encoding}))
    source, target = metadata.get("served", {}).get("types") or [next(iter(encodings))] * 2
    settings = metadata["pairs"] or metadata["encoding"].get("edges", {})
    relation = {
        "name": "edge",
        "source": source,
        "destination": target,
        "directed": settings.get("directed", False),
        "repeats": "max",
        "classes": None,
        "dated": False,
        "future": False,
        "encoding": {"settings": settings, "columns": metadata["encoding"].get("edge_columns", {})},
    }
    return arrays, {"node_types": node_types, "relations": [relation]}
