"""Measurements for the report after training: of a sampler's batches, and of the embeddings."""

from dataclasses import replace
from statistics import fmean
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..graph.record import Role
from ..nn.decoders import Readout
from ..ops.backend import gather_rows
from ..ops.cpu.random import key_of
from ..sampling.base import BaseSampler, Batch
from ..sampling.block import Block, Operator
from ..sampling.expansion import BlockBuilder
from ..settings.task import Level
from ..storage.artifact import Arrays, Metadata
from ..tasks.base import BaseTask, Outputs
from ..tasks.objectives.classification import Multiclass
from .loader import Loader

N_BATCHES = 8
PROBE_WIDTH = 16
# `receptive_field_sizes` follows this many seed nodes, up to this depth or this many nodes.
GROWTH_SEED_NODES = 8
GROWTH_DEPTH = 6
GROWTH_NODES = 200_000
MAX_POINTS = 1000


def sampling_statistics(loader: Loader, task: BaseTask, precomputed: list[Arrays]) -> Metadata:
    """Return a loader's batch statistics, CPU time and memory, with its `precomputed` arrays."""
    seconds = loader.cpu_seconds
    step = loader.first_step()
    megabytes = sum(array.nbytes for arrays in precomputed for array in arrays.values()) / 1e6
    megabytes += step.megabytes * (1 + loader.queue_length) if step else 0
    statistics = batch_statistics(loader.sampler, task, loader.seed)
    return statistics | {"sampling_cpu_seconds": seconds, "sampling_mb": megabytes}


def batch_statistics(sampler: BaseSampler, task: BaseTask, seed: int) -> Metadata:
    """Return the mean statistics of a few batches. docs/reference/outputs.md defines each."""
    probe = _Probe(sampler)
    per_batch = []
    for index in range(N_BATCHES):
        batch, other_batch = _two_batches(sampler, key_of(seed, index))
        statistics: dict[str, float] = {"batch_nodes": len(batch.input_nodes)}
        if isinstance(task.objective, Multiclass) and not task.pairing:
            statistics["label_entropy"] = _label_entropy(task, batch.seed_nodes)
        if batch.blocks:
            n_edges = sum(block.n_edges for block in batch.blocks)
            n_sources = sum(int(b.csr.indices.bincount().count_nonzero()) for b in batch.blocks)
            statistics |= {"batch_edges": n_edges, "utilisation": n_edges / max(1, n_sources)}
        # Timestamped examples share no single graph, so there is no exact aggregation to compare.
        if batch.blocks and not sampler.input.history:
            statistics |= probe.errors(batch, other_batch)
        per_batch.append(statistics)
        if batch is other_batch:  # the sampler has only this batch
            break
    return {key: fmean(statistics[key] for statistics in per_batch) for key in per_batch[0]}


def _label_entropy(task: BaseTask, nodes: np.ndarray) -> float:
    """Return the entropy, in bits, of the classes of these nodes or of their graphs."""
    examples = nodes if task.graph_index is None else np.unique(task.graph_index[nodes])
    frequencies = np.unique(task.labels[examples], return_counts=True)[1] / len(examples)
    return float(frequencies @ np.log2(1 / frequencies))


def receptive_field_sizes(sampler: BaseSampler) -> list[int]:
    """Return the size of a few seed nodes' sampled receptive field at depth 1, 2, …"""
    if not sampler.input.hops or sampler.settings.hides_links:
        return []
    seed_nodes = np.random.default_rng(0).permutation(sampler.input.seed_nodes)[:GROWTH_SEED_NODES]
    sizes = []
    for hops in range(1, GROWTH_DEPTH + 1):
        sampler_input = replace(sampler.input, seed_nodes=seed_nodes, hops=hops)
        # A learned sampler initialises its policy from torch's generator, which must not advance.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            deeper_sampler = type(sampler)(sampler.settings, sampler_input)
        first_nodes = deeper_sampler.node_batches(key_of(0, 0))[0]
        sizes.append(len(deeper_sampler.batch(first_nodes, key_of(0, 0, 0)).input_nodes))
        if sizes[-1] > GROWTH_NODES:
            break
    return sizes


