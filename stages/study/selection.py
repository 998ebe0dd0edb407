"""Which studies one call of the workflow runs."""

from dataclasses import replace

import yaml

from graphmill.study.resolve import Study, load_study
from graphmill.study.shipped import WORKFLOW, find_study, shipped_studies


def select_studies(choice: str | None) -> list[Study]:
    """The study chosen, all shipped ones for `all`, or with no choice the default run."""
    if choice is None:
        seeds = yaml.safe_load((WORKFLOW / "default-run.yaml").read_bytes())
        return [replace(load_study(shipped_studies()[name]), seeds=n) for name, n in seeds.items()]
    paths = shipped_studies().values() if choice == "all" else [find_study(choice)]
    return [load_study(path) for path in paths]
