"""What a sampler's batches are like, measured on a few of them after training."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from graphmill.ops.cpu.random import key_of
from graphmill.sampling.base import BaseSampler, Batch
from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import Expander
from graphmill.storage.artifact import Metadata
from graphmill.tasks.base import BaseTask

BATCHES = 8
PROBE_WIDTH = 16
GROWTH_TARGETS, GROWTH_DEPTH, GROWTH_NODES = 8, 6, 200_000


def batch_statistics(sampler: BaseSampler, task: BaseTask, seed: int) -> Metadata:
    """Means over batches. docs/outputs.md defines each figure."""
    probe, rows = _Probe(sampler), []
    for number in range(BATCHES):
        batch, again = _two_batches(sampler, key_of(seed, number))
        row = {"batch_nodes": len(batch.inputs), "label_entropy": task.entropy(batch.targets)}
        if batch.blocks:
            row |= _shape(batch) | probe.errors(batch, again)
        rows.append(row)
        if batch is again:  # the sampler has only this batch
            break
    return {key: fmean(r[key] or 0 for r in rows) for key in rows[0] if rows[0][key] is not None}


def growth(sampler: BaseSampler) -> list[int]:
    """The input rows that a few targets need at depth 1, 2, …"""
    sampler_input, sizes = sampler.input, []
    few = np.random.default_rng(0).permutation(sampler_input.targets)[:GROWTH_TARGETS]
    for hops in range(1, GROWTH_DEPTH + 1 if sampler_input.hops else 0):
        deeper = type(sampler)(sampler.settings, replace(sampler_input, targets=few, hops=hops))
        sizes.append(len(next(deeper.epoch(0, 0)).inputs))
        if sizes[-1] > GROWTH_NODES:
            break
    return sizes


def _two_batches(sampler: BaseSampler, key: np.uint64) -> tuple[Batch, Batch]:
    """A batch, and that batch of another epoch which shares the most targets with it."""
    batch = sampler.batch(sampler.groups(key_of(key, 0))[0], key_of(key, 1))
    chosen = np.zeros(sampler.input.edges.rows, bool)
    chosen[batch.targets] = True
    nearest = max(sampler.groups(key_of(key, 2)), key=lambda nodes: chosen[nodes].sum())
    return batch, sampler.batch(nearest, key_of(key, 3))


def _shape(batch: Batch) -> dict[str, float | None]:
    edges = sum(len(block.edges) for block in batch.blocks)
    read = sum(len(np.unique(block.csr.indices)) for block in batch.blocks)
    return {"batch_edges": edges, "utilisation": edges / max(1, read)}


class _Probe:
    """Compares a batch's last hop with Â X R on the whole view, for one fixed random R."""

    def __init__(self, sampler: BaseSampler) -> None:
        self._features, self._whole = sampler.input.features, Expander(sampler.input.edges)
        shape = (self._features.shape[1], PROBE_WIDTH)
        self._projection = np.random.default_rng(0).standard_normal(shape, np.float32)

    def _estimate(self, block: Block) -> Tensor:
        signal = torch.from_numpy(self._features[block.nodes] @ self._projection)
        return block.aggregate(Operator("symmetric", loops=True), signal).detach()

    def errors(self, batch: Batch, again: Batch) -> dict[str, float | None]:
        last, whole = batch.blocks[-1], self._whole.whole(batch.targets)
        exact, first, second = map(self._estimate, (whole, last, again.blocks[-1]))
        _, here, there = np.intersect1d(batch.targets, again.targets, return_indices=True)
        scale = float(exact.square().mean()) or 1.0
        linked = np.diff(whole.csr.indptr) > 0
        return {
            "estimator_error": float((first - exact).square().mean()) / scale,
            # Two independent draws differ by twice the variance.
            "estimator_variance": float((first[here] - second[there]).square().mean()) / 2 / scale,
            "empty_rows": (linked & (np.diff(last.csr.indptr) == 0)).sum() / max(1, linked.sum()),
        }
