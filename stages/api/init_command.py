"""The flags of `graphmill init`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import GraphmillError
from .flags import (
    DateFormat,
    Decimal,
    EdgeSheet,
    Encoding,
    LatestYear,
    Quotes,
    Sheet,
    Source,
    Target,
    UnknownNodes,
    Weight,
    flag,
    given,
    linked_flag,
    show_log,
)


def init_command(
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
            "In place of a label: list new links, or items for users. It needs no node table.",
            "link|recommend",
        ),
    ] = None,
    show: Annotated[
        list[str] | None, flag("With --task: a column to show in the lists, such as a title.")
    ] = None,
    liked: Annotated[
        float | None, flag("With --task recommend: the lowest rating that is liked.", "RATING")
    ] = None,
    label_kind: Annotated[
        str | None,
        flag("The kind of label, if the guess is wrong.", "classification|multilabel|regression"),
    ] = None,
    separator: Annotated[
        str | None, flag("What stands between several labels in one cell.", "TEXT")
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
    kind: Annotated[
        list[str] | None, flag("Read a column as another kind. May be repeated.", "COLUMN=KIND")
    ] = None,
    feature_file: Annotated[str | None, flag("A .npy, .npz, .mtx or .json file.", "FILE")] = None,
    source: Source = None,
    target: Target = None,
    weight: Weight = None,
    relation: Annotated[str | None, flag("The edge table's column of relations.")] = None,
    directed: Annotated[
        bool | None,
        typer.Option(
            "--directed/--undirected",
            help="Whether edges go one way. By default, if the table shows it.",
            show_default=False,
        ),
    ] = None,
    unknown_nodes: UnknownNodes = None,
    same_type: Annotated[
        bool, typer.Option("--same-type", help="Both ends of an edge are one kind of node.")
    ] = False,
    sheet: Sheet = None,
    edge_sheet: EdgeSheet = None,
    quotes: Quotes = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The node table's columns are 1, 2, …")
    ] = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    latest_year: LatestYear = None,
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
        str | None, linked_flag("The link to follow there, of several.", "COLUMN")
    ] = None,
    within: Annotated[str | None, linked_flag("The window that a label sums up.", "90d")] = None,
    link: Annotated[
        list[str] | None, linked_flag("A foreign key, or with =none no key.", "TABLE.COLUMN=TABLE")
    ] = None,
    time: Annotated[
        list[str] | None,
        linked_flag(
            "A table's time, a link to take it from, or TABLE=none. With --task: COLUMN or none."
        ),
    ] = None,
    outcome: Annotated[list[str] | None, linked_flag("A column that is filled in later.")] = None,
    known_after: Annotated[
        list[str] | None, linked_flag("When a row's label and outcomes are known.", "[TABLE=]30d")
    ] = None,
    leave_out: Annotated[list[str] | None, linked_flag("Do not read it.", "TABLE[.COLUMN]")] = None,
    metric: Annotated[str | None, flag("The score to choose by.", "NAME")] = None,
    time_limit: Annotated[float | None, flag("How long the run may take.", "SECONDS")] = None,
    name: Annotated[
        str | None, flag("The data set's name. The default is the label's.", "TEXT")
    ] = None,
    out: Annotated[Path, typer.Option(help="The study file.")] = Path("study.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace it if it exists.")] = False,
) -> None:
    """Write a study for your own node table and edge table, or for linked tables."""
    from .init import init, propose_study

    shared = given(
        label_kind=label_kind,
        separator=separator,
        split=split,
        kinds=dict(pair.rpartition("=")[::2] for pair in kind or []),
        unknown_nodes=unknown_nodes,
        missing=missing or None,
        sheet=sheet,
        quotes=quotes,
        latest_year=latest_year,
        header=not no_header,
        encoding=encoding,
        decimal=decimal,
        date_format=date_format,
        metric=metric,
        time_limit=time_limit,
        name=name,
    )
    of_two = given(
        features=feature,
        feature_file=feature_file,
        source=source,
        target=target,
        weight=weight,
        relation=relation,
        directed=directed,
        same_type=same_type or None,
        edge_sheet=edge_sheet,
    )
    of_linked = given(
        positive=positive,
        any=any,
        count=count,
        sum=sum,
        mean=mean,
        entity=entity,
        via=via,
        within=within,
        link=link,
        time=time,
        outcome=outcome,
        known_after=known_after,
        leave_out=leave_out,
    )
    shared["label"] = label and (label if label[1:] else label[0])
    show_log()
    if task and nodes and not tables:
        from .init_lists import propose_list_study

        files = (nodes, edges) if edges else (None, nodes)
        keys = shared | of_two | of_linked | given(id=id and id[-1], time=time and time[-1])
        keys |= given(show=show, liked=liked)
        init(
            lambda folder: propose_list_study(*files, task=task, folder=folder, **keys), out, force
        )
    elif task or show or liked:
        raise GraphmillError(
            "--task takes an edge table, after any node table. --show and --liked go with it."
        )
    elif tables and not nodes:
        from .init_tables import propose_linked_study

        keys = shared | of_two | of_linked | given(id=id)
        init(lambda folder: propose_linked_study(tables, folder=folder, **keys), out, force)
    elif nodes and edges and label and not (tables or of_linked):
        keys = shared | of_two | given(id=id and id[-1])
        init(lambda folder: propose_study(nodes, edges, folder=folder, **keys), out, force)
    else:
        raise GraphmillError(
            "Give a node table, an edge table and --label; or an edge table and --task; or "
            "--tables. The flags under “Linked tables” in `graphmill init --help` go with "
            "--tables only."
        )
