"""A forecast's later examples: labelled rows, or the windows of a derived target."""

from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from ..data.dataset import Dataset
from ..data.derived import aggregate_windows, observed_until
from ..data.keys import is_null_key
from ..data.labels import BINARY_CLASSES, Labels
from ..data.new_tables import NewTables, read_temporal_dataset
from ..data.profiles import as_dense
from ..data.tables import NodeData
from ..data.timing import next_period
from ..encoders.base import ScalarEncoder
from ..errors import GraphmillError
from ..graph.database import Database
from ..graph.record import is_known
from ..io.ids import index_of
from ..io.numbers import parse_numbers
from ..io.periods import add_months
from ..io.times import format_time
from ..io.vocabulary import normalise_name
from ..serving.forecast import ForecastPredictor, view_of_entities
from ..serving.predictor import Predictor, Query, indices_of
from ..settings.schema import DerivedTargets
from ..settings.times import DAY, SECOND, calendar_months
from .examples import Examples, NewRows, Use, later_labels, training_record


def fresh_from(predictor: Predictor) -> float:
    """Return the first cut-off of a derived target whose window the training data left open."""
    return training_record(predictor).summary.data_end or 0.0


def forecast_examples(
    predictor: Predictor, new: NewTables, query: Query, label: str | None, start: float
) -> Examples:
    """Collect the examples. Derived ones are at `at`, or else at each cut-off from `start` on."""
    stored = cast(Database, predictor.graph)
    dataset = read_temporal_dataset(stored, new)
    tables = list(map(_without_null_keys, dataset.nodes))
    if stored.examples.encoding.table:
        examples = _listed_examples(predictor, new, query, label, tables)
    elif label:
        raise GraphmillError("The labels are derived from the new rows. Leave out `label`.")
    else:
        dataset = replace(dataset, nodes=tables)
        examples = _derived_examples(cast(ForecastPredictor, predictor), new, query, dataset, start)
    groups = {name: f"nodes/{index}" for index, name in enumerate(stored.node_types)}
    new_rows = [
        NewRows(data.type, groups[data.type], stored.node_types[data.type].encoding, data.table)
        for data in tables
    ]
    uses = _uses(predictor, examples.table["time"])
    units = "id" if stored.forecast.origin == "targets" else None
    return replace(examples, uses=uses, new_rows=new_rows, units=units).labelled()


def _without_null_keys(data: NodeData) -> NodeData:
    """Drop the edges and targets that lack an endpoint, as the graph builder does."""
    if data.origin == "nodes":
        return data
    is_null = np.any([is_null_key(data.table[key].cells) for key in data.settings.links], axis=0)
    return replace(data, table=data.table.drop_rows(np.flatnonzero(is_null)))


def _listed_examples(
    predictor: Predictor, new: NewTables, query: Query, label: str | None, tables: list[NodeData]
) -> Examples:
    stored = cast(Database, predictor.graph)
    forecast = stored.forecast
    listed = [data.table for data in tables if data.type == forecast.table]
    if not listed or (forecast.origin == "edges" and not new.pairs):
        argument = "pairs" if forecast.origin == "edges" else f"nodes: {forecast.table}=FILE"
        raise GraphmillError(f"Give the examples with their labels, as `{argument}`.")
    listed = listed[-1:] if new.pairs else listed
    labels = later_labels(predictor, listed, stored.examples.encoding.table, label)
    table = predictor.predict(new, query._replace(ids=()))
    if len(table) != len(labels.values):
        raise GraphmillError("Every example needs a prediction. Leave out `unknown_nodes`.")
    keys = table.column_names[: table.column_names.index("time") + 1]
    examples = Examples(table, keys, np.zeros(len(table), np.int8), [], labels)
    if not query.ids:
        return examples
    ids = pa.array(query.ids, table[0].type)
    return examples.take(np.flatnonzero(index_of(table[0].combine_chunks(), ids) >= 0))


