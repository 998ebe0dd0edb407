"""The report's interpretation of a leaderboard, as text."""

from . import uncertainty
from .entries import Entry
from .formatting import counted, format_number, points
from .leaderboard import Leaderboard, Selection
from .leakage import describe_audit

MAX_NAMED_TIES = 4
MAX_NAMED_CUTS = 8
METRIC_MEANINGS = {
    "accuracy": "Accuracy is the fraction of correct predictions.",
    "micro_f1": "Micro-F1 is 100 % if there are no false positives and no false negatives.",
    "macro_f1": "Macro-F1 is the mean F1 score over the classes, each weighted equally.",
    "roc_auc": "ROC AUC is the probability that a positive example ranks above a negative one.",
    "recall": "Recall is the fraction of the held-out items that are in the lists.",
    "precision": "Precision is the fraction of a list that its user later liked.",
    "ndcg": "NDCG is 100 % if every list starts with all of its held-out items.",
    "r2": "R² is the fraction of the label's variance that is explained.",
    "log_r2": "This is the fraction of the variance of the label's logarithm that is explained.",
}
FEATURELESS_INPUTS = {"structure": "sees only degree statistics", "ids": "has no features"}
PERIOD_VERBS = {"train": "trained", "validation": "validated", "test": "tested"}
LATER_EDGES_WARNING = (
    "Later edges were in view, which may be leakage. The edges have timestamps, but each node was "
    "scored with all of them, including any created after its label was known. A forecast cannot "
    "use those, and may score far lower. To evaluate one, give the labelled rows a `time`, or give "
    "the labels as `targets`."
)


def summary(board: Leaderboard) -> list[str]:
    """Write the paragraphs of the page's first box, for a reader who knows no graph methods."""
    if not board.ranked:
        subject = "Only the constant baseline has" if board.constant else "No run has"
        return [f"{subject} finished, so there is nothing to recommend."]
    if not board.has_training_set:
        return [_describe_expressiveness(board)]
    texts = [describe_quality(board), *_describe_forecast(board), *describe_audit(board)]
    texts += [LATER_EDGES_WARNING if board.graph.later_edges else "", _describe_lists(board)]
    texts = [warning_on_naive(board), *texts, _describe_cuts(board)]
    if warning := warning_on_constant(board):
        texts.insert(0, warning)
    else:
        texts += [_describe_concretely(board), verdict_on_edges(board), _describe_model(board)]
    return [text for text in texts if text]


def comparison(board: Leaderboard) -> list[str]:
    """Write the paragraphs above the leaderboard."""
    if not (board.ranked and board.has_training_set):
        return []
    texts = [_recommendation(board)]
    # Comparing the models is meaningless when none has learned anything.
    if not warning_on_constant(board):
        texts += [describe_certainty(board), verdict_on_networks(board)]
    return [text for text in texts if text]


def _percent(entry: Entry | Selection, column: str) -> str:
    """Format the mean of a column of results.csv as a percentage."""
    return f"{points(entry.stats(column).mean)} %"


def _describe_expressiveness(board: Leaderboard) -> str:
    """Say how many graphs the best untrained network distinguishes, and which ones beat 1-WL."""
    winner = board.winner
    beyond_wl = [entry.label for entry in board.ranked if entry.stats("test_pairs_beyond_wl").mean]
    if winner.stats("test").mean:
        subject = f"{winner.label} distinguishes {_percent(winner, 'test')}"
    else:
        subject = "No model distinguishes any"
    return (
        f"{subject} of the {board.sample_size('test'):,} graphs from all others. "
        f"Stronger than the 1-WL test here: {'; '.join(beyond_wl) or 'none'}."
    )


def warning_on_constant(board: Leaderboard) -> str:
    """Warn if the best model does not significantly beat the constant baseline, or return ""."""
    best = board.best()
    if best is None or board.constant is None or uncertainty.has_useful_winner(board):
        return ""
    subset = board.quoted_subset
    is_ahead = best.stats(subset).mean > board.constant.stats(subset).mean
    qualifier = " by more than chance explains" if is_ahead else ""
    baseline = "The popularity baseline" if board.is_top_k_metric else "A constant prediction"
    return (
        f"Nothing beats the constant baseline{qualifier}. {baseline} gets "
        f"{_percent(board.constant, subset)} in {subset} {board.metric_name}, and the best model "
        f"{_percent(best, subset)}. Do not rely on the predictions."
    )


