"""Selection of the studies that one call of the workflow runs."""

from dataclasses import replace

import yaml

from ..errors import GraphmillError
from ..settings.manifest import Selector
from ..settings.strict import Strict
from .configuration import Configuration
from .naming import WORKFLOW, find_study, shipped_studies
from .resolve import NO_LIMIT, Study, load_study


class Shortening(Strict):
    """A study's reduced budget in the default run. workflow/default-run.yaml documents the keys."""

    seeds: int
    more_seeds: dict[int, list[Selector]] = {}
    epochs: dict[int, list[Selector]] = {}
    without: list[Selector] = []
    trials: int = NO_LIMIT

    def apply(self, full: Study) -> Study:
        remaining = [c for c in full.configurations if not _is_selected(c, self.without)]
        configurations = [self._shorten(c, remaining) for c in remaining]
        study = replace(full, seeds=self.seeds, configurations=configurations)
        return replace(study, shortened=study != full or self.trials != NO_LIMIT)

    def _shorten(self, c: Configuration, configurations: list[Configuration]) -> Configuration:
        # Where each seed has its own split, configurations are comparable only with equal seeds.
        rivals = [other for other in configurations if other.problem.name == c.problem.name]
        peers = rivals if len(c.problem.views) > 1 else [c]
        seeds = [n for n, rule in self.more_seeds.items() for p in peers if _is_selected(p, rule)]
        caps = [cap for cap, selectors in self.epochs.items() if _is_selected(c, selectors)]
        training = c.training.model_copy(update={"epochs": min([c.training.epochs, *caps])})
        return replace(c, seeds=max(seeds, default=None), training=training)


def _is_selected(configuration: Configuration, selectors: list[Selector]) -> bool:
    row = dict(configuration.description()) | {"dataset": configuration.problem.name}
    return any(selector.matches(row) for selector in selectors)


def select_studies(choice: str | None, seed_offset: object = None) -> list[Study]:
    """Load the chosen study, all shipped studies for `all`, or the default run for None.

    A `seed_offset` replaces that of each configuration.
    """
    shipped = shipped_studies()
    if choice is None:
        shortenings = default_run().items()
        studies = [s.apply(load_study(shipped[name], s.trials)) for name, s in shortenings]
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


def default_run() -> dict[str, Shortening]:
    """Return the studies of a plain `snakemake --cores all`, each with how it is shortened."""
    studies = yaml.safe_load((WORKFLOW / "default-run.yaml").read_bytes())
    return {name: Shortening(**keys) for name, keys in studies.items()}
