"""The command line. Each command imports what it needs, because every job starts here."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from graphmill.errors import GraphmillError
from graphmill.job import Job
from graphmill.launch import launch
from graphmill.study.shipped import WORKFLOW, manifest_path, report_paths

app = typer.Typer(
    help="Compare graph neural networks and their samplers on a graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Study = Annotated[str, typer.Argument(help="A study file, or the name of a shipped study.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(study: Study, context: typer.Context) -> None:
    """Run a study in this folder. Further arguments go to Snakemake, such as -n or --cores 2."""
    snakemake = [
        sys.executable,
        "-P",
        "-m",
        "snakemake",
        "--snakefile",
        str(WORKFLOW / "Snakefile"),
    ]
    # Absolute, to hold under Snakemake's --directory.
    choice = str(Path(study).absolute()) if Path(study).is_file() else study
    # Quoted, because it is read as YAML; and padded, because Snakemake strips outer quotes first.
    setting = f"study= {json.dumps(choice, ensure_ascii=False)} "
    os.execv(sys.executable, [*snakemake, *context.args, "--config", setting])


@app.command()
def report(study: Study) -> None:
    """Rebuild a study's report from the runs in this folder. Never downloads or trains."""
    name = Path(study).stem if Path(study).suffix in (".yaml", ".yml") else study
    if not Path(manifest_path(name)).is_file():
        raise GraphmillError(f"The study '{name}' has not been run in this folder. Run it first.")
    job = Job("report", {"manifest": manifest_path(name)}, report_paths(name), {})
    raise typer.Exit(0 if launch(job, 1, None) else 1)


@app.command("list")
def list_() -> None:
    """Show the data sets, models, samplers and studies."""
    from graphmill.study.listing import show_listing

    show_listing()


@app.command(hidden=True)
def stage(threads: int = 1, log: Path | None = None) -> None:
    """Run the job given as JSON on standard input. The workflow's rules call this."""
    raise typer.Exit(0 if launch(Job(**json.load(sys.stdin)), threads, log) else 1)


def main() -> None:
    try:
        app()
    except GraphmillError as error:
        sys.exit(f"Error: {error}")
