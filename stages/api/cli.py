"""The command line. Each command imports what it needs, so that all of them start quickly."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import GraphmillError, user_message
from ..runner.command import exec_snakemake
from ..runner.launch import launch
from ..study.job import Job
from ..study.naming import study_name
from ..study.paths import manifest_path, report_paths
from . import flags
from .flags import flag, messages_with_flags
from .init_command import init_command

if TYPE_CHECKING:
    from ..data.new_tables import NewTables
    from ..serving.predictor import Predictor

app = typer.Typer(
    help="Compare graph neural networks and their samplers on a graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Study = Annotated[str, typer.Argument(help="A study file, or the name of a built-in study.")]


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
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.h5 from a study's report folder.")],
    out: Annotated[Path, flag("The predictions, as .csv or .parquet.", "FILE")],
    nodes: Annotated[
        list[str] | None,
        flag("A node table. Repeat the flag to concatenate several.", "[TYPE=]FILE"),
    ] = None,
    edges: Annotated[
        list[str] | None,
        flag("An edge table. Repeat the flag to concatenate several.", "[TYPE=]FILE"),
    ] = None,
    pairs: Annotated[
        str | None, flag("For the tasks 'link' and 'edge': a table of node pairs to score.", "FILE")
    ] = None,
    graphs: Annotated[
        str | None,
        flag("For a collection: a table of the graphs' features.", "FILE"),
    ] = None,
    at: flags.At = None,
    feature_file: Annotated[
        list[str] | None, flag("A feature matrix per node table.", "FILE")
    ] = None,
    id: flags.Id = None,
    source: flags.Source = None,
    target: flags.Target = None,
    weight: flags.Weight = None,
    unknown_nodes: flags.UnknownNodes = None,
    encoding: flags.Encoding = None,
    decimal: flags.Decimal = None,
    date_format: flags.DateFormat = None,
    latest_year: flags.LatestYear = None,
    zone: flags.Zone = None,
    sheet: flags.Sheet = None,
    edge_sheet: flags.EdgeSheet = None,
    quotes: flags.Quotes = None,
    join: Annotated[
        bool | None,
        typer.Option(
            "--join/--alone",
            help="Whether to add the tables to the training graph. The default is --join if any of "
            "their ids is in that graph.",
            show_default=False,
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite --out even if it is not a predictions file.")
    ] = False,
) -> None:
    """Apply a saved model to new tables. They are parsed like its training tables, by default."""
    from ..io.writing import write_csv, write_parquet
    from .predict import check_output

    with messages_with_flags(context):
        predictor, new = _load(model, context)
        check_output(out, new, force)
        table = predictor.predict(new, join, at)
        (write_csv if out.suffix.lower() == ".csv" else write_parquet)(out, table)
        print(f"Wrote {len(table):,} rows of predictions to {out}.", file=sys.stderr)


def _load(model: Path, context: typer.Context) -> tuple["Predictor", "NewTables"]:
    """Build a saved model's predictor, and the description of the tables that the flags name."""
    from ..data.new_tables import NewTables, ReadOptions
    from ..serving.loading import build_predictor
    from ..storage.models import read_model
    from .predict import parse_tables

    stored = read_model(model)
    values = context.params
    new = NewTables(
        parse_tables(values["nodes"], stored.graph),
        parse_tables(values["edges"], stored.graph),
        values.get("pairs"),
        values["feature_file"] or [],
        ReadOptions(**{key: values.get(key) for key in ReadOptions.model_fields}),
        graphs=values.get("graphs"),
    )
    return build_predictor(stored), new


@app.command()
def recommend(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `recommend` or `link`.")],
    item: Annotated[
        list[str] | None,
        flag("A query item, or for the task 'link' a node to find links for. Repeatable.", "ID"),
    ] = None,
    user: Annotated[list[str] | None, flag("A user to recommend items to.", "ID")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The length of each list.")] = 10,
    show: Annotated[list[str] | None, flag("An item column to print, such as a title.")] = None,
    nodes: Annotated[list[str] | None, flag("A node table of new items.", "[TYPE=]FILE")] = None,
    edges: Annotated[
        list[str] | None, flag("An edge table of new interactions.", "[TYPE=]FILE")
    ] = None,
    feature_file: Annotated[
        list[str] | None, flag("A feature matrix per node table.", "FILE")
    ] = None,
    encoding: flags.Encoding = None,
    decimal: flags.Decimal = None,
    date_format: flags.DateFormat = None,
) -> None:
    """Print recommendations as CSV: for --user and --item, or else for the new tables' ids."""
    from ..io.writing import stream_csv

    with messages_with_flags(context):
        predictor, new = _load(model, context)
        lists = predictor.recommend(user or [], item or [], k, new, show or [])
    stream_csv(sys.stdout.buffer, lists)


@app.command("explain")
def explain_(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.h5 of the task `node` or `forecast`.")],
    id: Annotated[list[str], flag("A node of the training graph. May be repeated.", "NODE")],
    at: flags.At = None,
    k: Annotated[
        int, typer.Option("-k", min=1, help="The maximum number of attributions for each node.")
    ] = 10,
) -> None:
    """Print the columns, neighbours and tables that contribute most to a prediction, as CSV."""
    from ..io.writing import stream_csv
    from ..serving.loading import build_predictor
    from ..storage.models import read_model

    with messages_with_flags(context):
        attributions = build_predictor(read_model(model)).explain(id, k, at)
    stream_csv(sys.stdout.buffer, attributions)


@app.command()
def report(study: Study) -> None:
    """Rebuild a study's report from the runs in this folder. Never downloads or trains."""
    from ..study.job_settings import JobSettings

    if Path(study).is_file():
        name = study_name(Path(study), Path())
    else:
        name = Path(study).stem if Path(study).suffix in (".yaml", ".yml") else study
    if not Path(manifest_path(name)).is_file():
        raise GraphmillError(f"The study '{name}' has not been run in this folder. Run it first.")
    job = Job("report", {"manifest": manifest_path(name)}, report_paths(name), JobSettings())
    raise typer.Exit(0 if launch(job, 1, None) else 1)


@app.command("list")
def list_() -> None:
    """Show the data sets, tasks, models, samplers and studies."""
    from ..study.reference import show_listing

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
        sys.exit(f"Error: {user_message(error)}")
