"""Formula 1 from Ergast's tables, with RelBench's three tasks (Robinson et al. 2024).

An example is a driver and a cut-off t, if the driver has a row in the label's window after t.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pydantic import Field

from ...data.ingestion import graph_from_tables
from ...graph.record import Graph
from ...io.arrays import text
from ...io.ids import lookup
from ...io.numbers import parse_numbers
from ...io.sources import read_table
from ...io.table import Table
from ...settings.files import TableFile
from ...settings.schema import Schema, TargetTable
from ...settings.strict import Strict
from ...settings.tables import NodeTable

DAY = np.timedelta64(1, "D")
MAX_CUT_OFFS = 40
RACE = {"raceId": "race"}
DRIVER = {"driverId": "driver"}
TEAM = {"constructorId": "constructor"}
STANDING = ["points", "position", "wins"]
RESULT = ["number", "grid", "position", "positionOrder", "points", "laps", "milliseconds"]
RESULT += ["fastestLap", "rank", "statusId"]
# By file: the node type, the primary key, the foreign keys, and RelBench's non-name features.
TABLES: dict[str, tuple[str, str, dict[str, str], list[str]]] = {
    "circuits": ("circuit", "circuitId", {}, ["country", "lat", "lng", "alt"]),
    "drivers": ("driver", "driverId", {}, ["dob", "nationality"]),
    "constructors": ("constructor", "constructorId", {}, ["nationality"]),
    "races": ("race", "raceId", {"circuitId": "circuit"}, ["round"]),
    "results": ("result", "resultId", RACE | DRIVER | TEAM, RESULT),
    "qualifying": ("qualifying", "qualifyId", RACE | DRIVER | TEAM, ["number", "position"]),
    "driver_standings": ("standing", "driverStandingsId", RACE | DRIVER, STANDING),
    "constructor_results": ("team_result", "constructorResultsId", RACE | TEAM, ["points"]),
    "constructor_standings": ("team_standing", "constructorStandingsId", RACE | TEAM, STANDING),
}
# By label: the table and the column that it is computed from, and the window's length in days.
LABELS = {
    "dnf": ("results", "statusId", 30),
    "top3": ("qualifying", "position", 30),
    "position": ("results", "positionOrder", 60),
}
FINISHED = 1  # the statusId of a driver who completed the race


class Settings(Strict):
    label: Literal["dnf", "top3", "position"] = Field(description="The label of a driver.")
    validation_year: int = Field(default=2005, description="The first validation year.")
    test_year: int = Field(default=2010, description="The first test year.")


def read(settings: Settings, files: list[Path]) -> Graph:
    tables = {path.stem: read_table(TableFile(path=str(path))) for path in files}
    times = _timestamps(tables)
    node_tables = []
    for name, (node_type, key, foreign_keys, features) in TABLES.items():
        table = tables[name]
        if name in times:
            tables[name] = table.with_columns({"when": pa.array(times[name])})
        nodes = NodeTable(
            path=table.file,
            type=node_type,
            id=key,
            links=foreign_keys,
            time="when" if name in times else None,
            features=features,
            kinds={"statusId": "category"} if "statusId" in features else {},
        )
        node_tables.append(nodes)

    table_name, column, days = LABELS[settings.label]
    examples = _build_examples(settings, tables[table_name], times[table_name], column, days * DAY)
    targets = TargetTable(
        path="targets",
        type="driver",
        id="driverId",
        time="date",
        label=settings.label,
        label_kind="regression" if settings.label == "position" else "classification",
        split="part",
        within=f"{days}d",
    )
    example_table = Table("targets", examples, 1 + np.arange(len(examples)))
    schema = Schema(nodes=node_tables, targets=targets, forecast=True)
    return graph_from_tables(schema, *tables.values(), example_table)


def _timestamps(tables: dict[str, Table]) -> dict[str, np.ndarray]:
    """Return each row's timestamp: the start of its race, or a day earlier for qualifying."""
    races = tables["races"]
    time_of_day = compute.if_else(races["time"].holds("\\N"), text("00:00:00"), races["time"].cells)
    starts = compute.binary_join_element_wise(races["date"].cells, time_of_day, text(" "))
    times = {"races": starts.cast(pa.timestamp("s")).to_numpy()}
    for name, (_, _, foreign_keys, _) in TABLES.items():
        if "raceId" in foreign_keys:
            times[name] = times["races"][lookup(tables[name]["raceId"], races["raceId"].cells)]
    return times | {"qualifying": times["qualifying"] - DAY}


def _build_examples(
    settings: Settings, rows: Table, times: np.ndarray, column: str, window: np.timedelta64
) -> pa.Table:
    """Return a row for each cut-off and active driver, with its label and its part of the split."""
    validation, test = (
        np.datetime64(f"{year}-01-01", "s")
        for year in (settings.validation_year, settings.test_year)
    )
    cut_offs = {
        "train": np.arange(validation - window, times.min() - 1, -window),
        "validation": np.arange(validation, test - window + DAY, window)[:MAX_CUT_OFFS],
        "test": np.arange(test, times.max() - window + DAY, window)[:MAX_CUT_OFFS],
    }
    drivers = parse_numbers(rows["driverId"], "").astype(np.int64)
    values = parse_numbers(rows[column], "")
    examples = []
    for subset, starts in cut_offs.items():
        for start in np.sort(starts):
            in_window = (times > start) & (times <= start + window)
            for driver in np.unique(drivers[in_window]).tolist():
                label = _aggregate_label(settings.label, values[in_window & (drivers == driver)])
                example = {"driverId": driver, "date": start.item(), "part": subset}
                examples.append(example | {settings.label: label})
    return pa.Table.from_pylist(examples)


def _aggregate_label(name: str, values: np.ndarray) -> float | int:
    if name == "position":
        return float(values.mean())
    return int((values != FINISHED).any() if name == "dnf" else values.min() <= 3)
