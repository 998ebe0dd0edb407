"""The states and outputs of all stored nodes, computed once so that requests can read them."""

import math
import threading
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from ..estimators.restored import RestoredModel
from ..graph.featureless import degree_profile
from ..graph.halo import CacheTooLargeError, RecordingHalo
from ..storage.artifact import Arrays, add_prefix, select_group
from ..storage.models import StoredModel

# Raise this whenever a state's key or meaning changes. A model's older cache is then computed anew.
CACHE_VERSION = 3
# A larger graph has no cache, and each request is joined to all of it.
MAX_NODES = 2_000_000
MAX_EDGES = 50_000_000
MAX_BYTES = 2**32
NO_NODES = np.empty(0, np.int64)


def with_cache(restored: RestoredModel, outputs: torch.Tensor | None = None) -> StoredModel:
    """Return a model with the cache of its stored graph, whose nodes' `outputs` may be known."""
    view, model = restored.stored_view, restored.model
    arrays = Arrays()
    is_small = len(view.visible) <= MAX_NODES and view.n_edges <= MAX_EDGES
    has_cache = is_small and not restored.missing_graph
    if has_cache and restored.estimator.is_local:
        try:
            arrays = add_prefix("states", _record(restored, NO_NODES, MAX_BYTES))
        except CacheTooLargeError:
            has_cache = False
    if has_cache and not model.index:  # an index has the outputs already
        if outputs is None:
            outputs = restored.predict_on(view, np.arange(len(view.visible))).vectors
        arrays["outputs"] = outputs.cpu().numpy()
    has_states = has_cache and restored.estimator.is_local
    update = {"cache_version": CACHE_VERSION, "has_cached_states": has_states}
    return replace(model, cache=arrays, metadata=model.metadata.model_copy(update=update))


class StateCache:
    """A model's recorded `states`, or None if it predicts on the whole graph, and its `outputs`.

    The stored states are those with all training labels as inputs. A training node must not read
    its own label, so it needs the states with its fold masked. Those are recorded on first use.
    """

    def __init__(self, restored: RestoredModel, is_needed: bool) -> None:
        self._restored = restored
        model = restored.model
        if is_needed and model.metadata.cache_version != CACHE_VERSION:
            model = with_cache(restored)
        self._unmasked = select_group("states", model.cache)
        self._lock = threading.Lock()
        self.states = self._unmasked if model.metadata.has_cached_states else None
        self.outputs = model.index.vectors if model.index else model.cache.get("outputs")

    def with_masked_states(
        self, states: Mapping[str, np.ndarray], missing_key: str, stored_nodes: np.ndarray
    ) -> Arrays:
        """Add the masked states that some stored nodes read to `states`, which lack a key."""
        with self._lock:
            if self.states and missing_key in self.states:  # Another thread has recorded it.
                return {**self.states, **states}
            # The limit applies to what is kept. This request needs its states whatever their size.
            recorded = _record(self._restored, stored_nodes, math.inf)
            merged = recorded | (self.states or {})
            is_small = sum(state.nbytes for state in merged.values()) <= MAX_BYTES
            # Requests hold on to the dictionary that they started with, so it is never changed.
            self.states = merged if is_small else self._unmasked
        return {**recorded, **states}


@torch.no_grad()
def _record(restored: RestoredModel, nodes: np.ndarray, max_bytes: float) -> Arrays:
    """Run the estimator on the stored graph for some nodes, and keep what it exchanges."""
    halo = RecordingHalo(max_bytes)
    view = restored.stored_view
    if view.has_degree_features:
        degree_profile(view.edges, halo)
    restored.predict_on(replace(view, halo=halo), nodes)
    return halo.states
