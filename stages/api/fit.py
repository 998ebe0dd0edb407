"""`graphmill.fit`: from tables or a study to a model, in the caller's process."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml
from pyarrow import parquet
from tqdm import tqdm

from ..data.assembly import Tables
from ..data.examples import linked_names
from ..errors import GraphmillError
from ..graph.database import Database
from ..io.table import Column
from ..reporting.exports import find_lists
from ..reporting.leaderboard import leaderboards
from ..reporting.manifest import read_manifest
from ..reporting.page import page
from ..reporting.results import leaderboard_table
from ..runner import clock
from ..runner.in_process import Progress, run_in_process
from ..runner.workspace import workspace
from ..settings.targets import DerivedTargets
from ..storage.models import Results, StoredModel, read_model
from ..study import paths
from ..study.problem import Problem
from ..study.resolve import load_study
from ..study.shipped import find_study
from .frames import ARROW, Frames, TableLike, is_path, with_types
from .init import propose_study
from .init_lists import propose_list_study
from .init_tables import propose_linked_study
from .model import Model

# The keys of a study whose values are paths: of a data set, and of one of its tables.
DATASET_PATHS = ("graph", "ogb", "tu", "graph6")
TABLE_PATHS = ("path", "feature_file", "encoders_from")


def fit(
    nodes: TableLike = None,
    edges: TableLike = None,
    *,
    tables: str | Path | Mapping[str, TableLike] | None = None,
    study: str | Path | Mapping[str, Any] | None = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **keys: Any,
) -> Model:
    """Do what `graphmill init` and `graphmill run` would, and return the model.

    Args:
        nodes: A table with a row per node: a path, or a frame of pandas, polars or Arrow.
        edges: A table with a row per edge. With `task="link"` or `task="recommend"` it is enough,
            and may be the first argument.
        tables: Or linked tables, as for `init --tables`: a dict of frames or paths by name, a
            folder, or a SQLite file. The dict may also be the first argument.
        study: In place of the tables, a study of one data set: its file, or a dict with the same
            keys, in which a frame may stand for the `path` of a table.
        folder: Where to keep data/ and reports/, so that a second call repeats no work. By default
            nothing is kept.
        progress: Whether to show a progress bar, on the standard error.
        **keys: With tables, the flags of `graphmill init`, such as `label="segment"`, `id="user"`
            or `time_limit=120`. `features` is a list, and `kinds` a dict.

    Raises:
        GraphmillError: For a fault in the tables or the study, or a question about them.

    Example:
        >>> model = graphmill.fit(nodes, edges, label="segment")
        >>> model.leaderboard
        >>> graphmill.fit({"customers": customers, "orders": orders}, any="orders", within="90d")
    """
    if isinstance(nodes, Mapping) and edges is None and tables is None:
        nodes, tables = None, nodes
    has_two = nodes is not None or edges is not None
    if "task" in keys and edges is None:
        nodes, edges = None, nodes
    complete = edges is not None and ("task" in keys or (nodes is not None and "label" in keys))
    if study is None and (has_two == (tables is not None) or (has_two and not complete)):
        raise GraphmillError(
            "Give `nodes`, `edges` and `label`; or `edges` and `task`; or `tables`; or a `study`."
        )
    if study is not None and (has_two or tables is not None or keys):
        raise GraphmillError("A `study` names its own tables and settings. Give nothing beside it.")
    with ExitStack() as stack:
        workplace = stack.enter_context(workspace(folder))
        stack.enter_context(clock.running())
        frames = Frames(workplace / "data" / "python" if folder else workplace)
        frames.folder.mkdir(parents=True, exist_ok=True)
        if study is not None and is_path(study):
            file = find_study(str(study))
        else:
            text = (
                _dumped(study, frames)
                if study is not None
                else _proposed(frames, nodes, edges, tables, keys)
            )
            file = frames.folder / "fit.yaml"
            file.write_text(text, encoding="utf-8")
        problem = _only_problem(file)
        bar = stack.enter_context(tqdm(disable=not progress, unit="job", leave=False))
        name = run_in_process(file, workplace, lambda now: _show(bar, now)).name
        return Model(_with_results(workplace, name, problem, frames))


def _proposed(
    frames: Frames, nodes: TableLike, edges: TableLike, tables: Any, keys: dict[str, Any]
) -> str:
    """The study that `init` would write."""
    if tables is None and "task" in keys:
        optional = None if nodes is None else frames.path(nodes, "nodes")
        return propose_list_study(
            optional, frames.path(edges, "edges"), folder=frames.folder, **keys
        ).text
    if tables is None:
        two = frames.path(nodes, "nodes"), frames.path(edges, "edges")
        return propose_study(*two, folder=frames.folder, **keys).text
    if isinstance(tables, Mapping):
        places: Any = {str(name): frames.path(table, str(name)) for name, table in tables.items()}
    else:
        places = [frames.path(tables, "tables")]
    return propose_linked_study(places, folder=frames.folder, **keys).text


def _dumped(study: Any, frames: Frames) -> str:
    try:
        return yaml.safe_dump(_with_paths(study, frames), sort_keys=False)
    except yaml.YAMLError as error:
        raise GraphmillError(f"A study holds only plain values and frames: {error}") from error


def _with_paths(value: Any, frames: Frames, place: tuple[str, ...] = ()) -> Any:
    """A part of a study, with a file for each frame, and paths that hold from any folder."""
    if isinstance(value, Mapping):
        return {key: _with_paths(part, frames, (*place, key)) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(part, frames, place) for part in value]
    match place:
        case ("datasets", _, key) if key in DATASET_PATHS and value is not None:
            return frames.path(value, key)
        case ("datasets", _, table, key) if key in TABLE_PATHS and value is not None:
            return frames.path(value, table)
        case (*_, "training", "initial") if value is not None:
            return frames.path(value, "initial")
    return value


def _only_problem(file: Path) -> Problem:
    problems = {c.problem.name: c.problem for c in load_study(file).configurations}
    if len(problems) > 1:
        raise GraphmillError(
            f"`fit` returns one model, and the study has {len(problems)} data sets: "
            f"{', '.join(problems)}. Keep one, or use `graphmill run`."
        )
    return problems.popitem()[1]


def _show(bar: tqdm, progress: Progress) -> None:
    bar.total = progress.total
    bar.n = progress.done
    bar.set_postfix_str(": ".join(filter(None, [progress.job, progress.message])))


def _with_results(folder: Path, study: str, problem: Problem, frames: Frames) -> StoredModel:
    model_path = folder / paths.MODEL.format(study=study, dataset=problem.name)
    model = read_model(model_path)
    manifest = read_manifest(folder / paths.manifest_path(study))
    boards = leaderboards(manifest)
    predictions = parquet.read_table(model_path.with_name("predictions.parquet"))
    results = Results(
        leaderboard=leaderboard_table(boards),
        predictions=with_types(predictions, _callers_types(model, problem, frames)),
        # The frames' files will be gone when the page is read.
        page=page(manifest, boards, lists=find_lists(model_path.parents[1], boards)).replace(
            f"{frames.folder}{os.sep}", ""
        ),
        library=frames.library or ARROW,
    )
    return replace(model, results=results)


def _callers_types(model: StoredModel, problem: Problem, frames: Frames) -> dict[str, pa.DataType]:
    """The types that the columns of the predictions had in the caller's frames."""
    if not isinstance(tables := problem.options, Tables):
        return {}
    columns = {}
    if isinstance(model.graph, Database):
        columns = _example_columns(model.graph, tables, frames)
    elif relation := model.metadata.relation:
        edges = next(table for table in tables.edges if table.name == relation or table.relation)
        source, target = model.graph.relations[relation].encoding.settings["ends"]
        names = {"source": source, "target": target, "previous": target, "prediction": edges.label}
        columns = {key: frames.column(edges.path, name) for key, name in names.items()}
    elif rows := tables.graphs or next((table for table in tables.nodes if table.label), None):
        names = {"id": rows.id, "prediction": None if rows.separator else rows.label}
        columns = {key: frames.column(rows.path, name) for key, name in names.items()}
    return {key: column.values.type for key, column in columns.items() if column is not None}


def _example_columns(
    database: Database, tables: Tables, frames: Frames
) -> dict[str, Column | None]:
    """The caller's columns from which those of a forecast's predictions come."""
    targets = tables.targets
    if isinstance(targets, DerivedTargets):
        named = [(t.path, t.id) for t in tables.nodes if t.type == targets.type]
        named += [(t.path, c) for t in tables.nodes for c in t.links if t.links[c] == targets.type]
        return {"id": frames.column(*named[0])} if named else {}
    labelled: list[Any] = [targets, *tables.nodes, *tables.edges]
    table = next(table for table in labelled if table and table.label)
    is_plain = not (table.positive or getattr(table, "separator", None))
    names = linked_names(database) | {"prediction": table.label if is_plain else None}
    names.setdefault("id", database.examples.encoding.settings["key"])
    return {key: frames.column(table.path, name) for key, name in names.items()}
