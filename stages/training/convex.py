"""Fitting a linear model by L-BFGS (Liu and Nocedal 1989), on all training rows at once.

It minimises what Adam would: the task's loss + ½ weight_decay ‖θ‖², with θ = [W; b].
"""

from functools import cached_property
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from .loader import Step
from .trainer import Trainer

ITERATIONS = 10  # in a step, and so between two validations
MEMORY = 10  # the latest moves, from which the curvature is estimated
# The fit is over once a whole step lowers the objective by less than this share.
TOLERANCE = 1e-3
# A move must bring this share of the decrease that its slope promises, or it is halved.
SUFFICIENT = 1e-4
MOST_HALVINGS = 20
# The preconditioner looks at so many rows, and evens out so many of their leading directions.
SAMPLED_ROWS = 256
DIRECTIONS = 96
# About the second derivative of a loss by an output. Only its order of magnitude matters.
LOSS_CURVATURE = 0.1


class Preconditioner:
    """P = I − V diag(1 − λ_k / λ_i) Vᵀ, over the k leading eigenpairs of the estimated Hessian.

    Smoothed features vary mostly in a few directions, which would otherwise set the step size.
    """

    def __init__(self, x: Tensor, weight_decay: float) -> None:
        rows = pad(x[:: -(-len(x) // SAMPLED_ROWS)], (0, 1), value=1.0).double()
        squares, mixtures = torch.linalg.eigh(rows @ rows.T)
        squares = squares[-DIRECTIONS:]
        is_spanned = squares > 1e-8 * squares[-1]
        squares = squares[is_spanned]
        mixtures = mixtures[:, -DIRECTIONS:][:, is_spanned]
        curvatures = LOSS_CURVATURE * squares / len(rows) + weight_decay
        self._directions = ((mixtures / squares.sqrt()).T @ rows).float()
        self._damping = (1 - curvatures[0] / curvatures).float()

    def __call__(self, gradient: Tensor) -> Tensor:
        """(inputs + 1, outputs) → the same."""
        # BLAS is several times faster with the few outputs as rows.
        along = gradient.T.contiguous() @ self._directions.T
        return gradient - (self._damping * along @ self._directions).T


class ConvexTrainer(Trainer):
    """Trains a network of one `Linear`, whose steps all have the same rows and labels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._weight, self._bias = self._parameters
        shape = (MEMORY, len(self._weight) + 1, len(self._bias))
        # The moves s and the changes of the gradient y, in a ring.
        self._moves = self._weight.new_zeros(shape)
        self._changes = self._weight.new_zeros(shape)
        self._remembered = torch.zeros((), dtype=torch.int64)
        self._converged = torch.zeros((), dtype=torch.bool)

    @property
    def converged(self) -> bool:
        return bool(self._converged)

    def state(self) -> dict[str, Tensor]:
        return super().state() | {
            "lbfgs/moves": self._moves,
            "lbfgs/changes": self._changes,
            "lbfgs/remembered": self._remembered,
            "lbfgs/converged": self._converged,
        }

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        return Preconditioner(cast(Tensor, self._step.x), self.training.weight_decay)

    def step(self, step: Step | None) -> tuple[Tensor, int]:
        if step is None:
            return self._weight.new_zeros(()), 0
        self._step = step
        theta = torch.cat([self._weight, self._bias[None]]).detach()
        before, gradient = self._objective(theta)
        value = before
        for _ in range(ITERATIONS):
            found = self._line_search(theta, value, gradient)
            if found is None:
                break
            move, value, new_gradient = found
            self._remember(move, new_gradient - gradient)
            theta = theta + move
            gradient = new_gradient
        self._assign(theta)
        self._converged.fill_(before - value <= TOLERANCE * value)
        size = step.label_batch.size
        return (value - self._penalty(theta)) * size, size

    @torch.no_grad()
    def _assign(self, theta: Tensor) -> None:
        self._weight.copy_(theta[:-1])
        self._bias.copy_(theta[-1])

    def _penalty(self, theta: Tensor) -> Tensor:
        return self.training.weight_decay / 2 * _dot(theta, theta)

    def _objective(self, theta: Tensor) -> tuple[float, Tensor]:
        """Its value and its gradient."""
        self._assign(theta)
        loss = self._loss(self._step)
        of_weight, of_bias = torch.autograd.grad(loss, self._parameters)
        gradient = torch.cat([of_weight, of_bias[None]]) + self.training.weight_decay * theta
        return float(loss.detach() + self._penalty(theta)), gradient

    def _line_search(
        self, theta: Tensor, value: float, gradient: Tensor
    ) -> tuple[Tensor, float, Tensor] | None:
        """A move with the objective after it, or None if rounding hides any further decrease."""
        move = -self._inverse_hessian_times(gradient)
        slope = float(_dot(move, gradient))
        for _ in range(MOST_HALVINGS):
            if not -slope > torch.finfo().eps * value:
                break
            new_value, new_gradient = self._objective(theta + move)
            if new_value <= value + SUFFICIENT * slope:
                return move, new_value, new_gradient
            move = move / 2
            slope /= 2
        return None

    def _remember(self, move: Tensor, change: Tensor) -> None:
        if _dot(move, change) > 0:  # which convexity promises, but for rounding
            place = int(self._remembered) % MEMORY
            self._moves[place] = move
            self._changes[place] = change
            self._remembered += 1

    def _inverse_hessian_times(self, gradient: Tensor) -> Tensor:
        """By the two-loop recursion, from the preconditioner scaled to fit the latest move."""
        count = int(self._remembered)
        if not count:
            direction = self._preconditioner(gradient)
            return direction / direction.norm()
        places = [number % MEMORY for number in range(max(0, count - MEMORY), count)]
        pairs = [(self._moves[place], self._changes[place]) for place in places]
        curvatures = [float(_dot(s, y)) for s, y in pairs]
        q = gradient.clone()
        shares: list[float] = []
        for (s, y), curvature in zip(pairs[::-1], curvatures[::-1], strict=True):
            shares.insert(0, float(_dot(s, q)) / curvature)
            q.sub_(y, alpha=shares[0])
        latest = pairs[-1][1]
        r = self._preconditioner(q) * (curvatures[-1] / _dot(latest, self._preconditioner(latest)))
        for (s, y), curvature, share in zip(pairs, curvatures, shares, strict=True):
            r.add_(s, alpha=share - float(_dot(y, r)) / curvature)
        return r


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return a.flatten() @ b.flatten()
