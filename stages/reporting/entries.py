"""One row of a leaderboard: a configuration with the records of its seeds."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from graphmill.reporting.statistics import Lead, Spread, are_paired, lead, spread_of
from graphmill.storage.artifact import Metadata
from graphmill.storage.runs import Run, read_run


@dataclass(frozen=True, eq=False)
class Entry:
    """A configuration and its run. One that has not been run has no seeds.

    After a search, it is named for the design of its best seed, whose variant is `chosen`.
    """

    model: str
    sampler: str
    variant: str
    baseline: bool
    classical: bool
    run: Run
    chosen: str = ""
    trivial: bool = False

    @property
    def detail(self) -> str:
        news = [word for word in self.chosen.split() if word not in self.variant.split()]
        return f"{self.variant}: {' '.join(news)}" if news else self.variant

    @property
    def label(self) -> str:
        return (
            self.model
            + f", {self.sampler}" * (not self.classical)
            + (f" ({self.detail})" if self.detail else "")
        )

    @property
    def searches(self) -> dict[int, Metadata]:
        """By split."""
        return {
            s.metadata.split: s.metadata.search.model_dump()
            for s in self.run.seeds
            if s.metadata.search
        }

    @property
    def settings(self) -> Metadata:
        """With every default filled in. After a search, those that it chose for the best seed."""
        given = self.run.provenance["settings"]
        if self.run.finished and (search := self.run.best_seed.metadata.search):
            given = given | search.settings
        parts = ("task", "model") if self.classical else ("task", "model", "sampler", "training")
        return {part: given[part] for part in parts}

    @cached_property
    def records(self) -> list[Metadata]:
        return [
            (stored := seed.metadata.model_dump(by_alias=True))
            | {f"test_{name}": score for name, score in seed.metadata.further.items()}
            | _preprocessing_columns(stored["preprocessing"])
            | _search_columns(stored["search"])
            for seed in self.run.seeds
        ]

    def values(self, column: str) -> list[Any]:
        """Of a column of results.csv, for the seeds that finished."""
        given = [record.get(column) for record in self.records if record["status"] == "ok"]
        return [value for value in given if value is not None]

    def spread(self, column: str) -> Spread:
        return spread_of(self.values(column))

    def lead_over(self, other: "Entry", column: str) -> Lead:
        paired = are_paired(self.values("split"), other.values("split"))
        return lead(self.values(column), other.values(column), paired)

    @property
    def seconds(self) -> float:
        """Of a run, with its preprocessing."""
        return self.spread("train_seconds").mean + self.spread("preprocess_seconds").mean

    @property
    def megabytes(self) -> float:
        """On the host and on any GPU."""
        total = sum(self.values("peak_mb")) + sum(self.values("peak_gpu_mb"))
        return total / len(self.run.finished)


def load_entry(row: Metadata) -> Entry:
    """From its row in the manifest."""
    run = read_run(row["run"]) if Path(row["run"]).exists() else Run([], None, {})
    entry = replace(Entry(**row), run=run)
    if not (run.finished and entry.searches):
        return entry
    best = entry.searches[run.best_seed.metadata.split]["chosen"]
    blind = all(search["chosen"]["baseline"] for search in entry.searches.values())
    return Entry(best["model"], best["sampler"], entry.variant, blind, False, run, best["variant"])


def _preprocessing_columns(pieces: list[Metadata]) -> Metadata:
    hags = [piece["facts"] for piece in pieces if "plain_additions" in piece["facts"]]
    return {
        "preprocess_seconds": sum(piece["seconds"] for piece in pieces),
        "hag_saving": hags[0]["plain_additions"] / max(1, hags[0]["additions"]) if hags else None,
    }


def _search_columns(search: Metadata | None) -> Metadata:
    if not search:
        return {}
    method = {part: search["chosen"][part] for part in ("model", "sampler")}
    return method | {"chosen": search["chosen"]["variant"], "search_seconds": search["seconds"]}
