"""A fitted model, as a Python program holds it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.reuse import FLAGS, NewFiles, typed_path
from ..errors import GraphmillError, unknown
from ..estimators.pipeline import Pipeline
from ..graph.database import Database
from ..io.table import Column
from ..reporting.templating import write_text
from ..runner.in_process import as_in_a_job
from ..storage.models import Results, StoredModel, read_model, write_model
from ..training.devices import choose_device
from .explain import explain
from .frames import (
    ARROW,
    Frames,
    TableLike,
    as_frame,
    in_order_of,
    temporary_folder,
    with_types,
)
from .recommend import recommend
from .scoring import Request, score

# One table, several, or several by the name of their type.
OneOrMoreTables = TableLike | Sequence[TableLike] | Mapping[str, TableLike]


class Model:
    """What `graphmill.fit` and `graphmill.load` return. It needs no other file."""

    def __init__(self, stored: StoredModel) -> None:
        self._stored = stored

    def __repr__(self) -> str:
        metadata = self._stored.metadata
        return f"<graphmill.Model: {metadata.model.name} for the task {metadata.task.name}>"

    @property
    def leaderboard(self) -> Any:
        """A frame with a row for each configuration that was compared, the best first."""
        return as_frame(self._results.leaderboard, self._library)

    @property
    def predictions(self) -> Any:
        """A frame of the predictions for the training tables, with each row's part of the split."""
        return as_frame(self._results.predictions, self._library)

    @property
    def importance(self) -> Any:
        """A frame of the columns that the model relies on, the most important first.

        `whose` is `own`, `neighbours` or `nodes`, and `rise` is how much worse the validation loss
        gets when the column is shuffled. It is empty unless the study has `auto`.
        """
        rows = [importance.model_dump() for importance in self._stored.metadata.importance]
        schema = pa.schema({"column": pa.string(), "whose": pa.string(), "rise": pa.float64()})
        return as_frame(pa.Table.from_pylist(rows, schema), self._library)

    def explain(self, ids: Sequence[object], k: int = 10, at: object = None) -> Any:
        """What most moved the predictions for nodes of the training graph, as `graphmill explain`.

        Args:
            ids: Those of the nodes.
            k: The most columns and neighbours to name for each.
            at: For a forecast, the time to explain as of.

        Example:
            >>> model.explain(["C001"])[["kind", "name", "effect"]]
        """
        if isinstance(ids, str) or k < 1:
            raise GraphmillError("`ids` is a list of ids, and `k` is at least 1.")
        with as_in_a_job():
            pipeline = Pipeline(self._stored, choose_device("auto"))
            table = explain(pipeline, list(map(str, ids)), k, _as_text(at))
        types = {name: kind for name, kind in self._types.items() if name == "id"}
        return as_frame(with_types(table, types), self._library)

    def predict(
        self,
        nodes: OneOrMoreTables = None,
        edges: OneOrMoreTables = None,
        *,
        pairs: TableLike = None,
        join: bool | None = None,
        at: object = None,
        feature_file: str | Path | Sequence[str | Path] = (),
        **keys: Any,
    ) -> Any:
        """Predict for the rows of `nodes`, or for `pairs`, as `graphmill predict` does.

        Args:
            nodes: A frame or a path; a list of them; or a dict of them by node type.
            edges: Likewise, by the edges' type. They may name nodes of the training graph.
            pairs: For the tasks `link` and `edge`, a table of the pairs to score.
            join: Whether the tables extend the training graph. By default, if it knows any id.
            at: For a forecast, the time to predict as of: a date, a number or text.
            feature_file: One for each node table, if the model was trained with one.
            **keys: The command's other flags, such as `id="user"` or `unknown_nodes="drop"`.

        Returns:
            A frame of the kind given, with ids and labels in their own types. It keeps the order
            and the index of `pairs`, or of a single frame of nodes. Otherwise it is sorted by id.

        Example:
            >>> model.predict(new_nodes, new_edges)["prediction"]
        """
        if extra := keys.keys() - FLAGS:
            raise GraphmillError(unknown("argument", min(extra), FLAGS))
        matrices = [feature_file] if isinstance(feature_file, str | Path) else feature_file
        with temporary_folder() as folder, as_in_a_job():
            frames = Frames(folder)
            files = NewFiles(
                _arguments(frames, nodes, "nodes"),
                _arguments(frames, edges, "edges"),
                list(map(str, matrices)),
            )
            pairs_path = None if pairs is None else frames.path(pairs, "pairs")
            pipeline = Pipeline(self._stored, choose_device("auto"))
            table = score(pipeline, Request(files, pairs_path, keys, join, _as_text(at)))
        like = pairs
        if isinstance(graph := self._stored.graph, Database):
            given = nodes if isinstance(nodes, Mapping) else {}
            like = given.get(graph.forecast.table) if pairs is None else pairs
            types = self._types
        elif pairs is None and (ids := self._listed_ids(frames, files, keys)) is not None:
            table, row_for_row = in_order_of(table, ids)
            like = _listed(nodes)[0] if row_for_row else None
            types = {name: kind for name, kind in self._types.items() if name != "id"}
        else:
            types = self._types
        table = with_types(table, types)
        return as_frame(table, frames.library or self._library, like)

    def recommend(
        self,
        users: Sequence[object] = (),
        items: Sequence[object] = (),
        k: int = 10,
        *,
        show: str | Sequence[str] = (),
        nodes: OneOrMoreTables = None,
        edges: OneOrMoreTables = None,
    ) -> Any:
        """The lists of a model of the task `recommend` or `link`, as `graphmill recommend`.

        Args:
            users: Ids of users to find new items for. One that is unknown gets the most popular.
            items: Ids of items to find the items to follow, or of nodes to find new links for.
            k: The length of each list.
            show: Columns of the items to add, such as a title.
            nodes: The rows of new items, as for `predict`.
            edges: New rows of any history. Without ids, the lists are for those that the rows name.

        Example:
            >>> model.recommend(["R001"], k=5, show="title")
            >>> model.recommend(edges=new_loans)
        """
        if np.isscalar(users) or np.isscalar(items) or k < 1:
            raise GraphmillError("`users` and `items` are lists of ids, and `k` is at least 1.")
        with temporary_folder() as folder, as_in_a_job():
            frames = Frames(folder)
            files = NewFiles(_arguments(frames, nodes, "nodes"), _arguments(frames, edges, "edges"))
            pipeline = Pipeline(self._stored, choose_device("auto"))
            ids = list(map(str, users)), list(map(str, items))
            shown = [show] if isinstance(show, str) else show
            table = recommend(pipeline, *ids, k, Request(files), shown)
        ends = {"item": "target"}
        if self._stored.metadata.task.name == "link" or not (len(items) or files.nodes):
            ends["id"] = "source"
        elif not (len(users) or files.edges):
            ends["id"] = "target"
        types = {name: self._types[end] for name, end in ends.items() if end in self._types}
        return as_frame(with_types(table, types), frames.library or self._library)

    def report(self, path: str | Path) -> None:
        """Write the report, as one page of HTML that needs no other file.

        Example:
            >>> model.report("report.html")
        """
        write_text(Path(path), self._results.page)

    def save(self, path: str | Path) -> None:
        """Write a file for `graphmill.load` and `graphmill predict`. It holds the training rows.

        Example:
            >>> model.save("model.h5")
        """
        write_model(path, self._stored)

    @property
    def _results(self) -> Results:
        if self._stored.results is None:
            raise GraphmillError(
                "This model is from `graphmill run`, which keeps the leaderboard, the predictions "
                "and the report beside it, in reports/."
            )
        return self._stored.results

    @property
    def _library(self) -> str:
        return self._stored.results.library if self._stored.results else ARROW

    @property
    def _types(self) -> dict[str, pa.DataType]:
        """The caller's types of the ids and the label, as the stored predictions have them."""
        schema = self._stored.results.predictions.schema if self._stored.results else []
        return {field.name: field.type for field in schema}

    def _listed_ids(
        self, frames: Frames, files: NewFiles, keys: Mapping[str, Any]
    ) -> Column | None:
        """The column of ids, if the nodes came as one frame and are what is predicted for."""
        graph = self._stored.graph
        if len(files.nodes) != 1 or graph.collection:
            return None
        name, path = typed_path(files.nodes[0], graph.node_types)
        candidates = [graph.node_types[name]] if name else graph.node_types.values()
        named = next(
            filter(None, (nodes.encoding.settings.get("id") for nodes in candidates)), "id"
        )
        return frames.column(path, keys.get("id", named))


def load(path: str | Path) -> Model:
    """Open a model that `Model.save` or `graphmill run` wrote.

    Args:
        path: The file, usually model.h5.

    Example:
        >>> graphmill.load("model.h5").predict(new_nodes, new_edges)
    """
    return Model(read_model(path))


def _as_text(time: object) -> str | None:
    return None if time is None else str(time)


def _arguments(frames: Frames, tables: OneOrMoreTables, name: str) -> list[str]:
    """As the command's --nodes or --edges."""
    if isinstance(tables, Mapping):
        return [f"{kind}={frames.path(table, name)}" for kind, table in tables.items()]
    return [frames.path(table, name) for table in _listed(tables)]


def _listed(tables: OneOrMoreTables) -> Sequence[TableLike]:
    if isinstance(tables, Mapping):
        return list(tables.values())
    if isinstance(tables, list | tuple):
        return tables
    return [] if tables is None else [tables]
