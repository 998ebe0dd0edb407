"""Temporal neighbour sampling along the foreign keys of linked tables.

A node of a block is a table row at a cut-off time (`cutoffs`). Its neighbours are its parents, the
rows that it references, and for each foreign key up to `fanout` children from before the cut-off.
Each key gives two relations, one per direction. A sample depends on no other example or later row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.backend import upload
from ..ops.cpu.jit import kernel
from ..ops.cpu.random import key_of, mix, randint
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix, Stack
from ..settings.sampler import FanoutSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .history import History
from .row_ids import GlobalRowIds


class Settings(FanoutSettings):
    batch_size: PositiveInt = Field(default=256, description="Maximum examples per step.")
    fanout: list[PositiveInt | Literal["all"]] = Field(
        default=[16],
        min_length=1,
        description="Earlier rows per foreign key at each hop, starting from the example's row. "
        "The last value applies to all further hops.",
    )
    choice: Literal["recent", "uniform"] = Field(
        default="recent", description="Keep the most recent rows, or sample them uniformly."
    )

    follows_time = True


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedBlock(Block):
    """A block whose `nodes` are global row ids, which may repeat with different cut-off times.

    relations:        (nnz,) the relation of each edge. All three arrays stay on the CPU.
    relation_degrees: (relations, n_src) float32, which sum to `degrees`
    row_ages:         (n_src,) float32, each source's age, as `row_ages` defines it
    """

    relations: np.ndarray
    relation_degrees: np.ndarray
    row_ages: np.ndarray

    @cached_property
    def ages(self) -> Tensor:
        return upload(self.row_ages, self.device)

    @cached_property
    def by_relation(self) -> list[Block]:
        host_block = self.on_host()
        blocks: list[Block] = []
        for relation, degrees in enumerate(self.relation_degrees):
            block = host_block.select_edges(np.flatnonzero(self.relations == relation))
            block = replace(block, degrees=torch.from_numpy(degrees))
            blocks.append(block.to(self.device, self.csr.accelerations))
        return blocks

    @cached_property
    def relation_means(self) -> Stack:
        """The stacked mean aggregators, built directly, since a block per relation is slow."""
        indptr, indices, n_src = self.on_host().csr.arrays
        order = self.relations.argsort(kind="stable")
        rows = np.repeat(np.arange(self.n_dst, dtype=np.int32), np.diff(indptr))
        targets = rows[order]
        relations = self.relations[order]
        starts = np.flatnonzero(np.diff(relations * self.n_dst + targets, prepend=-1))
        bounds = np.r_[starts, len(order)]
        lengths = np.diff(bounds)
        means = self._matrix(bounds, indices[order], n_src, np.repeat(1 / lengths, lengths))
        indptr, ones = np.arange(len(bounds)), np.ones(len(starts))
        selection = self._matrix(indptr, targets[starts], self.n_dst, ones)
        sizes = np.bincount(relations[starts], minlength=len(self.relation_degrees))
        return Stack(means, sizes.tolist(), selection.transposed)

    def _matrix(
        self, indptr: np.ndarray, indices: np.ndarray, n_src: int, values: np.ndarray
    ) -> SparseMatrix:
        csr = CSR.from_numpy(indptr, indices, n_src).to(self.device, self.csr.accelerations)
        return SparseMatrix(csr, upload(torch.from_numpy(values).float(), self.device))


class Sampler(BaseSampler):
    evaluates = True

    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._history = cast(History, sampler_input.history)
        self._global_ids = GlobalRowIds(self._history)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        """Sample for the examples `nodes`. Those with the same cut-off share their neighbours."""
        history = self._history
        examples = history.example_rows(nodes)
        cutoffs, cutoff_index = np.unique(history.cutoffs(examples), return_inverse=True)
        row_ids = self._global_ids.starts[history.forecast.table] + examples.astype(np.int64)
        blocks: list[Block] = []
        for distance in range(self.input.hops):
            fanout = self.settings.fanout_at(distance)
            block, cutoff_index = self._hop(
                row_ids, cutoff_index, cutoffs, fanout, key_of(key, distance)
            )
            row_ids = block.nodes.numpy()
            blocks.insert(0, block)
        return Batch(blocks, nodes, (row_ids, cutoffs[cutoff_index]))

    def _hop(
        self,
        row_ids: np.ndarray,
        cutoff_index: np.ndarray,
        cutoffs: np.ndarray,
        fanout: int,
        key: np.uint64,
    ) -> tuple[TimedBlock, np.ndarray]:
        """Sample one hop. Returns the block, and the index in `cutoffs` of each of its sources."""
        by_table = self._global_ids.by_table(row_ids)
        use_recent = self.settings.choice == "recent"
        target_parts = []
        source_parts = []
        for relation, (foreign_key, is_to_parent) in enumerate(self._global_ids.relations):
            positions, rows = by_table[
                foreign_key.table if is_to_parent else foreign_key.referenced_table
            ]
            row_cutoffs = cutoffs[cutoff_index[positions]]
            if not len(rows):
                neighbours = owners = rows
            elif is_to_parent:
                neighbours = self._history.parents(foreign_key, rows, row_cutoffs)
                owners = np.flatnonzero(neighbours >= 0)
                neighbours = neighbours[owners]
            else:
                timeline = self._history.timeline(foreign_key)
                counts = timeline.counts(rows, row_cutoffs)
                sizes = np.minimum(counts, fanout)
                owners = np.arange(len(rows)).repeat(sizes)
                if use_recent:
                    neighbours = timeline.slices(rows, counts - sizes, sizes)[0]
                else:
                    time_bits = timeline.at(rows, counts - 1)[1].view(np.int64)
                    ranks = _draw(counts, sizes, time_bits, key + np.uint64(relation))
                    neighbours = timeline.at(rows[owners], ranks)[0]
            target_parts.append(positions[owners])
            start = self._global_ids.starts[
                foreign_key.referenced_table if is_to_parent else foreign_key.table
            ]
            source_parts.append(start + neighbours.astype(np.int64))

        n_dst = len(row_ids)
        targets = np.concatenate([np.empty(0, np.int64), *target_parts])
        codes = (
            np.concatenate([row_ids, *source_parts]) * len(cutoffs)
            + np.r_[cutoff_index, cutoff_index[targets]]
        )
        distinct_codes, sources = _unique_unsorted(codes)
        row_ids, cutoff_index = np.divmod(distinct_codes, len(cutoffs))

        order = targets.argsort(kind="stable")
        indptr = np.r_[0, np.bincount(targets, minlength=n_dst).cumsum()]
        relations = np.repeat(np.arange(len(target_parts)), list(map(len, target_parts)))[order]
        degrees = self._degrees(row_ids, cutoffs[cutoff_index], fanout)
        if not (self.input.use_relation_weights and target_parts):
            relations = np.zeros_like(relations)
            degrees = degrees.sum(axis=0, keepdims=True)
        block = TimedBlock(
            CSR.from_numpy(indptr, sources[n_dst:][order], len(row_ids)),
            nodes=torch.from_numpy(row_ids),
            edges=torch.from_numpy(order),
            degrees=torch.from_numpy(degrees.sum(axis=0)),
            relations=relations,
            relation_degrees=degrees,
            row_ages=self._global_ids.ages(row_ids, cutoffs[cutoff_index]),
        )
        return block, cutoff_index

    def _degrees(self, row_ids: np.ndarray, cutoffs: np.ndarray, fanout: int) -> np.ndarray:
        """Count the neighbours that each row would get as a target: (relations, n_src).

        Whether a row is a target depends on the rest of the batch, and its degree must not.
        """
        by_table = self._global_ids.by_table(row_ids)
        relations = self._global_ids.relations
        degrees = np.zeros((len(relations), len(row_ids)), np.float32)
        for counts, (foreign_key, is_to_parent) in zip(degrees, relations, strict=True):
            positions, rows = by_table[
                foreign_key.table if is_to_parent else foreign_key.referenced_table
            ]
            row_cutoffs = cutoffs[positions]
            if len(rows) and is_to_parent:
                counts[positions] = self._history.parents(foreign_key, rows, row_cutoffs) >= 0
            elif len(rows):
                timeline = self._history.timeline(foreign_key)
                counts[positions] = np.minimum(timeline.counts(rows, row_cutoffs), fanout)
        return degrees


@kernel
def _draw(
    counts: np.ndarray, sizes: np.ndarray, time_bits: np.ndarray, key: np.uint64
) -> np.ndarray:
    """Sample `sizes[i]` distinct ranks below `counts[i]` for each i, and concatenate them."""
    ranks = np.empty(sizes.sum(), np.int64)
    first = 0
    for owner, size in enumerate(sizes):
        sample = ranks[first : first + size]
        first += size
        for draw in range(size):
            sample[draw] = counts[owner] - size + draw
        if size == counts[owner]:
            continue
        # Seed by the latest timestamp, as row indices change when other rows are added.
        stream_key = mix(mix(key, time_bits[owner]), counts[owner])
        for draw in range(size):  # Floyd's algorithm
            candidate = randint(stream_key, draw, sample[draw] + 1)
            if candidate not in sample[:draw]:
                sample[draw] = candidate
    return ranks


@kernel
def _unique_unsorted(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique codes in order of appearance and the inverse index, by linear probing."""
    mask = 1
    while mask < 2 * len(codes):
        mask = 2 * mask + 1
    table = np.full(mask + 1, -1, np.int32)
    distinct_codes = np.empty_like(codes)
    positions = np.empty(len(codes), np.int32)
    n_distinct = 0
    for item, code in enumerate(codes):
        slot = np.int64(mix(np.uint64(0), code) & np.uint64(mask))
        while table[slot] >= 0 and distinct_codes[table[slot]] != code:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = n_distinct
            distinct_codes[n_distinct] = code
            n_distinct += 1
        positions[item] = table[slot]
    return distinct_codes[:n_distinct], positions