def warning_on_naive(board: Leaderboard) -> str:
    """Warn if the best model does not beat the naive forecast, or return ""."""
    best = board.best()
    if best is None or board.naive is None:
        return ""
    if board.naive_is_saved:
        return (
            "Nothing beats the naive forecast on the validation set. So that is the saved model: "
            "it repeats each entity's last known value."
        )
    subset = board.quoted_subset
    if best.stats(subset).mean > board.naive.stats(subset).mean:
        return ""
    return (
        "The saved model beat the naive forecast, the last known value, only on the validation "
        f"set. In {subset} {board.metric_name} it gets {_percent(best, subset)}, and the naive "
        f"forecast {_percent(board.naive, subset)}."
    )


def _describe_cuts(board: Leaderboard) -> str:
    """Name the inputs that the limits on the number of features left out."""
    if not (names := board.cut_inputs):
        return ""
    if len(names) > MAX_NAMED_CUTS:
        names[MAX_NAMED_CUTS - 1 :] = [f"and {len(names) - MAX_NAMED_CUTS + 1:,} more"]
    return (
        "The trees read a limited number of features. They left out these, which were the least "
        f"useful for the training labels: {'; '.join(names)}."
    )


def describe_quality(board: Leaderboard) -> str:
    """State the expected metric value, with its margin and the baselines' values."""
    best = board.best()
    subset = board.quoted_subset
    assert best is not None
    sample = f"{board.sample_size(subset):,} held-out {board.unit}"
    if board.chooses_within_splits:
        sample += f", with the model selected separately on each of {board.n_splits} splits"
    sentences = [
        f"{subset.capitalize()} {board.metric_name}: {_percent(best, subset)} "
        f"± {points(uncertainty.margin(board, best))} ({sample}).",
        "The margin is two standard errors.",
        METRIC_MEANINGS.get(board.metric, ""),
    ]
    if subset != "test":
        sentences.append(
            f"There are no test {board.unit}, and the validation set was used to select the "
            "model, so expect a lower score on new data."
        )
    if board.has_plain_r2:
        plain_r2 = _percent(best, "test_plain_r2")
        sentences.append(f"The plain R², in the label's units, is {plain_r2}.")
    if board.is_top_k_metric:
        if popularity := board.constant or board.best(lambda entry: entry.model == "popularity"):
            sentences.append(f"The popularity baseline gets {_percent(popularity, subset)}.")
    elif board.constant:
        sentences.append(f"A constant prediction gets {_percent(board.constant, subset)}.")
    if board.naive and not board.naive_is_saved:
        sentences.append(f"The last known value gets {_percent(board.naive, subset)}.")
    if (baseline := board.best_without_edges) and not board.winner.ignores_edges:
        sentences.append(f"Ignoring the {board.context_name} gets {_percent(baseline, subset)}.")
    return " ".join(filter(None, sentences))


def _describe_forecast(board: Leaderboard) -> list[str]:
    """Describe a forecast's periods, what its examples saw, and its tables without timestamps."""
    if (forecast := board.graph.forecast) is None:
        return []
    spans = [
        f"{PERIOD_VERBS[subset]} on {first}" + ("" if first == last else f" to {last}")
        for subset, (first, last) in board.graph.periods.items()
    ]
    text = f"The models were {', '.join(spans[:-1])} and {spans[-1]}."
    if forecast.frozen:
        text += " No example used rows with a timestamp in or after the test period."
    else:
        text += " No example used rows with a timestamp after its prediction time."
    if forecast.n_purged:
        text += (
            f" The split dropped {counted(forecast.n_purged, 'example')} whose labels were not yet "
            "known when the next period began."
        )
    if forecast.untimed_tables:
        names = ", ".join(forecast.untimed_tables)
        text += (
            f" These tables have no timestamp column: {names}. Every example saw all their rows."
        )
    if forecast.inheriting_tables:
        names = ", ".join(forecast.inheriting_tables)
        text += f" The timestamps of {names} are a guess, inherited through a foreign key."
    return [text]


