"""A study's page: one HTML file that works offline."""

import shlex
from itertools import dropwhile

from ..storage.description import Degrees
from ..storage.lists import ListSummary
from ..study import paths
from . import advice, fronts, plots, uncertainty
from .exports import Exports
from .leaderboard import Leaderboard
from .manifest import Manifest
from .templating import render

PERIODS = {"train": "Training period", "validation": "Validation period", "test": "Test period"}
FALLBACKS = {"ids": "a learned embedding per node", "structure": "degree statistics"}
CLEANING_STEPS = {
    "self_loops": "self-loops dropped",
    "repeated_edges": "duplicate or reversed edges merged",
    "added_nodes": "nodes added for unknown ids in edges or foreign keys",
    "dropped_edges": "edges dropped for unknown ids",
}


def page(
    manifest: Manifest,
    boards: list[Leaderboard],
    exports: Exports | None = None,
    lists: dict[str, ListSummary] | None = None,
) -> str:
    """Render the HTML. With `exports` it links to the files beside it, and else stands alone."""
    entries = [entry for board in boards for entry in board.entries]
    versions = {" ".join(pair) for entry in entries for pair in entry.run.versions.items()}
    machines = {machine for entry in entries for machine in entry.values("hardware")}
    return render(
        "study.html",
        study=manifest,
        boards=boards,
        exports=exports,
        lists=lists or {},
        command=command(manifest),
        versions=sorted(versions),
        machines=sorted(machines),
        advice=advice,
        fronts=fronts,
        describe_graph=describe_graph,
        degree_distribution=degree_distribution,
        plots=plots,
        uncertainty=uncertainty,
    )


def command(manifest: Manifest) -> str:
    """Return the command that reproduces the study, from the folder that holds reports/."""
    if manifest.shortened:
        return "snakemake --cores all"
    if manifest.file and manifest.file.endswith(paths.IN_MEMORY_STUDY.format(study="fit")):
        return "graphmill.fit(…)  # with the same tables and arguments"
    study = manifest.file or manifest.study
    return shlex.join(["graphmill", "run", f"./{study}" if study.startswith("-") else study])


def describe_graph(board: Leaderboard) -> dict[str, str]:
    """Describe the graph, the task and the split, as a text for each title."""
    graph = board.graph
    problem = board.problem
    graphs = f"{graph.graphs:,} graphs with " if graph.graphs else ""
    edges = "directed edges" if graph.directed else "edges"
    texts = {"Size": f"{graphs}{graph.nodes:,} nodes, {graph.edges:,} {edges}"}
    if graph.forecast:
        texts["Size"] = f"{graph.nodes:,} rows, {graph.edges:,} foreign key links"
    if len(graph.types) > 1:
        texts["Types"] = ", ".join(f"{name} {size:,}" for name, size in graph.types.items())
    else:
        texts["Features"] = FALLBACKS.get(graph.fallback_features or "", f"{graph.features:,}")

    settings = problem.task_settings.items()
    task = [f"{key}={value}" for key, value in settings if value and key != "shards"]
    if board.has_training_set and graph.split_kind in ("nodes", "edges", "graphs", "times"):
        noun = "labels" if graph.label_kind == "multilabel" else "classes"
        task.append(f"with {graph.classes} {noun}" if graph.classes else "with a numeric target")
    if graph.logarithm:
        task.append("log-transformed")
    texts["Task"] = ", ".join([problem.task, *task])

    if board.has_training_set:
        name = f"{graph.split}, inductive" if problem.inductive else graph.split
        sizes = " / ".join(f"{size:,}" for size in graph.sizes)
        unit = "edges" if board.averages_over_users else board.unit
        texts["Split"] = f"{name}, with {sizes} training / validation / test {unit}"
        if (splits := graph.splits) > 1:
            texts["Split"] += f" in the first of {splits} splits; each seed uses the next split"
    for subset, title in PERIODS.items():
        if subset in graph.periods:
            texts[title] = " to ".join(graph.periods[subset])

    if graph.homophily is not None:
        scale = "adjusted: 1 if edges stay within classes, 0 if they are independent of them"
        texts["Homophily"] = f"{graph.homophily:.2f} ({scale})"
    if (counts := graph.cleaning_counts) is not None:
        steps = [(CLEANING_STEPS.get(key, key.replace("_", " ")), n) for key, n in counts.items()]
        texts["Cleaned"] = "; ".join(f"{step}: {n:,}" for step, n in steps if n) or "nothing"
    return texts


def degree_distribution(degrees: Degrees) -> list[tuple[str, float]]:
    """Return each degree band's name and fraction of the nodes, without leading empty bands."""
    nodes = sum(degrees.bands)
    bands = [(band_name(index), count / nodes) for index, count in enumerate(degrees.bands)]
    return list(dropwhile(lambda band: band[1] == 0, bands))


def band_name(index: int) -> str:
    """Format the range of degrees in that band of `Degrees.bands`."""
    if index < 2:
        return str(index)
    return f"{2 ** (index - 1):,}–{2**index - 1:,}"
