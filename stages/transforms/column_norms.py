"""The squared column norms of the normalised adjacency Â, for FastGCN's sampling distribution."""

from ..graph.view import View
from ..ops.sparse import column_squares
from ..sampling.block import Operator
from ..sampling.expansion import full_graph_block
from ..storage.artifact import Arrays


def compute(view: View) -> Arrays:
    """Return `squares` (n,): Σ_v Â[v, u]² for each node u, or 0 if the split hides it."""
    matrix = full_graph_block(view.edges).matrix(Operator("symmetric", loops=True))
    return {"squares": column_squares(matrix) * view.visible}
