"""Replacing a model's stored static graph by one with more rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from ..data.dataset import Dataset
from ..data.references import alternate_keys
from ..estimators.restored import RestoredModel
from ..graph.flatten import node_identifiers
from ..graph.record import Graph, Nodes
from ..storage.models import StoredModel
from .state_cache import with_cache


def with_graph(restored: RestoredModel, joined: Graph, dataset: Dataset) -> StoredModel:
    """Return the model that stores the `joined` graph of its own and a data set's rows.

    The result has no cache, and its embedding index has the new ids but no vectors.
    """
    old, model = restored.graph, restored.model
    joined = restored.with_id_features(joined, restored.view(joined).matching)
    graph = extended_graph(old, joined, dataset)
    # New nodes follow the old ones of their type, so the numbers of later types move.
    numbers = np.concatenate(
        [np.arange(len(n)) + graph.span(t).start for t, n in old.node_types.items()]
    )
    seen = model.seen_examples
    index = model.index and replace(
        model.index,
        ids=node_identifiers(graph)["id"].combine_chunks(),
        ranges=list(map(graph.span, model.index.types)),
        vectors=np.empty((len(graph.types), 0), np.float32),
        history=numbers[model.index.history],
    )
    update = {"training_sizes": restored.training_sizes, "cache_version": 0}
    return replace(
        model,
        metadata=model.metadata.model_copy(update=update),
        graph=graph,
        index=index,
        seen_examples=seen and seen | {"ends": numbers[seen["ends"]]},
        cache={},
    )


def extended_graph(old: Graph, joined: Graph, dataset: Dataset) -> Graph:
    """Return the `joined` graph with the `old` one's labels, splits, keys and metadata."""
    keys = alternate_keys(dataset.nodes, old.node_types)
    node_types = {
        name: _extended(old.node_types[name], nodes, keys.get(name))
        for name, nodes in joined.node_types.items()
    }
    return replace(old, node_types=node_types, relations=joined.relations, originals=None)


def recomputed(model: StoredModel, device: torch.device) -> StoredModel:
    """Compute the cache of a model's stored graph, and the vectors of any embedding index."""
    restored = RestoredModel(model, device)
    cached = with_cache(restored)
    if not model.index:
        return cached
    outputs = restored.predict_on(restored.stored_view, np.arange(len(model.graph.types)))
    return replace(cached, index=replace(model.index, vectors=outputs.vectors.cpu().numpy()))


def _extended(old: Nodes, new: Nodes, keys: pa.Table | None) -> Nodes:
    """Keep the labels and splits of a type's old nodes. New nodes have neither."""
    n_added = len(new) - len(old)
    unknown = np.nan if old.classes is None else -1
    labels = np.full((n_added, *old.labels.shape[1:]), unknown, old.labels.dtype)
    if keys is not None:  # the latest row of each id comes first
        first = np.unique(keys.column(0).to_numpy(zero_copy_only=False), return_index=True)[1]
        keys = keys.take(np.sort(first))
    return replace(
        old,
        ids=new.ids,
        features=new.features,
        texts=new.texts,
        labels=np.concatenate([old.labels, labels]),
        splits={name: np.pad(roles, [(0, 0), (0, n_added)]) for name, roles in old.splits.items()},
        alternate_keys=keys,
    )
