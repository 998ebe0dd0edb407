"""The block of a database, and the numbers by which it knows the tables' rows and keys."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..ops.backend import upload
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix
from ..ops.stack import Stack
from .block import Block
from .history import History


class Numbering:
    """The rows of all tables, one table after the other.

    starts:    the number of each table's first row
    relations: each key, and whether a row hears the row that it names or those that name it
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._bounds = np.cumsum([0, *history.sizes.values()])
        self.starts = dict(zip(history.sizes, self._bounds.tolist(), strict=False))
        self.relations = [(key, True) for name in history.sizes for key in history.keys_from(name)]
        self.relations += [(key, False) for name in history.sizes for key in history.keys_to(name)]

    def by_table(self, numbers: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each table, the positions of its rows among `numbers`, and those rows."""
        tables = self._bounds.searchsorted(numbers, "right") - 1
        found = {}
        for number, (name, start) in enumerate(self.starts.items()):
            positions = np.flatnonzero(tables == number)
            found[name] = positions, numbers[positions] - start
        return found

    def ages(self, numbers: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """(s,) float32, in lengths of the training period. It is 0 for a row without a time."""
        ages = np.zeros(len(numbers), np.float32)
        for table, (positions, rows) in self.by_table(numbers).items():
            ages[positions] = row_ages(self._history, table, rows, moments[positions])
        return ages


def row_ages(history: History, table: str, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """As `Numbering.ages`, for the rows of one table."""
    times = history.times(table, rows)
    return np.where(np.isfinite(times), moments - times, 0).clip(min=0) / history.forecast.span


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedBlock(Block):
    """Its `nodes` are a `Numbering`'s, and may repeat at other moments. These stay on the host:

    relations:        (m,) the relation of each entry
    relation_degrees: (relations, s) float32, which add up to `degrees`
    row_ages:         (s,) as `Numbering.ages` gives them
    """

    relations: np.ndarray
    relation_degrees: np.ndarray
    row_ages: np.ndarray

    @cached_property
    def ages(self) -> Tensor:
        return upload(self.row_ages, self.device)

    @cached_property
    def by_relation(self) -> list[Block]:
        host = self.on_host()
        blocks: list[Block] = []
        for relation, degrees in enumerate(self.relation_degrees):
            part = host.thinned(np.flatnonzero(self.relations == relation))
            part = replace(part, degrees=torch.from_numpy(degrees))
            blocks.append(part.to(self.device, self.csr.accelerations))
        return blocks

    @cached_property
    def relation_means(self) -> Stack:
        """Without a block for each relation, which would cost more than the products do."""
        indptr, indices, columns = self.on_host().csr.arrays
        order = self.relations.argsort(kind="stable")
        destinations = np.repeat(np.arange(self.destinations, dtype=np.int32), np.diff(indptr))[
            order
        ]
        relations = self.relations[order]
        firsts = np.flatnonzero(np.diff(relations * self.destinations + destinations, prepend=-1))
        bounds = np.r_[firsts, len(order)]
        lengths = np.diff(bounds)
        means = self._matrix(bounds, indices[order], columns, np.repeat(1 / lengths, lengths))
        one_each = np.arange(len(bounds))
        placing = self._matrix(
            one_each, destinations[firsts], self.destinations, np.ones(len(firsts))
        )
        sizes = np.bincount(relations[firsts], minlength=len(self.relation_degrees))
        return Stack(means, sizes.tolist(), placing.transposed)

    def _matrix(
        self, indptr: np.ndarray, indices: np.ndarray, columns: int, values: np.ndarray
    ) -> SparseMatrix:
        csr = CSR.from_numpy(indptr, indices, columns).to(self.device, self.csr.accelerations)
        return SparseMatrix(csr, upload(torch.from_numpy(values).float(), self.device))
