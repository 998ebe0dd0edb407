"""What a leaderboard means, in plain words: the first box of the page."""

from math import sqrt

from graphmill.reporting.entries import Choice, Entry, choose_overall
from graphmill.reporting.leaderboard import Leaderboard
from graphmill.reporting.statistics import STANDARD_ERRORS
from graphmill.reporting.words import figure

MOST_NAMED = 4
# These give each class the same weight, so the rarest class limits how exact they are.
BALANCED_METRICS = ("roc_auc", "macro_f1", "average_precision")
WITHOUT_FEATURES = {
    "structure": "sees only statistics of the degrees",
    "ids": "has no features to go by",
}


def verdicts(board: Leaderboard) -> list[str]:
    if not board.ranked:
        finished = "Only the constant baseline has" if board.constant else "No run has"
        return [f"{finished} finished, so there is nothing to recommend."]
    if not board.trains:
        return [separation(board)]
    paragraphs = [
        warning_on_constant(board),
        recommendation(board),
        warning_on_later_edges(board),
        certainty(board),
        verdict_on_edges(board),
        verdict_on_networks(board),
    ]
    return list(filter(None, paragraphs))


def separation(board: Leaderboard) -> str:
    """How many graphs the best untrained network tells apart, and which ones outdo 1-WL."""
    best = board.winner
    stronger = [entry.label for entry in board.ranked if entry.spread("test_pairs_beyond_wl").mean]
    told = f"{best.label} tells {_percent(best, 'test')}"
    return (
        f"{told if best.spread('test').mean else 'No model tells any'} "
        f"of the {board.judged_examples:,} graphs from all others. "
        f"Stronger than the 1-WL test here: {'; '.join(stronger) or 'none'}."
    )


def warning_on_constant(board: Leaderboard) -> str:
    """Empty unless there is a constant baseline and the best model fails to beat it clearly."""
    best = board.best()
    if best is None or board.constant is None:
        return ""
    gain, noise = _gain(board, best, choose_overall([board.constant]))
    if gain > noise:
        return ""
    margin = " by more than chance explains" if gain > 0 else ""
    return (
        f"Nothing beats the constant baseline{margin}. One answer for all {board.unit} gets "
        f"{_percent(board.constant, board.judged)} in {board.judged} {board.metric_name}, and the "
        f"best model {_percent(best, board.judged)}. Do not rely on the predictions."
    )


def recommendation(board: Leaderboard) -> str:
    """Names the winner, and gives the score to expect of it."""
    winner = board.winner
    useful = not warning_on_constant(board)
    sampler = "" if winner.classical else f" with the {winner.sampler} sampler"
    variant = f" ({winner.detail})" if winner.detail else ""
    count = len(board.ranked)
    standing = f"the best of {count} on" if count > 1 else "the only one run, with"
    sentences = [
        f"{'Use' if useful else 'The best model is'} {winner.model}{sampler}{variant}.",
        f"It was {standing} validation {board.metric_name}, at {_percent(winner, 'validation')}.",
        _expectation(board),
    ]
    if board.constant and useful:
        sentences.append(f"The constant baseline gets {_percent(board.constant, board.judged)}.")
    return " ".join(sentences)


def _expectation(board: Leaderboard) -> str:
    best = board.best()
    if best is None or board.judged != "test":
        return f"There are no test {board.unit}, so expect a little less on new ones."
    held_out = f"On {board.judged_examples:,} test {board.unit} that had no say in"
    score = _percent(best, "test")
    if board.has_plain_score:
        score += f", and a plain R² of {_percent(best, 'test_plain_r2')} in the label's own units"
    if board.chooses_within_splits:
        return f"{held_out} it, choosing within each of the {board.splits_run} splits gets {score}."
    return f"{held_out} that, it gets {score}."


def warning_on_later_edges(board: Leaderboard) -> str:
    if not board.description.later_edges:
        return ""
    return (
        "Later edges were in view. The edges have times, but each node was scored with all of "
        "them, including any that came after its label was settled. A forecast would not have "
        "those, and may score far lower. To measure one, keep only the edges before the labels."
    )


