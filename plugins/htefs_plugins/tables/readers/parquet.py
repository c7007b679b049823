"""Reads a Parquet file, or a directory of them with Hive partitions such as site=north."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from attrs import frozen
from pyarrow.parquet import ParquetFile

from htefs_core import InputError, hookimpl

from .chunk import Chunk, Piece

PIECE_CELLS = 2_000_000
MAX_GROUP_CELLS = 10 * PIECE_CELLS
"""A larger row group is always streamed."""
# Spark's INT96 timestamps, such as 9999-12-31, overflow in nanoseconds.
_READ_OPTIONS = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False, "buffer_size": 1 << 20}
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_INTEGER_PARTITION = re.compile(r"0|-?[1-9]\d{0,14}|__HIVE_DEFAULT_PARTITION__")


@frozen
class ParquetReader:
    """Reads a Parquet file, or a partitioned directory of them.

    Args:
        whole_groups: Defer the reading of each row group, so that another process can do it. It needs more memory.
    """

    whole_groups: bool = True

    def read(self, path: Path) -> Iterator[Piece]:
        fragments, schema = _discover_fragments(path.absolute())
        piece_rows = max(1, PIECE_CELLS // len(schema))
        total_row_count = sum(fragment.metadata.num_rows for fragment in fragments)
        for fragment in fragments:
            keys = ds.get_partition_keys(fragment.partition_expression)
            file, start = _File(fragment.path, schema, keys, _get_range_indexes(fragment), total_row_count), 0
            for group_ids, row_count in _batch_row_groups(fragment, piece_rows):
                if self.whole_groups and row_count * len(schema) <= MAX_GROUP_CELLS:
                    yield partial(file.read_row_groups, group_ids, start)
                    start += row_count
                    continue
                # The dataset scanner would decode a whole row group ahead of its consumer.
                with ParquetFile(file.path, **_READ_OPTIONS) as reader:
                    for batch in reader.iter_batches(piece_rows, group_ids):
                        yield partial(file.build_chunk, pa.table(batch), start)
                        start += len(batch)


@frozen
class _File:
    """One file of a dataset, with the columns that it does not store."""

    path: str
    schema: pa.Schema
    partition_keys: Mapping[str, Any]
    range_indexes: Mapping[str, range]
    total_row_count: int

    def read_row_groups(self, group_ids: list[int], start: int) -> Chunk:
        with ParquetFile(self.path, **_READ_OPTIONS) as reader:
            return self.build_chunk(reader.read_row_groups(group_ids), start)

    def build_chunk(self, stored: pa.Table, start: int) -> Chunk:
        """`start` is the position of the first row of `stored` in the file."""

        stored_names = set(stored.column_names)

        def build_column(name: str) -> pa.Array:
            if name in stored_names:
                return stored[name]
            if name in self.range_indexes:
                return pa.array(self.range_indexes[name][start : start + len(stored)])
            return pa.repeat(self.partition_keys.get(name), len(stored))

        columns = [build_column(field.name).cast(field.type) for field in self.schema]
        return Chunk(pa.table(columns, schema=self.schema), total_row_count=self.total_row_count)


def _list_files(path: Path) -> list[str]:
    """Hive and Athena write parts without a suffix, and a directory may hold other files, such as a README."""
    if not path.is_dir():
        return [str(path)]
    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, whose files include deleted rows. Export it as plain Parquet.")
    files = list(filter(_is_parquet_file, ds.dataset(path, pa.schema([]), _FORMAT).files))
    if not files:
        raise InputError(f"{path} is a directory with no Parquet files in it. Name a file.")
    return files


def _is_parquet_file(name: str) -> bool:
    with Path(name).open("rb") as file:
        return name.lower().endswith((".parquet", ".pq")) or file.read(4) == b"PAR1"


def _discover_fragments(path: Path) -> tuple[list[ds.ParquetFileFragment], pa.Schema]:
    files = _list_files(path)
    # pyarrow's own inference would read the partition site=01 as the integer 1.
    keys = [part.split("=", 1) for file in files for part in Path(file).relative_to(path).parts[:-1] if "=" in part]
    text_keys = {name for name, value in keys if not _INTEGER_PARTITION.fullmatch(value)}
    stored = _unify_schemas(list(ds.dataset(files, pa.schema([]), _FORMAT).get_fragments()))
    partitions = {
        name: pa.string() if name in text_keys else pa.int64() for name, _ in keys if name not in stored.names
    }
    schema, partitioning = pa.schema([*stored, *partitions.items()]), ds.HivePartitioning(pa.schema(partitions))
    dataset = ds.dataset(files, schema, _FORMAT, partitioning=partitioning, partition_base_dir=str(path))
    return list(dataset.get_fragments()), schema


def _unify_schemas(fragments: Sequence[ds.ParquetFileFragment]) -> pa.Schema:
    """pyarrow would take the first file's schema, and silently drop or null-fill the columns that differ."""
    schemas = [
        dict.fromkeys(_get_range_indexes(fragment), pa.int64())
        | {field.name: field.type for field in fragment.physical_schema if not _UNNAMED_INDEX.fullmatch(field.name)}
        for fragment in fragments
    ]
    for fragment, schema in zip(fragments, schemas, strict=True):
        if names := schema.keys() ^ schemas[0].keys():
            raise InputError(
                f"{fragments[0].path} and {fragment.path} are not parts of one table: only one has the column "
                f"{min(names)!r}."
            )
    for name in schemas[0]:
        if not all(pa.types.is_dictionary(schema[name]) for schema in schemas):
            for schema in schemas:
                schema[name] = schema[name].value_type if pa.types.is_dictionary(schema[name]) else schema[name]
    return pa.unify_schemas([pa.schema(schema) for schema in schemas], promote_options="permissive")


def _get_range_indexes(fragment: ds.ParquetFileFragment) -> dict[str, range]:
    """pandas stores a named RangeIndex as metadata. Each partition repeats the whole table's, which is of no use."""
    schema = fragment.physical_schema
    indexes = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names
    }
    return {name: index for name, index in indexes.items() if len(index) == fragment.metadata.num_rows}


def _batch_row_groups(fragment: ds.ParquetFileFragment, min_row_count: int) -> Iterator[tuple[list[int], int]]:
    group_ids, row_count = [], 0
    for group in fragment.row_groups:
        group_ids.append(group.id)
        row_count += group.num_rows
        if row_count >= min_row_count:
            yield group_ids, row_count
            group_ids, row_count = [], 0
    if row_count:
        yield group_ids, row_count


@hookimpl
def htefs_reader() -> type[ParquetReader]:
    return ParquetReader