def _describe_lists(board: Leaderboard) -> str:
    """Say which candidates were ranked, and for how many queries."""
    if not (board.is_top_k_metric and board.query_counts):
        return ""
    n_tested, n_queries = board.query_counts
    unit = "users" if board.averages_over_users else "sources"
    if board.averages_over_users:
        text = "Each user's list was ranked over all items outside their history."
    else:
        text = (
            "Each held-out link was ranked among all nodes that its source is not known to be "
            "linked to. One that was never retrieved counts as a miss."
        )
    if n_tested < n_queries:
        return f"{text} The score is from a fixed sample: {n_tested:,} of the {n_queries:,} {unit}."
    return f"{text} The score is from the lists of {n_tested:,} {unit}."


def _describe_concretely(board: Leaderboard) -> str:
    """Restate the saved model's test metric as a count, or as an error in the label's units."""
    seed = board.winner.run.best_seed.metadata
    result = seed.breakdown.concrete_score
    if result is None or (result.median_absolute_error is None and not result.n_examples):
        return ""
    rows = board.constant.finished_rows if board.constant else []
    baselines = (row["breakdown"].concrete_score for row in rows if row["split"] == seed.split)
    baseline = next(baselines, None)
    correct = f"{round(result.n_correct):,}"
    examples = f"{result.n_examples:,} test {board.unit}"
    if (error := result.median_absolute_error) is not None:
        text = f"The median absolute error is {_format_amount(error)} in the label's units"
        if baseline and baseline.median_absolute_error is not None:
            amount = _format_amount(baseline.median_absolute_error)
            text += f", against {amount} for a constant prediction"
    elif result.positive_class is None:
        text = f"{correct} of {examples} are predicted correctly"
        if baseline:
            text += f", against {round(baseline.n_correct):,} for a constant prediction"
    else:
        top = f"{examples} ranked highest for “{result.positive_class}”"
        text = f"Of the {top}, {correct} have that label"
        if baseline:
            text += f", against {round(baseline.n_correct):,} for a random ranking"
    return text + (" (on the saved model's split)." if board.n_splits > 1 else ".")


def _format_amount(value: float) -> str:
    """Format with three significant digits, because a label can have any scale."""
    return format_number(value) if value >= 1 else f"{value:.3g}"


def _describe_model(board: Leaderboard) -> str:
    """Name the winner and, for an ensemble, a cheap single model that is nearly as good."""
    winner = board.winner
    if not winner.run.is_ensemble:
        return f"The saved model is {winner.label}."
    n_members = len(winner.run.best_seed.metadata.members)
    members = "kept only one" if n_members == 1 else f"averages {n_members}"
    fastest = uncertainty.fastest_near_best(board)
    return (
        f"The saved model is an ensemble, which {members} of the models below. A cheaper "
        f"alternative is {fastest.label}: it gets {_percent(fastest, board.quoted_subset)}, and "
        f"trains in {format_number(fastest.seconds)} s against {format_number(winner.seconds)} s."
    )


def _recommendation(board: Leaderboard) -> str:
    """Name the winner, and say why it won."""
    winner = board.winner
    metric = f"validation {board.metric_name}"
    value = _percent(winner, "validation")
    if winner.run.is_ensemble and board.query_counts:
        return (
            f"The reranker is ranked first. Its {metric} is {value}, but it was fitted on the "
            "validation set, so judge it by its test score."
        )
    if winner.run.is_ensemble:
        return (
            f"The ensemble is ranked first. Its cross-fitted {metric} is {value}. A member may "
            "show a higher score, because the best of many scores is biased upwards."
        )
    sampler = "" if winner.classical else f" with the {winner.sampler} sampler"
    variant = f" ({winner.detail})" if winner.detail else ""
    count = len(board.ranked)
    standing = f"the best of {count} configurations" if count > 1 else "the only configuration"
    verb = "Use" if uncertainty.has_useful_winner(board) else "The best model is"
    return f"{verb} {winner.model}{sampler}{variant}. It was {standing}. Its {metric} is {value}."


