"""The output of `graphmill list`."""

from rich.console import Console
from rich.table import Table

from ..datasets.catalogue import catalogue
from ..settings.registry import available
from .presets import AUTO
from .resolve import load_study
from .shipped import shipped_studies


def show_listing() -> None:
    sections = {
        "Data sets": {name: entry.description for name, entry in catalogue().items()},
        "Tasks": available("tasks"),
        "Models": {AUTO: "A portfolio of trees and networks, and their ensemble."}
        | available("estimators")
        | available("nn"),
        "Classical models": available("estimators.baselines"),
        "Samplers": available("sampling"),
        "Studies": {name: load_study(path).description for name, path in shipped_studies().items()},
    }
    console = Console(markup=False)
    for title, items in sections.items():
        table = Table(box=None)
        table.add_column(title, no_wrap=True, min_width=18)
        table.add_column()
        for row in items.items():
            table.add_row(*row)
        console.print(table, "")
