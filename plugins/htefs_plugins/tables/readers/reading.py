"""Finds the reader plugin for a file or a database URL, and reads its table whole or in chunks."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from attrs import define, field

from htefs_core.errors import HtefsError, InputError
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_core.plugin_api.reader import Reader
from htefs_core.plugin_api.registry import find_entry, list_named_entries
from htefs_core.plugin_api.validation import wrap_plugin

from ..limits import check_file_size, check_shape
from .chunk import Chunk, Piece, attach_attrs, concatenate_arrays
from .totals import reject_sum_row

COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
MIN_ROWS_TO_RELEASE_MEMORY = 100_000
_FILE_SCHEMES = ("http", "https", "ftp", "s3", "gs", "file")
# `Path` collapses the second slash. A single letter is a Windows drive.
_URL_SCHEME = re.compile(r"\s*(?:jdbc:)?([a-z][\w+.-]+):[/\\]", re.IGNORECASE)


def read_table(
    path: str | Path, sheet: str | None = None, unlabelled: Collection[str] = (), *, query: str | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file, or the result of a database query.

    The file's column descriptions are in `table.attrs["descriptions"]`, where a fit finds them.

    Args:
        path: A file, a partitioned Parquet directory, or an SQLAlchemy URL. A file's suffix selects the reader, and
            an unknown suffix means text, which may be compressed.
        sheet: The sheet of a workbook that has several.
        unlabelled: Columns with more than two labelled values that are to be read as their numbers.
        query: The SELECT statement to run, for a URL or an SQLite or DuckDB file.
    """
    return open_source(path, sheet, unlabelled, query=query).read_table()


def read_pieces(
    path: str | Path, sheet: str | None = None, unlabelled: Collection[str] = (), whole_groups: bool = False
) -> Iterator[Piece]:
    """Yield functions that read the rows in order. Text and Parquet are streamed, and have no size limit."""
    return open_source(path, sheet, unlabelled, whole_groups=whole_groups).read_pieces()


@define(eq=False)
class Source:
    """A table that can be read repeatedly, with the same rows in the same order."""

    location: Any = field(repr=False)
    """A Path, or a URL, which may hold a password."""
    name: str
    """For messages. It holds no password."""
    reader: Reader
    file_size: int
    """In bytes; 0 if a query selects the rows."""
    _retained: Chunk | None = field(default=None, init=False, repr=False)

    @property
    def path(self) -> Path | None:
        return self.location if isinstance(self.location, Path) else None

    def read_pieces(self) -> Iterator[Piece]:
        is_empty = True
        with translate_errors(self.name):
            for part in self._read_parts():
                is_empty = False
                yield partial(_read_part, part, self.name)
        if is_empty:
            raise InputError(f"{self.name} has no rows of data.")

    def read_table(self) -> pd.DataFrame:
        check_file_size(self.file_size, self.name)
        arrays: dict[str, list[pa.Array]] = {}
        row_count = byte_count = 0
        for piece in self.read_pieces():
            chunk = piece()
            row_count, byte_count = row_count + len(chunk.cells), byte_count + chunk.cells.nbytes
            subject = self.name if chunk.total_row_count else f"The start of {self.name}"
            check_shape(chunk.total_row_count or row_count, chunk.cells.num_columns, subject)
            check_file_size(byte_count, self.name)
            for name, column in zip(chunk.values.column_names, chunk.values.columns, strict=True):
                arrays.setdefault(name, []).extend(column.chunks)
        if not row_count:
            raise InputError(f"{self.name} has no rows of data.")
        columns = {}
        with translate_errors(self.name):
            for name in list(arrays):  # One at a time, so that the file is never in memory twice.
                column = chunk.read_column(concatenate_arrays(arrays.pop(name)))
                if not (name.startswith("Unnamed: ") and column.isna().all()):
                    columns[name] = column
                if row_count > MIN_ROWS_TO_RELEASE_MEMORY:
                    pa.default_memory_pool().release_unused()
        table = pd.DataFrame(columns, copy=False)
        if chunk.is_text:
            reject_sum_row(table, self.name)
        return attach_attrs(table, chunk.attrs)

    def _read_parts(self) -> Iterable[Any]:
        """A whole table is retained, because a query may return other rows, or another order, when it runs again."""
        if self._retained is None:
            parts = self.reader.read(self.location)
            if not isinstance(parts, pd.DataFrame | pa.Table):
                return parts
            self._retained = Chunk.from_table(parts)
        return [self._retained]


def open_source(
    location: str | Path,
    sheet: str | None = None,
    unlabelled: Collection[str] = (),
    *,
    query: str | None = None,
    whole_groups: bool = True,
) -> Source:
    """Build the reader for `location`. Nothing is read yet."""
    url = _URL_SCHEME.match(location) if isinstance(location, str) else None
    if url and url[1].lower() not in _FILE_SCHEMES:
        name, reader_name = f"the {url[1]} database", "database"
    else:
        location = require_existing_path(location)
        name, reader_name = location.name, _select_reader_name(location)
    entry = find_entry("reader", reader_name)
    accepted = get_signature(entry.factory()).parameters
    if sheet is not None and "sheet" not in accepted:
        raise InputError(f"A sheet was given ({sheet!r}), but {name} is not a workbook.")
    if query is not None and "query" not in accepted:
        raise InputError(f"A query was given, but {name} is not a database.")
    options = {"sheet": sheet, "unlabelled": unlabelled, "query": query, "whole_groups": whole_groups}
    reader = entry.build({key: value for key, value in options.items() if key in accepted and value is not None})
    file_size = location.stat().st_size if isinstance(location, Path) and query is None else 0
    return Source(location, name, wrap_plugin(entry, reader), file_size)


def require_existing_path(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        if url := _URL_SCHEME.search(str(path)):  # The message omits the URL, which may hold a password.
            raise InputError(
                f"Expected a file, but got a URL ({url[1]}). Save the table as a file. A database URL can be given to "
                "`htefs fit` and, as a str, to read_table."
            )
        raise InputError(f"There is no file {path}.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save the table as a file.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    return path


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Convert a library's exception for a corrupt file to InputError."""
    try:
        yield
    except HtefsError, MemoryError:
        raise
    except ImportError as error:
        raise InputError(f"Reading {name} needs a package that is missing or broken: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} mixes encodings, or has an unsupported one. Save it as UTF-8.") from error
    except Exception as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def _select_reader_name(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    suffix = Path(path.stem).suffix if path.suffix.lower() in COMPRESSION_MODULES else path.suffix
    return suffix[1:] if suffix and list_named_entries("reader", suffix[1:], with_blocked=True) else "csv"


def _read_part(part: Any, name: str) -> Chunk:
    with translate_errors(name):
        return Chunk.from_table(part() if callable(part) else part)
