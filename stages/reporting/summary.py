"""How good the predictions are, for a reader who knows no graph methods: the page's first box."""

from . import advice, chance
from .leaderboard import Leaderboard
from .words import counted, figure, points, score_of

MEANINGS = {
    "accuracy": "the share that is predicted right",
    "micro_f1": "which is 100 % if nothing is missed and nothing is claimed wrongly",
    "macro_f1": "which counts each class alike, and is 100 % if all are right",
    "roc_auc": "the chance that one which has a class ranks above one which has not",
    "recall": "the share of what was held out that is in the lists",
    "precision": "the share of a list that its user went on to like",
    "ndcg": "which is 100 % if each list begins with all that is right",
    "r2": "the share of the variation that is explained",
    "log_r2": "the share of the variation in orders of magnitude that is explained",
}


def paragraphs(board: Leaderboard) -> list[str]:
    """The text of the box. The page sets the first paragraph in bold."""
    if not board.ranked:
        finished = "Only the constant baseline has" if board.constant else "No run has"
        return [f"{finished} finished, so there is nothing to recommend."]
    if not board.trains:
        return [advice.separation(board)]
    if warning := advice.warning_on_constant(board):
        texts = [warning, quality(board), *dates(board), advice.warning_on_later_edges(board)]
        texts.append(how_ranked(board))
    else:
        texts = [
            quality(board),
            *dates(board),
            advice.warning_on_later_edges(board),
            how_ranked(board),
            in_rows(board),
            advice.verdict_on_edges(board),
            the_model(board),
        ]
    return [text for text in texts if text]


def quality(board: Leaderboard) -> str:
    """The score to expect, beside that of always guessing the same and of ignoring the edges."""
    best = board.best()
    part = board.final_part
    assert best is not None
    meaning = f", {MEANINGS[board.metric]}" if board.metric in MEANINGS else ""
    margin = points(chance.margin(board, best))
    score = f"{score_of(best, part)}, give or take {margin} points, in {board.metric_name}{meaning}"
    examples = f"{board.examples(part):,} {part} {board.unit}"
    unseen = "whose answers" if board.scores_users else "that"
    if part != "test":
        sentences = [
            f"On {examples} the predictions get {score}.",
            f"There are no test {board.unit}, and these chose the model. Expect less on new ones.",
        ]
    elif board.chooses_within_splits:
        choosing = f"choosing within each of the {board.splits_run} splits"
        sentences = [f"On {examples} {unseen} had no say in it, {choosing} gets {score}."]
    else:
        sentences = [
            f"On {examples} {unseen} had no say in the model, the predictions get {score}."
        ]
    if board.has_plain_score:
        sentences.append(
            f"The plain R², in the label's units, is {score_of(best, 'test_plain_r2')}."
        )
    if board.constant:
        guess = "Listing the most popular" if board.ranks else "Always guessing the same"
        sentences.append(f"{guess} gets {score_of(board.constant, part)}.")
    elif board.ranks and (popular := board.best(lambda entry: entry.model == "popularity")):
        sentences.append(f"Listing the most popular gets {score_of(popular, part)}.")
    if (baseline := board.best_without_edges) and not board.winner.ignores_edges:
        sentences.append(f"Ignoring the {board.edges} gets {score_of(baseline, part)}.")
    return " ".join(sentences)


def dates(board: Leaderboard) -> list[str]:
    """Of a forecast: when each part was, what its examples saw, and which tables have no time."""
    graph = board.description
    if (timing := graph.forecast) is None:
        return []
    verbs = {"train": "learned from", "validation": "were chosen on", "test": "were tested on"}
    spans = [
        f"{verbs[part]} {first}" + ("" if first == last else f" to {last}")
        for part, (first, last) in graph.periods.items()
    ]
    text = f"The models {', '.join(spans[:-1])} and {spans[-1]}."
    if timing.frozen:
        text += " No example saw anything from the start of the test on."
    else:
        text += " Each example saw only what was known before its time."
    if timing.dropped:
        text += (
            f" {counted(timing.dropped, 'example')} between the parts were left out, because their "
            "labels were not yet known when the next part began."
        )
    if not timing.untimed:
        return [text]
    untimed = (
        f"These tables have no time of their own: {', '.join(timing.untimed)}. If their rows were "
        "added or changed later, the models saw the future, and the score is too high."
    )
    return [text, untimed]


def how_ranked(board: Leaderboard) -> str:
    """What the lists behind a score were."""
    if not (board.ranks and board.list_counts):
        return ""
    asked, total = board.list_counts
    if board.scores_users:
        text = "Each user's list was chosen among all items that they had not had."
        whom = "users"
    else:
        text = (
            "Each held-out link was ranked among all nodes that its source is not known to be "
            "linked to. One that was never retrieved counts as a miss."
        )
        whom = "sources"
    if asked < total:
        return f"{text} The score is that of a fixed sample: {asked:,} of the {total:,} {whom}."
    return f"{text} The score rests on the lists of {asked:,} {whom}."


def in_rows(board: Leaderboard) -> str:
    """What the score comes to in the test examples of the saved model."""
    text = _in_rows(board)
    return f"{text} That is on the saved model's split." if text and board.splits_run > 1 else text


def _in_rows(board: Leaderboard) -> str:
    seed = board.winner.run.best_seed.metadata
    if (found := seed.breakdown.in_rows) is None:
        return ""
    guesses = board.constant.run.finished if board.constant else []
    alike = (g.metadata.breakdown.in_rows for g in guesses if g.metadata.split == seed.split)
    guess = next(alike, None)
    if found.typical_error is not None:
        text = f"Half of the predictions are off by less than {_amount(found.typical_error)}"
        if guess and guess.typical_error is not None:
            text += f", and half of the guesses by less than {_amount(guess.typical_error)}"
        return f"{text}, in the label's own units."
    if not found.rows:
        return ""
    right = f"{round(found.right):,}"
    guessed = f"{round(guess.right):,}" if guess else ""
    if found.ranked_for is None:
        text = f"Of {found.rows:,} test {board.unit}, it gets {right} right"
        return text + (f", and guessing gets {guessed}." if guess else ".")
    text = f"Of the {found.rows:,} test {board.unit} that it ranks highest for “{found.ranked_for}”"
    return f"{text}, {right} are that" + (f". By chance, {guessed} would be." if guess else ".")


def the_model(board: Leaderboard) -> str:
    """Names the winner, and the cheapest single model that does about as well as the best one."""
    winner = board.winner
    if not winner.run.is_ensemble:
        return f"The saved model is {winner.label}."
    count = len(winner.run.best_seed.metadata.members)
    text = f"The saved model is an ensemble, which averages {count} of the models below."
    if count == 1:
        text = "The saved model is an ensemble, which kept just one of the models below."
    cheap = chance.cheap_runner_up(board)
    score = score_of(cheap, board.final_part)
    return (
        f"{text} The cheap runner-up is {cheap.label}: it gets {score}, "
        f"and trains in {figure(cheap.seconds)} s against {figure(winner.seconds)} s."
    )


def _amount(value: float) -> str:
    """Three significant digits, because a label's units may be of any size."""
    return figure(value) if value >= 1 else f"{value:.3g}"
