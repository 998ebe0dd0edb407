"""The columns of a user's node tables, and which features each one became."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from ..graph.record import Encoding, FeatureMatrix, Graph

# A ready-made matrix with more columns counts as one.
MOST_MATRIX_COLUMNS = 64
# Where there are more suspects than this, groups of them are tried first.
MOST_SUSPECTS = 16
GROUPS = 12

Suspect = TypeVar("Suspect")


def node_columns(graph: Graph) -> dict[str, np.ndarray]:
    """By name, each column's positions among the features of a view. Stand-ins have none."""
    columns: dict[str, np.ndarray] = {}
    start = 0
    for node_type, nodes in graph.node_types.items():
        prefix = f"{node_type}: " if len(graph.node_types) > 1 else ""
        if not nodes.encoding.stand_in:
            spans = column_spans(nodes.encoding, nodes.features.shape[1])
            columns |= {prefix + name: start + span for name, span in spans.items()}
        start += nodes.features.shape[1]
    return columns


def column_spans(encoding: Encoding, width: int) -> dict[str, np.ndarray]:
    """The same within one table's `width` features."""
    spans = encoding.spans()
    ready_made = np.arange(sum(map(len, spans.values())), width)
    if len(ready_made) > MOST_MATRIX_COLUMNS:
        return spans | {"the feature matrix": ready_made}
    return spans | {f"feature {n}": ready_made[n : n + 1] for n in range(len(ready_made))}


def replaced(
    features: FeatureMatrix, rows: np.ndarray, columns: np.ndarray, values: FeatureMatrix
) -> FeatureMatrix:
    """A copy in which some rows have other values in some columns: (len(rows), len(columns))."""
    if isinstance(features, np.ndarray):
        copy = features.copy()
        copy[np.ix_(rows, columns)] = values
        return copy
    change = sparse.coo_array(sparse.csr_array(values) - features[rows][:, columns])
    places = (rows[change.row], columns[change.col])
    return sparse.csr_array(features + sparse.csr_array((change.data, places), features.shape))


def positions(columns: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    return np.concatenate([columns[name] for name in names])


def shortlist(suspects: list[Suspect], effect: Callable[[list[Suspect]], float]) -> list[Suspect]:
    """Those worth trying one by one. Each round tries groups, and keeps the half that matters."""
    while len(suspects) > MOST_SUSPECTS:
        groups = sorted((suspects[n::GROUPS] for n in range(GROUPS)), key=effect, reverse=True)
        suspects = [suspect for group in groups[: GROUPS // 2] for suspect in group]
    return suspects
