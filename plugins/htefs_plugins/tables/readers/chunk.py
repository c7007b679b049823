"""Consecutive rows of a table: their cells as stored, and their parsed values."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import Factory, evolve, field, frozen

from htefs_core.errors import InputError

from ..frames import SharedDict, normalize_label

MAX_EXACT_INTEGER = 2**53
"""From this magnitude on, a float cannot represent every integer."""


def convert_to_series(column: pa.ChunkedArray) -> pd.Series:
    if _is_binary(column.type):
        column = _convert_to_text(column)
    if pa.types.is_decimal(column.type) and (column.type.scale or not _has_large_integers(column)):
        column = column.cast(pa.string()).cast(pa.float64())  # The direct cast is not correctly rounded.
    if pa.types.is_integer(column.type) and column.null_count and _has_large_integers(column):
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    return column.to_pandas(date_as_object=False)


def concatenate_arrays(arrays: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Concatenate in the arrays' common type, or as text if they have none."""
    schemas = [pa.schema({"": data_type}) for data_type in {pa.null(), *(array.type for array in arrays)}]
    try:
        common_type = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return pa.chunked_array([array.cast(common_type) for array in arrays], common_type)
    except pa.ArrowTypeError, pa.ArrowInvalid:
        return pa.chunked_array([array.cast(pa.string()) for array in arrays])


@frozen(eq=False)
class Chunk:
    cells: pa.Table
    """Exactly as in the file. Those of a text file or a workbook are all text."""
    read_column: Callable[[pa.ChunkedArray], pd.Series] = convert_to_series
    attrs: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    """The columns' `descriptions` and `value_labels`, and `notes` on how the file was read."""
    values: pa.Table = field(default=Factory(lambda self: self.cells, takes_self=True))
    """The cells, with nulls for the codes that the file declares missing."""
    total_row_count: int | None = None
    """Of the whole table, if the format stores it."""

    @classmethod
    def from_table(cls, table: Chunk | pd.DataFrame | pa.Table) -> Chunk:
        """Convert what a reader returned."""
        if isinstance(table, Chunk):
            return table
        if isinstance(table, pd.DataFrame):
            return cls(pa.Table.from_pandas(table, preserve_index=False), attrs=table.attrs)
        for name, count in Counter(table.column_names).items():
            if count > 1:
                raise InputError(f"{count} columns are called {name!r}. Give each column its own name.")
        return cls(table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's interchange protocol, by which a Chunk counts as a table."""
        return self.values.__arrow_c_stream__(requested_schema)

    @property
    def is_text(self) -> bool:
        """True if the format is untyped, so that `read_column` parses the cells."""
        return self.read_column is not convert_to_series

    def parse_columns(
        self, columns: Iterable[Hashable] | None = None, as_text: Collection[Hashable] = ()
    ) -> pd.DataFrame:
        """Parse the columns whose names match `columns` (by default all), except those in `as_text`."""
        selected = set(map(normalize_label, self.cells.column_names if columns is None else columns))
        unparsed = set(map(normalize_label, as_text))
        values = {
            name: convert_to_series(column) if normalize_label(name) in unparsed else self.read_column(column)
            for name, column in zip(self.values.column_names, self.values.columns, strict=True)
            if normalize_label(name) in selected
        }
        return attach_attrs(pd.DataFrame(values, pd.RangeIndex(len(self.cells)), copy=False), self.attrs)

    def split(self, max_cells: int) -> Iterator[Chunk]:
        """Yield the same rows in smaller chunks, without copying."""
        size = max(max_cells // max(self.cells.num_columns, 1), 1)
        for start in range(0, max(len(self.cells), 1), size):
            yield evolve(self, cells=self.cells.slice(start, size), values=self.values.slice(start, size))

    def format_cells(self) -> pa.Table:
        """Return the cells in types that CSV can hold: bytes, lists, categories and durations become text."""
        columns = [column if _is_printable(column.type) else _convert_to_text(column) for column in self.cells.columns]
        return pa.table(columns, self.cells.column_names)


type Piece = Callable[[], Chunk]
"""Reads one chunk. It can be pickled and called in another process."""


def attach_attrs(table: pd.DataFrame, attrs: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    table.attrs = {key: SharedDict(by_column) for key, by_column in attrs.items() if by_column}
    return table


def _has_large_integers(column: pa.ChunkedArray) -> bool:
    return any(abs(bound or 0) >= MAX_EXACT_INTEGER for bound in pc.min_max(column).as_py().values())


def _is_binary(data_type: pa.DataType) -> bool:
    return (
        pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type) or pa.types.is_fixed_size_binary(data_type)
    )


def _is_printable(data_type: pa.DataType) -> bool:
    if pa.types.is_primitive(data_type):
        return not pa.types.is_duration(data_type)
    return pa.types.is_string(data_type) or pa.types.is_large_string(data_type) or pa.types.is_decimal(data_type)


def _convert_to_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type) and _is_printable(column.type.value_type):
        return column.cast(column.type.value_type).cast(pa.string())
    if isinstance(column.type, pa.ExtensionType):  # Only pandas knows what its periods and intervals mean.
        return pa.chunked_array([pa.array(column.to_pandas().astype("str"))]).cast(pa.string())
    return pa.chunked_array([[_format_cell(cell) for cell in column.to_pylist()]], pa.string())


def _format_cell(cell: object) -> str | None:
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else f"0x{cell.hex()}"
