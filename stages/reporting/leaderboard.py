"""The runs of one problem, ranked by their validation scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from ..storage.description import Description
from ..storage.importance import Importances, read_importances
from ..storage.runs import Preprocessing, Run, read_run
from .entries import Entry, Selection, choose_overall, choose_within_splits, make_entry
from .formatting import METRIC_NAMES
from .manifest import Manifest, Problem
from .statistics import Lead

# A score within this many points of the best is never treated as an outlier.
NARROWEST_RANGE = 5.0
TOP_K_METRICS = ("recall", "precision", "hit_rate", "ndcg", "mrr")
NOT_RUN = Run([], None, {})


@dataclass(frozen=True)
class Leaderboard:
    """The entries of one problem. `listed` has them in the study's order, which breaks ties."""

    problem: Problem
    listed: list[Entry]
    importances: Importances | None = None

    @cached_property
    def candidates(self) -> list[Entry]:
        """The finished entries that may win, in the order of the study."""
        eligible = [entry for entry in self.listed if not entry.trivial] or self.listed
        return [entry for entry in eligible if entry.run.finished]

    @cached_property
    def ranked(self) -> list[Entry]:
        """The candidates from best to worst. The first is the winner, as in the export stage."""
        return sorted(self.candidates, key=lambda entry: entry.run.selection_key, reverse=True)

    @property
    def winner(self) -> Entry:
        return self.ranked[0]

    def rank(self, entry: Entry) -> int | None:
        """Return the 1-based rank, or None for the constant baseline and unfinished entries."""
        return self.ranked.index(entry) + 1 if entry in self.ranked else None

    @cached_property
    def constant(self) -> Entry | None:
        """The trivial baseline, if it has finished and is not itself a candidate."""
        finished = (entry for entry in self.listed if entry.run.finished)
        return next((entry for entry in finished if entry not in self.candidates), None)

    @cached_property
    def entries(self) -> list[Entry]:
        """All entries in display order: ranked ones, the constant baseline, and unfinished ones."""
        unranked = [entry for entry in self.listed if entry not in self.ranked]
        return self.ranked + sorted(unranked, key=lambda entry: entry is not self.constant)

    @property
    def described(self) -> bool:
        """True if any run exists, so that `description` is available."""
        return any(entry.run.description for entry in self.listed)

    @cached_property
    def description(self) -> Description:
        return next(entry.run.description for entry in self.listed if entry.run.description)

    @property
    def metric(self) -> str:
        """The metric's key, which is `log_r2` for the R² of a log-transformed target."""
        logarithm = self.has_plain_score or (self.described and self.description.logarithm)
        return "log_r2" if logarithm and self.problem.metric == "r2" else self.problem.metric

    @property
    def metric_name(self) -> str:
        name = METRIC_NAMES[self.metric]
        return f"{name} at {self.problem.task_settings['k']}" if self.ranks else name

    @property
    def ranks(self) -> bool:
        """True if the metric evaluates top-k lists."""
        return self.metric in TOP_K_METRICS and self.list_counts is not None

    @cached_property
    def list_counts(self) -> tuple[int, int] | None:
        """For a ranking task, the number of evaluated queries and the number of all queries."""
        finished = (entry.run.best_seed for entry in self.listed if entry.run.finished)
        return next((seed.metadata.breakdown.lists for seed in finished), None)

    @property
    def scores_users(self) -> bool:
        """True if a score is a mean over users."""
        return self.list_counts is not None and self.description.of == "histories"

    @property
    def other_metrics(self) -> list[str]:
        """The task's test metrics other than the main one."""
        finished = [entry for entry in self.entries if entry.run.finished]
        names = (name for entry in finished for name in entry.first_seed.metadata.other_scores)
        return list(dict.fromkeys(names))

    @property
    def has_plain_score(self) -> bool:
        """True if a log-transformed target was also scored in its original units."""
        return "plain_r2" in self.other_metrics

    @property
    def unit(self) -> str:
        """The report's noun for the held-out examples."""
        if self.is_forecast:
            return "examples"
        if self.scores_users:
            return "users"
        return self.description.of if self.description.of in ("nodes", "graphs") else "edges"

    @property
    def is_forecast(self) -> bool:
        return self.described and self.description.forecast is not None

    @property
    def context_name(self) -> str:
        """The report's noun for the inputs other than an example's own features."""
        return "earlier rows" if self.is_forecast else "edges"

    @property
    def trains(self) -> bool:
        """False for a task that only measures untrained networks."""
        return bool(self.description.sizes[0])

    @property
    def final_part(self) -> str:
        """The set whose score the report quotes: `test`, or `validation` if that is empty."""
        return "test" if not self.described or self.description.sizes[2] else "validation"

    def sample_size(self, part: str) -> int:
        """Count the examples behind a `validation` or `test` score, over all folds that ran."""
        _, validation, test = self.description.sizes
        if self.ranks and self.list_counts:
            # The number of validation users is not stored, so assume that it is proportional.
            evaluated, total = self.list_counts
            tested = evaluated if self.scores_users else test * evaluated / total
            validated = min(tested * validation / test, validation)
            return max(1, round(tested if part == "test" else validated))
        folds = min(self.description.folds or 1, len(self.winner.run.seeds))
        # The folds' validation sets may overlap.
        return min(folds * (test if part == "test" else validation), sum(self.description.sizes))

    @property
    def splits_run(self) -> int:
        """The number of distinct splits that the finished seeds used."""
        return len({split for entry in self.candidates for split in entry.values("split")})

    @property
    def chooses_within_splits(self) -> bool:
        """True if the winner's own test score has selection bias. See `choose_within_splits`."""
        has_choice = len(self.candidates) > 1 and not self.winner.run.is_ensemble
        return self.final_part == "test" and self.splits_run > 1 and has_choice

    def best(self, condition: Callable[[Entry], bool] = lambda entry: True) -> Selection | None:
        """Select among the matching candidates. Quote test scores from this, not from `winner`."""
        entries = list(filter(condition, self.candidates))
        if not entries:
            return None
        if self.final_part == "test" and self.splits_run > 1:
            return choose_within_splits(entries)
        return choose_overall(entries)

    @property
    def best_without_edges(self) -> Selection | None:
        """The best candidate that ignores the edges. Recommenders have none: a history is edges."""
        return None if self.scores_users else self.best(lambda entry: entry.ignores_edges)

    @cached_property
    def tied_with_winner(self) -> list[Entry]:
        """The complete entries whose validation scores are statistically tied with the winner's."""
        others = [entry for entry in self.ranked[1:] if entry.run.complete]
        if self.winner.run.is_ensemble:
            return []
        return [entry for entry in others if self.winner.lead_over(entry, "validation").is_tie]

    @property
    def lead(self) -> Lead | None:
        """The winner's validation lead over the runner-up, if all the latter's seeds finished."""
        if len(self.ranked) < 2 or not self.ranked[1].run.complete:
            return None
        return self.winner.lead_over(self.ranked[1], "validation")

    def score_range(self, column: str) -> tuple[float, float]:
        """Return the lowest and the highest mean score in per cent, without low outliers."""
        means = [100 * entry.stats(column).mean for entry in self.ranked] or [0.0]
        highest = max(means)
        tolerance = max(NARROWEST_RANGE, 4 * (highest - median(means)))
        return min(mean for mean in means if mean >= highest - tolerance), highest

    @property
    def sampled(self) -> list[Entry]:
        """The ranked entries with sampler diagnostics. Empty unless one of them samples edges."""
        with_blocks = [entry for entry in self.ranked if entry.values("batch_edges")]
        samples = any(entry.sampler not in ("full", "minibatch") for entry in with_blocks)
        return with_blocks if samples else []

    @property
    def preprocessing(self) -> list[Preprocessing]:
        """The distinct preprocessing steps of all runs."""
        seeds = [seed.metadata for entry in self.entries for seed in entry.run.seeds]
        steps = [step for seed in seeds for step in seed.preprocessing]
        distinct = {(step.method, step.view, str(step.options)): step for step in steps}
        return list(distinct.values())


def leaderboards(
    manifest: Manifest, root: Path = Path(), read: Callable[[Path], Run] = read_run
) -> list[Leaderboard]:
    """Build one leaderboard per data set. The manifest's paths are relative to `root`."""
    paths = {row.run for problem in manifest.datasets for row in problem.configurations}
    runs = {path: read(root / path) for path in paths if (root / path).exists()}
    boards = []
    for problem in manifest.datasets:
        entries = [make_entry(row, runs.get(row.run, NOT_RUN)) for row in problem.configurations]
        importances = None
        if problem.importance and (root / problem.importance).exists():
            importances = read_importances(root / problem.importance)
        boards.append(Leaderboard(problem, entries, importances))
    return boards
