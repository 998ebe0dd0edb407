"""model.h5: a trained model with all that it takes to apply it again. It holds no pickle."""

import os
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from graphmill.engine.inference import Inferred
from graphmill.engine.method import Method
from graphmill.graph.artifact import Arrays, Artifact, Facts, nested, within, write_artifact
from graphmill.graph.store import read_texts, text_arrays
from graphmill.graph.view import View
from graphmill.tasks.targets import KINDS, Target


@dataclass(frozen=True)
class SavedModel:
    """`encoding` is that of the graph's nodes. `ids` are theirs if each has a learned vector."""

    method: Method
    inputs: int
    target: Target
    weights: Arrays
    encoding: Facts
    ids: pa.LargeStringArray | None

    def write(self, path: str | Path, graph: str, origin: Facts) -> None:
        """`graph` is the path of the training graph, which is referred to and not copied."""
        target = {"kind": self.target.kind, **asdict(self.target)}
        facts = self.method.settings | {"inputs": self.inputs, "target": target}
        facts |= {"encoding": self.encoding, "graph": os.path.relpath(graph, Path(path).parent)}
        ids = {} if self.ids is None else nested("ids", text_arrays(self.ids))
        arrays = nested("weights", self.weights) | ids
        write_artifact(path, "model", arrays, facts, origin)

    @classmethod
    def read(cls, path: str | Path, device: torch.device) -> "SavedModel":
        artifact = Artifact(path, "model")
        facts, weights = artifact.facts, within("weights", artifact.arrays)
        target = KINDS[facts["target"].pop("kind")](**facts["target"])
        ids = read_texts(stored) if (stored := within("ids", artifact.arrays)) else None
        return cls(Method(facts, device), facts["inputs"], target, weights, facts["encoding"], ids)

    def apply(self, view: View) -> Inferred:
        """The outputs for every node of a view, whose preprocessing is done on the way."""
        prepared = {
            name: import_module(f"graphmill.preprocess.{need.method}").compute(view, **need.options)
            for name, need in self.method.needs().items()
            if need.evaluation
        }
        network = self.method.network(self.inputs, self.target.outputs, self.weights)
        return self.method.inference(view, prepared, np.arange(view.edges.rows))(network)
