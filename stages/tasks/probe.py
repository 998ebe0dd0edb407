"""The linear probe, which scores embeddings by how well they predict labels."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .targets.kinds import Labelled

PENALTY = 0.3
ITERATIONS = 60


def probed(vectors: Tensor, known: Tensor, labels: Tensor, target: Labelled) -> Tensor:
    """(n, outputs): the predictions of a linear model with an L2 penalty, for all `vectors`.

    vectors: (n, width). They are centred and scaled to length 1.
    known: (m,) the rows to fit on, whose labels are `labels`
    """
    x = normalize(vectors.detach() - vectors[known].mean(0))
    x_known = x[known]
    weight = x.new_zeros((x.shape[1], target.outputs), requires_grad=True)
    bias = x.new_zeros(target.outputs, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = target.loss(x_known @ weight + bias, labels)
        loss = loss + PENALTY * weight.square().sum() / (2 * len(x_known))
        loss.backward()
        return loss

    optimiser.step(objective)
    return (x @ weight + bias).detach()
