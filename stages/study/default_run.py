"""Selection of the studies that one call of the workflow runs."""

from dataclasses import replace

import yaml

from ..errors import GraphmillError
from ..settings.strict import Strict
from ..settings.training import Training
from .configuration import Configuration
from .resolve import NO_LIMIT, Study, load_study
from .selector import Selector
from .shipped import WORKFLOW, find_study, shipped_studies


class Cut(Strict):
    """How the default run shortens a study. workflow/default-run.yaml documents the keys."""

    seeds: int
    more_seeds: dict[int, list[Selector]] = {}
    epochs: dict[int, list[Selector]] = {}
    without: list[Selector] = []
    trials: int = NO_LIMIT

    def apply(self, full: Study) -> Study:
        kept = [c for c in full.configurations if not _is_selected(c, self.without)]
        kept = [replace(c, seeds=self._seeds(c, kept), training=self._training(c)) for c in kept]
        study = replace(full, seeds=self.seeds, configurations=kept)
        return replace(study, shortened=study != full or self.trials != NO_LIMIT)

    def _seeds(self, configuration: Configuration, kept: list[Configuration]) -> int | None:
        # Where each seed has its own split, configurations are comparable only with equal seeds.
        problem = configuration.problem
        rivals = [c for c in kept if c.problem.name == problem.name]
        group = rivals if len(problem.views) > 1 else [configuration]
        counts = [n for n, rule in self.more_seeds.items() for c in group if _is_selected(c, rule)]
        return max(counts, default=None)

    def _training(self, c: Configuration) -> Training:
        caps = [cap for cap, selectors in self.epochs.items() if _is_selected(c, selectors)]
        return c.training.model_copy(update={"epochs": min([c.training.epochs, *caps])})


def _is_selected(configuration: Configuration, selectors: list[Selector]) -> bool:
    row = configuration.description() | {"dataset": configuration.problem.name}
    return any(selector.matches(row) for selector in selectors)


def select_studies(choice: str | None, seed_offset: object = None) -> list[Study]:
    """Load the chosen study, all shipped studies for `all`, or the default run for None.

    A `seed_offset` replaces that of each configuration.
    """
    shipped = shipped_studies()
    if choice is None:
        cuts = default_run().items()
        studies = [cut.apply(load_study(shipped[name], cut.trials)) for name, cut in cuts]
    else:
        files = shipped.values() if choice == "all" else [find_study(choice)]
        studies = list(map(load_study, files))
    if seed_offset is None:
        return studies
    if not isinstance(seed_offset, int) or seed_offset < 0:
        raise GraphmillError(f"seed_offset must be a non-negative integer, not {seed_offset}.")
    return [replace(s, configurations=_with_offset(s.configurations, seed_offset)) for s in studies]


def _with_offset(configurations: list[Configuration], offset: int) -> list[Configuration]:
    return [
        replace(
            c,
            training=c.training.model_copy(update={"seed_offset": offset}),
            space=c.space and c.space._replace(candidates=_with_offset(c.candidates, offset)),
        )
        for c in configurations
    ]


def default_run() -> dict[str, Cut]:
    """Return the studies of a plain `snakemake --cores all`, each with how it is shortened."""
    cuts = yaml.safe_load((WORKFLOW / "default-run.yaml").read_bytes())
    return {name: Cut(**cut) for name, cut in cuts.items()}
