"""What a sampler's batches are like, measured on a few of them after training."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ..ops.cpu.random import key_of
from ..sampling.base import BaseSampler, Batch, SamplerInput
from ..sampling.block import Block, Operator
from ..sampling.expansion import Expander
from ..storage.artifact import Metadata
from ..tasks.base import BaseTask

BATCHES = 8
PROBE_WIDTH = 16
# `growth` follows this many seed nodes, up to this depth or until a batch has this many nodes.
GROWTH_SEED_NODES = 8
GROWTH_DEPTH = 6
GROWTH_NODES = 200_000


def batch_statistics(sampler: BaseSampler, task: BaseTask, seed: int) -> Metadata:
    """Means over a few batches. docs/reference/outputs.md defines each figure."""
    probe = _Probe(sampler)
    rows = []
    for number in range(BATCHES):
        batch, again = _two_batches(sampler, key_of(seed, number))
        row = {
            "batch_nodes": len(batch.inputs),
            "label_entropy": task.label_entropy(batch.seed_nodes),
        }
        if batch.blocks:
            row |= _sizes(batch)
        # The examples of a forecast have no one graph whose aggregation could be the exact one.
        if batch.blocks and not sampler.input.history:
            row |= probe.errors(batch, again)
        rows.append(row)
        if batch is again:  # the sampler has only this batch
            break
    known = [key for key, value in rows[0].items() if value is not None]
    return {key: fmean(row[key] or 0 for row in rows) for key in known}


def growth(sampler: BaseSampler) -> list[int]:
    """The input rows that a few seed nodes need at depth 1, 2, …"""
    if not sampler.input.hops or sampler.settings.hides_links:
        return []
    few = np.random.default_rng(0).permutation(sampler.input.seed_nodes)[:GROWTH_SEED_NODES]
    sizes = []
    for hops in range(1, GROWTH_DEPTH + 1):
        deeper = _untrained_like(sampler, replace(sampler.input, seed_nodes=few, hops=hops))
        first_group = deeper.groups(key_of(0, 0))[0]
        sizes.append(len(deeper.batch(first_group, key_of(0, 0, 0)).inputs))
        if sizes[-1] > GROWTH_NODES:
            break
    return sizes


def _untrained_like(sampler: BaseSampler, sampler_input: SamplerInput) -> BaseSampler:
    # A learned sampler draws its first policy from torch's generator, which is the caller's.
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return type(sampler)(sampler.settings, sampler_input)


def _two_batches(sampler: BaseSampler, key: np.uint64) -> tuple[Batch, Batch]:
    """A batch, and that batch of another epoch which shares the most seed nodes with it."""
    batch = sampler.batch(sampler.groups(key_of(key, 0))[0], key_of(key, 1))
    chosen = np.zeros(sampler.input.edges.node_count, bool)
    chosen[batch.seed_nodes] = True
    groups = sampler.groups(key_of(key, 2))
    # Where a group is of links, every batch has all nodes.
    nearest = groups[0] if batch.masked else max(groups, key=lambda nodes: chosen[nodes].sum())
    return batch, sampler.batch(nearest, key_of(key, 3))


def _sizes(batch: Batch) -> dict[str, float | None]:
    edges = sum(block.size for block in batch.blocks)
    senders = sum(int(block.csr.indices.bincount().count_nonzero()) for block in batch.blocks)
    return {"batch_edges": edges, "utilisation": edges / max(1, senders)}


class _Probe:
    """Compares a batch's last hop with Â X R on the whole view, for one fixed random R."""

    def __init__(self, sampler: BaseSampler) -> None:
        self._features = sampler.input.features
        self._expander = Expander(sampler.input.edges)
        shape = (self._features.shape[1], PROBE_WIDTH)
        self._projection = np.random.default_rng(0).standard_normal(shape, np.float32)

    def _estimate(self, block: Block) -> Tensor:
        signal = torch.from_numpy(self._features[block.nodes.numpy()] @ self._projection)
        return block.aggregate(Operator("symmetric", loops=True), signal).detach()

    def errors(self, batch: Batch, again: Batch) -> dict[str, float | None]:
        whole = self._expander.whole(batch.seed_nodes)
        sampled = batch.blocks[-1].on_host()
        exact = self._estimate(whole)
        first = self._estimate(sampled)
        second = self._estimate(again.blocks[-1].on_host())
        _, here, there = np.intersect1d(batch.seed_nodes, again.seed_nodes, return_indices=True)
        scale = float(exact.square().mean()) or 1.0
        linked = whole.csr.indptr.diff() > 0
        emptied = linked & (sampled.csr.indptr.diff() == 0)
        return {
            "estimator_error": float((first - exact).square().mean()) / scale,
            # Two independent draws differ by twice the variance.
            "estimator_variance": float((first[here] - second[there]).square().mean()) / 2 / scale,
            "empty_rows": int(emptied.sum()) / max(1, int(linked.sum())),
        }