def describe_certainty(board: Leaderboard) -> str:
    """Say whether the winner's lead is significant, or else which tied entry is the fastest."""
    winner = board.winner
    n_seeds = len(winner.run.finished)
    if winner.run.is_ensemble:
        return ""
    if n_seeds < 2:
        return "This result is from one seed. Run more seeds to estimate its variance."
    if board.tied_with_winner:
        names = [entry.label for entry in board.tied_with_winner]
        if len(names) > MAX_NAMED_TIES:
            names[MAX_NAMED_TIES - 1 :] = [f"and {len(names) - MAX_NAMED_TIES + 1} others"]
        tie = f"Over {n_seeds} seeds it is statistically tied with {'; '.join(names)}."
        fastest = min([winner, *board.tied_with_winner], key=lambda entry: entry.seconds)
        standing = "fastest of them" if len(names) > 1 else "faster of the two"
        if fastest is winner:
            return f"{tie} It is also the {standing}, at {format_number(winner.seconds)} s per run."
        return (
            f"{tie} The {standing} is {fastest.label}, at {format_number(fastest.seconds)} s per "
            f"run against {format_number(winner.seconds)} s."
        )
    lead = board.lead
    if lead is None:
        return ""
    if not lead.is_significant:
        verdict = "Its lead is likely, but needs more seeds to confirm"
    elif not uncertainty.lead_exceeds_sampling_error(board):
        verdict = f"Its lead is likely, but needs more validation {board.unit} to confirm"
    else:
        verdict = "Its lead is clear"
    return (
        f"{verdict}: over {n_seeds} seeds it is {points(lead.mean)} ± {points(lead.margin or 0)} "
        f"points ahead of the runner-up, {board.ranked[1].label}."
    )


def certainty_in_brief(board: Leaderboard) -> str:
    """State the winner's lead in a few words, or return "" if there is nothing to compare."""
    if warning_on_constant(board):
        return "nothing beats the constant"
    if board.lead is None or board.winner.run.is_ensemble:
        return ""
    if board.tied_with_winner:
        return f"tied with {counted(len(board.tied_with_winner), 'other')}"
    if len(board.winner.run.finished) < 2:
        return "one seed"
    is_clear = board.lead.is_significant and uncertainty.lead_exceeds_sampling_error(board)
    return "a clear lead" if is_clear else "a likely lead"


def verdict_on_edges(board: Leaderboard) -> str:
    """Compare the best model that uses the edges with the best that ignores them."""
    edges = board.context_name
    baseline = board.best_without_edges
    with_edges = board.best(lambda entry: not entry.ignores_edges)
    if (
        baseline is None
        and any(entry.run.is_ensemble for entry in board.ranked)
        and board.is_top_k_metric
    ):
        return ""
    if baseline is None:
        return f"No model here ignores the {edges}. Add mlp to see whether they help."
    if with_edges is None:
        return f"No model here uses the {edges}. Add gcn or sage to see whether they help."
    gain = uncertainty.gain(board, with_edges, baseline)
    if gain.is_significant:
        verdict = f"The {edges} helped"
    elif gain.difference >= -gain.margin:
        verdict = f"It is undecided whether the {edges} help"
    else:
        verdict = f"The {edges} did not help"
    subset = board.quoted_subset
    limitation = FEATURELESS_INPUTS.get(board.graph.fallback_features or "", "ignores them")
    return (
        f"{verdict}: {with_edges.name} gets {_percent(with_edges, subset)}, and the "
        f"{baseline.name} baseline, which {limitation}, gets {_percent(baseline, subset)}. "
        f"Chance could explain a difference of about {points(gain.margin)} points."
    )


def verdict_on_networks(board: Leaderboard) -> str:
    """Compare the best neural network with the best classical model, if there are both."""
    network = board.best(lambda entry: not entry.classical)
    classical = board.best(lambda entry: entry.classical and not entry.run.is_ensemble)
    if network is None or classical is None:
        return ""
    gain = uncertainty.gain(board, network, classical)
    if gain.is_significant:
        verdict = "A neural network is clearly better here"
    elif gain.difference >= 0:
        verdict = f"No network is clearly better than {classical.name}, which is simpler"
    elif gain.difference >= -gain.margin:
        verdict = f"{classical.name} is ahead of every network, by no more than chance explains"
    else:
        verdict = f"{classical.name} beats every network here"
    return (
        f"{verdict}: {classical.name} gets {_percent(classical, board.quoted_subset)} and "
        f"{network.name} {_percent(network, board.quoted_subset)}."
    )
