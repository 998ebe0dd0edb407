"""The leaderboards as Markdown and as LaTeX."""

from typing import NamedTuple

from .advice import warning_on_constant
from .entries import Entry
from .leaderboard import Leaderboard
from .templating import render
from .words import figure, interval, percent


class Table(NamedTuple):
    caption: str
    columns: list[str]
    rows: list[list[str]]


def markdown_tables(boards: list[Leaderboard]) -> str:
    return render("leaderboard.md.jinja", tables=list(map(_table, boards)))


def latex_tables(boards: list[Leaderboard]) -> str:
    return render("leaderboard.tex.jinja", tables=list(map(_table, boards)))


def _table(board: Leaderboard) -> Table:
    columns = ["Configuration", "Validation", "Test", "95 % interval", "Seeds", "Seconds", "MB"]
    if board.has_plain_score:
        columns.insert(3, "Test, plain R²")
    rows = []
    for entry in board.entries:
        cells = _cells(board, entry)
        rows.append([cells.get(column, "–") for column in columns])
    return Table(_caption(board), columns, rows)


def _caption(board: Leaderboard) -> str:
    problem = board.problem
    name = f"{problem.name} (generated)" if problem.generated else problem.name
    caption = (
        f"{name}: {board.metric_name} in per cent, as mean ± standard deviation, ranked by "
        f"validation. The interval is of the {board.final_part} mean."
    )
    if board.has_plain_score:
        caption += " The plain R² is in the label's own units."
    if board.chooses_within_splits and (best := board.best()):
        caption += f" Choosing within each split gets {percent(best.spread('test'))} in the test."
    if warning_on_constant(board):
        caption += " Nothing beats the constant baseline by more than chance explains."
    return caption


def _cells(board: Leaderboard, entry: Entry) -> dict[str, str]:
    """The cells that an entry has, by column."""
    run = entry.run
    if not run.finished:
        state = "skipped" if entry.skipped else "diverged" if run.seeds else "not run"
        return {"Configuration": entry.label, "Validation": state}
    seeds = str(len(run.seeds))
    cells = {
        "Configuration": entry.label,
        "Seeds": seeds if run.complete else f"{len(run.finished)} of {seeds}",
        "Seconds": figure(entry.seconds),
        "MB": figure(entry.megabytes),
    }
    scores = {"Validation": "validation", "Test": "test", "Test, plain R²": "test_plain_r2"}
    for title, column in scores.items():
        if entry.values(column):
            cells[title] = percent(entry.spread(column))
    if ends := interval(entry.spread(board.final_part)):
        cells["95 % interval"] = "{:.1f} to {:.1f}".format(*ends)
    return cells
