"""Which studies one call of the workflow runs."""

from dataclasses import replace

import yaml

from graphmill.settings.strict import Strict
from graphmill.study.configuration import Configuration
from graphmill.study.resolve import Study, load_study
from graphmill.study.selector import Selector
from graphmill.study.shipped import WORKFLOW, find_study, shipped_studies


class Cut(Strict):
    """How the default run shortens a study.

    seeds: replaces the study's number of seeds
    without: the configurations to leave out
    trials: caps each search and each tuning
    """

    seeds: int
    without: list[Selector] = []
    trials: int | None = None

    def keeps(self, configuration: Configuration) -> bool:
        row = configuration.description() | {"dataset": configuration.problem.name}
        return not any(selector.matches(row) for selector in self.without)


def select_studies(choice: str | None) -> list[Study]:
    """The study chosen, all shipped ones for `all`, or with no choice the default run."""
    if choice is None:
        return [_shortened(name, cut) for name, cut in default_run().items()]
    paths = shipped_studies().values() if choice == "all" else [find_study(choice)]
    return [load_study(path) for path in paths]


def default_run() -> dict[str, Cut]:
    """The studies of a plain `snakemake --cores all`, each with how it is shortened."""
    cuts = yaml.safe_load((WORKFLOW / "default-run.yaml").read_bytes())
    return {name: Cut(**cut) for name, cut in cuts.items()}


def _shortened(name: str, cut: Cut) -> Study:
    full = load_study(shipped_studies()[name], cut.trials)
    kept = list(filter(cut.keeps, full.configurations))
    study = replace(full, seeds=cut.seeds, configurations=kept)
    return replace(study, shortened=study != full or cut.trials is not None)
