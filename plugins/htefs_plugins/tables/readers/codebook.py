"""Reads a codebook: a file with a description for each column."""

import json
import re
from pathlib import Path
from typing import Protocol, runtime_checkable

from htefs_core import InputError, supports

from ..frames import normalize_label
from ..values import format_value
from .reading import open_source, require_existing_path, translate_errors

_NAME_HEADING = re.compile(r"(variable / )?(variable|var|column|col|field|feature)s?( ?names?)?|names?")
_TEXT_HEADING = re.compile(r"((variable|var|column|field) ?)?(desc(ription)?|label|meaning|definition|question|text)s?")
TITLE_ROWS = 10


@runtime_checkable
class ReadsRows(Protocol):
    """A reader of an untyped format, in which a codebook need have no header."""

    def read_rows(self, path: Path) -> tuple[list[list[str]], str]:
        """Return the cells of each row, and the separator at which they were split."""


def read_codebook(path: str | Path) -> dict[str, str]:
    """Read the columns' descriptions, for `HTEFS(descriptions=...)`.

    Args:
        path: A text file or a workbook with a row for each column: its name, and its description. A header is needed
            only if there are further columns, and then has cells such as "variable" and "description" or "label".
            A JSON object, or a Stata, SPSS or SAS file with variable labels, will do too.
    """
    path = require_existing_path(path)
    with translate_errors(path.name):
        rows, separator = _read_rows(path)
    descriptions: dict[str, str] = {}
    for name, text in _extract_descriptions(
        [row for row in rows if sum(map(bool, map(str.strip, row))) > 1], separator, path.name
    ):
        if name and text and descriptions.setdefault(name, text) != text:
            raise InputError(f"{path.name} describes {name!r} twice: as {descriptions[name]!r} and as {text!r}.")
    if not descriptions:
        raise InputError(
            f"{path.name} describes no column. It needs a row for each, with its name and its description."
        )
    return descriptions


def _read_rows(path: Path) -> tuple[list[list[str]], str]:
    if path.suffix.lower() == ".json":
        return [[name, text] for name, text in json.loads(path.read_bytes()).items() if isinstance(text, str)], ""
    source = open_source(path)
    if supports(source.reader, ReadsRows):
        return source.reader.read_rows(path)
    table = source.read_table()
    variable_labels = table.attrs.get("descriptions", {})
    if variable_labels and table.shape[1] > 2 and _find_heading(_TEXT_HEADING, list(table.columns)) is None:
        return [[name, text] for name, text in variable_labels.items()], ""  # It is a data set, not a codebook.
    return [list(table.columns), *table.astype("str").fillna("").to_numpy().tolist()], ""


def _extract_descriptions(rows: list[list[str]], separator: str, file_name: str) -> list[tuple[str, str]]:
    for index, row in enumerate(rows[:TITLE_ROWS]):
        name, text = (_find_heading(heading, row) for heading in (_NAME_HEADING, _TEXT_HEADING))
        if name is not None and text is not None:
            rows = rows[index + 1 :]
            if len(row) > 2 or text < name:
                return [
                    (format_value(row[name]), format_value(row[text])) for row in rows if len(row) > max(name, text)
                ]
            break
    if len(rows) == 2 and len(rows[0]) == len(rows[1]) > 3:  # A header with its descriptions under it.
        return [(format_value(name), format_value(text)) for name, text in zip(*rows, strict=True)]
    filled = [[format_value(cell) for cell in row if cell.strip()] for row in rows]
    if filled and min(map(len, filled)) > 2:
        raise InputError(
            f"{file_name} has {min(map(len, filled))} columns, so it is not clear which describes which. Keep only the "
            "names and the descriptions, or head those two 'variable' and 'description'."
        )
    if sum(row[0].count(" ") - " ".join(row[1:]).count(" ") for row in filled) > 0:  # Prose has more spaces than names.
        return [(name, f"{separator} ".join(text)) for *text, name in filled]
    # A description may contain the separator, unquoted.
    return [(name, f"{separator} ".join(text)) for name, *text in filled]


def _find_heading(heading: re.Pattern[str], row: list[str]) -> int | None:
    return next((index for index, cell in enumerate(row) if heading.fullmatch(normalize_label(cell))), None)
