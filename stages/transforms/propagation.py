"""Features smoothed over the graph, as SGC and FastGCN's first layer read them."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..graph.scaling import unit_rows
from ..graph.view import View
from ..io.limits import require_memory
from ..sampling.block import Operator
from ..sampling.expansion import whole_block
from ..storage.artifact import Arrays

# Columns are independent. Taking a few at a time bounds the memory and keeps them in the cache.
COLUMNS_AT_ONCE = 128


def compute(
    view: View, hops: int, unit_features: bool, residual: bool, operator: Any = ("symmetric", True)
) -> Arrays:
    """Â^hops X as `hops` sparse products, or (½ (Â + I))^hops X with `residual`: (n, f)."""
    rows, columns = view.features.shape
    work = f"Propagating {columns:,} features of {rows:,} nodes"
    require_memory(
        4 * rows * columns, work, "Leave out sgc, and set fastgcn's `exact_first: false`."
    )
    features: Any = unit_rows(view.features) if unit_features else view.features
    if sparse.issparse(features):
        features = features.tocsc()
    matrix = whole_block(view.edges).matrix(Operator(*operator))
    result = np.empty(features.shape, np.float32)
    for start in range(0, features.shape[1], COLUMNS_AT_ONCE):
        panel = features[:, start : start + COLUMNS_AT_ONCE]
        x = torch.from_numpy(panel.toarray() if sparse.issparse(panel) else panel)
        for _ in range(hops):
            x = (matrix @ x + x) / 2 if residual else matrix @ x
        result[:, start : start + COLUMNS_AT_ONCE] = x.numpy()
    return {"features": result}
