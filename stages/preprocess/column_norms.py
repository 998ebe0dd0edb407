"""The squared column norms of Â, from which FastGCN's probabilities come."""

import torch

from graphmill.graph.artifact import Arrays
from graphmill.graph.view import View
from graphmill.kernels.block import Operator
from graphmill.kernels.entries import column_squares
from graphmill.kernels.expansion import whole_block


def compute(view: View) -> Arrays:
    """(n,): Σ_v Â[v, u]², or 0 for a hidden node."""
    matrix = whole_block(view.edges).matrix(Operator("symmetric", loops=True), torch.device("cpu"))
    return {"squares": column_squares(matrix) * view.visible}
