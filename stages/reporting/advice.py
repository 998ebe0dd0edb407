"""What a leaderboard means, in plain words."""

from . import chance
from .leaderboard import Leaderboard
from .words import counted, figure, points, score_of

MOST_NAMED = 4
WITHOUT_FEATURES = {
    "structure": "sees only statistics of the degrees",
    "ids": "has no features to go by",
}


def comparison(board: Leaderboard) -> list[str]:
    """The paragraphs above the leaderboard."""
    if not (board.ranked and board.trains):
        return []
    texts = [recommendation(board)]
    # How the models compare with each other says nothing when none has learned anything.
    if not warning_on_constant(board):
        texts += [certainty(board), verdict_on_networks(board)]
    return [text for text in texts if text]


def separation(board: Leaderboard) -> str:
    """How many graphs the best untrained network tells apart, and which ones outdo 1-WL."""
    winner = board.winner
    stronger = [entry.label for entry in board.ranked if entry.spread("test_pairs_beyond_wl").mean]
    if winner.spread("test").mean:
        tells = f"{winner.label} tells {score_of(winner, 'test')}"
    else:
        tells = "No model tells any"
    return (
        f"{tells} of the {board.examples('test'):,} graphs from all others. "
        f"Stronger than the 1-WL test here: {'; '.join(stronger) or 'none'}."
    )


def warning_on_constant(board: Leaderboard) -> str:
    """Empty unless there is a constant baseline and the best model fails to beat it clearly."""
    best = board.best()
    if best is None or board.constant is None or chance.has_useful_winner(board):
        return ""
    part = board.final_part
    ahead = best.spread(part).mean > board.constant.spread(part).mean
    by = " by more than chance explains" if ahead else ""
    guess = "Listing the most popular" if board.ranks else f"One answer for all {board.unit}"
    return (
        f"Nothing beats the constant baseline{by}. {guess} gets "
        f"{score_of(board.constant, part)} in {part} {board.metric_name}, and the best model "
        f"{score_of(best, part)}. Do not rely on the predictions."
    )


def recommendation(board: Leaderboard) -> str:
    """Names the winner, and says why it won."""
    winner = board.winner
    useful = chance.has_useful_winner(board)
    score = f"validation {board.metric_name}, at {score_of(winner, 'validation')}"
    if winner.run.is_ensemble and board.list_counts:
        return f"The reranker goes first, with {score}. It was fitted there, so go by the test."
    if winner.run.is_ensemble:
        return (
            f"The ensemble goes first, with {score}. That is cross-fitted, whereas the best of its "
            "members' scores is the luckiest of many, and may be higher."
        )
    sampler = "" if winner.classical else f" with the {winner.sampler} sampler"
    variant = f" ({winner.detail})" if winner.detail else ""
    count = len(board.ranked)
    standing = f"the best of {count} on" if count > 1 else "the only one run, with"
    verb = "Use" if useful else "The best model is"
    return f"{verb} {winner.model}{sampler}{variant}. It was {standing} {score}."


def warning_on_later_edges(board: Leaderboard) -> str:
    if not board.description.later_edges:
        return ""
    return (
        "Later edges were in view. The edges have times, but each node was scored with all of "
        "them, including any that came after its label was settled. A forecast would not have "
        "those, and may score far lower. To measure one, give the labelled rows a `time`, or give "
        "the labels as `targets`."
    )


def certainty(board: Leaderboard) -> str:
    """Whether the winner leads over its seeds, and if not, which of the leaders costs least."""
    seeds = len(board.winner.run.finished)
    if board.winner.run.is_ensemble:
        return ""
    if seeds < 2:
        return "That rests on one seed, which cannot say how sure it is. More seeds would."
    if board.level_with_winner:
        names = [entry.label for entry in board.level_with_winner]
        if len(names) > MOST_NAMED:
            names[MOST_NAMED - 1 :] = [f"and {len(names) - MOST_NAMED + 1} others"]
        level = "; ".join(names)
        return f"Over {seeds} seeds it cannot be told apart from {level}. {_cheapest(board)}"
    lead = board.lead
    if lead is None:
        return ""
    if not lead.clear:
        verdict = "Its lead is likely, and more seeds would tell"
    elif not chance.lead_holds_on_other_examples(board):
        verdict = f"Its lead is likely, and more validation {board.unit} would tell"
    else:
        verdict = "Its lead is clear"
    return (
        f"{verdict}: over {seeds} seeds it is {points(lead.mean)} ± {points(lead.margin or 0)} "
        f"points ahead of the next, {board.ranked[1].label}."
    )


def certainty_in_brief(board: Leaderboard) -> str:
    """`certainty` as a cell of the overview. Empty if there is nothing to compare."""
    if warning_on_constant(board):
        return "nothing beats the constant"
    if board.lead is None or board.winner.run.is_ensemble:
        return ""
    if board.level_with_winner:
        return f"level with {counted(len(board.level_with_winner), 'other')}"
    if len(board.winner.run.finished) < 2:
        return "one seed"
    clear = board.lead.clear and chance.lead_holds_on_other_examples(board)
    return "a clear lead" if clear else "a likely lead"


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
    baseline = board.best_without_edges
    with_edges = board.best(lambda entry: not entry.ignores_edges)
    if baseline is None and any(entry.run.is_ensemble for entry in board.ranked) and board.ranks:
        return ""
    if baseline is None:
        return f"No model here ignores the {board.edges}. Add mlp to see whether they help."
    if with_edges is None:
        return f"No model here reads the {board.edges}. Add gcn or sage to see whether they help."
    gain = chance.gain(board, with_edges, baseline)
    if gain.clear:
        verdict = f"The {board.edges} helped"
    elif gain.size >= -gain.margin:
        verdict = f"The {board.edges} made no clear difference, so they add nothing that shows"
    else:
        verdict = f"The {board.edges} did not help"
    limitation = WITHOUT_FEATURES.get(board.description.stand_in or "", "ignores them")
    return (
        f"{verdict}: {with_edges.name} gets {score_of(with_edges, board.final_part)} and the "
        f"{baseline.name} baseline, which {limitation}, {score_of(baseline, board.final_part)}. "
        f"Chance could explain about {points(gain.margin)} points."
    )


def verdict_on_networks(board: Leaderboard) -> str:
    """Compares the best network with the best classical method. Empty unless there are both."""
    network = board.best(lambda entry: not entry.classical)
    classical = board.best(lambda entry: entry.classical and not entry.run.is_ensemble)
    if network is None or classical is None:
        return ""
    gain = chance.gain(board, network, classical)
    if gain.clear:
        verdict = "A network pays here"
    elif gain.size >= 0:
        verdict = f"No network is clearly better than {classical.name}, which is simpler"
    elif gain.size >= -gain.margin:
        verdict = f"{classical.name} is ahead of every network, by no more than chance explains"
    else:
        verdict = f"{classical.name} beats every network here"
    return (
        f"{verdict}: {classical.name} gets {score_of(classical, board.final_part)} and "
        f"{network.name} {score_of(network, board.final_part)}."
    )
