"""Finds the row that names the columns, below any title, and the rows that describe them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from attrs import frozen

from htefs_core.errors import InputError

from ..limits import check_shape
from ..missing_codes import is_nonresponse
from ..notations import NUMERIC_MISSING_MARKERS
from ..values import format_value

HEAD_ROWS = 200
MAX_DESCRIPTION_ROWS = 2
DATA_ROWS = 40
_NUMERIC_WORDS = NUMERIC_MISSING_MARKERS | {"none", "inf", "-inf"}
_WORD = re.compile(r"[\W_]*[^\W\d_]|%$|.*[^\W\d_]{4}")
_QUALTRICS_KEY = re.compile(r"\{\W*ImportId")

type Rows = Sequence[Sequence[str]]


@frozen
class Header:
    names: list[str]
    """An empty cell is called "Unnamed: 3", as in pandas."""
    descriptions: dict[str, str]
    end: int
    """The first row below the names and their descriptions."""


def find_header(head: Rows, file_name: str) -> Header:
    """Find the first row of `head` that spans the table. A title or a note fills only a few cells."""
    filled = {row: [i for i, cell in enumerate(cells) if cell.strip()] for row, cells in enumerate(head)}
    filled = {row: indices for row, indices in filled.items() if indices and not _is_comment(head[row], head[-1])}
    if not filled:
        raise InputError(f"{file_name} is empty.")
    lengths = Counter(len(head[row]) for row in filled)
    width = max(lengths, key=lambda length: (lengths[length] * length, length))
    check_shape(0, width, file_name)
    used = {index for row, indices in filled.items() if len(head[row]) == width for index in indices}
    min_filled_count = min(len(used), max(2, min(len(used) - 1, int(0.75 * len(used)) + 1)))
    first = next((row for row, indices in filled.items() if len(indices) >= min_filled_count), min(filled))
    text_rows = _find_text_rows(head, [row for row in filled if row > first and len(head[row]) == width])
    # A title with separators in it spans the table too.
    is_title = text_rows and len(filled[text_rows[0]]) >= min_filled_count and _is_title(head, first, text_rows[0])
    row, *description_rows = text_rows if is_title else [first, *text_rows]
    cells = [format_value(cell) for cell in head[row]]
    if len(cells) == width - 1 and width - 1 in used:
        cells.insert(0, "")  # R writes no cell above its row names.
    cells = (cells + [""] * width)[: max(width, filled[row][-1] + 1)]
    if row and len(set(cells)) < len(cells):
        cells = _prefix_group_names(cells, head[row - 1])
    names = [cell or f"Unnamed: {i}" for i, cell in enumerate(cells)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"In {file_name}, {count} columns are called {name!r}. Give each column its own name.")
    return Header(
        names,
        _collect_descriptions(names, [head[index] for index in description_rows]),
        max([row, *description_rows]) + 1,
    )


def _is_comment(cells: Sequence[str], last_row: Sequence[str]) -> bool:
    return cells[0].startswith("#") and len(cells) != len(last_row)


def _find_text_rows(head: Rows, below: list[int]) -> list[int]:
    """Return the leading rows of `below` that are not data: they have words above numbers, or unseen levels."""
    if len(below) > 1 and _QUALTRICS_KEY.match(head[below[1]][0]):
        return below[:2]
    data = below[MAX_DESCRIPTION_ROWS:DATA_ROWS] or below[-1:]
    columns = [set(cells) for cells in zip(*(head[row] for row in data), strict=True)]
    numeric = [i for i, cells in enumerate(columns) if any(map(_is_number, cells)) and not any(map(_is_word, cells))]
    categorical = [i for i, cells in enumerate(columns) if 4 * len(cells) <= len(data) and any(map(_is_word, cells))]

    def is_text_row(row: int) -> bool:
        cells = head[row]
        if any(_is_number(cells[i]) for i in numeric):
            return False
        words = sum(_is_word(cells[i]) for i in numeric)
        is_new = all(_is_word(cells[i]) and cells[i] not in columns[i] for i in categorical)
        has_only_dashes = not "".join(cells).strip("- ")
        return has_only_dashes or words >= max(1, min(2, len(cells) - 1)) or (is_new and words + len(categorical) >= 3)

    return list(takewhile(is_text_row, below[: min(MAX_DESCRIPTION_ROWS, len(below) - 1)]))


def _is_title(head: Rows, first: int, second: int) -> bool:
    """Return True if row `first` is detached from row `second`, or is less suitable as column names."""
    upper, lower = head[first], head[second]
    if len(upper) != len(lower) or second > first + 1:
        return True
    has_empty_cells = any(name and not above for above, name in zip(upper[1:], lower[1:], strict=True))
    named = [cell for cell in upper if cell]
    is_unsuitable = has_empty_cells or len(set(named)) < len(named) or not all(map(_is_word, named))
    return is_unsuitable and len(set(lower)) == len(lower) and all(cell.strip().count(" ") == 0 for cell in lower)


def _prefix_group_names(names: list[str], above: Sequence[str]) -> list[str]:
    """Prefix duplicate names with the heading above them, as for "weight" under "baseline" and "week 4"."""
    groups = [format_value(cell) for cell in above]
    for index in range(1, len(groups)):
        groups[index] = groups[index] or groups[index - 1]
    if len(groups) != len(names) or len(set(groups) - {""}) < 2:
        return names
    return [
        f"{group} {name}".strip() if name and names.count(name) > 1 else name
        for group, name in zip(groups, names, strict=True)
    ]


def _collect_descriptions(names: list[str], rows: Rows) -> dict[str, str]:
    texts = (
        ", ".join(text for text in map(format_value, cells) if text.strip("-") and not _QUALTRICS_KEY.match(text))
        for cells in zip(*rows, strict=True)
    )
    return {name: text for name, text in zip(names, texts, strict=False) if text}


def _is_word(cell: str) -> bool:
    text = cell.strip().casefold()
    return bool(_WORD.match(text)) and text not in _NUMERIC_WORDS and not is_nonresponse(text)


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not _is_word(cell)
