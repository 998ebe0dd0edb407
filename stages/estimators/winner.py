"""Choosing the configuration, and its replicate (seed), to export."""

from typing import NamedTuple

from ..errors import GraphmillError
from ..settings.method import CandidateRun, TrialSettings
from ..storage.artifact import Artifact, Metadata
from ..storage.runs import Run, SeedRun, member_name, read_run
from ..training.devices import choose_device
from .base import Context, State
from .trial import Trial

ALL_DIVERGED = "Every run diverged, so there is no model. Lower the `learning_rate`."


class FittedSeed(NamedTuple):
    """One replicate of a finished run, with the input paths that reopen it as a `Trial`."""

    run: Run
    seed: SeedRun
    inputs: dict[str, str]

    @property
    def provenance(self) -> Metadata:
        return self.run.provenance | {"seed": self.seed.metadata.seed}

    @property
    def settings(self) -> TrialSettings:
        return TrialSettings.from_stored(self.run.provenance["settings"])

    @property
    def family(self) -> str:
        return self.settings.model.family

    def open(self, device: str, deadline: float = float("inf")) -> Trial:
        context = Context(self.seed.metadata.seed, choose_device(device), deadline=deadline)
        state = State(self.seed.weights, self.seed.metadata.estimator)
        return Trial(self.inputs, self.settings, context, state)


class Candidates:
    """The runs of one problem, which are the candidates in model selection."""

    def __init__(self, candidates: list[CandidateRun]) -> None:
        self._runs = {c.run: (read_run(c.run), c.inputs) for c in candidates}

    @property
    def runs(self) -> list[Run]:
        return [run for run, _ in self._runs.values()]

    @property
    def export_overrun(self) -> float:
        """The seconds by which the portfolio expects the export to exceed its part of the limit."""
        paths = (inputs["portfolio"] for _, inputs in self._runs.values() if "portfolio" in inputs)
        return next((float(Artifact(path)["overrun"]) for path in paths), 0.0)

    def winner(self) -> FittedSeed:
        """Return the best replicate of the run that ranks first by `Run.selection_key`."""
        finished_runs = [(run, inputs) for run, inputs in self._runs.values() if run.finished]
        if not finished_runs:
            raise GraphmillError(ALL_DIVERGED)
        run, inputs = max(finished_runs, key=lambda candidate: candidate[0].selection_key)
        return FittedSeed(run, run.best_seed, inputs)

    def best_network(self, winner: FittedSeed) -> FittedSeed | None:
        """Return the best network at the winner's seed, so that both held out the same labels."""
        seed = winner.seed.metadata.seed
        runs = [(run, inputs) for run, inputs in self._runs.values() if seed < len(run.seeds)]
        fits = (FittedSeed(run, run.seeds[seed], inputs) for run, inputs in runs)
        networks = (f for f in fits if f.family == "models" and f.seed.metadata.status == "ok")
        return max(networks, key=lambda network: network.run.selection_key, default=None)

    def members(self, ensemble: FittedSeed) -> dict[int, FittedSeed]:
        """Return an ensemble's members by their index among its runs, by decreasing weight.

        Members with no weight are left out. So is the constant baseline, which is not a candidate.
        """
        members = {}
        metadata = ensemble.seed.metadata
        for member in metadata.members:
            if (path := ensemble.inputs[member_name(member.run)]) in self._runs:
                run, inputs = self._runs[path]
                members[member.run] = FittedSeed(run, run.seeds[metadata.seed], inputs)
        return members