def _two_batches(sampler: BaseSampler, key: np.uint64) -> tuple[Batch, Batch]:
    """Return a batch, and the batch of another epoch that shares the most seed nodes with it."""
    batch = sampler.batch(sampler.node_batches(key_of(key, 0))[0], key_of(key, 1))
    is_seed = np.zeros(sampler.input.edges.n_nodes, bool)
    is_seed[batch.seed_nodes] = True
    batches = sampler.node_batches(key_of(key, 2))
    # A sampler that masks links has all nodes in every batch.
    closest = (
        batches[0] if batch.masked_links else max(batches, key=lambda nodes: is_seed[nodes].sum())
    )
    return batch, sampler.batch(closest, key_of(key, 3))


class _Probe:
    """Compares a batch's last aggregation with the exact Â X R, for a fixed random matrix R."""

    def __init__(self, sampler: BaseSampler) -> None:
        self._features = sampler.input.features
        self._expander = BlockBuilder(sampler.input.edges)
        shape = (self._features.shape[1], PROBE_WIDTH)
        self._projection = np.random.default_rng(0).standard_normal(shape, np.float32)

    def _estimate(self, block: Block) -> Tensor:
        signal = torch.from_numpy(self._features[block.nodes.numpy()] @ self._projection)
        return block.aggregate(Operator("symmetric", loops=True), signal).detach()

    def errors(self, batch: Batch, other_batch: Batch) -> dict[str, float]:
        full_block = self._expander.unsampled(batch.seed_nodes)
        sampled_block = batch.blocks[-1].on_host()
        exact = self._estimate(full_block)
        first = self._estimate(sampled_block)
        second = self._estimate(other_batch.blocks[-1].on_host())
        _, *rows = np.intersect1d(batch.seed_nodes, other_batch.seed_nodes, return_indices=True)
        difference = first[rows[0]] - second[rows[1]]
        scale = float(exact.square().mean()) or 1.0
        has_neighbours = full_block.csr.indptr.diff() > 0
        is_emptied = has_neighbours & (sampled_block.csr.indptr.diff() == 0)
        return {
            "estimator_error": float((first - exact).square().mean()) / scale,
            # The mean squared difference of two independent samples is twice the variance.
            "estimator_variance": float(difference.square().mean()) / 2 / scale,
            "empty_rows": int(is_emptied.sum()) / max(1, int(has_neighbours.sum())),
        }


def mean_cosine_distance(hidden: Tensor) -> float | None:
    """Return the mean cosine distance between rows. It is 0 when all point the same way."""
    unit_rows = normalize(hidden.double())
    variance = float(unit_rows.var(0, correction=0).sum())
    return variance if np.isfinite(variance) else None


def embedding_map(embeddings: Tensor, labels: np.ndarray | None) -> Arrays:
    """Project a sample of the rows to 2-D points (`places`), with their `labels` unless multilabel.

    The rows are normalised first, or a few hubs would squeeze all others into one spot.
    """
    rows = np.random.default_rng(0).permutation(len(embeddings))[:MAX_POINTS]
    points = pca_2d(normalize(gather_rows(embeddings.detach(), rows)))
    arrays = {"places": points.astype(np.float32)}
    if labels is not None and labels.ndim == 1:
        arrays["labels"] = labels[rows]
    return arrays


def pca_2d(hidden: Tensor) -> np.ndarray:
    """Project the rows onto their first two principal components."""
    h = np.nan_to_num(hidden.cpu().double().numpy())
    left, singular_values, _ = np.linalg.svd(h - h.mean(0), full_matrices=False)
    return np.pad(left * singular_values, ((0, 0), (0, 2)))[:, :2]


def validation_embeddings(task: BaseTask, outputs: Outputs) -> tuple[Tensor, np.ndarray | None]:
    """Return node or graph embeddings, and any labels, from a network's validation outputs."""
    rows = task.nodes(Role.VALIDATION)
    if task.graph_index is None:
        embeddings = task.embeddings(outputs)
    else:
        embeddings = cast(Readout, outputs.decoder).pool(outputs.vectors, task.graph_index[rows])
        rows = np.unique(task.graph_index[rows])
    if len(task.pairs) or task.metadata.transfer_types or not len(task.labels):
        return embeddings, None
    mask = task.roles[rows] == Role.VALIDATION
    return embeddings[mask], task.labels[rows[mask]]


def node_colours(task: BaseTask) -> Arrays:
    """Return each node's class and role, or nothing unless the task classifies nodes."""
    has_classes = task.input.settings.level is Level.NODE and isinstance(task.objective, Multiclass)
    return {"classes": task.labels, "roles": task.roles} if has_classes else {}
