"""Which studies one call of the workflow runs."""

from dataclasses import replace

import yaml

from ..errors import GraphmillError
from ..settings.strict import Strict
from ..settings.training import Training
from .configuration import Configuration
from .resolve import Study, load_study
from .selector import Selector
from .shipped import WORKFLOW, find_study, shipped_studies


class Cut(Strict):
    """How the default run shortens a study.

    seeds:      replaces the study's number of seeds
    more_seeds: the configurations that claims rest on, by their numbers of seeds
    epochs:     those that train for fewer epochs, by the most that they may have
    without:    the configurations to leave out
    trials:     caps each search and each tuning
    """

    seeds: int
    more_seeds: dict[int, list[Selector]] = {}
    epochs: dict[int, list[Selector]] = {}
    without: list[Selector] = []
    trials: int | None = None

    def keeps(self, configuration: Configuration) -> bool:
        return not _is_among(configuration, self.without)

    def seeds_of(self, configuration: Configuration, kept: list[Configuration]) -> int | None:
        """Where seeds take different splits, all configurations need the same to be compared."""
        problem = configuration.problem
        rivals = [c for c in kept if c.problem.name == problem.name]
        alike = rivals if len(problem.views) > 1 else [configuration]
        wanted = (n for n, chosen in self.more_seeds.items() for c in alike if _is_among(c, chosen))
        return max(wanted, default=None)

    def training_of(self, configuration: Configuration) -> Training:
        training = configuration.training
        caps = [n for n, chosen in self.epochs.items() if _is_among(configuration, chosen)]
        return training.model_copy(update={"epochs": min([training.epochs, *caps])})


def _is_among(configuration: Configuration, selectors: list[Selector]) -> bool:
    row = configuration.description() | {"dataset": configuration.problem.name}
    return any(selector.matches(row) for selector in selectors)


def select_studies(choice: str | None, seed_offset: object = None) -> list[Study]:
    """The study chosen, all shipped ones for `all`, or with no choice the default run.

    A `seed_offset` replaces that of each configuration.
    """
    if choice is None:
        studies = [_shortened(name, cut) for name, cut in default_run().items()]
    else:
        paths = shipped_studies().values() if choice == "all" else [find_study(choice)]
        studies = [load_study(path) for path in paths]
    if seed_offset is None:
        return studies
    if not isinstance(seed_offset, int) or seed_offset < 0:
        raise GraphmillError(f"seed_offset must be a whole number from 0, not {seed_offset}.")
    return [
        replace(study, configurations=[_offset(c, seed_offset) for c in study.configurations])
        for study in studies
    ]


def _offset(c: Configuration, offset: int) -> Configuration:
    space = c.space and c.space._replace(candidates=[_offset(one, offset) for one in c.candidates])
    return replace(c, training=c.training.model_copy(update={"seed_offset": offset}), space=space)


def default_run() -> dict[str, Cut]:
    """The studies of a plain `snakemake --cores all`, each with how it is shortened."""
    cuts = yaml.safe_load((WORKFLOW / "default-run.yaml").read_bytes())
    return {name: Cut(**cut) for name, cut in cuts.items()}


def _shortened(name: str, cut: Cut) -> Study:
    full = load_study(shipped_studies()[name], cut.trials)
    kept = list(filter(cut.keeps, full.configurations))
    kept = [replace(c, seeds=cut.seeds_of(c, kept), training=cut.training_of(c)) for c in kept]
    study = replace(full, seeds=cut.seeds, configurations=kept)
    return replace(study, shortened=study != full or cut.trials is not None)
