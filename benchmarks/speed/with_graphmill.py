"""Graphmill's side. Training takes the objects that the train stage makes."""

import numpy as np
import torch
from cases import WALK_STEPS, Part, Ways, serve
from inputs import trainer_of, trial_of

from graphmill.graph.record import Adjacency
from graphmill.ops.cpu.paths import Walker
from graphmill.ops.cpu.random import key_of
from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import BlockBuilder, full_graph_block
from graphmill.training.trainer import Epoch


def _edges(part: Part) -> Adjacency:
    given = np.load(part.path)
    return Adjacency(given["indptr"], given["indices"])


def aggregate(part: Part) -> Ways:
    yield from _sums(part, full_graph_block(_edges(part)))


def aggregate_ordered(part: Part) -> Ways:
    """As in full-batch training, which works through the rows in an order of its own."""
    edges = _edges(part)
    yield from _sums(part, BlockBuilder(edges).unsampled(np.arange(edges.n_nodes), is_reused=True))


def _sums(part: Part, block: Block) -> Ways:
    x, upstream = part.operands(block.n_dst)

    def call() -> tuple[torch.Tensor, ...]:
        y = block.aggregate(Operator("sum"), x)
        return y, *torch.autograd.grad(y, x, upstream)

    yield "graphmill", call


def gcn_cora(part: Part) -> Ways:
    trial = trial_of(part)

    def call() -> float:
        epochs: list[Epoch] = []
        trainer_of(trial).fit(epochs.append)
        return epochs[199].validation_score

    yield "graphmill", call


def gcn_step(part: Part) -> Ways:
    trainer = trainer_of(trial_of(part))
    yield "graphmill", lambda: trainer.train(1)


deep_step = gat_step = gcn_step


def neighbor_sampling(part: Part) -> Ways:
    loader = trainer_of(trial_of(part)).loader

    def call() -> int:
        return sum(
            loader.sampler.batch(*group).blocks[-1].n_edges for group in loader.seed_batches(1)
        )

    yield "graphmill", call


def walks(part: Part) -> Ways:
    walker = Walker(edges := _edges(part))
    starts = np.flatnonzero(edges.weighted_degrees)
    yield "graphmill", lambda: walker.paths(starts, WALK_STEPS, key_of(0))


def sage_epoch(part: Part) -> Ways:
    trainer = trainer_of(trial_of(part))
    epochs = iter(range(1, 10**6))
    yield "graphmill", lambda: trainer.train(next(epochs))


cluster_epoch = sage_epoch

if __name__ == "__main__":
    serve(globals())
