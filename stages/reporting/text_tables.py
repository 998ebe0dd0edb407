"""The leaderboards as Markdown and as LaTeX."""

from .advice import warning_on_constant
from .entries import Entry
from .formatting import format_number, interval, percent
from .leaderboard import Leaderboard
from .templating import render


def markdown_tables(boards: list[Leaderboard]) -> str:
    return render("leaderboard.md.jinja", tables=list(map(_table, boards)))


def latex_tables(boards: list[Leaderboard]) -> str:
    return render("leaderboard.tex.jinja", tables=list(map(_table, boards)))


def _table(board: Leaderboard) -> tuple[str, list[str], list[list[str]]]:
    """Return a leaderboard's caption, column titles and rows."""
    columns = ["Configuration", "Validation", "Test", "95 % interval", "Seeds", "Seconds", "MB"]
    problem = board.problem
    name = f"{problem.name} (generated)" if problem.generated else problem.name
    caption = (
        f"{name}: {board.metric_name} in per cent, as mean ± standard deviation, ranked by "
        f"validation. The confidence interval is for the mean {board.quoted_subset} score."
    )
    if board.has_plain_score:
        columns.insert(3, "Test, plain R²")
        caption += " The plain R² is in the label's units."
    if board.chooses_within_splits and (best := board.best()):
        score = percent(best.stats("test"))
        caption += f" Selecting within each split gives a test score of {score}."
    if warning_on_constant(board):
        caption += " Nothing beats the constant baseline by more than chance explains."
    rows = [_cells(board, entry) for entry in board.entries]
    return caption, columns, [[row.get(column, "–") for column in columns] for row in rows]


def _cells(board: Leaderboard, entry: Entry) -> dict[str, str]:
    """Format an entry's cells, by column title. Missing values are left out."""
    run = entry.run
    if not run.finished:
        state = "skipped" if entry.skip_reason else "diverged" if run.seeds else "not run"
        return {"Configuration": entry.label, "Validation": state}
    seeds = str(len(run.seeds))
    cells = {
        "Configuration": entry.label,
        "Seeds": seeds if run.all_finished else f"{len(run.finished)} of {seeds}",
        "Seconds": format_number(entry.seconds),
        "MB": format_number(entry.megabytes),
    }
    scores = {"Validation": "validation", "Test": "test", "Test, plain R²": "test_plain_r2"}
    for title, column in scores.items():
        if entry.values(column):
            cells[title] = percent(entry.stats(column))
    if bounds := interval(entry.stats(board.quoted_subset)):
        cells["95 % interval"] = "{:.1f} to {:.1f}".format(*bounds)
    return cells
