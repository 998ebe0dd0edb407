"""A reader for Excel and OpenDocument workbooks, which converts a sheet to CSV text."""

import csv
import io
import re
from collections.abc import Collection
from datetime import timedelta

from ..errors import GraphmillError, unknown
from ..settings.files import TableFile
from ..settings.tables import EdgeTable
from .delimited import SAMPLE_LINES, TextFile
from .printed import without_rules
from .vocabulary import names_matching, normalise_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
EDGE_SHEET = r"edges?|links?|edge ?list"
NODE_SHEET = r"nodes?|vertices|node ?list"

Sheet = list[list[object]]


def read_sheet(settings: TableFile, expected: Collection[str]) -> TextFile:
    """Convert one sheet to CSV. The `expected` column names help to choose among several."""
    from python_calamine import CalamineError, CalamineWorkbook  # Few files need this import.

    try:
        with CalamineWorkbook.from_path(settings.path) as workbook:
            # Leading empty rows are kept, so that messages give the spreadsheet's row numbers.
            sheets: dict[str, Sheet] = {
                name: list(map(list, rows))
                for name in workbook.sheet_names
                if (rows := workbook.get_sheet_by_name(name).to_python(skip_empty_area=False))
            }
    except CalamineError as error:
        raise GraphmillError(f"{settings.path} cannot be read as a workbook: {error}") from error
    name = _choose_sheet(settings, sheets, expected)
    # A table may begin to the right of the first column.
    margin = min(
        next((n for n, cell in enumerate(row) if cell != ""), len(row)) for row in sheets[name]
    )
    texts = ([_as_text(cell, settings.decimal) for cell in row[margin:]] for row in sheets[name])
    stream = io.StringIO()
    csv.writer(stream).writerows(texts)
    settings = settings.model_copy(update={"quotes": True})
    return TextFile(
        settings, without_rules(stream.getvalue().encode()), sheet=name, delimiters=[","]
    )


def _choose_sheet(settings: TableFile, sheets: dict[str, Sheet], expected: Collection[str]) -> str:
    if not sheets:
        raise GraphmillError(f"{settings.path} is empty. It needs at least a header.")
    if len(sheets) == 1:
        return next(iter(sheets))
    if settings.sheet:
        if settings.sheet not in sheets:
            raise GraphmillError(f"{settings.path}: {unknown('sheet', settings.sheet, sheets)}")
        return settings.sheet
    is_edge_table = isinstance(settings, EdgeTable)
    by_title = names_matching(EDGE_SHEET if is_edge_table else NODE_SHEET, sheets)
    by_header = [name for name, rows in sheets.items() if expected and _has_columns(rows, expected)]
    for candidates in (by_title, by_header):
        if len(candidates) == 1:
            return candidates[0]
    raise GraphmillError(
        f"{settings.path} has several sheets: {', '.join(sheets)}. Name one, as in "
        f"`{'edges.sheet' if is_edge_table else 'sheet'}: {next(iter(sheets))}`."
    )


def _has_columns(rows: Sheet, expected: Collection[str]) -> bool:
    names = set(map(normalise_name, expected))
    return any(
        names <= {normalise_name(_as_text(cell)) for cell in row} for row in rows[:SAMPLE_LINES]
    )


def _as_text(cell: object, decimal: str | None = None) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    # A model that has learned a decimal comma would read 1.234 as 1234, so a zero is appended.
    if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text):
        text += "0"
    return text.replace(".", decimal or ".")