def certainty(board: Leaderboard) -> str:
    """Whether the winner leads over its seeds, and if not, which of the leaders costs least."""
    seeds = len(board.winner.run.finished)
    if seeds < 2:
        return "That rests on one seed, which cannot say how sure it is. More seeds would."
    if board.level_with_winner:
        names = [entry.label for entry in board.level_with_winner]
        if len(names) > MOST_NAMED:
            names[MOST_NAMED - 1 :] = [f"and {len(names) - MOST_NAMED + 1} others"]
        level = "; ".join(names)
        return f"Over {seeds} seeds it cannot be told apart from {level}. {_cheapest(board)}"
    if not (lead := board.lead):
        return ""
    sure = "Its lead is clear" if lead.clear else "Its lead is likely, and more seeds would tell"
    return (
        f"{sure}: over {seeds} seeds it is {100 * lead.mean:.1f} ± "
        f"{100 * (lead.margin or 0):.1f} points ahead of the next, {board.ranked[1].label}."
    )


def _cheapest(board: Leaderboard) -> str:
    winner = board.winner
    cheapest = min([winner, *board.level_with_winner], key=lambda entry: entry.seconds)
    which = "cheapest of them" if len(board.level_with_winner) > 1 else "cheaper of the two"
    if cheapest is winner:
        return f"It is also the {which}, at {figure(winner.seconds)} s a run."
    return (
        f"The {which} is {cheapest.label}, at {figure(cheapest.seconds)} s a run "
        f"against {figure(winner.seconds)} s."
    )


def verdict_on_edges(board: Leaderboard) -> str:
    """Compares the best model that reads the edges with the best that does not."""
    baseline = board.best_baseline
    with_edges = board.best(lambda entry: not entry.baseline)
    if baseline is None:
        return "No model here ignores the edges. Add mlp to see whether they help."
    if with_edges is None:
        return "No model here reads the edges. Add gcn or sage to see whether they help."
    gain, noise = _gain(board, with_edges, baseline)
    if abs(gain) <= noise:
        verdict = "The edges made no clear difference"
    else:
        verdict = "The edges helped" if gain > 0 else "The edges did not help"
    limitation = WITHOUT_FEATURES.get(board.description.stand_in or "", "ignores them")
    return (
        f"{verdict}: {with_edges.name} gets {_percent(with_edges, board.judged)} and the "
        f"{baseline.name} baseline, which {limitation}, {_percent(baseline, board.judged)}. "
        f"Chance could explain about {100 * noise:.1f} points."
    )


def verdict_on_networks(board: Leaderboard) -> str:
    """Compares the best network with the best classical method. Empty unless there are both."""
    network = board.best(lambda entry: not entry.classical)
    classical = board.best(lambda entry: entry.classical)
    if network is None or classical is None:
        return ""
    gain, noise = _gain(board, network, classical)
    if gain > noise:
        verdict = "A network pays here"
    elif gain >= 0:
        verdict = f"No network is clearly better than {classical.name}, which is simpler"
    elif gain >= -noise:
        verdict = f"{classical.name} is ahead of every network, by no more than chance explains"
    else:
        verdict = f"{classical.name} beats every network here"
    return (
        f"{verdict}: {classical.name} gets {_percent(classical, board.judged)} and "
        f"{network.name} {_percent(network, board.judged)}."
    )


def _gain(board: Leaderboard, choice: Choice, other: Choice) -> tuple[float, float]:
    """How far one is ahead of the other, and how much of that chance could explain."""
    gain = choice.spread(board.judged).mean - other.spread(board.judged).mean
    return gain, STANDARD_ERRORS * sqrt(_variance(board, choice) + _variance(board, other))


def _variance(board: Leaderboard, choice: Choice) -> float:
    """The variance of a mean score, from the seeds and from which examples were held out."""
    mean, deviation, seeds = choice.spread(board.judged)
    return (deviation or 0.0) ** 2 / seeds + _sampling_variance(board, mean)


def _sampling_variance(board: Leaderboard, score: float) -> float:
    """For R² on n examples, 4 R² (1 − R²)² / n. For any other score p, p (1 − p) / n.

    The second is exact for accuracy and rough for the rest. Where k classes of n_c examples weigh
    the same, n is k² / Σ (1 / n_c), as it is for a mean of k shares.
    """
    examples = float(board.judged_examples)
    share = min(max(score, 0.0), 1.0)
    if board.problem.metric == "r2":
        return 4 * abs(score) * (1 - share) ** 2 / examples
    classes = [row.share * examples for row in board.description.balance if row.share]
    if board.problem.metric in BALANCED_METRICS and classes:
        examples = min(examples, len(classes) ** 2 / sum(1 / count for count in classes))
    return share * (1 - share) / examples


def _percent(scores: Entry | Choice, column: str) -> str:
    return f"{100 * scores.spread(column).mean:.1f} %"
