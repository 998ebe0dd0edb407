"""The page's section on a graph: its lines of text, and the shares that it draws as bars."""

from itertools import dropwhile

from ..graph.database import Database
from ..storage.description import Degrees, Description
from .leaderboard import Leaderboard

PERIODS = {"train": "Training period", "validation": "Validation period", "test": "Test period"}
STAND_INS = {"ids": "a learned vector per node", "structure": "from the degrees"}
CLEANED = {
    "self_loops": "self loops dropped",
    "repeated_edges": "repeated or mirrored edges merged",
    "added_nodes": "nodes added that only the edges or links named",
    "dropped_edges": "edges dropped that named an unknown node",
}


def lines(board: Leaderboard) -> dict[str, str]:
    """Each line's text by its title."""
    graph = board.description
    texts = {"Size": _size(graph)}
    if len(graph.types) > 1:
        texts["Types"] = ", ".join(f"{name} {size:,}" for name, size in graph.types.items())
    else:
        texts["Features"] = STAND_INS.get(graph.stand_in or "", f"{graph.features:,}")
    texts["Task"] = _task(board)
    if board.trains:
        texts["Split"] = _split(board)
    for part, title in PERIODS.items():
        if part in graph.periods:
            texts[title] = " to ".join(graph.periods[part])
    if graph.homophily is not None:
        scale = "adjusted: 1 if edges stay within classes, 0 if they ignore them"
        texts["Homophily"] = f"{graph.homophily:.2f} ({scale})"
    if graph.cleaned is not None:
        texts["Cleaned"] = _cleaned(graph.cleaned)
    return texts


def degree_shares(degrees: Degrees) -> list[tuple[str, float]]:
    """Each band of degrees with its share of the nodes, from the first that has any."""
    nodes = sum(degrees.bands)
    shares = [(band_name(number), count / nodes) for number, count in enumerate(degrees.bands)]
    return list(dropwhile(lambda band: band[1] == 0, shares))


def label_shares(graph: Description) -> list[tuple[str, float]]:
    """Each class, or each range of a number, with its share of the labelled examples."""
    return [(row.name, row.share) for row in graph.balance]


def _size(graph: Description) -> str:
    if isinstance(graph, Database):
        return f"{graph.nodes:,} rows, {graph.edges:,} links"
    graphs = f"{graph.graphs:,} graphs with " if graph.graphs else ""
    edges = "directed edges" if graph.directed else "edges"
    return f"{graphs}{graph.nodes:,} nodes, {graph.edges:,} {edges}"


def _task(board: Leaderboard) -> str:
    graph = board.description
    settings = board.problem.task_settings
    parts = [board.problem.task]
    parts += [f"{key}={value}" for key, value in settings.items() if value and key != "shards"]
    if board.trains and graph.of in ("nodes", "edges", "graphs", "times"):
        noun = "labels" if graph.label_kind == "multilabel" else "classes"
        parts.append(f"with {graph.classes} {noun}" if graph.classes else "with a numeric target")
    if graph.logarithm:
        parts.append("scored as its logarithm")
    return ", ".join(parts)


def _split(board: Leaderboard) -> str:
    graph = board.description
    name = f"{graph.split}, inductive" if board.problem.inductive else graph.split
    sizes = " / ".join(f"{size:,}" for size in graph.sizes)
    unit = "edges" if board.scores_users else board.unit
    text = f"{name}, with {sizes} training / validation / test {unit}"
    if graph.splits > 1:
        text += f" in the first of {graph.splits}; each seed takes the next"
    return text


def _cleaned(counts: dict[str, int]) -> str:
    named = {CLEANED.get(key, key.replace("_", " ")): count for key, count in counts.items()}
    return "; ".join(f"{name}: {count:,}" for name, count in named.items() if count) or "nothing"


def band_name(number: int) -> str:
    """The degrees in a band of `Degrees.bands`."""
    if number < 2:
        return str(number)
    return f"{2 ** (number - 1):,}–{2**number - 1:,}"
