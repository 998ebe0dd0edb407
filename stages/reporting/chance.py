"""How far chance could move a score: through the seeds, and the draw of held-out examples."""

from math import sqrt
from typing import NamedTuple

from .entries import Entry, Selection, choose_overall
from .leaderboard import Leaderboard
from .statistics import STANDARD_ERRORS

# These give each class the same weight, so the rarest class limits how exact they are.
BALANCED_METRICS = ("roc_auc", "macro_f1", "average_precision")


class Gain(NamedTuple):
    """How far one score is above another, and how much of that chance could explain."""

    size: float
    margin: float

    @property
    def clear(self) -> bool:
        return self.size > self.margin


def gain(board: Leaderboard, choice: Selection, other: Selection) -> Gain:
    """The gain of `choice` over `other` on the final part."""
    part = board.final_part
    size = choice.spread(part).mean - other.spread(part).mean
    variance = _variance(board, choice) + _variance(board, other)
    return Gain(size, STANDARD_ERRORS * sqrt(variance))


def margin(board: Leaderboard, choice: Selection) -> float:
    """How far chance could move a score on the final part."""
    return STANDARD_ERRORS * sqrt(_variance(board, choice))


def has_useful_winner(board: Leaderboard) -> bool:
    """Whether a model has finished, and clearly beats the constant baseline if there is one."""
    best = board.best()
    if best is None:
        return False
    return board.constant is None or gain(board, best, choose_overall([board.constant])).clear


def lead_holds_on_other_examples(board: Leaderboard) -> bool:
    """Whether the winner leads the runner-up by more than the draw of validation examples explains.

    Seeds cannot show that: two methods without randomness differ by the same on each of them.
    """
    scores = [entry.spread("validation").mean for entry in board.ranked[:2]]
    variance = sum(_sampling_variance(board, "validation", score) for score in scores)
    return Gain(scores[0] - scores[1], STANDARD_ERRORS * sqrt(variance)).clear


def tie(board: Leaderboard, part: str) -> float:
    """The largest difference between two good scores that the draw of the examples explains."""
    score = board.winner.spread(part).mean
    return STANDARD_ERRORS * sqrt(2 * _sampling_variance(board, part, score))


def cheap_runner_up(board: Leaderboard) -> Entry:
    """The quickest single model that is within one standard error of the best on validation."""
    singles = [entry for entry in board.ranked if not entry.run.is_ensemble]
    best = singles[0].spread("validation").mean
    least = best - sqrt(_sampling_variance(board, "validation", best))
    close = (entry for entry in singles if entry.spread("validation").mean >= least)
    return min(close, key=lambda entry: entry.seconds)


def _variance(board: Leaderboard, choice: Selection) -> float:
    """The variance of a mean score on the final part."""
    spread = choice.spread(board.final_part)
    over_seeds = (spread.deviation or 0.0) ** 2 / spread.seeds
    return over_seeds + _sampling_variance(board, board.final_part, spread.mean)


def _sampling_variance(board: Leaderboard, part: str, score: float) -> float:
    """For R² on n examples, 4 R² (1 − R²)² / n. For any other score p, p (1 − p) / n.

    The second is for accuracy, and rough for the rest. Where k classes of n_c examples weigh the
    same, n is k² / Σ (1 / n_c), as it is for a mean of k shares.
    """
    examples = float(board.examples(part))
    share = min(max(score, 0.0), 1.0)
    if board.problem.metric == "r2":
        return 4 * abs(score) * (1 - share) ** 2 / examples
    classes = [row.share * examples for row in board.description.balance if row.share]
    # A split by time is not stratified, so a class may be far rarer in the test than in all.
    confusion = board.winner.run.best_seed.metadata.breakdown.confusion
    if board.is_forecast and part == "test" and confusion:
        classes = [float(sum(row)) for row in confusion.counts if any(row)]
    if board.problem.metric in BALANCED_METRICS and classes:
        examples = min(examples, len(classes) ** 2 / sum(1 / count for count in classes))
    # Agresti and Coull's two added hits and misses, or 5 right of 5 would count as certain.
    share = (share * examples + 2) / (examples + 4)
    return share * (1 - share) / (examples + 4)
