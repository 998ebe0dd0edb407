"""The layout of model.h5: all that it takes to predict, the training graph included. No pickle."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..graph.record import Graph
from .arrays import read_table_bytes, table_bytes
from .artifact import Arrays, Artifact, Metadata, nested, within, write_artifact
from .embedding_index import (
    EmbeddingIndex,
    IndexMetadata,
    restored_index,
    stored_index,
)
from .graphs import GraphMetadata, restored_graph, stored_graph
from .importance import Importance
from .migration import upgraded_model
from .record import Record


class Choice(Record):
    """A sampler, a task or a model by its name, with all its settings."""

    name: str
    settings: Metadata


class TaskChoice(Choice):
    metric: str


class ModelChoice(Choice):
    """`family` names the package that the model is in; see `settings.registry.FAMILIES`."""

    family: str


class ModelMetadata(Record):
    """What a model is, apart from its arrays.

    estimator:       the metadata of the estimator's state
    target:          what is predicted, with its calibration
    relation:        the one whose edges are predicted
    pair_features:   whether a pair's own features count in its prediction
    predicted_types: the numbers of the node types that get predictions, if not all do
    has_training_rows: whether the graph has them, and not only their encoders
    refusal:         why it cannot read new tables, if it cannot
    network:         the best network, where that is kept beside trees or an ensemble
    refitted:        whether it has learned the validation and test labels too
    """

    task: TaskChoice
    model: ModelChoice
    sampler: Choice
    estimator: Metadata
    target: Metadata
    relation: str | None = None
    pair_features: bool = False
    predicted_types: list[int] = []
    has_training_rows: bool = True
    refusal: str | None = None
    network: ModelChoice | None = None
    refitted: bool = False
    importance: list[Importance] = []


@dataclass(frozen=True)
class Results:
    """What `graphmill.fit` keeps in a model, since it keeps no folder of reports.

    predictions: for the training tables, with ids and labels in the caller's types
    page:        the report, as HTML
    library:     that of the caller's frames
    """

    leaderboard: pa.Table
    predictions: pa.Table
    page: str
    library: str


@dataclass(frozen=True)
class StoredModel:
    """A model with all that it needs.

    carried:        the outputs of the transforms that the weights depend on, by their names
    spare_network:  the weights of `metadata.network`
    learned:        the examples whose labels it has learned, with those labels
    """

    metadata: ModelMetadata
    graph: Graph
    weights: Arrays
    carried: dict[str, Arrays] = field(default_factory=dict)
    index: EmbeddingIndex | None = None
    provenance: Metadata = field(default_factory=dict)
    results: Results | None = None
    spare_network: Arrays = field(default_factory=dict)
    learned: Arrays = field(default_factory=dict)

    @property
    def network(self) -> Arrays:
        """The weights that fine-tuning starts from."""
        return self.spare_network or self.weights


def write_model(path: str | Path, model: StoredModel) -> None:
    graph_arrays, graph_metadata = stored_graph(model.graph)
    arrays = nested("graph", graph_arrays) | nested("weights", model.weights)
    arrays |= nested("network", model.spare_network) | nested("learned", model.learned)
    metadata = model.metadata.model_dump(mode="json")
    metadata |= {"graph": graph_metadata.model_dump(mode="json"), "carried": list(model.carried)}
    for name, outputs in model.carried.items():
        arrays |= nested(f"carried/{name}", outputs)
    if model.index:
        index_arrays, index_metadata = stored_index(model.index)
        arrays |= nested("served", index_arrays)
        metadata["served"] = index_metadata.model_dump(mode="json")
    if results := model.results:
        arrays["results/leaderboard"] = table_bytes(results.leaderboard)
        arrays["results/predictions"] = table_bytes(results.predictions)
        arrays["results/page"] = np.frombuffer(results.page.encode(), np.uint8)
        metadata["library"] = results.library
    write_artifact(path, "model", arrays, metadata, model.provenance)


def read_model(path: str | Path) -> StoredModel:
    if not Path(path).is_file():
        raise GraphmillError(f"There is no file {path}.")
    artifact = Artifact(path, "model")
    with artifact.checking():
        arrays, metadata = upgraded_model(artifact)
        if artifact.format_version == 1:  # whose training graph is mapped from another file
            arrays = {name: array.copy() for name, array in arrays.items()}
        graph_metadata = GraphMetadata.model_validate(metadata["graph"])
        index = None
        if "served" in metadata:
            index_metadata = IndexMetadata.model_validate(metadata["served"])
            index = restored_index(within("served", arrays), index_metadata)
        return StoredModel(
            ModelMetadata.model_validate(metadata),
            restored_graph(within("graph", arrays), graph_metadata),
            within("weights", arrays),
            {name: within(f"carried/{name}", arrays) for name in metadata["carried"]},
            index,
            artifact.provenance,
            _read_results(within("results", arrays), metadata),
            within("network", arrays),
            within("learned", arrays),
        )


def _read_results(arrays: Arrays, metadata: Metadata) -> Results | None:
    if not arrays:
        return None
    return Results(
        read_table_bytes(arrays["leaderboard"]),
        read_table_bytes(arrays["predictions"]),
        arrays["page"].tobytes().decode(),
        metadata["library"],
    )
