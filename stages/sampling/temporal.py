"""Sampling back in time from (row, moment) seeds, along the links of a database.

A row of a block is a table's row as it was seen at a moment. Its neighbours are the rows that it
names, and for each key that names it, up to `fanout` of the rows before that moment. Each key is
two relations, one in each direction. A draw depends on no other example and on no later row.
"""

from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt

from ..ops.cpu.jit import kernel
from ..ops.cpu.random import below, key_of, mix
from ..ops.csr import CSR
from ..settings.sampler import FanoutSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .history import History, Key
from .timed_block import Numbering, TimedBlock


class Settings(FanoutSettings):
    batch_size: PositiveInt = Field(default=256, description="Examples per step, at most.")
    fanout: list[PositiveInt | Literal["all"]] = Field(
        default=[16],
        min_length=1,
        description="Earlier rows per key at each hop, starting from the example's own row. The "
        "last entry serves all further hops.",
    )
    choice: Literal["recent", "uniform"] = Field(
        default="recent", description="Which of the earlier rows to keep."
    )

    follows_time = True


class Sampler(BaseSampler):
    evaluates = True

    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._history = cast(History, sampler_input.history)
        self._numbering = Numbering(self._history)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        """`nodes` are examples. Those of one moment share the rows that they reach."""
        history = self._history
        moments, when = np.unique(history.moments(nodes), return_inverse=True)
        numbers = self._numbering.starts[history.forecast.table] + nodes.astype(np.int64)
        blocks: list[Block] = []
        for distance in range(self.input.hops):
            fanout = self.settings.fanout_at(distance)
            block, when = self._hop(numbers, when, moments, fanout, key_of(key, distance))
            numbers = block.nodes.numpy()
            blocks.insert(0, block)
        return Batch(blocks, nodes, (numbers, moments[when]))

    def _hop(
        self,
        numbers: np.ndarray,
        when: np.ndarray,
        moments: np.ndarray,
        fanout: int,
        key: np.uint64,
    ) -> tuple[TimedBlock, np.ndarray]:
        """The block into d rows at `moments[when]`, and the same positions for its sources."""
        by_table = self._numbering.by_table(numbers)
        receivers = []
        senders = []
        for relation, (link, upward) in enumerate(self._numbering.relations):
            positions, rows = by_table[link.table if upward else link.target]
            asked = moments[when[positions]]
            if not len(rows):
                found = places = rows
            elif upward:
                found = self._history.parents(link, rows, asked)
                places = np.flatnonzero(found >= 0)
                found = found[places]
            else:
                places, found = self._children(link, rows, asked, fanout, key + np.uint64(relation))
            receivers.append(positions[places])
            start = self._numbering.starts[link.target if upward else link.table]
            senders.append(start + found.astype(np.int64))

        count = len(numbers)
        destinations = np.concatenate([np.empty(0, np.int64), *receivers])
        codes = np.concatenate([numbers, *senders]) * len(moments) + np.r_[when, when[destinations]]
        distinct, sources = _in_order_of_appearance(codes)
        numbers, when = np.divmod(distinct, len(moments))

        order = destinations.argsort(kind="stable")
        indptr = np.r_[0, np.bincount(destinations, minlength=count).cumsum()]
        relations = np.repeat(np.arange(len(receivers)), list(map(len, receivers)))[order]
        degrees = self._degrees(numbers, moments[when], fanout)
        if not (self.input.separate_relations and receivers):
            relations = np.zeros_like(relations)
            degrees = degrees.sum(axis=0, keepdims=True)
        block = TimedBlock(
            CSR.from_numpy(indptr, sources[count:][order], len(numbers)),
            nodes=torch.from_numpy(numbers),
            edges=torch.from_numpy(order),
            degrees=torch.from_numpy(degrees.sum(axis=0)),
            relations=relations,
            relation_degrees=degrees,
            row_ages=self._numbering.ages(numbers, moments[when]),
        )
        return block, when

    def _degrees(self, numbers: np.ndarray, moments: np.ndarray, fanout: int) -> np.ndarray:
        """(relations, s) float32: the neighbours that each row would get as a destination.

        Whether it is one depends on the other examples of the batch, and its degree must not.
        """
        by_table = self._numbering.by_table(numbers)
        degrees = np.zeros((len(self._numbering.relations), len(numbers)), np.float32)
        for counts, (link, upward) in zip(degrees, self._numbering.relations, strict=True):
            positions, rows = by_table[link.table if upward else link.target]
            if len(rows) and upward:
                counts[positions] = self._history.parents(link, rows, moments[positions]) >= 0
            elif len(rows):
                starts, stops = self._history.timeline(link).before(rows, moments[positions])
                counts[positions] = np.minimum(stops - starts, fanout)
        return degrees

    def _children(
        self, link: Key, rows: np.ndarray, moments: np.ndarray, fanout: int, key: np.uint64
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row that is drawn, the position of the one that it names, and itself."""
        timeline = self._history.timeline(link)
        starts, stops = timeline.before(rows, moments)
        recent = self.settings.choice == "recent"
        places, entries = _draw(starts, stops, timeline.times.view(np.int64), fanout, recent, key)
        return places, timeline.rows[entries]


@kernel
def _draw(
    starts: np.ndarray,
    stops: np.ndarray,
    time_bits: np.ndarray,
    fanout: int,
    recent: bool,
    key: np.uint64,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `fanout` distinct entries of each range, each with the position of its range."""
    sizes = np.minimum(stops - starts, fanout)
    places = np.repeat(np.arange(len(sizes)), sizes)
    entries = np.empty(len(places), np.int64)
    first = 0
    for place, size in enumerate(sizes):
        drawn = entries[first : first + size]
        first += size
        for turn in range(size):
            drawn[turn] = stops[place] - size + turn
        if recent or size == stops[place] - starts[place]:
            continue
        # A row's number would change when others are added, and its last time does not.
        stream = mix(mix(key, time_bits[stops[place] - 1]), stops[place] - starts[place])
        for turn in range(size):  # Floyd's algorithm
            candidate = starts[place] + below(stream, turn, drawn[turn] - starts[place] + 1)
            if candidate not in drawn[:turn]:
                drawn[turn] = candidate
    return places, entries


@kernel
def _in_order_of_appearance(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes, and the position of each code among them, by an open hash table."""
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
