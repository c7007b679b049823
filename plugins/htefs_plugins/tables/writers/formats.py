"""Writes tables as delimited text, which may be compressed, or as Parquet, a block of rows at a time."""

import codecs
import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from htefs_core.errors import InputError
from htefs_core.files import replace_atomically

PARQUET_SUFFIXES = (".parquet", ".pq")
DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][\d.,]+([eE][+-]?\d+)?%?\s*$"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def get_delimiter(path: Path) -> str:
    """The delimiter that the suffix of `path` calls for. Raise InputError for a format that is not written."""
    suffix = (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()
    if suffix not in DELIMITERS and not is_parquet(path):
        raise InputError(
            f"Cannot write {path.name}: the name must end in .csv (which Excel opens), .tsv or .parquet. "
            f"To compress CSV or TSV, add {', '.join(COMPRESSIONS)}."
        )
    return DELIMITERS.get(suffix, ",")


def encode_csv(block: pa.Table, with_header: bool, delimiter: str = ",") -> bytes:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    names = _escape_formulas(pa.array(block.column_names)).to_pylist()
    block = pa.table([_escape_formulas(column) for column in block.columns], names)
    try:
        return _encode_block(block, with_header, delimiter, "none")
    except pa.ArrowInvalid:  # a cell needs quotes, and Arrow quotes all text or none
        return _encode_block(block, with_header, delimiter, "needed")


def write_csv(blocks: Iterable[bytes], path: Path) -> None:
    """Compressed if the suffix of `path` says so."""
    is_ascii, compression = True, COMPRESSIONS.get(path.suffix.lower())
    with pa.output_stream(path, compression) as file:
        for block in blocks:
            is_ascii = is_ascii and block.isascii()
            file.write(block)
    if not is_ascii and not compression:
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as target, path.open("rb") as source:
            target.write(codecs.BOM_UTF8)  # Without it Excel reads the file as Windows-1252.
            shutil.copyfileobj(source, target)


def write_parquet(blocks: Iterable[pa.Table], path: Path) -> None:
    import pyarrow.parquet

    blocks = iter(blocks)
    first = next(blocks)
    # Dictionary encoding is the slowest step, and does not shrink floats.
    encoded_names = [column.name for column in first.schema if not pa.types.is_floating(column.type)]
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=encoded_names) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


def _encode_block(block: pa.Table, with_header: bool, delimiter: str, quoting: str) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=with_header, delimiter=delimiter, quoting_style=quoting)
    pyarrow.csv.write_csv(block, sink, options)
    return sink.getvalue().to_pybytes()


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    candidates = pc.filter(column, pc.match_substring_regex(column, _FORMULA))
    if pc.all(pc.match_substring_regex(candidates, _SIGNED_NUMBER), min_count=0).as_py():
        return column
    is_formula = pc.and_not(*(pc.match_substring_regex(column, pattern) for pattern in (_FORMULA, _SIGNED_NUMBER)))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
