"""Planetoid: a classifier on features and on embeddings that predict context (Yang et al. 2016).

A node's embedding e is a vector of its own, or with `inductive` it is relu(x W). Its outputs are

    [softmax(x W₁) ‖ softmax(e W₂)] W₃

and the task's loss applies to x W₁ and e W₂ too. With w a second vector for each node,

    context loss = −mean log σ(± e_v · w_c)

The sign is + if c is within `window` steps of v on a walk or, with `label_context`, is a training
node of v's class. It is − for a random c. The context loss trains the embeddings first, and the
task's loss then trains the other weights.
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ...graph.view import View
from ...nn.decoders import decode
from ...nn.linear import Linear
from ...ops.adam import Adam
from ...ops.cpu.paths import Walker
from ...ops.sparse import Rows
from ...tasks.objectives.classification import Multiclass
from .semi_supervised import LossInputs, SemiSupervised, SemiSupervisedSettings, gradient_step


class Settings(SemiSupervisedSettings):
    inductive: bool = Field(
        default=False, description="Compute the embeddings from the features: Planetoid-I."
    )
    embedding: PositiveInt = Field(default=256, description="The dimension of the embeddings.")
    window: PositiveInt = Field(default=10, description="The size of the context window.")
    pretraining: NonNegativeInt = Field(default=60, description="Steps on the context loss.")
    negatives: PositiveInt = Field(default=1, description="Negative samples per positive context.")
    label_context: bool = Field(
        default=False, description="Also use training nodes of the same class as contexts."
    )
    weight_decay: NonNegativeFloat = Field(default=0.04, description="The L2 penalty.")


class Planetoid(nn.Module):
    def __init__(self, settings: Settings, n_inputs: int, n_outputs: int, n_nodes: int) -> None:
        super().__init__()
        width = settings.embedding
        self.encoder = Linear(n_inputs, width) if settings.inductive else None
        self.vectors = nn.Parameter(0.01 * torch.randn(0 if settings.inductive else n_nodes, width))
        self.contexts = nn.Parameter(0.01 * torch.randn(n_nodes, width))
        self.of_features = Linear(n_inputs, n_outputs)
        self.of_embedding = Linear(width, n_outputs)
        self.joint = Linear(2 * n_outputs, n_outputs)

    def embed(self, x: Rows) -> Tensor:
        """Embed the rows x or, without an encoder, all nodes of the training graph."""
        return self.encoder(x).relu() if self.encoder else self.vectors

    def forward(self, x: Rows, e: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the joint outputs, the outputs from x alone, and those from e alone."""
        logits = self.of_features(x), self.of_embedding(e)
        # The softmax of a single output would be constant.
        probabilities = [z.softmax(1) if z.shape[1] > 1 else z for z in logits]
        return self.joint(torch.cat(probabilities, 1)), *logits


class Estimator(SemiSupervised):
    @property
    def is_transductive(self) -> bool:
        return not self.settings.inductive

    def module(self, n_inputs: int, n_outputs: int, n_nodes: int) -> nn.Module:
        return Planetoid(self.settings, n_inputs, n_outputs, n_nodes)

    def pretrain(self, module: nn.Module, batch: LossInputs, evaluation: View) -> None:
        module = cast(Planetoid, module)
        optimiser = Adam([(list(module.parameters()), 0.0)], self.settings.learning_rate)
        for _ in range(self.settings.pretraining):
            gradient_step(optimiser, self._context_loss(module, batch))
        module.vectors.requires_grad_(False)
        if self.is_transductive:
            view = batch.task.input.view
            vectors = view.impute_held_out(module.vectors.numpy(), evaluation)
            module.vectors.copy_(torch.from_numpy(vectors))

    def loss(self, module: nn.Module, batch: LossInputs) -> Tensor:
        module = cast(Planetoid, module)
        e = module.embed(batch.x)
        if module.encoder:
            e = e.detach()
        return cast(Tensor, sum(map(batch.task_loss, module(batch.x, e))))

    def outputs(self, module: nn.Module, view: View, x: Rows, nodes: np.ndarray) -> Tensor:
        e = cast(Planetoid, module).embed(x)
        if self.is_transductive:
            e = torch.from_numpy(view.impute(e.detach().numpy())[nodes].astype(np.float32))
        return module(x, e)[0]

    def _context_loss(self, module: Planetoid, batch: LossInputs) -> Tensor:
        view = batch.task.input.view
        positives = self._walk_pairs(batch)
        if self.settings.label_context:
            positives = np.r_[positives, _same_class_pairs(batch)]
        sources = positives[:, 0].repeat(self.settings.negatives)
        negatives = batch.rng.choice(np.flatnonzero(view.visible), len(sources))
        pairs = np.r_[positives, np.c_[sources, negatives]]
        e = module.embed(batch.x)
        scores = decode(torch.cat([e, module.contexts]), None, pairs + np.array([0, len(e)]))
        pos_scores, neg_scores = scores.split([len(positives), len(negatives)])
        return -(logsigmoid(pos_scores).sum() + logsigmoid(-neg_scores).sum()) / len(positives)

    def _walk_pairs(self, batch: LossInputs) -> np.ndarray:
        """Pair each node with the nodes of one random walk from it: (k, 2)."""
        edges = batch.task.input.view.edges
        window = self.settings.window
        key = batch.rng.integers(2**63, dtype=np.uint64)
        paths = Walker(edges).paths(np.arange(edges.n_nodes), window, key)
        pairs = np.c_[paths[:, 0].repeat(window), paths[:, 1:].ravel()]
        return pairs[pairs[:, 1] >= 0]


def _same_class_pairs(batch: LossInputs) -> np.ndarray:
    """Pair each training node with a random one of its class, if there are classes: (k, 2)."""
    task = batch.task
    if not isinstance(task.objective, Multiclass):
        return np.empty((0, 2), np.int64)
    n_examples = len(task.seed_nodes)
    orders = [np.lexsort((batch.rng.random(n_examples), task.training_labels)) for _ in range(2)]
    return task.seed_nodes[np.column_stack(orders)]
