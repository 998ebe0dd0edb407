"""The command line. Each command imports what it needs, so that all of them start quickly."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import GraphmillError, explain
from ..runner.command import exec_snakemake
from ..runner.launch import launch
from ..study.job import Job
from ..study.naming import study_name
from ..study.paths import manifest_path, report_paths
from .flags import (
    At,
    DateFormat,
    Decimal,
    EdgeSheet,
    Encoding,
    Id,
    LatestYear,
    Quotes,
    Sheet,
    Source,
    Target,
    UnknownNodes,
    Weight,
    flag,
    given,
    show_log,
)
from .init_command import init_command

app = typer.Typer(
    help="Compare graph neural networks and their samplers on a graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Study = Annotated[str, typer.Argument(help="A study file, or the name of a shipped study.")]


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


app.command("init")(init_command)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(study: Study, context: typer.Context) -> None:
    """Run a study in this folder. Further arguments go to Snakemake, such as -n or --cores 2."""
    exec_snakemake(study, context.args)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model.h5 from a study's report folder.")],
    out: Annotated[Path, flag("The predictions, as .csv or .parquet.", "FILE")],
    nodes: Annotated[
        list[str] | None, flag("A node table. Repeat it to join several.", "[TYPE=]FILE")
    ] = None,
    edges: Annotated[
        list[str] | None, flag("An edge table. Repeat it to join several.", "[TYPE=]FILE")
    ] = None,
    pairs: Annotated[
        str | None, flag("For link and edge: a table of pairs to score.", "FILE")
    ] = None,
    at: At = None,
    feature_file: Annotated[list[str] | None, flag("One for each node table.", "FILE")] = None,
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
    from ..data.reuse import NewFiles
    from .predict import predict
    from .scoring import Request

    flags = given(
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
    show_log()
    files = NewFiles(nodes or [], edges or [], feature_file or [])
    predict(model, Request(files, pairs, flags, join, at), out, force)


@app.command()
def recommend(
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `recommend` or `link`.")],
    item: Annotated[
        list[str] | None,
        flag("Find the items to follow it, or its new links. May be repeated.", "ID"),
    ] = None,
    user: Annotated[list[str] | None, flag("Find new items for this user or board.", "ID")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Items in each list.")] = 10,
    show: Annotated[list[str] | None, flag("Add a column of the items, such as a title.")] = None,
    nodes: Annotated[list[str] | None, flag("The columns of new items.", "[TYPE=]FILE")] = None,
    edges: Annotated[list[str] | None, flag("New rows of any history.", "[TYPE=]FILE")] = None,
    feature_file: Annotated[list[str] | None, flag("One for each node table.", "FILE")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> None:
    """Print recommendations as CSV. With new rows alone, they are for those that the rows name."""
    from ..data.reuse import NewFiles
    from ..estimators.pipeline import Pipeline
    from ..io.writing import stream_csv
    from ..storage.models import read_model
    from ..training.devices import choose_device
    from .recommend import recommend
    from .scoring import Request

    show_log()
    pipeline = Pipeline(read_model(model), choose_device("auto"))
    flags = given(encoding=encoding, decimal=decimal, date_format=date_format)
    request = Request(NewFiles(nodes or [], edges or [], feature_file or []), flags=flags)
    lists = recommend(pipeline, user or [], item or [], k, request, show or [])
    stream_csv(sys.stdout.buffer, lists)


@app.command("explain")
def explain_(
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `node` or `forecast`.")],
    id: Annotated[list[str], flag("A node of the training graph. May be repeated.", "NODE")],
    at: At = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The most causes for each node.")] = 10,
) -> None:
    """Print the columns, neighbours and tables that most moved a prediction, as CSV."""
    from ..estimators.pipeline import Pipeline
    from ..io.writing import stream_csv
    from ..storage.models import read_model
    from ..training.devices import choose_device
    from .explain import explain

    pipeline = Pipeline(read_model(model), choose_device("auto"))
    stream_csv(sys.stdout.buffer, explain(pipeline, id, k, at))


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
    from ..study.listing import show_listing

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
