"""The content of the page's section on the graph and its split."""

from itertools import dropwhile

from ..storage.description import Degrees, Description
from .leaderboard import Leaderboard

PERIODS = {"train": "Training period", "validation": "Validation period", "test": "Test period"}
STAND_INS = {"ids": "a learned embedding per node", "structure": "degree statistics"}
CLEANED = {
    "self_loops": "self-loops dropped",
    "repeated_edges": "duplicate or reversed edges merged",
    "added_nodes": "nodes added for unknown ids in edges or foreign keys",
    "dropped_edges": "edges dropped for unknown ids",
}


def describe(board: Leaderboard) -> dict[str, str]:
    """Describe the graph and the split, as a text for each title."""
    graph = board.description
    texts = {"Size": _describe_size(graph)}
    if len(graph.types) > 1:
        texts["Types"] = ", ".join(f"{name} {size:,}" for name, size in graph.types.items())
    else:
        texts["Features"] = STAND_INS.get(graph.stand_in or "", f"{graph.features:,}")
    texts["Task"] = _describe_task(board)
    if board.trains:
        texts["Split"] = _describe_split(board)
    for part, title in PERIODS.items():
        if part in graph.periods:
            texts[title] = " to ".join(graph.periods[part])
    if graph.homophily is not None:
        scale = "adjusted: 1 if edges stay within classes, 0 if they are independent of them"
        texts["Homophily"] = f"{graph.homophily:.2f} ({scale})"
    if graph.cleaned is not None:
        texts["Cleaned"] = _describe_cleaning(graph.cleaned)
    return texts


def degree_shares(degrees: Degrees) -> list[tuple[str, float]]:
    """Return each degree band's name and fraction of the nodes, without leading empty bands."""
    nodes = sum(degrees.bands)
    shares = [(band_name(index), count / nodes) for index, count in enumerate(degrees.bands)]
    return list(dropwhile(lambda band: band[1] == 0, shares))


def label_shares(graph: Description) -> list[tuple[str, float]]:
    return [(row.name, row.share) for row in graph.balance]


def _describe_size(graph: Description) -> str:
    if graph.forecast:
        return f"{graph.nodes:,} rows, {graph.edges:,} foreign key links"
    graphs = f"{graph.graphs:,} graphs with " if graph.graphs else ""
    edges = "directed edges" if graph.directed else "edges"
    return f"{graphs}{graph.nodes:,} nodes, {graph.edges:,} {edges}"


def _describe_task(board: Leaderboard) -> str:
    graph = board.description
    settings = board.problem.task_settings
    parts = [board.problem.task]
    parts += [f"{key}={value}" for key, value in settings.items() if value and key != "shards"]
    if board.trains and graph.of in ("nodes", "edges", "graphs", "times"):
        noun = "labels" if graph.label_kind == "multilabel" else "classes"
        parts.append(f"with {graph.classes} {noun}" if graph.classes else "with a numeric target")
    if graph.logarithm:
        parts.append("log-transformed")
    return ", ".join(parts)


def _describe_split(board: Leaderboard) -> str:
    graph = board.description
    name = f"{graph.split}, inductive" if board.problem.inductive else graph.split
    sizes = " / ".join(f"{size:,}" for size in graph.sizes)
    unit = "edges" if board.scores_users else board.unit
    text = f"{name}, with {sizes} training / validation / test {unit}"
    if graph.splits > 1:
        text += f" in the first of {graph.splits} splits; each seed uses the next split"
    return text


def _describe_cleaning(counts: dict[str, int]) -> str:
    named = {CLEANED.get(key, key.replace("_", " ")): count for key, count in counts.items()}
    return "; ".join(f"{name}: {count:,}" for name, count in named.items() if count) or "nothing"


def band_name(index: int) -> str:
    """Format the range of degrees in that band of `Degrees.bands`."""
    if index < 2:
        return str(index)
    return f"{2 ** (index - 1):,}–{2**index - 1:,}"