def _derived_examples(
    predictor: ForecastPredictor, new: NewTables, query: Query, dataset: Dataset, start: float
) -> Examples:
    if new.pairs or query.join is not None:
        raise GraphmillError("The examples are derived. Leave out `pairs` and `join`.")
    encoding = predictor.graph.examples.encoding
    targets, events = encoding.targets, str(encoding.events)
    if targets is None:
        raise GraphmillError(
            "The model was saved by an earlier version, without the definition of its target, so "
            "no labels can be derived. Train it again."
        )
    database, indices = predictor.extended(dataset)
    if query.at is not None:
        start = predictor.cutoff(query.at, new.options.zone)
    cut_offs = _cut_offs(database, targets, events, start)[: None if query.at is None else 2]
    # Rows that are merely missing would count as inactivity, in the labels too.
    coverage = predictor.builder.coverage
    new_times = coverage.new_times(database, dataset.nodes, indices)
    coverage.refuse_gaps(new_times, cut_offs[-1], bool(new.options.allow_gap))
    given = list(zip(dataset.nodes, indices, strict=True))
    values = _operand_values(database, targets, events, given, cut_offs)
    entities, windows, _, labels = aggregate_windows(
        cut_offs, targets, events, values, database.node_types
    )
    ids = database.node_types[database.entities].ids
    is_scored = is_known(labels)
    if query.ids:
        is_scored &= np.isin(entities, indices_of(query.ids, ids, database.entities))
    if not is_scored.any():
        raise GraphmillError(f"No {database.entities} has a label in the complete windows.")
    rows = np.flatnonzero(is_scored)
    rows = rows[windows[rows].argsort(kind="stable")]
    view = view_of_entities(database, entities[rows], cut_offs[windows[rows]])
    table = predictor.predictions(predictor.example_outputs(view), query.coverage)
    first, last = (format_time(time, database.forecast.dated) for time in cut_offs[[0, -1]])
    note = f"The labels are derived from {events}, from {first} to {last}."
    classes = BINARY_CLASSES if targets.aggregate == "any" else None
    uses = np.zeros(len(rows), np.int8)
    return Examples(table, ["id", "time"], uses, [], Labels(labels[rows], classes), notes=[note])


def _cut_offs(database: Database, targets: DerivedTargets, events: str, start: float) -> np.ndarray:
    """Return the cut-offs from `start` to the end of the last complete window."""
    within, dated = database.forecast.within, database.forecast.dated
    times = cast(np.ndarray, database.node_types[events].times)
    end = observed_until(times, next_period(events, database.node_types), within, dated)
    if months := calendar_months(targets.within):
        counts = np.arange(2 + max(0, (end - start) // (28 * months * DAY)), dtype=int)
        cut_offs = DAY * add_months(np.array([start // DAY]), months * counts) + start % DAY
    else:
        cut_offs = start + within * np.arange(2 + max(0, (end - start) // within))
    if cut_offs[1] > end:
        first, last, now = (format_time(time, dated) for time in (*cut_offs[:2], end))
        raise GraphmillError(
            f"No window is complete yet. The first runs from {first} to {last}, and the rows of "
            f"{events} are complete only until {now}. Evaluate once they reach {last}."
        )
    return cut_offs[cut_offs <= end]


def _operand_values(
    database: Database,
    targets: DerivedTargets,
    events: str,
    given: list[tuple[NodeData, np.ndarray]],
    cut_offs: np.ndarray,
) -> np.ndarray:
    """Return what each row adds to a label. A stored row's value is decoded from its features."""
    nodes = database.node_types[events]
    if targets.aggregate in ("any", "count"):
        return np.ones(len(nodes))
    operand = targets.operand.removeprefix(f"{events}.")
    times = cast(np.ndarray, nodes.times)
    is_needed = (times >= cut_offs[0]) & (times < cut_offs[-1])
    values = np.full(len(nodes), np.nan)
    for data, rows in given:
        if data.type == events:
            values[rows] = parse_numbers(data.table[operand], "Correct it, or empty it.")
            is_needed[rows] = False
    if not len(rows := np.flatnonzero(is_needed)):
        return values
    for name, encoder in nodes.encoding.columns.items():
        if normalise_name(name) == normalise_name(operand) and isinstance(encoder, ScalarEncoder):
            features = nodes.features[rows][:, nodes.encoding.spans()[name]]
            values[rows] = encoder.decode(as_dense(features))
            return values
    raise GraphmillError(
        f"The model does not store {targets.operand}. Give all rows of {events} from "
        f"{format_time(cut_offs[0], database.forecast.dated)} on."
    )


def _uses(predictor: Predictor, column: pa.ChunkedArray) -> np.ndarray:
    """Mark the examples whose labels overlap those that trained or selected the model, by time."""
    forecast = cast(Database, predictor.graph).forecast
    summary = training_record(predictor).summary
    if forecast.dated:
        times = column.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()
    else:
        times = column.to_numpy() * SECOND
    horizon = max(1.0, min(forecast.within, forecast.wait))
    ends = np.array([summary.learned_until, summary.selected_until]) + horizon
    return np.array([Use.TRAINING, Use.VALIDATION, Use.NONE], np.int8)[
        ends.searchsorted(times, "right")
    ]
