"""Statistics of a sampler's batches, measured on a few of them after training."""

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
from ..tasks.targets.classification import Multiclass

BATCHES = 8
PROBE_WIDTH = 16
# `growth` follows this many seed nodes, up to this depth or until a batch has this many nodes.
GROWTH_SEED_NODES = 8
GROWTH_DEPTH = 6
GROWTH_NODES = 200_000


def batch_statistics(sampler: BaseSampler, task: BaseTask, seed: int) -> Metadata:
    """Return the mean statistics of a few batches. docs/reference/outputs.md defines each."""
    probe = _Probe(sampler)
    rows = []
    for number in range(BATCHES):
        batch, other = _two_batches(sampler, key_of(seed, number))
        row: dict[str, float] = {"batch_nodes": len(batch.inputs)}
        if isinstance(task.target, Multiclass) and not task.pairing:
            row["label_entropy"] = _label_entropy(task, batch.seed_nodes)
        if batch.blocks:
            row |= _edge_statistics(batch)
        # Timestamped examples share no single graph, so there is no exact aggregation to compare.
        if batch.blocks and not sampler.input.history:
            row |= probe.errors(batch, other)
        rows.append(row)
        if batch is other:  # the sampler has only this batch
            break
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def _label_entropy(task: BaseTask, nodes: np.ndarray) -> float:
    """Return the entropy, in bits, of the classes of these nodes or of their graphs."""
    examples = nodes if task.graph_index is None else np.unique(task.graph_index[nodes])
    shares = np.unique(task.labels[examples], return_counts=True)[1] / len(examples)
    return float(shares @ np.log2(1 / shares))


def receptive_field_sizes(sampler: BaseSampler) -> list[int]:
    """Return the size of a few seed nodes' sampled receptive field at depth 1, 2, …"""
    if not sampler.input.hops or sampler.settings.hides_links:
        return []
    seeds = np.random.default_rng(0).permutation(sampler.input.seed_nodes)[:GROWTH_SEED_NODES]
    sizes = []
    for hops in range(1, GROWTH_DEPTH + 1):
        deeper = _untrained_like(sampler, replace(sampler.input, seed_nodes=seeds, hops=hops))
        first_group = deeper.groups(key_of(0, 0))[0]
        sizes.append(len(deeper.batch(first_group, key_of(0, 0, 0)).inputs))
        if sizes[-1] > GROWTH_NODES:
            break
    return sizes


def _untrained_like(sampler: BaseSampler, sampler_input: SamplerInput) -> BaseSampler:
    # A learned sampler initialises its policy from torch's generator, which must not advance.
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return type(sampler)(sampler.settings, sampler_input)


def _two_batches(sampler: BaseSampler, key: np.uint64) -> tuple[Batch, Batch]:
    """Return a batch, and the batch of another epoch that shares the most seed nodes with it."""
    batch = sampler.batch(sampler.groups(key_of(key, 0))[0], key_of(key, 1))
    is_seed = np.zeros(sampler.input.edges.node_count, bool)
    is_seed[batch.seed_nodes] = True
    groups = sampler.groups(key_of(key, 2))
    # A sampler that masks links has all nodes in every batch.
    nearest = groups[0] if batch.masked else max(groups, key=lambda nodes: is_seed[nodes].sum())
    return batch, sampler.batch(nearest, key_of(key, 3))


def _edge_statistics(batch: Batch) -> dict[str, float]:
    edges = sum(block.size for block in batch.blocks)
    senders = sum(int(block.csr.indices.bincount().count_nonzero()) for block in batch.blocks)
    return {"batch_edges": edges, "utilisation": edges / max(1, senders)}


class _Probe:
    """Compares a batch's last aggregation with the exact Â X R, for a fixed random matrix R."""

    def __init__(self, sampler: BaseSampler) -> None:
        self._features = sampler.input.features
        self._expander = Expander(sampler.input.edges)
        shape = (self._features.shape[1], PROBE_WIDTH)
        self._projection = np.random.default_rng(0).standard_normal(shape, np.float32)

    def _estimate(self, block: Block) -> Tensor:
        signal = torch.from_numpy(self._features[block.nodes.numpy()] @ self._projection)
        return block.aggregate(Operator("symmetric", loops=True), signal).detach()

    def errors(self, batch: Batch, other: Batch) -> dict[str, float]:
        whole = self._expander.whole(batch.seed_nodes)
        sampled = batch.blocks[-1].on_host()
        exact = self._estimate(whole)
        first = self._estimate(sampled)
        second = self._estimate(other.blocks[-1].on_host())
        _, *shared = np.intersect1d(batch.seed_nodes, other.seed_nodes, return_indices=True)
        difference = first[shared[0]] - second[shared[1]]
        scale = float(exact.square().mean()) or 1.0
        has_neighbours = whole.csr.indptr.diff() > 0
        emptied = has_neighbours & (sampled.csr.indptr.diff() == 0)
        return {
            "estimator_error": float((first - exact).square().mean()) / scale,
            # The mean squared difference of two independent samples is twice the variance.
            "estimator_variance": float(difference.square().mean()) / 2 / scale,
            "empty_rows": int(emptied.sum()) / max(1, int(has_neighbours.sum())),
        }
