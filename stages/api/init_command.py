"""The flags of `graphmill init`."""

from pathlib import Path
from typing import Annotated

import typer

from . import flags
from .flags import flag, linked_flag, speaking_in_flags


def init_command(
    context: typer.Context,
    nodes: Annotated[str | None, typer.Argument(help="A table with a row per node.")] = None,
    edges: Annotated[str | None, typer.Argument(help="A table with a row per edge.")] = None,
    label: Annotated[
        list[str] | None,
        flag(
            "The column to predict. Repeat it for several 0/1 labels. With --tables: TABLE.COLUMN."
        ),
    ] = None,
    task: Annotated[
        str | None,
        flag(
            "What to predict. The default is node, or graph with --graphs. For link, recommend, "
            "edge and forecast, the node table is optional.",
            "node|link|recommend|edge|forecast|graph|embed|separate",
        ),
    ] = None,
    graphs: Annotated[
        str | None, flag("For a collection: a table with each graph's label.", "FILE")
    ] = None,
    graph: Annotated[str | None, flag("For a collection: the column of graph ids.")] = None,
    show: Annotated[
        list[str] | None,
        flag("For link and recommend: a column to show in the lists, such as a title."),
    ] = None,
    liked: Annotated[
        float | None, flag("With --task recommend: the lowest rating that is liked.", "RATING")
    ] = None,
    label_kind: Annotated[
        str | None,
        flag("The kind of label, if the guess is wrong.", "classification|multilabel|regression"),
    ] = None,
    separator: Annotated[
        str | None, flag("The separator between several labels in one cell.", "TEXT")
    ] = None,
    missing: Annotated[
        list[str] | None, flag("A label that means unknown. May be repeated.", "TEXT")
    ] = None,
    id: Annotated[
        list[str] | None,
        flag("The node table's column of ids. With --tables: TABLE.COLUMN or TABLE=none."),
    ] = None,
    split: Annotated[str | None, flag("The column of train, validation and test.")] = None,
    feature: Annotated[list[str] | None, flag("Use only this feature. May be repeated.")] = None,
    edge_feature: Annotated[
        list[str] | None, flag("Use only this feature of the edges. May be repeated.")
    ] = None,
    kind: Annotated[
        list[str] | None, flag("Read a column as another kind. May be repeated.", "COLUMN=KIND")
    ] = None,
    feature_file: Annotated[str | None, flag("A .npy, .npz, .mtx or .json file.", "FILE")] = None,
    source: flags.Source = None,
    target: flags.Target = None,
    weight: flags.Weight = None,
    relation: Annotated[str | None, flag("The edge table's column of relations.")] = None,
    directed: Annotated[
        bool | None,
        typer.Option(
            "--directed/--undirected",
            help="Whether edges go one way. By default, if the table shows it.",
            show_default=False,
        ),
    ] = None,
    unknown_nodes: flags.UnknownNodes = None,
    same_type: Annotated[
        bool, typer.Option("--same-type", help="Sources and targets are of one node type.")
    ] = False,
    sheet: flags.Sheet = None,
    edge_sheet: flags.EdgeSheet = None,
    quotes: flags.Quotes = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The node table's columns are 1, 2, …")
    ] = False,
    encoding: flags.Encoding = None,
    decimal: flags.Decimal = None,
    date_format: flags.DateFormat = None,
    latest_year: flags.LatestYear = None,
    tables: Annotated[
        list[str] | None,
        linked_flag("In place of two tables: a folder, a SQLite file or one more table.", "PATH"),
    ] = None,
    positive: Annotated[
        list[str] | None,
        linked_flag("Predict only whether the label is this, or one of these.", "TEXT"),
    ] = None,
    any: Annotated[
        str | None, linked_flag("Predict whether there will be such a row.", "TABLE")
    ] = None,
    count: Annotated[str | None, linked_flag("Predict how many there will be.", "TABLE")] = None,
    sum: Annotated[str | None, linked_flag("Predict their total.")] = None,
    mean: Annotated[str | None, linked_flag("Predict their mean.")] = None,
    entity: Annotated[str | None, linked_flag("Whom to predict those for.", "TABLE")] = None,
    via: Annotated[
        str | None, linked_flag("The foreign key to follow there, if there are several.", "COLUMN")
    ] = None,
    within: Annotated[str | None, linked_flag("The window that a label sums up.", "90d")] = None,
    link: Annotated[
        list[str] | None, linked_flag("A foreign key, or with =none no key.", "TABLE.COLUMN=TABLE")
    ] = None,
    time: Annotated[
        list[str] | None,
        linked_flag(
            "A table's timestamp, a foreign key to inherit it through, or TABLE=none. "
            "For an edge table: COLUMN or none."
        ),
    ] = None,
    outcome: Annotated[list[str] | None, linked_flag("A column that is filled in later.")] = None,
    known_after: Annotated[
        list[str] | None, linked_flag("When a row's label and outcomes are known.", "[TABLE=]30d")
    ] = None,
    leave_out: Annotated[list[str] | None, linked_flag("Do not read it.", "TABLE[.COLUMN]")] = None,
    metric: Annotated[str | None, flag("The score to choose by.", "NAME")] = None,
    time_limit: Annotated[float | None, flag("How long the run may take.", "SECONDS")] = None,
    seed: Annotated[int | None, flag("The random seed of training. The default is 0.", "N")] = None,
    device: Annotated[str | None, flag("Where to train.", "auto|cpu|cuda")] = None,
    refit: Annotated[
        bool | None,
        typer.Option(
            help="Whether the saved model learns from the held-out labels too. By default it does.",
            show_default=False,
        ),
    ] = None,
    inductive: Annotated[
        bool, typer.Option("--inductive", help="Hide validation and test nodes from training.")
    ] = False,
    folds: Annotated[int | None, flag("Cross-validate with this many folds.", "N")] = None,
    name: Annotated[
        str | None, flag("The data set's name. The default is the label's.", "TEXT")
    ] = None,
    out: Annotated[Path, typer.Option(help="The study file.")] = Path("study.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace it if it exists.")] = False,
) -> None:
    """Write a study for your own node table and edge table, or for linked tables."""
    from ..schema.infer import InputTables
    from ..schema.options import InitOptions
    from .init import init

    keys = {key: context.params[key] for key in InitOptions.model_fields.keys() & context.params}
    keys |= {
        "features": feature,
        "edge_features": edge_feature,
        "kinds": kind,
        "header": not no_header,
    }
    with speaking_in_flags(context):
        options = InitOptions.of({key: value for key, value in keys.items() if value != ()})
        init(InputTables(nodes, edges, graphs, tables or None), options, out, force)
