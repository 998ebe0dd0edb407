"""The flags that several commands share, and what the commands do with them."""

import logging
from typing import Annotated, Any

import typer


def flag(description: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False)


def linked_flag(description: str, metavar: str = "TABLE.COLUMN") -> Any:
    panel = "Linked tables"
    return typer.Option(
        help=description, metavar=metavar, show_default=False, rich_help_panel=panel
    )


# Each of these is the key of the same name under a study's `nodes` or `edges`.
Id = Annotated[str | None, flag("The node table's column of ids.")]
Source = Annotated[str | None, flag("The edge table's column of senders.")]
Target = Annotated[str | None, flag("The edge table's column of receivers.")]
Weight = Annotated[str | None, flag("The edge table's column of weights.")]
UnknownNodes = Annotated[
    str | None, flag("What to do with ids that only the edges name.", "refuse|add|drop")
]
Encoding = Annotated[str | None, flag("The encoding of text that is not UTF-8 or cp1252.", "NAME")]
Decimal = Annotated[str | None, flag("The decimal mark, where it is in doubt.", ".|,")]
DateFormat = Annotated[
    str | None, flag("The form of dates, such as %d/%m/%Y, where it is in doubt.", "FORMAT")
]
LatestYear = Annotated[int | None, flag("The latest year that two digits can mean.", "YEAR")]
Sheet = Annotated[str | None, flag("The workbook's sheet of nodes.", "NAME")]
EdgeSheet = Annotated[str | None, flag("The workbook's sheet of edges.", "NAME")]
Quotes = Annotated[
    bool | None,
    typer.Option(help="Whether quotes enclose cells, where it is in doubt.", show_default=False),
]


At = Annotated[str | None, flag("For a forecast: the time to predict as of.", "TIME")]


def given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def show_log() -> None:
    logging.addLevelName(logging.WARNING, "Warning: ")
    logging.addLevelName(logging.INFO, "")
    logging.basicConfig(format="%(levelname)s%(message)s")
    logging.getLogger("graphmill").setLevel(logging.INFO)
