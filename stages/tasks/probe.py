"""The linear probe, which judges embeddings by the labels that it can read off them."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from graphmill.tasks.targets.kinds import Labelled

PENALTY = 0.3
ITERATIONS = 60


def probed(vectors: Tensor, known: Tensor, labels: Tensor, target: Labelled) -> Tensor:
    """(n, outputs): a ridge-penalised linear model, fitted on the `known` rows of unit length."""
    x = normalize(vectors.detach() - vectors[known].mean(0))
    seen = x[known]
    w, b = (
        x.new_zeros(shape, requires_grad=True)
        for shape in ((x.shape[1], target.outputs), (target.outputs,))
    )
    optimiser = torch.optim.LBFGS([w, b], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = target.loss(seen @ w + b, labels) + PENALTY * w.square().sum() / (2 * len(seen))
        loss.backward()
        return loss

    optimiser.step(objective)
    return (x @ w + b).detach()
