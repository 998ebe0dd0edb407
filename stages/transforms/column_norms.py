"""The squared column norms of Â, from which FastGCN's probabilities come."""

from ..graph.view import View
from ..ops.cpu.entries import column_squares
from ..sampling.block import Operator
from ..sampling.expansion import whole_block
from ..storage.artifact import Arrays


def compute(view: View) -> Arrays:
    """(n,): Σ_v Â[v, u]², or 0 for a hidden node."""
    matrix = whole_block(view.edges).matrix(Operator("symmetric", loops=True))
    return {"squares": column_squares(matrix) * view.visible}
