"""model.h5: a trained model with all that it takes to apply it again. It holds no pickle."""

import os
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from graphmill.errors import GraphmillError
from graphmill.estimators.baselines.constant import FirstEnd
from graphmill.estimators.choice import Winner
from graphmill.estimators.method import Method, loaded
from graphmill.estimators.network_trial import NetworkTrial
from graphmill.graph.flatten import flatten
from graphmill.graph.record import Graph, Nodes
from graphmill.graph.view import View
from graphmill.nn.decoders import build_decoder
from graphmill.nn.network import Pairing, Shape
from graphmill.storage.artifact import Artifact, Metadata, nested, within, write_artifact
from graphmill.storage.embedding_index import EmbeddingIndex
from graphmill.storage.graphs import read_texts, text_arrays
from graphmill.tasks.base import Outputs
from graphmill.tasks.targets.kinds import Target, read_target, stored_target

STORED_SHAPE = ("inputs", "outputs", "pairing", "edge_inputs", "per_graph")


def write_model(
    path: str, winner: Winner, graph: Graph, target: Target, served: EmbeddingIndex | None
) -> None:
    """The training graph is referred to by its path, and not copied."""
    trial, nodes = winner.trial, flatten(graph).nodes
    shape = trial.shape if isinstance(trial, NetworkTrial) else Shape(0, 0)
    arrays, metadata = served.stored() if served else ({}, {})
    metadata |= {part: trial.settings[part] for part in ("task", "model", "sampler")} | {
        "shape": {key: getattr(shape, key) for key in STORED_SHAPE},
        "target": stored_target(target),
        "encoding": _encoding(nodes, shape),
        "node_types": {name: own.encoding for name, own in graph.node_types.items()},
        "pairs": graph.edge_tables.get(trial.task.metadata.get("relation", ""), {}),
        "ordinary": graph.homogeneous,
        "graph": os.path.relpath(trial.inputs["graph"], Path(path).parent),
    }
    if nodes.encoding.get("stand_in") == "ids":
        arrays |= nested("ids", text_arrays(nodes.ids))
    write_artifact(
        path, "model", arrays | nested("weights", winner.weights), metadata, winner.provenance
    )


def _encoding(nodes: Nodes, shape: Shape) -> Metadata:
    """How new tables are to be read. It asks for no column that the network does not read."""
    # Features that came as one matrix have to come so again.
    encoding = nodes.encoding or {"matrix": nodes.features.shape[1]}
    graph = encoding.get("nodes", {}).get("graph") or "graph"
    keys = encoding.get("nodes", {}) | {"graph": None if shape.per_graph is None else graph}
    if encoding.get("edges", {}).get("graph"):  # without which the ids are not distinct
        keys["graph"] = graph
    return encoding | {"nodes": keys} | ({} if shape.edge_inputs else {"edge_columns": {}})


class SavedModel:
    """`encoding` is that of the graph's nodes. `ids` are theirs if each has a learned vector."""

    def __init__(self, path: str | Path, device: torch.device) -> None:
        self.artifact, self._device = Artifact(path, "model"), device
        metadata, stored = self.artifact.metadata, within("ids", self.artifact.arrays)
        self.task: str = metadata["task"]["name"]
        self.encoding, self.ids = metadata["encoding"], read_texts(stored) if stored else None
        self.target = read_target(metadata["target"])
        shape = metadata["shape"]
        self.shape = Shape(**shape | {"pairing": shape["pairing"] and Pairing(*shape["pairing"])})
        self._weights = within("weights", self.artifact.arrays)

    def method(self) -> Method:
        """Refused if it cannot be applied to any graph but its own."""
        metadata, name = self.artifact.metadata, self.artifact.metadata["model"]["name"]
        if metadata["model"]["family"] != "models":
            reason = f"{name} has no weights to take to other nodes"
        elif not metadata["ordinary"]:
            reason = "it was trained on a graph with several types"
        elif self.shape.edge_inputs and not self.encoding.get("edge_columns"):
            reason = "it reads features of the edges that did not come from a table's columns"
        elif not (method := Method(metadata, self._device)).model.portable():
            reason = "with `learn_ids` or `contents`, it has a vector for each of its own nodes"
        else:
            return method
        raise GraphmillError(
            f"{self.artifact.path} cannot read new tables: {reason}. Add the new rows to the "
            "study's tables, and run it again."
        )

    def apply(self, view: View) -> Outputs:
        """The outputs for every node of a view, whose preprocessing is done on the way."""
        method = self.method()
        transformed = {
            name: import_module(f"graphmill.transforms.{transform.method}").compute(
                view, **transform.options
            )
            for name, transform in method.transforms().items()
            if transform.evaluation
        }
        network = method.network(self.shape, self._weights)
        inferred = method.inference(view, transformed, np.arange(view.edges.rows))(network)
        return Outputs(inferred.output, network.decoder)

    def served(self) -> tuple[EmbeddingIndex, Outputs]:
        """The outputs that it has stored for its own graph."""
        served, name = (
            EmbeddingIndex.read(self.artifact),
            self.artifact.metadata["model"]["settings"].get("decoder"),
        )
        if decoder := build_decoder(name, self.shape.outputs, self.shape.pairing):
            own = {k: w for k, w in self._weights.items() if k.startswith("decoder.")}
            loaded(decoder, {k.removeprefix("decoder."): w for k, w in own.items()})
        if self.artifact.metadata["model"]["name"] == "constant":
            decoder = FirstEnd()
        return served, Outputs(torch.from_numpy(served.vectors), decoder, served.affinity)
