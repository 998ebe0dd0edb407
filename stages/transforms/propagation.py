"""Precomputed feature propagation, for SGC and for FastGCN's first layer."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..graph.relations import with_halo_degrees
from ..graph.scaling import l1_normalise
from ..graph.view import View
from ..io.limits import require_memory
from ..sampling.block import Operator
from ..sampling.expansion import full_graph_block
from ..storage.artifact import Arrays

# Columns are independent. Propagating a few at a time bounds the memory and keeps them in cache.
CHUNK_COLUMNS = 128


def compute(
    view: View, hops: int, unit_features: bool, residual: bool, operator: Any = ("symmetric", True)
) -> Arrays:
    """Return `features` (n, f): Â^hops X, or (½ (Â + I))^hops X with `residual`."""
    n_nodes, n_features = view.features.shape
    description = f"Propagating {n_features:,} features of {n_nodes:,} nodes"
    remedy = "Leave out sgc, and set fastgcn's `exact_first: false`."
    require_memory(4 * n_nodes * n_features, description, remedy)
    features: Any = l1_normalise(view.features) if unit_features else view.features
    if sparse.issparse(features):
        features = features.tocsc()
    halo = view.halo.scope(f"propagation-{hops}-{unit_features}-{residual}-{operator[0]}")
    matrix = full_graph_block(with_halo_degrees(view.edges, halo)).matrix(Operator(*operator))
    result = np.empty(features.shape, np.float32)
    for start in range(0, features.shape[1], CHUNK_COLUMNS):
        panel = features[:, start : start + CHUNK_COLUMNS]
        x = torch.from_numpy(panel.toarray() if sparse.issparse(panel) else panel)
        for hop in range(hops):
            x = torch.from_numpy(halo.exchange(f"{start}.{hop}", x.numpy())) if hop else x
            x = (matrix @ x + x) / 2 if residual else matrix @ x
        result[:, start : start + CHUNK_COLUMNS] = x.numpy()
    return {"features": result}
