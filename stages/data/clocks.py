"""Making the timestamps of a database's tables comparable, in their zones and their precision."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..graph.record import Nodes
from ..settings.schema import DerivedTargets, TargetTable
from ..settings.times import ticks
from .tables import NodeData
from .timing import are_dated, has_time_of_day, with_dates_at_end_of_day


def with_comparable_times(
    node_types: Mapping[str, Nodes],
    tables: Sequence[NodeData],
    targets: TargetTable | DerivedTargets | None,
) -> tuple[dict[str, Nodes], bool]:
    """Return the training tables with comparable timestamps, and whether those are dates."""
    formats = {data.table.file: node_types[data.type].encoding.time_format for data in tables}
    dated = are_dated({file: form for file, form in formats.items() if form})
    within = ticks(targets.within, dated, "within") if targets and targets.within else 0.0
    labelled = next((data for data in tables if data.settings.label), None)
    example_times = node_types[labelled.type].times if labelled else np.array([within])
    if dated and example_times is not None and has_time_of_day(example_times):
        return with_dates_at_end_of_day(node_types), dated
    return dict(node_types), dated
