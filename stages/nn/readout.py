"""Global pooling, which turns node embeddings into graph-level outputs."""

import numpy as np
from torch import Tensor, nn

from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix, row_maximum
from .linear import Linear
from .normalisations import BatchNorm


class Readout(nn.Module):
    """Computes y_G = MLP(pool_{v in G} z_v): (n, width) → (graphs, outputs), sorted by graph id.

    `graph_index` (n,) has each row's graph. With no `outputs` there is no MLP.
    """

    def __init__(self, kind: str, width: int, outputs: int) -> None:
        super().__init__()
        self.kind = kind
        self.head = nn.Sequential()
        if outputs:
            self.head.extend(
                [Linear(width, width), BatchNorm(width), nn.ReLU(), Linear(width, outputs)]
            )

    def pooled(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        """Pool the embeddings of each graph: (n, width) → (graphs, width)."""
        sizes = np.unique(graph_index, return_counts=True)[1]
        rows = np.argsort(graph_index, kind="stable").astype(np.int32)
        members = CSR.from_numpy(np.r_[0, np.cumsum(sizes)], rows, len(rows)).to(z.device)
        if self.kind == "max":
            return row_maximum(members, z)
        total = SparseMatrix(members, z.new_ones(len(rows))) @ z
        return total if self.kind == "sum" else total / members.indptr.diff()[:, None]

    def forward(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        return self.head(self.pooled(z, graph_index))
