"""The command line. Each command imports what it needs, so that all of them start quickly."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from graphmill.errors import GraphmillError, explain
from graphmill.runner.command import exec_snakemake
from graphmill.runner.launch import launch
from graphmill.study.job import Job
from graphmill.study.naming import study_name
from graphmill.study.paths import manifest_path, report_paths

app = typer.Typer(
    help="Compare graph neural networks and their samplers on a graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Study = Annotated[str, typer.Argument(help="A study file, or the name of a shipped study.")]


def _flag(description: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False)


# Each of these is the key of the same name under a study's `nodes` or `edges`.
Id = Annotated[str | None, _flag("The node table's column of ids.")]
Source = Annotated[str | None, _flag("The edge table's column of senders.")]
Target = Annotated[str | None, _flag("The edge table's column of receivers.")]
Weight = Annotated[str | None, _flag("The edge table's column of weights.")]
UnknownNodes = Annotated[
    str | None, _flag("What to do with ids that only the edges name.", "refuse|add|drop")
]
Encoding = Annotated[str | None, _flag("The encoding of text that is not UTF-8 or cp1252.", "NAME")]
Decimal = Annotated[str | None, _flag("The decimal mark, where it is in doubt.", ".|,")]
DateFormat = Annotated[
    str | None, _flag("The form of dates, such as %d/%m/%Y, where it is in doubt.", "FORMAT")
]
LatestYear = Annotated[int | None, _flag("The latest year that two digits can mean.", "YEAR")]
Sheet = Annotated[str | None, _flag("The workbook's sheet of nodes.", "NAME")]
EdgeSheet = Annotated[str | None, _flag("The workbook's sheet of edges.", "NAME")]
Quotes = Annotated[
    bool | None,
    typer.Option(help="Whether quotes enclose cells, where it is in doubt.", show_default=False),
]


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _show_log() -> None:
    logging.addLevelName(logging.WARNING, "Warning: ")
    logging.addLevelName(logging.INFO, "")
    logging.basicConfig(format="%(levelname)s%(message)s")
    logging.getLogger("graphmill").setLevel(logging.INFO)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"graphmill {version('graphmill')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(
    nodes: Annotated[str, typer.Argument(help="A table with a row per node.")],
    edges: Annotated[str, typer.Argument(help="A table with a row per edge.")],
    label: Annotated[list[str], _flag("The column to predict. Repeat it for several 0/1 labels.")],
    label_kind: Annotated[
        str | None,
        _flag("The kind of label, if the guess is wrong.", "classification|multilabel|regression"),
    ] = None,
    separator: Annotated[
        str | None, _flag("What stands between several labels in one cell.", "TEXT")
    ] = None,
    missing: Annotated[
        list[str] | None, _flag("A label that means unknown. May be repeated.", "TEXT")
    ] = None,
    id: Id = None,
    split: Annotated[str | None, _flag("The column of train, validation and test.")] = None,
    feature: Annotated[list[str] | None, _flag("Use only this feature. May be repeated.")] = None,
    kind: Annotated[
        list[str] | None, _flag("Read a column as another kind. May be repeated.", "COLUMN=KIND")
    ] = None,
    feature_file: Annotated[str | None, _flag("A .npy, .npz, .mtx or .json file.", "FILE")] = None,
    source: Source = None,
    target: Target = None,
    weight: Weight = None,
    relation: Annotated[str | None, _flag("The edge table's column of relations.")] = None,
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
    metric: Annotated[str | None, _flag("The score to choose by.", "NAME")] = None,
    time_limit: Annotated[float | None, _flag("How long the run may take.", "SECONDS")] = None,
    name: Annotated[
        str | None, _flag("The data set's name. The default is the label's.", "NAME")
    ] = None,
    out: Annotated[Path, typer.Option(help="The study file.")] = Path("study.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace it if it exists.")] = False,
) -> None:
    """Write a study for your own node table and edge table."""
    from graphmill.api.init import init

    given = _given(
        label=label if label[1:] else label[0],
        label_kind=label_kind,
        separator=separator,
        id=id,
        split=split,
        features=feature,
        kinds=dict(pair.rpartition("=")[::2] for pair in kind or []),
        feature_file=feature_file,
        source=source,
        target=target,
        weight=weight,
        relation=relation,
        directed=directed,
        metric=metric,
        time_limit=time_limit,
        unknown_nodes=unknown_nodes,
        same_type=same_type,
        missing=missing or None,
        sheet=sheet,
        edge_sheet=edge_sheet,
        quotes=quotes,
        latest_year=latest_year,
        header=not no_header,
        encoding=encoding,
        decimal=decimal,
        date_format=date_format,
    )
    _show_log()
    init(nodes, edges, out, force, name=name, **given)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(study: Study, context: typer.Context) -> None:
    """Run a study in this folder. Further arguments go to Snakemake, such as -n or --cores 2."""
    exec_snakemake(study, context.args)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model.h5 from a study's report folder.")],
    out: Annotated[Path, _flag("The predictions, as .csv or .parquet.", "FILE")],
    nodes: Annotated[
        list[str] | None, _flag("A node table. Repeat it to join several.", "[TYPE=]FILE")
    ] = None,
    edges: Annotated[
        list[str] | None, _flag("An edge table. Repeat it to join several.", "[TYPE=]FILE")
    ] = None,
    pairs: Annotated[
        str | None, _flag("For link and edge: a table of pairs to score.", "FILE")
    ] = None,
    feature_file: Annotated[list[str] | None, _flag("One for each node table.", "FILE")] = None,
    id: Id = None,
    source: Source = None,
    target: Target = None,
    weight: Weight = None,
    unknown_nodes: UnknownNodes = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    latest_year: LatestYear = None,
    sheet: Sheet = None,
    edge_sheet: EdgeSheet = None,
    quotes: Quotes = None,
    join: Annotated[
        bool | None,
        typer.Option(
            "--join/--alone",
            help="Whether the tables extend the training graph. By default, if it knows any id.",
            show_default=False,
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace --out even if it holds no predictions.")
    ] = False,
) -> None:
    """Apply a saved model to new tables. They are read as its own were, unless a flag differs."""
    from graphmill.api.predict import predict
    from graphmill.api.scoring import Request
    from graphmill.tables.reuse import NewFiles

    flags = _given(
        id=id,
        source=source,
        target=target,
        weight=weight,
        unknown_nodes=unknown_nodes,
        encoding=encoding,
        decimal=decimal,
        date_format=date_format,
        latest_year=latest_year,
        sheet=sheet,
        edge_sheet=edge_sheet,
        quotes=quotes,
    )
    _show_log()
    files = NewFiles(nodes or [], edges or [], feature_file or [])
    predict(model, Request(files, pairs, flags, join), out, force)


@app.command()
def recommend(
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `recommend`.")],
    item: Annotated[
        list[str] | None, _flag("Find the items to follow it. May be repeated.", "ID")
    ] = None,
    user: Annotated[list[str] | None, _flag("Find new items for this user or board.", "ID")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Items in each list.")] = 10,
) -> None:
    """Print recommendations as CSV."""
    from graphmill.api.recommend import recommend
    from graphmill.storage.models import read_model
    from graphmill.tables.writing import stream_csv

    stream_csv(sys.stdout.buffer, recommend(read_model(model), user or [], item or [], k))


@app.command("explain")
def explain_(
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `node`.")],
    id: Annotated[list[str], _flag("A node of the training graph. May be repeated.", "ID")],
    k: Annotated[int, typer.Option("-k", min=1, help="The most causes for each node.")] = 10,
) -> None:
    """Print the columns and neighbours that most moved a prediction, as CSV."""
    from graphmill.api.explain import explain
    from graphmill.estimators.pipeline import Pipeline
    from graphmill.storage.models import read_model
    from graphmill.tables.writing import stream_csv
    from graphmill.training.devices import choose_device

    pipeline = Pipeline(read_model(model), choose_device("auto"))
    stream_csv(sys.stdout.buffer, explain(pipeline, id, k))


@app.command()
def report(study: Study) -> None:
    """Rebuild a study's report from the runs in this folder. Never downloads or trains."""
    if Path(study).is_file():
        name = study_name(Path(study), Path())
    else:
        name = Path(study).stem if Path(study).suffix in (".yaml", ".yml") else study
    if not Path(manifest_path(name)).is_file():
        raise GraphmillError(f"The study '{name}' has not been run in this folder. Run it first.")
    job = Job("report", {"manifest": manifest_path(name)}, report_paths(name), {})
    raise typer.Exit(0 if launch(job, 1, None) else 1)


@app.command("list")
def list_() -> None:
    """Show the data sets, tasks, models, samplers and studies."""
    from graphmill.study.listing import show_listing

    show_listing()


@app.command(hidden=True)
def stage(
    job: Annotated[typer.FileText, typer.Argument(encoding="utf-8")] = "-",  # type: ignore[assignment]
    threads: int = 1,
    log: Path | None = None,
) -> None:
    """Run the job given as JSON, in a file or on standard input."""
    raise typer.Exit(0 if launch(Job(**json.load(job)), threads, log) else 1)


def main() -> None:
    try:
        app()
    except (GraphmillError, OSError, MemoryError) as error:
        sys.exit(f"Error: {explain(error)}")
