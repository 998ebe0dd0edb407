"""Temporal neighbour sampling along the foreign keys of linked tables.

A node of a block is a table row at a cut-off time (`cutoffs`). Its neighbours are its parents, the
rows that it references, and for each foreign key up to `fanout` children from before the cut-off.
Each key gives two relations, one per direction. A sample depends on no other example or later row.
"""

from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt

from ..ops.cpu.jit import kernel
from ..ops.cpu.random import key_of, mix, randint
from ..ops.csr import CSR
from ..settings.sampler import FanoutSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .history import ForeignKey, History
from .timed_block import GlobalRowIds, TimedBlock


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


class Sampler(BaseSampler):
    evaluates = True

    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._history = cast(History, sampler_input.history)
        self._numbering = GlobalRowIds(self._history)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        """Sample for the examples `nodes`. Those with the same cut-off share their neighbours."""
        history = self._history
        cutoffs, cutoff_index = np.unique(history.cutoffs(nodes), return_inverse=True)
        row_ids = self._numbering.starts[history.forecast.table] + nodes.astype(np.int64)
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
        by_table = self._numbering.by_table(row_ids)
        receivers = []
        senders = []
        for relation, (foreign_key, to_parent) in enumerate(self._numbering.relations):
            positions, rows = by_table[foreign_key.table if to_parent else foreign_key.target]
            row_cutoffs = cutoffs[cutoff_index[positions]]
            if not len(rows):
                neighbours = owners = rows
            elif to_parent:
                neighbours = self._history.parents(foreign_key, rows, row_cutoffs)
                owners = np.flatnonzero(neighbours >= 0)
                neighbours = neighbours[owners]
            else:
                stream = key + np.uint64(relation)
                owners, neighbours = self._children(foreign_key, rows, row_cutoffs, fanout, stream)
            receivers.append(positions[owners])
            start = self._numbering.starts[foreign_key.target if to_parent else foreign_key.table]
            senders.append(start + neighbours.astype(np.int64))

        count = len(row_ids)
        destinations = np.concatenate([np.empty(0, np.int64), *receivers])
        codes = (
            np.concatenate([row_ids, *senders]) * len(cutoffs)
            + np.r_[cutoff_index, cutoff_index[destinations]]
        )
        distinct, sources = _unique_unsorted(codes)
        row_ids, cutoff_index = np.divmod(distinct, len(cutoffs))

        order = destinations.argsort(kind="stable")
        indptr = np.r_[0, np.bincount(destinations, minlength=count).cumsum()]
        relations = np.repeat(np.arange(len(receivers)), list(map(len, receivers)))[order]
        degrees = self._degrees(row_ids, cutoffs[cutoff_index], fanout)
        if not (self.input.separate_relations and receivers):
            relations = np.zeros_like(relations)
            degrees = degrees.sum(axis=0, keepdims=True)
        block = TimedBlock(
            CSR.from_numpy(indptr, sources[count:][order], len(row_ids)),
            nodes=torch.from_numpy(row_ids),
            edges=torch.from_numpy(order),
            degrees=torch.from_numpy(degrees.sum(axis=0)),
            relations=relations,
            relation_degrees=degrees,
            row_ages=self._numbering.ages(row_ids, cutoffs[cutoff_index]),
        )
        return block, cutoff_index

    def _degrees(self, row_ids: np.ndarray, cutoffs: np.ndarray, fanout: int) -> np.ndarray:
        """Count the neighbours that each row would get as a destination: (relations, n_src).

        Whether a row is a destination depends on the rest of the batch, and its degree must not.
        """
        by_table = self._numbering.by_table(row_ids)
        relations = self._numbering.relations
        degrees = np.zeros((len(relations), len(row_ids)), np.float32)
        for counts, (foreign_key, to_parent) in zip(degrees, relations, strict=True):
            positions, rows = by_table[foreign_key.table if to_parent else foreign_key.target]
            row_cutoffs = cutoffs[positions]
            if len(rows) and to_parent:
                counts[positions] = self._history.parents(foreign_key, rows, row_cutoffs) >= 0
            elif len(rows):
                starts, stops = self._history.timeline(foreign_key).before(rows, row_cutoffs)
                counts[positions] = np.minimum(stops - starts, fanout)
        return degrees

    def _children(
        self,
        foreign_key: ForeignKey,
        rows: np.ndarray,
        cutoffs: np.ndarray,
        fanout: int,
        key: np.uint64,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample children. Returns the index in `rows` of each one's parent, and the children."""
        timeline = self._history.timeline(foreign_key)
        starts, stops = timeline.before(rows, cutoffs)
        recent = self.settings.choice == "recent"
        owners, indices = _draw(starts, stops, timeline.times.view(np.int64), fanout, recent, key)
        return owners, timeline.rows[indices]


@kernel
def _draw(
    starts: np.ndarray,
    stops: np.ndarray,
    time_bits: np.ndarray,
    fanout: int,
    recent: bool,
    key: np.uint64,
) -> tuple[np.ndarray, np.ndarray]:
    """Select up to `fanout` indices of each range. Returns each one's range, and the indices."""
    sizes = np.minimum(stops - starts, fanout)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    indices = np.empty(len(owners), np.int64)
    first = 0
    for owner, size in enumerate(sizes):
        drawn = indices[first : first + size]
        first += size
        for draw in range(size):
            drawn[draw] = stops[owner] - size + draw
        if recent or size == stops[owner] - starts[owner]:
            continue
        # Seed by the latest timestamp, as row indices change when other rows are added.
        stream = mix(mix(key, time_bits[stops[owner] - 1]), stops[owner] - starts[owner])
        for draw in range(size):  # Floyd's algorithm
            candidate = starts[owner] + randint(stream, draw, drawn[draw] - starts[owner] + 1)
            if candidate not in drawn[:draw]:
                drawn[draw] = candidate
    return owners, indices


@kernel
def _unique_unsorted(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique codes in order of appearance and the inverse index, by linear probing."""
    mask = 1
    while mask < 2 * len(codes):
        mask = 2 * mask + 1
    table = np.full(mask + 1, -1, np.int32)
    distinct = np.empty_like(codes)
    positions = np.empty(len(codes), np.int32)
    count = 0
    for item, code in enumerate(codes):
        slot = np.int64(mix(np.uint64(0), code) & np.uint64(mask))
        while table[slot] >= 0 and distinct[table[slot]] != code:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = count
            distinct[count] = code
            count += 1
        positions[item] = table[slot]
    return distinct[:count], positions
