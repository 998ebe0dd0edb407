"""The input rows of a network on a database: a table's rows as they were seen at some moments."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from torch import Tensor

from ..graph.record import FeatureMatrix
from ..ops.features import Features
from ..ops.sparse import Rows
from ..sampling.history import History
from ..sampling.timed_block import Numbering, row_ages
from ..settings.encoders import PERIODS, DateEncoder
from ..settings.times import DAY
from ..transforms.column_values import unscaled
from ..transforms.compression import dense_columns

# In lengths of the training period. A row's age a is read as exp(−a / scale) at each.
SCALES = 4.0 ** -np.arange(8)
# In deviations. Later rows may lie far outside what the encoders saw.
FARTHEST = 5


@dataclass(frozen=True, kw_only=True)
class TimedFeatures(Features):
    """Each table has columns of its own, so a first layer has weights for each.

    They are a row's features, its outcomes if those are known, its age, and for each key how many
    rows have named it so far. An example also has how stale its history is, and its place in the
    calendar. A network that reads no link gets, `with_parents`, the features of
    the rows that an example names in place of those counts.
    """

    history: History
    with_parents: bool

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(self.history)

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Where each table's columns begin, and then their total."""
        nothing = np.empty(0, np.int64), np.empty(0)
        blocks = (self._blocks(table, *nothing) for table in self.history.sizes)
        return np.cumsum([0, *(sum(block.shape[1] for block in own) for own in blocks)])

    @property
    def width(self) -> int:
        return int(self._offsets[-1])

    def rows(
        self,
        nodes: np.ndarray | Tensor,
        key: np.uint64 | None = None,
        moments: np.ndarray | None = None,
    ) -> Rows:
        """`nodes` are a `Numbering`'s."""
        assert moments is not None
        parts = []
        order = []
        by_table = self._numbering.by_table(np.asarray(nodes))
        for (table, (positions, rows)), start in zip(by_table.items(), self._offsets, strict=False):
            if len(rows):
                own = _side_by_side(list(self._blocks(table, rows, moments[positions])))
                shifted = (own.data.clip(-FARTHEST, FARTHEST), own.indices + start, own.indptr)
                parts.append(sparse.csr_array(shifted, (len(rows), self.width), np.float32))
                order.append(positions)
        return self._sparse(sparse.vstack(parts, "csr")[np.concatenate(order).argsort()])

    def _blocks(self, table: str, rows: np.ndarray, moments: np.ndarray) -> Iterator[FeatureMatrix]:
        history = self.history
        yield np.ones((len(rows), 1))
        yield self._features(table, rows, moments)
        if history.columns(table)[1]:
            outcomes, known = history.outcomes(table, rows, moments)
            yield from (outcomes, known[:, None])
        if history.is_timed(table):
            yield np.exp(-row_ages(history, table, rows, moments)[:, None] / SCALES)
        if table == history.forecast.table:
            lags = (history.example_times(rows) - moments).clip(min=0) / history.forecast.span
            yield np.exp(-lags[:, None] / SCALES)
        if table == history.forecast.table and history.forecast.dated:
            angles = 2 * np.pi * (history.example_times(rows)[:, None] / DAY / PERIODS % 1)
            yield np.hstack([np.sin(angles), np.cos(angles)])
        for key in () if self.with_parents else history.keys_to(table):
            starts, stops = history.timeline(key).before(rows, moments)
            yield np.log1p(stops - starts)[:, None] / 2
        for key in history.keys_from(table) if self.with_parents else ():
            parents = history.parents(key, rows, moments)
            seen = sparse.diags_array((parents >= 0).astype(np.float32))
            yield seen @ self._features(key.target, parents, moments)

    def _features(self, table: str, rows: np.ndarray, moments: np.ndarray) -> FeatureMatrix:
        """A date counts by how long ago it was, since later dates are beyond all in training."""
        history = self.history
        features = history.features(table, rows)
        days = np.maximum(moments, history.times(table, rows)) / DAY
        kept = np.ones(features.shape[1], bool)
        ages = []
        for name, span in history.columns(table)[0].items():
            encoder = history.encoders[table][name]
            if isinstance(encoder, DateEncoder) and history.forecast.dated:
                dates = unscaled(encoder, dense_columns(features, span[: 1 + encoder.lacks]))
                ages.append(np.arcsinh(np.nan_to_num(days - dates) / 30)[:, None] / 2)
                kept[span[0]] = False
        return _side_by_side([features[:, kept], *ages]) if ages else features


def _side_by_side(blocks: list[FeatureMatrix]) -> sparse.csr_array:
    if not any(map(sparse.issparse, blocks)):
        return _stored_whole(np.hstack(blocks))
    parts = [_stored_whole(block) if isinstance(block, np.ndarray) else block for block in blocks]
    return sparse.hstack(parts, "csr", np.float32)


def _stored_whole(block: np.ndarray) -> sparse.csr_array:
    """With its zeros, because looking for them takes longer than multiplying by them."""
    height, width = block.shape
    indices = np.tile(np.arange(width, dtype=np.int32), height)
    indptr = width * np.arange(height + 1, dtype=np.int32)
    return sparse.csr_array((block.astype(np.float32).ravel(), indices, indptr), block.shape)
