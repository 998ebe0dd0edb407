"""A study's runs, gathered into leaderboards."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median

from graphmill.reporting.entries import Entry, load_entry
from graphmill.reporting.statistics import Lead
from graphmill.storage.artifact import Artifact, Metadata

LEADERS = 5
NARROWEST_RANGE = 5.0


@dataclass(frozen=True)
class Board:
    """One problem: its part of the manifest, and its entries from best to worst."""

    problem: Metadata
    entries: list[Entry]

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.run.finished]

    @cached_property
    def contenders(self) -> list[Entry]:
        """The winner, and those that their seeds' validation scores cannot tell apart from it."""
        best, *others = self.scored
        whole = [entry for entry in others if entry.run.merit[0]]
        return [best, *(entry for entry in whole if best.lead_over(entry, "validation").level)]

    @property
    def lead(self) -> Lead | None:
        """The winner's over the next in validation, if all seeds of that one finished."""
        best, *others = self.scored
        whole = others and others[0].run.merit[0]
        return best.lead_over(others[0], "validation") if whole else None

    @property
    def leaders(self) -> list[tuple[int, Entry]]:
        """The ranks and entries to draw: the first few, and the best that ignores the edges."""
        ranked = list(enumerate(self.scored, 1))
        baseline = [pair for pair in ranked if pair[1].baseline][:1]
        return list(dict(ranked[:LEADERS] + baseline).items())

    def score_range(self, column: str) -> tuple[float, float]:
        """Of the means in per cent, without those so far behind that they would squash the rest."""
        means = [100 * entry.spread(column).mean for entry in self.scored] or [0.0]
        floor = max(means) - max(NARROWEST_RANGE, 4 * (max(means) - median(means)))
        return min(mean for mean in means if mean >= floor), max(means)

    @property
    def further(self) -> list[str]:
        """The test scores that the task gives beside the chosen metric."""
        return list(self.scored[0].run.finished[0].metadata.further) if self.scored else []

    @property
    def unit(self) -> str:
        """What the split holds out."""
        return self.graph["of"] if self.graph["of"] in ("nodes", "graphs") else "edges"

    @property
    def trains(self) -> bool:
        return bool(self.graph["sizes"][0])

    @property
    def tested(self) -> int:
        """How many nodes, edges or graphs the `judged` score rests on, over all folds run."""
        folds = min(self.graph["folds"] or 1, len(self.scored[0].run.seeds))
        return self.graph["sizes"][2] * folds or self.graph["sizes"][1]

    @property
    def by_depth(self) -> dict[str, dict[int, Entry]]:
        """The series of three or more entries that differ in their depth alone."""
        series: dict[str, dict[int, Entry]] = {}
        for entry in self.scored:
            if depth := entry.run.provenance["settings"]["model"]["settings"].get("depth"):
                others = " ".join(k for k in entry.variant.split() if not k.startswith("depth="))
                name = replace(entry, variant=others, chosen="").label
                series.setdefault(name, {})[depth] = entry
        return {
            name: dict(sorted(own.items())) for name, own in sorted(series.items()) if len(own) > 2
        }

    @property
    def pictured(self) -> Entry | None:
        """The best entry that reads the edges and has a picture."""
        return next((e for e in self.scored if e.run.finished[0].picture and not e.baseline), None)

    @property
    def mapped(self) -> Entry | None:
        return next((entry for entry in self.scored if entry.run.finished[0].map), None)

    @property
    def sampled(self) -> list[tuple[int, Entry]]:
        """The ranks and entries that read blocks, unless none of them samples anything."""
        ranked = [
            (n, e) for n, e in enumerate(self.scored, 1) if e.records[0]["batch_edges"] is not None
        ]
        samples = any(entry.sampler not in ("full", "minibatch") for _, entry in ranked)
        return ranked if samples else []

    def exported_to(self, folder: Path) -> bool:
        """Whether the model there is this board's winner, and not that of an earlier run."""
        model, winner = folder / self.problem["name"] / "model.h5", self.scored[0].run
        provenance = winner.provenance | {"seed": winner.best_seed.metadata.seed}
        return model.is_file() and Artifact(model, "model").provenance == provenance

    @property
    def graph(self) -> Metadata:
        return next(
            (entry.run.description.model_dump() for entry in self.entries if entry.run.description),
            {},
        )

    @property
    def judged(self) -> str:
        """The column that says how good an entry is: `test`, unless there are no test nodes."""
        return "test" if not self.graph or self.graph["sizes"][2] else "validation"

    @property
    def preprocessing(self) -> list[Metadata]:
        """Each piece once, however many runs shared it."""
        pieces = [p for entry in self.entries for r in entry.records for p in r["preprocessing"]]
        return list({(p["method"], p["view"], str(p["options"])): p for p in pieces}.values())


def read_manifest(path: str | Path) -> Metadata:
    """Only a shipped study has no `file`, so one that does not say counts as a user's."""
    manifest = json.loads(Path(path).read_bytes())
    return {"file": f"{manifest['study']}.yaml", "shortened": False} | manifest


def load_boards(manifest: Metadata) -> list[Board]:
    boards = []
    for problem in manifest["datasets"]:
        entries = list(map(load_entry, problem["configurations"]))
        # Stable even in reverse, so a tie goes to the earlier entry, as in the export stage.
        boards.append(Board(problem, sorted(entries, key=lambda e: e.run.merit, reverse=True)))
    return boards
