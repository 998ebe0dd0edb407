"""Formula 1 from Ergast's tables, with RelBench's three tasks (Robinson et al. 2024).

An example is a driver and a cut-off t, if the driver has a row in the window (t, t + its length].
"""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pydantic import Field

from ...data.ingestion import graph_from_tables
from ...graph.record import Graph
from ...io.ids import index_of
from ...io.numbers import parse_numbers
from ...io.sources import read_table
from ...io.table import Table, text
from ...settings.schema import Schema
from ...settings.strict import Strict
from ...settings.tables import NodeTable, TableFile
from ...settings.targets import TargetTable

DAY = np.timedelta64(1, "D")
MOST_CUT_OFFS = 40
RACE = {"raceId": "race"}
DRIVER = {"driverId": "driver"}
TEAM = {"constructorId": "constructor"}
STANDING = ["points", "position", "wins"]
RESULT = ["number", "grid", "position", "positionOrder", "points", "laps", "milliseconds"]
RESULT += ["fastestLap", "rank", "statusId"]
# By file: the type, the key, the links, and the columns that RelBench keeps, less mere names.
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


class Question(NamedTuple):
    """A label is made of the values of a table's `column` within so many `days`."""

    table: str
    column: str
    days: int


QUESTIONS = {
    "dnf": Question("results", "statusId", 30),
    "top3": Question("qualifying", "position", 30),
    "position": Question("results", "positionOrder", 60),
}


class Settings(Strict):
    label: Literal["dnf", "top3", "position"] = Field(description="What to predict of a driver.")
    validation_year: int = Field(default=2005, description="Validation starts with this year.")
    test_year: int = Field(default=2010, description="The test starts with this one.")


def read(settings: Settings, files: list[Path]) -> Graph:
    tables = {path.stem: read_table(TableFile(path=str(path))) for path in files}
    times = _times(tables)
    node_tables = []
    for name, (node_type, key, links, features) in TABLES.items():
        table = tables[name]
        if name in times:
            tables[name] = table.with_columns({"when": pa.array(times[name])})
        nodes = NodeTable(
            path=table.file,
            type=node_type,
            id=key,
            links=links,
            time="when" if name in times else None,
            features=features,
            kinds={"statusId": "category"} if "statusId" in features else {},
        )
        node_tables.append(nodes)

    question = QUESTIONS[settings.label]
    examples = _examples(settings, tables[question.table], times[question.table])
    targets = TargetTable(
        path="targets",
        type="driver",
        id="driverId",
        time="date",
        label=settings.label,
        label_kind="regression" if settings.label == "position" else "classification",
        split="part",
        within=f"{question.days}d",
    )
    target_table = Table("targets", examples, 1 + np.arange(len(examples)))
    schema = Schema(nodes=node_tables, targets=targets, forecast=True)
    return graph_from_tables(schema, *tables.values(), target_table)


def _times(tables: dict[str, Table]) -> dict[str, np.ndarray]:
    """A row has the start of its race, and a qualifying the day before."""
    races = tables["races"]
    clock = compute.if_else(races["time"].holds("\\N"), text("00:00:00"), races["time"].cells)
    starts = compute.binary_join_element_wise(races["date"].cells, clock, text(" "))
    times = {"races": starts.cast(pa.timestamp("s")).to_numpy()}
    for name, (_, _, links, _) in TABLES.items():
        if "raceId" in links:
            times[name] = times["races"][
                index_of(tables[name]["raceId"].cells, races["raceId"].cells)
            ]
    return times | {"qualifying": times["qualifying"] - DAY}


def _examples(settings: Settings, rows: Table, times: np.ndarray) -> pa.Table:
    question = QUESTIONS[settings.label]
    window = question.days * DAY
    validation, test = (
        np.datetime64(f"{year}-01-01", "s")
        for year in (settings.validation_year, settings.test_year)
    )
    cut_offs = {
        "train": np.arange(validation - window, times.min() - 1, -window),
        "validation": np.arange(validation, test - window + DAY, window)[:MOST_CUT_OFFS],
        "test": np.arange(test, times.max() - window + DAY, window)[:MOST_CUT_OFFS],
    }
    drivers = parse_numbers(rows["driverId"], "").astype(np.int64)
    values = parse_numbers(rows[question.column], "")
    examples = []
    for part, starts in cut_offs.items():
        for start in np.sort(starts):
            within = (times > start) & (times <= start + window)
            for driver in np.unique(drivers[within]).tolist():
                label = _label(settings.label, values[within & (drivers == driver)])
                example = {"driverId": driver, "date": start.item(), "part": part}
                examples.append(example | {settings.label: label})
    return pa.Table.from_pylist(examples)


def _label(name: str, values: np.ndarray) -> float | int:
    if name == "position":
        return float(values.mean())
    return int((values != 1).any() if name == "dnf" else values.min() <= 3)
