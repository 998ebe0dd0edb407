"""`graphmill.Model`: a fitted model, as a Python program holds it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..data.examples import identifying_keys
from ..errors import GraphmillError
from ..graph.database import Database
from ..io.arrays import TEXT
from ..io.atomic import replacing
from ..io.typed import source_type
from ..serving.calls import call_context
from ..serving.empty_tables import key_names
from ..serving.loading import build_predictor
from ..serving.predictor import Predictor, Query
from ..settings.method import Device
from ..settings.strict import parse_settings
from ..storage.models import Results, StoredModel, read_model, write_model
from .answers import in_order_of, with_callers_ids, with_types
from .arguments import (
    ARGUMENTS,
    OneOrMoreTables,
    Request,
    as_text,
    id_columns,
    listed_rows,
    new_tables,
    read_options,
)
from .frames import ARROW, Inputs, TableLike, absolute, as_frame, index_of_frame, library_of
from .setting_names import argument_formatter, translating_errors

if TYPE_CHECKING:
    from .evaluation import Evaluation


class Model:
    """A fitted model, from `graphmill.fit` or `graphmill.load`. It predicts in memory.

    Its methods may run concurrently in several threads, and in a forked child process.
    """

    _format_setting = staticmethod(argument_formatter(ARGUMENTS))

    def __init__(self, stored: StoredModel, device: str = "cpu") -> None:
        self._stored = stored
        self._device = device

    def __repr__(self) -> str:
        metadata = self._stored.metadata
        return f"<graphmill.Model: {metadata.model.name} for the task {metadata.task.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The predictor may hold GPU memory and native handles, so a copy builds its own.
        return Model, (self._stored, self._device)

    @property
    def leaderboard(self) -> Any:
        """A frame with a row for each configuration that was compared, the best first."""
        return as_frame(self._results.leaderboard, self._library)

    @property
    def predictions(self) -> Any:
        """A frame of the predictions for the training tables, with each row's split and label."""
        return as_frame(with_types(self._results.predictions, self._types), self._library)

    @property
    def embeddings(self) -> Any:
        """A frame with the embedding of each node or graph, in the columns h0, h1, …

        If trees or an ensemble won, the embeddings are those of the best network.
        """
        if self._results.embeddings is None:
            raise GraphmillError("This model was saved without its embeddings. Fit it again.")
        return as_frame(self._results.embeddings, self._library)

    @property
    def importance(self) -> Any:
        """A frame of permutation importances, the largest first. It is empty without `auto`.

        `whose` says where the column was shuffled: in a node's `own` row, among its `neighbours`,
        or in all `nodes`. `rise` is the resulting increase of the validation loss.
        """
        rows = [importance.model_dump() for importance in self._stored.metadata.importance]
        schema = pa.schema({"column": pa.string(), "whose": pa.string(), "rise": pa.float64()})
        return as_frame(pa.Table.from_pylist(rows, schema), self._library)

    def explain(
        self,
        ids: Sequence[object] = (),
        k: int = 10,
        at: object = None,
        *,
        pairs: TableLike = None,
        allow_gap: bool = False,
    ) -> Any:
        """Attribute predictions on the stored graph to their inputs, as `graphmill explain` does.

        Args:
            ids: The ids of stored nodes, graphs or entities.
            k: The maximum number of columns and neighbours to name for each.
            at: For a forecast, the cut-off time.
            pairs: For the task `edge`, a table of pairs of stored nodes, as for `predict`.
            allow_gap: For a forecast, whether to accept a long period without rows before `at`.

        Example:
            >>> model.explain(["C001"])[["kind", "name", "effect"]]
        """
        request = parse_settings(Request, {"ids": ids, "k": k})
        inputs, options = Inputs(), read_options({"allow_gap": allow_gap})
        new = new_tables(self._stored.graph, inputs, None, None, pairs, options=options)
        with self._serving() as predictor, predictor.threads_for(new, request.ids):
            table = predictor.explain(request.ids, request.k, as_text(at), new)
        names = list(predictor.subject_columns)
        given = [*id_columns(ids), *inputs.key_columns(key_names(self._stored.graph, new))]
        types = {name: kind for name, kind in self._types.items() if name in names}
        table = with_callers_ids(table, names, given, types)
        return as_frame(table, inputs.library or library_of(ids) or self._library)

    def predict(
        self,
        nodes: OneOrMoreTables = None,
        edges: OneOrMoreTables = None,
        *,
        pairs: TableLike = None,
        graphs: TableLike = None,
        ids: Sequence[object] = (),
        join: bool | None = None,
        at: object = None,
        coverage: float | None = None,
        feature_file: Any = (),
        **keys: Any,
    ) -> Any:
        """Predict for the rows of `nodes`, or for `pairs`, as `graphmill predict` does.

        Args:
            nodes: A frame or a path; a list of them; or a dict of them by node type. Or a whole
                graph, of any kind that `fit` takes.
            edges: Edge tables, in the same forms. They may refer to nodes of the stored graph.
            pairs: For the tasks `link` and `edge`, a table of the pairs to score.
            graphs: For a collection, a row per graph, if the model was trained with such columns.
            ids: The nodes or entities to predict for, which may be stored or new. By default they
                are those that `nodes` lists.
            join: Whether to add the tables to the stored graph. By default they are added if any
                of their ids is in that graph.
            at: For a forecast, the cut-off time: a date, a number or text.
            coverage: For a regression, the probability that the label is between the columns
                `lower` and `upper`. The default is 0.9.
            feature_file: A path or a matrix for each node table, if the model was trained with one.
            **keys: The command's other flags, such as `id="user"` or `unknown_nodes="drop"`. For a
                forecast, `allow_gap=True` accepts a long period without rows.

        Returns:
            A frame of the kind given, with ids and labels in their own types. It keeps the order
            and the pandas index of `ids`, `pairs`, `graphs` or the frames of nodes. Otherwise it
            is sorted by id.

        Example:
            >>> model.predict(new_nodes, new_edges)["prediction"]
        """
        request = parse_settings(Request, {"ids": ids, "join": join, "coverage": coverage})
        query = Query(request.ids, request.join, as_text(at), request.coverage)
        inputs = Inputs()
        new = new_tables(
            self._stored.graph,
            inputs,
            nodes,
            edges,
            pairs,
            feature_file,
            read_options(keys),
            graphs,
        )
        with self._serving() as predictor, predictor.threads_for(new, query.ids):
            table = predictor.predict(new, query)
        index = index_of_frame(pairs)
        if request.ids:
            index = index_of_frame(ids)
        elif listed := listed_rows(self._stored.graph, predictor.task.level, inputs, new):
            table, index = in_order_of(table, listed)
        elif pairs is None:
            paths = {table.type: table.path for table in new.nodes}
            examples = (paths[name] for name in predictor.example_tables if name in paths)
            index = inputs.indexes.get(next(examples, ""))
        names = ["id", "source", "target"]
        if isinstance(graph := self._stored.graph, Database):
            names += identifying_keys(graph).keys() - names
        given = [*id_columns(ids), *inputs.key_columns(key_names(graph, new))]
        table = with_callers_ids(table, names, given, self._types)
        return as_frame(table, inputs.library or library_of(ids) or self._library, index)

    def update(
        self,
        nodes: OneOrMoreTables = None,
        edges: OneOrMoreTables = None,
        *,
        feature_file: Any = (),
        **keys: Any,
    ) -> "Model":
        """Return a model whose stored graph also has these rows, as `graphmill update` does.

        Nothing is trained, and this model does not change. The arguments are those of `predict`.

        Example:
            >>> model.update(new_nodes, new_edges).save("model.h5")
        """
        options = read_options(keys)
        new = new_tables(self._stored.graph, Inputs(), nodes, edges, None, feature_file, options)
        with self._serving() as predictor:
            return Model(predictor.update(new), self._device)

    def evaluate(
        self,
        nodes: OneOrMoreTables = None,
        edges: OneOrMoreTables = None,
        *,
        pairs: TableLike = None,
        graphs: TableLike = None,
        label: str | None = None,
        against: "Model | str | Path | None" = None,
        ids: Sequence[object] = (),
        join: bool | None = None,
        at: object = None,
        coverage: float | None = None,
        feature_file: Any = (),
        **keys: Any,
    ) -> "Evaluation":
        """Score the model on later labels and check for drift, as `graphmill evaluate` does.

        The tables are those of `predict`, with their labels. A forecast's derived labels come from
        the new rows, and a model of lists is scored on the later interactions in `edges`.

        Args:
            label: The column of labels, if it is not named as in training.
            against: Another model, or its file, to compare with on the same rows.

        Returns:
            An `Evaluation`, which prints as a summary. It has the frames `scores`, `calibration`,
            `drift` and `rows`, and `report(path)` writes its page.

        Example:
            >>> print(model.evaluate(labelled_nodes, new_edges, against="last_month.h5"))
        """
        from ..monitoring.evaluation import evaluate
        from .evaluation import Evaluation

        arguments = {"ids": ids, "join": join, "label": label, "coverage": coverage}
        request = parse_settings(Request, arguments)
        if not (against is None or isinstance(against, Model)):
            against = load(absolute(against, "against"))
        inputs, options = Inputs(), read_options(keys)
        new = new_tables(
            self._stored.graph, inputs, nodes, edges, pairs, feature_file, options, graphs
        )
        query = Query(request.ids, request.join, as_text(at), request.coverage)
        with self._serving() as predictor:
            other = against._predictor if against else None
            result = evaluate(predictor, new, query, request.label, other)
        return Evaluation(result, inputs.library or self._library, self._types)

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
        """Return top-k lists for the task `recommend` or `link`, as `graphmill recommend` does.

        Args:
            users: Ids of users to find new items for. An unknown user gets the most popular.
            items: Ids of items to find the next items for, or of nodes to find new links for.
            k: The length of each list.
            show: Columns of the items to add, such as a title.
            nodes: The rows of new items, as for `predict`.
            edges: New interactions. Without `users` or `items`, their users get the lists.

        Example:
            >>> model.recommend(["R001"], k=5, show="title")
            >>> model.recommend(edges=new_loans)
        """
        show = [show] if isinstance(show, str) else show
        request = parse_settings(Request, {"users": users, "items": items, "k": k, "show": show})
        inputs = Inputs()
        new = new_tables(self._stored.graph, inputs, nodes, edges)
        queries = request.users + request.items
        with self._serving() as predictor, predictor.threads_for(new, queries):
            table = predictor.recommend(request.users, request.items, request.k, new, request.show)
        endpoints = {"item": "target"}
        # The lists are for the ids that are asked for, or else for those in the tables.
        if request.users or request.items:
            has_users, has_items = bool(request.users), bool(request.items)
        else:
            has_users, has_items = bool(new.edges), bool(new.nodes)
        if predictor.task.ranks == "links" or not has_items:
            endpoints["id"] = "source"
        elif not has_users:
            endpoints["id"] = "target"
        types = {name: self._types[end] for name, end in endpoints.items() if end in self._types}
        given = id_columns(users, items) + inputs.key_columns(key_names(self._stored.graph, new))
        # Text is the type of all ids in a model that was trained on files.
        is_untyped = self._library == ARROW and types.get("item", TEXT) in (TEXT, pa.string())
        if given and is_untyped and source_type(given[0]) in self._possible_item_types:
            types["item"] = source_type(given[0])
        table = with_callers_ids(table, ["id"], given, types)
        return as_frame(table, inputs.library or library_of(users, items) or self._library)

    def report(self, path: str | Path) -> None:
        """Write the report, as one page of HTML that needs no other file.

        Example:
            >>> model.report("report.html")
        """
        page = self._results.render_page()
        with replacing(absolute(path)) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def save(self, path: str | Path) -> None:
        """Write a file for `graphmill.load` and `graphmill predict`. It holds the training rows.

        Example:
            >>> model.save("model.h5")
        """
        write_model(absolute(path), self._stored)

    @cached_property
    def _predictor(self) -> Predictor:
        return build_predictor(self._stored, self._device)

    @contextmanager
    def _serving(self) -> Iterator[Predictor]:
        with (
            translating_errors(self._format_setting),
            call_context(self._predictor.device),
        ):
            yield self._predictor

    @property
    def _results(self) -> Results:
        if self._stored.results is None:
            raise GraphmillError(
                "This model is from `graphmill run`, which keeps the leaderboard, the predictions, "
                "the embeddings and the report beside it, in reports/."
            )
        return self._stored.results

    @property
    def _library(self) -> str:
        return self._stored.results.library if self._stored.results else ARROW

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        """The caller's types of the ids and the label, as the stored predictions have them."""
        schema = self._stored.results.predictions.schema if self._stored.results else []
        types = {field.name: field.type for field in schema}
        graph = self._stored.graph
        if isinstance(graph, Database) and (derived := graph.examples.encoding.targets):
            types |= dict.fromkeys(["prediction", "label"] if derived.any else [], pa.int64())
        return types

    @cached_property
    def _possible_item_types(self) -> list[pa.DataType]:
        """The types that every stored item's id can have. A model trained on files knows none."""
        graph = self._stored.graph
        ids = graph.node_types[graph.relations[str(self._stored.metadata.relation)].destination].ids
        dtypes = (pa.int32(), pa.int64(), pa.uuid())
        return [t for t in dtypes if with_types(pa.table({"id": ids}), {"id": t})["id"].type == t]


def load(path: str | Path, device: Device = "cpu") -> Model:
    """Open a model that `Model.save` or `graphmill run` wrote, and prepare it for predicting.

    Args:
        path: The file, usually model.h5.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Example:
        >>> graphmill.load("model.h5").predict(new_nodes, new_edges)
    """
    model = Model(read_model(absolute(path)), device)
    with model._serving():
        return model
