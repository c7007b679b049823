"""Reads CSV and TSV files. chardet detects the encoding, CleverCSV the separator, and Arrow splits the cells."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial, reduce
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from attrs import frozen

from htefs_core import InputError, hookimpl

from .cells import infer_notation, parse_cells
from .chunk import Chunk, Piece
from .headers import HEAD_ROWS, Header, find_header
from .reading import COMPRESSION_MODULES
from .totals import reject_total_row

ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
SEPARATORS = ",;\t|"
SNIFFED_LINES, MAX_SNIFFED_CELL_LENGTH = 30, 1000
_CELL = re.compile(r'(?:"[^"]*+"?)++|[^\s,;|"]++')
BLOCK_SIZE = 1 << 23
"""The number of characters in one piece, which is also the maximum length of a row."""


@frozen
class Layout:
    file_name: str
    separator: str
    header: Header
    notation: str | None


@frozen
class DelimitedReader:
    """Reads delimited text, which may be compressed. It gets every file whose suffix has no reader of its own."""

    sample = b"dose;response\n0,5;12\n1,5;17\n"

    def read(self, path: Path) -> Iterator[Piece]:
        return _generate_pieces(path)

    def read_rows(self, path: Path) -> tuple[list[list[str]], str]:
        with _open_text(path) as file:
            lines = [line for line in file if not line.startswith("#")]
        separator = _detect_separator(lines, SEPARATORS + ":=")
        return list(_split_lines(lines, separator)), separator


def _split_lines(lines: list[str], separator: str) -> Any:
    csv.field_size_limit(
        max(csv.field_size_limit(), BLOCK_SIZE)
    )  # The default is 131,072, and there is no local setting.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _generate_pieces(path: Path) -> Iterator[Piece]:
    with _open_text(path) as file:
        lines = list(islice(file, 5 * HEAD_ROWS))
        separator = _detect_separator(lines, SEPARATORS if ".csv" in path.name.lower() else SEPARATORS + " ")
        reader = _split_lines(lines, separator)
        head = [(cells, reader.line_num) for cells in islice(reader, HEAD_ROWS)]
        rows = [cells for cells, _ in head]
        header = find_header(rows, path.name)
        layout = Layout(path.name, separator, header, infer_notation(rows[header.end :], separator, path.name))
        line = head[header.end - 1][1]
        text, blocks = "".join(lines[line:]) + file.read(BLOCK_SIZE), iter(partial(file.read, BLOCK_SIZE), "")
        for following in chain(blocks, [""]):
            opening = _find_unclosed_quote(text, separator, len(text))
            end = _find_last_row_end(text, separator, opening) if following else len(text)
            if opening < len(text) and not (following and end):
                number = line + _count_lines(text[:opening]) + 1
                raise InputError(f"Line {number:,} of {path.name} opens a quotation mark and never closes it.")
            if text[:end].strip():
                yield partial(_read_block, text[:end].encode(), line, layout, is_last=not following)
            line, text = line + _count_lines(text[:end]), text[end:] + following


def _open_text(path: Path) -> io.TextIOWrapper:
    opener = import_module(COMPRESSION_MODULES.get(path.suffix.lower(), "io")).open
    with opener(path, "rb") as file:
        # The first non-ASCII character may come late, and the block may end inside it.
        blocks = iter(partial(file.read, 1 << 20), b"")
        first = next(blocks, b"")
        sample = next((block for block in chain([first], blocks) if not block.isascii()), first) + file.read(1024)
    result = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)
    if result["encoding"] is None:
        raise InputError(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8, or give it the suffix of "
            "its format: .xlsx, .parquet, .dta, .sav or .gz."
        )
    return opener(path, "rt", encoding=result["encoding"], newline="")


def _detect_separator(lines: list[str], candidates: str) -> str:
    text = "".join(lines[:SNIFFED_LINES]).replace("\0", "")  # CleverCSV's parser stops at a NUL.
    # CleverCSV takes quadratic time in the length of a cell.
    sample = _CELL.sub(lambda match: match[0] if len(match[0]) <= MAX_SNIFFED_CELL_LENGTH else "x", text)
    dialect = clevercsv.Detector().detect(sample, delimiters=list(candidates))
    return (dialect and dialect.delimiter) or ","  # A table of one column has none.


def _find_unclosed_quote(text: str, separator: str, end: int) -> int:
    """Return the start of the quoted cell that is unclosed at `end`, or else `end`. A quote inside a cell is text."""
    if '"' not in text:
        return end
    others = rf"[^{re.escape(separator)}\r\n]"
    # Only the text after it shows that a later cell's opening quote does not close an earlier cell.
    whole_cell, within_a_line = rf'"[^"]*+(?:""[^"]*+)*+"(?= *(?!{others}))', r'"(?:[^"\r\n]|"")*+"'
    closed = re.compile(rf'[^"]*+(?:(?:(?<={others})"|{whole_cell}|{within_a_line})[^"]*+)*+').match(text, 0, end)
    assert closed is not None
    return closed.end()


def _find_last_row_end(text: str, separator: str, end: int) -> int:
    """Return the end of the last complete row before `end`."""
    while (cut := text.rfind("\n", 0, end) + 1 or text.rfind("\r", 0, end) + 1) and '"' in text[cut:end]:
        if (end := _find_unclosed_quote(text, separator, cut)) == cut:
            break
    return cut


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _read_block(data: bytes, lines_before: int, layout: Layout, is_last: bool) -> Chunk:
    invalid_rows, names = [], layout.header.names

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f'{layout.separator} \t"`\x1a') or row.text.startswith("#"):
            return "skip"
        invalid_rows.append(row)
        return "error"

    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise
        row, text = invalid_rows[0], data.decode()
        result = re.search(rf"(?<![^\r\n]){re.escape(row.text)}(?![^\r\n])", text)
        raise InputError(
            f"Line {lines_before + _count_lines(text[: result.start() if result else 0]) + 1:,} of {layout.file_name} "
            f"has {row.actual_columns} {'cell' if row.actual_columns == 1 else 'cells'}, but the table has "
            f"{row.expected_columns}: {row.text[:80]!r}. Correct or remove it."
        ) from error
    cells = _drop_blank_rows(cells)
    if is_last:
        reject_total_row(cells, layout.file_name)
    return Chunk(cells, partial(parse_cells, notation=layout.notation), {"descriptions": layout.header.descriptions})


def _drop_blank_rows(cells: pa.Table) -> pa.Table:
    blanks = []
    for column in cells.columns:
        blanks.append(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blanks[-1]).as_py():
            return cells
    return cells.filter(pc.invert(reduce(pc.and_, blanks)))


@hookimpl
def htefs_reader() -> type[DelimitedReader]:
    return DelimitedReader
