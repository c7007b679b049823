"""Reads Excel and OpenDocument workbooks through calamine."""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa
from attrs import frozen
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from htefs_core import hookimpl
from htefs_core.errors import InputError, suggest_choices

from ..limits import check_shape
from .cells import parse_cells
from .chunk import MAX_EXACT_INTEGER, Chunk, Piece
from .headers import HEAD_ROWS, find_header
from .totals import reject_total_row


@frozen
class WorkbookReader:
    """Reads one sheet of an Excel or OpenDocument workbook.

    Args:
        sheet: Its name. By default, the only visible sheet that holds a table.
    """

    sheet: str | None = None

    def read(self, path: Path) -> Iterator[Piece]:
        yield partial(_read_chunk, path.absolute(), self.sheet)

    def read_rows(self, path: Path) -> tuple[list[list[str]], str]:
        return _read_sheet(path, None, "Save the codebook as a file of its own.")[0], ""


def _read_chunk(path: Path, sheet: str | None) -> Chunk:
    rows, notes = _read_sheet(path, sheet, "Choose one with --sheet or sheet=.")
    header = find_header(rows[:HEAD_ROWS], path.name)
    if not (body := [row for row in rows[header.end :] if any(map(str.strip, row))]):
        raise InputError(f"{path.name} has no rows of data.")
    cells = pa.table([pa.array(column, pa.string()) for column in zip(*body, strict=True)], header.names)
    reject_total_row(cells, path.name)
    return Chunk(cells, partial(parse_cells, notation=None), {"descriptions": header.descriptions, "notes": notes})


def _read_sheet(path: Path, name: str | None, remedy: str) -> tuple[list[list[str]], dict[str, str]]:
    """Return the cells, as text, of the sheet `name` or of the only visible table, and a note on that choice."""
    has_merges = path.suffix.lower() != ".ods"
    if not has_merges:
        _reject_merged_rows(path)
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path.name} has no sheet called {name!r}. {suggest_choices(name, book.sheet_names)}")
        # An .xls chart sheet stores the plotted values as cells.
        worksheets = [item for item in book.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
        visible_names = [item.name for item in worksheets if item.visible == SheetVisibleEnum.Visible]
        sheets = [
            book.get_sheet_by_name(item, load_merged_cells=has_merges) for item in ([name] if name else visible_names)
        ]
        filled = [item for item in sheets if item.height]
        tables = [item for item in filled if min(item.width, item.height) > 1] or filled
        if len(tables) > 1:
            listed = ", ".join(repr(item.name) for item in tables)
            raise InputError(f"{path.name} has several filled sheets: {listed}. {remedy}")
        if not tables and not name and (hidden := [item.name for item in worksheets if item.name not in visible_names]):
            raise InputError(f"{path.name} is empty but for the hidden sheet {hidden[0]!r}. {remedy}")
        if not tables:
            raise InputError(f"The sheet {name!r} of {path.name} is empty." if name else f"{path.name} is empty.")
        sheet = tables[0]
        check_shape(sheet.height, sheet.width, path.name)
        rows = [[_format_cell(cell) for cell in row] for row in sheet.to_python()]
        top, left = sheet.start or (0, 0)
        for (first, start), (last, end) in sheet.merged_cell_ranges if has_merges else ():
            if 0 <= first - top < len(rows) and 0 <= start - left < len(rows[0]):
                _fill_merged_cells(rows[first - top : last - top + 1], start - left, end - left + 1)
    note = f"Read the sheet {sheet.name!r} of {path.name}, since its other sheets hold no table."
    return rows, {"sheet": note} if len(filled) > 1 else {}


def _reject_merged_rows(path: Path) -> None:
    """calamine does not say which cells of an OpenDocument file are merged, so all but the first would be empty."""
    with ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{path.name} has cells that are merged across rows. Unmerge them, or save it as .xlsx.")


def _fill_merged_cells(rows: list[list[str]], start: int, end: int) -> None:
    """A merged cell's value belongs to each row that it covers. Across columns it is a heading, and stays in one."""
    for row in rows[1:]:
        row[start] = rows[0][start]
    if rows[0][start].lstrip("-")[:1].isdigit() and sum(map(bool, rows[0])) > 1:
        for row in rows:
            row[start:end] = [row[start]] * len(row[start:end])


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < MAX_EXACT_INTEGER:
        return str(int(cell))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)


@hookimpl
def htefs_reader() -> type[WorkbookReader]:
    return WorkbookReader
