"""The runs of one problem, ranked by their validation scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from ..storage.description import Description
from ..storage.importance import Importances, read_importances
from ..storage.runs import Preprocessing, Run, read_run
from .entries import (
    Entry,
    Selection,
    choose_overall,
    choose_within_splits,
    entry_of,
)
from .manifest import Manifest, Problem
from .statistics import Lead
from .words import METRIC_NAMES

# In points: a score this close to the best is never treated as far behind.
NARROWEST_RANGE = 5.0
AT_K = ("recall", "precision", "hit_rate", "ndcg", "mrr")
NOT_RUN = Run([], None, {})


@dataclass(frozen=True)
class Leaderboard:
    """`listed` has the entries in the order of the study, which settles ties."""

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
        return sorted(self.candidates, key=lambda entry: entry.run.merit, reverse=True)

    @property
    def winner(self) -> Entry:
        """Only if any entry is `ranked`."""
        return self.ranked[0]

    def rank(self, entry: Entry) -> int | None:
        """Counted from 1. The constant baseline and unfinished entries have none."""
        return self.ranked.index(entry) + 1 if entry in self.ranked else None

    @cached_property
    def constant(self) -> Entry | None:
        """The trivial baseline, if it has finished and is not itself a candidate."""
        finished = (entry for entry in self.listed if entry.run.finished)
        return next((entry for entry in finished if entry not in self.candidates), None)

    @cached_property
    def entries(self) -> list[Entry]:
        """All entries as tables show them: the ranked, the constant, and then the unfinished."""
        unranked = [entry for entry in self.listed if entry not in self.ranked]
        return self.ranked + sorted(unranked, key=lambda entry: entry is not self.constant)

    @property
    def described(self) -> bool:
        """Whether any run exists to describe the graph and the split."""
        return any(entry.run.description for entry in self.listed)

    @cached_property
    def description(self) -> Description:
        """Only if `described`."""
        return next(entry.run.description for entry in self.listed if entry.run.description)

    @property
    def metric(self) -> str:
        """The key of the metric, which says so if it is that of a logarithm."""
        logarithm = self.has_plain_score or (self.described and self.description.logarithm)
        return "log_r2" if logarithm and self.problem.metric == "r2" else self.problem.metric

    @property
    def metric_name(self) -> str:
        name = METRIC_NAMES[self.metric]
        return f"{name} at {self.problem.task_settings['k']}" if self.ranks else name

    @property
    def ranks(self) -> bool:
        """Whether the metric is one of the lists that are served."""
        return self.metric in AT_K and self.list_counts is not None

    @cached_property
    def list_counts(self) -> tuple[int, int] | None:
        """Where the task makes lists: how many were tested, and how many could have been."""
        finished = (entry.run.best_seed for entry in self.listed if entry.run.finished)
        return next((seed.metadata.breakdown.lists for seed in finished), None)

    @property
    def scores_users(self) -> bool:
        """Whether a score is a mean over users."""
        return self.problem.task == "recommend" and self.list_counts is not None

    @property
    def other_metrics(self) -> list[str]:
        """The metrics that the task tests beside the chosen one."""
        scored = [entry for entry in self.entries if entry.run.finished]
        names = (name for entry in scored for name in entry.first_seed.metadata.other_scores)
        return list(dict.fromkeys(names))

    @property
    def has_plain_score(self) -> bool:
        """Whether a target that was learned as a logarithm was also tested in its own units."""
        return "plain_r2" in self.other_metrics

    @property
    def unit(self) -> str:
        """What the split holds out: nodes, graphs, edges, or a forecast's examples."""
        if self.is_forecast:
            return "examples"
        if self.scores_users:
            return "users"
        return self.description.of if self.description.of in ("nodes", "graphs") else "edges"

    @property
    def is_forecast(self) -> bool:
        return self.problem.task == "forecast"

    @property
    def edges(self) -> str:
        """What a model reads, or ignores, besides an example's own columns."""
        return "earlier rows" if self.is_forecast else "edges"

    @property
    def trains(self) -> bool:
        """False for a task that only measures untrained networks."""
        return bool(self.description.sizes[0])

    @property
    def final_part(self) -> str:
        """The part whose score says how good an entry is: `test`, or `validation` without one."""
        return "test" if not self.described or self.description.sizes[2] else "validation"

    def examples(self, part: str) -> int:
        """How many examples a `validation` or `test` score rests on, over all folds that ran."""
        _, validation, test = self.description.sizes
        if self.ranks and self.list_counts:
            # The number of validation users is not stored, and is taken to be in proportion.
            asked, total = self.list_counts
            tested = asked if self.scores_users else test * asked / total
            validated = min(tested * validation / test, validation)
            return max(1, round(tested if part == "test" else validated))
        folds = min(self.description.folds or 1, len(self.winner.run.seeds))
        # The folds' validation parts may overlap.
        return min(folds * (test if part == "test" else validation), sum(self.description.sizes))

    @property
    def splits_run(self) -> int:
        """How many different splits the finished seeds used."""
        return len({split for entry in self.candidates for split in entry.values("split")})

    @property
    def chooses_within_splits(self) -> bool:
        """Whether the winner's own test score would flatter it. See `choose_within_splits`."""
        has_choice = len(self.candidates) > 1 and not self.winner.run.is_ensemble
        return self.final_part == "test" and self.splits_run > 1 and has_choice

    def best(self, among: Callable[[Entry], bool] = lambda entry: True) -> Selection | None:
        """The best of some candidates. Quote test scores from this, and never from the winner."""
        entries = list(filter(among, self.candidates))
        if not entries:
            return None
        if self.final_part == "test" and self.splits_run > 1:
            return choose_within_splits(entries)
        return choose_overall(entries)

    @property
    def best_without_edges(self) -> Selection | None:
        """The best of the candidates that ignore the edges. A user's history is made of them."""
        if self.scores_users:
            return None
        return self.best(lambda entry: entry.ignores_edges)

    @cached_property
    def level_with_winner(self) -> list[Entry]:
        """The complete entries whose validation scores cannot be told from the winner's."""
        others = [entry for entry in self.ranked[1:] if entry.run.complete]
        if self.winner.run.is_ensemble:
            return []
        return [entry for entry in others if self.winner.lead_over(entry, "validation").level]

    @property
    def lead(self) -> Lead | None:
        """The winner's lead in validation over the runner-up, if all seeds of that one finished."""
        if len(self.ranked) < 2 or not self.ranked[1].run.complete:
            return None
        return self.winner.lead_over(self.ranked[1], "validation")

    def score_range(self, column: str) -> tuple[float, float]:
        """The lowest and highest mean in per cent, leaving out those far behind the rest."""
        means = [100 * entry.spread(column).mean for entry in self.ranked] or [0.0]
        highest = max(means)
        reach = max(NARROWEST_RANGE, 4 * (highest - median(means)))
        return min(mean for mean in means if mean >= highest - reach), highest

    @property
    def sampled(self) -> list[Entry]:
        """The ranked entries that read blocks, unless none of them samples anything."""
        with_blocks = [entry for entry in self.ranked if entry.values("batch_edges")]
        samples = any(entry.sampler not in ("full", "minibatch") for entry in with_blocks)
        return with_blocks if samples else []

    @property
    def preprocessing(self) -> list[Preprocessing]:
        """Each step once, however many runs shared it."""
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
        entries = [entry_of(row, runs.get(row.run, NOT_RUN)) for row in problem.configurations]
        importances = None
        if problem.importance and (root / problem.importance).exists():
            importances = read_importances(root / problem.importance)
        boards.append(Leaderboard(problem, entries, importances))
    return boards
