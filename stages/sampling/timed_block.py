"""Blocks over linked tables, and the global ids that they use for the tables' rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..ops.backend import upload
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix, Stack
from .block import Block
from .history import History


class GlobalRowIds:
    """Global row ids, which number the rows of all tables consecutively.

    starts:    the id of each table's first row
    relations: each foreign key, and whether messages flow from parent to child (True) or back
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._bounds = np.cumsum([0, *history.sizes.values()])
        self.starts = dict(zip(history.sizes, self._bounds.tolist(), strict=False))
        self.relations = [(key, True) for name in history.sizes for key in history.keys_from(name)]
        self.relations += [(key, False) for name in history.sizes for key in history.keys_to(name)]

    def by_table(self, row_ids: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Split ids by table. Returns each table's positions in `row_ids`, and its row indices."""
        tables = self._bounds.searchsorted(row_ids, "right") - 1
        groups = {}
        for index, (name, start) in enumerate(self.starts.items()):
            positions = np.flatnonzero(tables == index)
            groups[name] = positions, row_ids[positions] - start
        return groups

    def ages(self, row_ids: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Return the `row_ages` of rows given by their global ids, as float32."""
        ages = np.zeros(len(row_ids), np.float32)
        for table, (positions, rows) in self.by_table(row_ids).items():
            ages[positions] = row_ages(self._history, table, rows, cutoffs[positions])
        return ages


def row_ages(history: History, table: str, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Return cut-off time minus timestamp, in training periods, or 0 for a row without one."""
    times = history.times(table, rows)
    return np.where(np.isfinite(times), cutoffs - times, 0).clip(min=0) / history.forecast.span


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedBlock(Block):
    """A block whose `nodes` are global row ids, which may repeat with different cut-off times.

    relations:        (nnz,) the relation of each edge. All three arrays stay on the CPU.
    relation_degrees: (relations, n_src) float32, which sum to `degrees`
    row_ages:         (n_src,) from `Numbering.ages`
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
        """The stacked mean aggregators, built directly, since a block per relation is slow."""
        indptr, indices, columns = self.on_host().csr.arrays
        order = self.relations.argsort(kind="stable")
        rows = np.repeat(np.arange(self.destinations, dtype=np.int32), np.diff(indptr))
        destinations = rows[order]
        relations = self.relations[order]
        starts = np.flatnonzero(np.diff(relations * self.destinations + destinations, prepend=-1))
        bounds = np.r_[starts, len(order)]
        lengths = np.diff(bounds)
        means = self._matrix(bounds, indices[order], columns, np.repeat(1 / lengths, lengths))
        indptr, ones = np.arange(len(bounds)), np.ones(len(starts))
        selection = self._matrix(indptr, destinations[starts], self.destinations, ones)
        sizes = np.bincount(relations[starts], minlength=len(self.relation_degrees))
        return Stack(means, sizes.tolist(), selection.transposed)

    def _matrix(
        self, indptr: np.ndarray, indices: np.ndarray, columns: int, values: np.ndarray
    ) -> SparseMatrix:
        csr = CSR.from_numpy(indptr, indices, columns).to(self.device, self.csr.accelerations)
        return SparseMatrix(csr, upload(torch.from_numpy(values).float(), self.device))
