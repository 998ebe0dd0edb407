"""The predictor of forecasts, which sees the database only as it was at a given time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from ..data.examples import example_names, next_time, with_default_time, with_targets
from ..data.new_tables import NewTables, read_temporal_dataset
from ..data.temporal import TemporalGraphBuilder
from ..data.timing import first_seen
from ..errors import GraphmillError
from ..graph.database import Database
from ..graph.view import View, whole_view
from ..io.arrays import TEXT
from ..io.ids import id_order
from ..io.table import Table, quoted
from ..io.times import format_time, read_times
from ..logs import get_logger
from ..sampling.degrees import degrees_of
from ..storage.models import StoredModel
from .predictor import Predictor, Query, RawOutputs, indices_of

log = get_logger(__name__)


class ForecastPredictor(Predictor):
    """Predicts for timed examples, in the order in which they are given."""

    graph: Database

    def __init__(self, stored: StoredModel, device: torch.device) -> None:
        super().__init__(stored, device)
        self.builder = TemporalGraphBuilder(self.graph)
        self.example_table = self.graph.forecast.table

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        join, at = query.join, query.at
        forecast = self.graph.forecast
        if join is False:
            raise GraphmillError("A forecast needs its stored history. Leave out `join: false`.")
        if (forecast.origin == "edges") != bool(new.pairs):
            what = f"rows of {forecast.table}"
            if forecast.origin == "targets":
                what = f"for each {self.graph.entities}"
            advice = "Leave out" if new.pairs else "Give the edges to predict for with"
            raise GraphmillError(f"The model forecasts {what}. {advice} `pairs`.")
        dataset = read_temporal_dataset(self.graph, new)
        database, rows = self.builder.transform(dataset)

        def rows_of(table: str) -> np.ndarray:
            parts = (r for data, r in zip(dataset.nodes, rows, strict=True) if data.type == table)
            return np.concatenate([np.empty(0, np.int64), *parts])

        cutoff = None if at is None else _parse_time(at, database, new.options.zone)
        time = next_time(database) if cutoff is None else cutoff
        examples = rows[-1] if new.pairs else rows_of(forecast.table)
        if len(examples):
            database = with_default_time(database, examples, time)
        elif forecast.origin == "targets":
            entities = _entities(database, rows_of(database.entities), time)
            database, examples = with_targets(database, entities, time)
        else:
            raise GraphmillError(
                f"Give the rows to predict for, with `nodes: {forecast.table}=FILE`."
            )
        if at is None and (database.example_times[examples] == time).any():
            text = format_time(time, forecast.dated)
            log.info("Predicting as of %s, after the latest row. `at` sets another time.", text)
        names = example_names(database, examples)
        distinct, inverse = np.unique(examples, return_inverse=True)
        view = _as_of(database, cutoff)
        values = self.restored.predict_on(view, distinct).vectors[inverse]
        identifiers = {name: names[name] for name in names.column_names if name != "row"}
        # In a forecast, only the width of a regression's interval depends on the degree.
        is_regression = self.restored.objective.kind == "regression"
        degrees = degrees_of(view, examples) if is_regression else None
        return RawOutputs(identifiers, values, degrees)

    def _locate(self, ids: Sequence[str], at: str | None) -> tuple[View, np.ndarray, pa.Array]:
        """With `targets` the ids are those of entities, and otherwise those of example rows."""
        database = self.graph
        cutoff = None if at is None else _parse_time(at, database, None)
        if database.forecast.origin != "targets":
            rows = indices_of(ids, database.examples.ids, f"row of {database.forecast.table}")
            return _as_of(database, cutoff), rows, database.examples.ids.take(rows)
        known = database.node_types[database.entities].ids
        entities = indices_of(ids, known, database.entities)
        time = next_time(database) if cutoff is None else cutoff
        database, examples = with_targets(database, entities, time)
        return _as_of(database, cutoff), examples, known.take(entities)


def _as_of(database: Database, cutoff: float | None) -> View:
    """Return the view that hides every row from the cut-off on."""
    view = whole_view(database)
    return view if cutoff is None else replace(view, cutoffs=cutoff)


def _parse_time(at: str, database: Database, zone: str | None) -> float:
    """Parse a time as ticks. It is in ISO or the tables' format, by default in their zone."""
    encodings = [nodes.encoding for nodes in (database.examples, *database.node_types.values())]
    formats = [(e.time_format, e.table) for e in encodings if e.time_format and e.table]
    time_format, settings = formats[0]
    # A table of dates alone does not say which clock the times of day follow.
    clock = next((form for form, _ in formats if form.zoned is not None), time_format)
    date_format = None if re.match(r"\d{4}-\d\d-\d\d", at) else settings.date_format
    cells = pa.table({"time": pa.array([at], TEXT)})
    table = Table("at", cells, np.ones(1, np.int64), date_format=date_format)
    try:
        read_times(table["time"], time_format._replace(zoned=None))
    except GraphmillError:
        example = format_time(next_time(database), database.forecast.dated)
        raise GraphmillError(f"`at`: {quoted(at)} is not a time such as {example}.") from None
    table = replace(table, zone=zone or settings.zone or clock.zone)
    try:
        return float(read_times(table["time"], time_format._replace(zoned=clock.zoned))[0][0])
    except GraphmillError as error:
        raise GraphmillError(f"`at`: {str(error).partition(': ')[2]}") from None


def _entities(database: Database, listed: np.ndarray, time: float) -> np.ndarray:
    """Return the entities that the new tables list, or else all that exist before `time`."""
    examples = database.examples
    if features := sorted(examples.encoding.columns.keys() - {*examples.outcomes}):
        log.warning(
            "The examples are scored without %s. To give those, pass `nodes: targets=FILE`.",
            ", ".join(features),
        )
    tables = {name: nodes for name, nodes in database.node_types.items() if nodes is not examples}
    seen = first_seen(database.entities, tables)
    is_later = np.isfinite(seen) & (seen >= time)
    if count := is_later[listed].sum():
        log.warning("%s of the given ids begin after that time, and have no history.", count)
    if len(listed):
        return listed
    entities = id_order(database.node_types[database.entities].ids)
    entities = entities[~is_later[entities]]
    if not len(entities):
        raise GraphmillError(
            f"No {database.entities} exists before that time. Choose a later `at`."
        )
    return entities
