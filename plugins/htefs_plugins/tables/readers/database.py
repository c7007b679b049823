"""Reads the result of a query: from a server through SQLAlchemy, or from an SQLite or DuckDB file."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from attrs import frozen

from htefs_core import InputError, hookimpl

from ..limits import check_shape
from .chunk import concatenate_arrays
from .reading import require_existing_path

BATCH_ROWS = 50_000
QUERY_HELP = 'Give a query, as in --query "SELECT * FROM trial" or query=.'
_FILE_URL = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+).*", re.IGNORECASE)
_SECRET_KEY = re.compile(r"pass|pwd|token|secret|key|odbc_connect", re.IGNORECASE)


@frozen
class DatabaseReader:
    """Runs a query on a database server, or on an SQLite or DuckDB file. It commits nothing.

    Args:
        query: A SELECT statement. A file that has only one table needs none.
    """

    query: str | None = None

    def read(self, path: Path | str) -> pa.Table:
        try:
            if isinstance(path, Path):
                return self._read_file(path)
            match = _FILE_URL.fullmatch(path)
            return self._read_file(require_existing_path(unquote(match[1]))) if match else self._read_server(path)
        except ModuleNotFoundError as error:
            raise InputError(
                f"Reading this database needs the package {error.name}. The extra `sql` covers PostgreSQL and DuckDB: "
                'in the source directory of htefs, run pip install ".[sql]".'
            ) from None

    def _read_file(self, path: Path) -> pa.Table:
        with path.open("rb") as file:
            is_sqlite = file.read(15) == b"SQLite format 3"
        if is_sqlite:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
                return self._query_file(partial(_fetch_table, connection), path.name)
        import duckdb

        with duckdb.connect(path, read_only=True) as database:
            return self._query_file(lambda query: database.sql(query).to_arrow_table(), path.name)

    def _query_file(self, run_query: Callable[[str], pa.Table], file_name: str) -> pa.Table:
        if self.query:
            return run_query(self.query)
        catalog = run_query("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")  # DuckDB has it too.
        names = [name for name in catalog["name"].to_pylist() if not name.startswith("sqlite_")]
        if len(names) != 1:
            raise InputError(f"{file_name} has {len(names)} tables: {', '.join(map(repr, names))}. {QUERY_HELP}")
        quoted_name = names[0].replace('"', '""')
        return run_query(f'SELECT * FROM "{quoted_name}"')

    def _read_server(self, text: str) -> pa.Table:
        import sqlalchemy

        if not self.query:
            raise InputError(f"A database URL needs a query. {QUERY_HELP}")
        url = _parse_url(text)
        try:
            with closing(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).raw_connection()) as connection:
                return _fetch_table(connection, self.query)
        except InputError, ModuleNotFoundError, MemoryError:
            raise
        except Exception as error:
            message = str(error).strip()
        # A driver may quote the connection string. Raising outside the handler also keeps it out of the traceback.
        options = url.normalized_query
        secrets = [url.password, *(value for key in options if _SECRET_KEY.search(key) for value in options[key])]
        for secret in filter(None, secrets):
            message = message.replace(secret, "***")
        raise InputError(f"Cannot read the {url.get_backend_name()} database: {message}")


def _parse_url(text: str) -> Any:
    """In a malformed URL, part of the password can become the host or the port, which error messages would quote."""
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(re.sub(r"^postgres://", "postgresql://", text))
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = None
    if url is None or any("@" in part for part in (url.host or "", url.database or "", *url.query)):
        raise InputError(
            "The database URL must have the form dialect://user:password@host:port/database, with special characters "
            "percent-encoded (@ as %40)."
        )
    return url


def _fetch_table(connection: Any, query: str) -> pa.Table:
    """Run `query` on a DB-API connection. Batches bound the number of Python objects."""
    cursor = connection.cursor()
    cursor.execute(query)
    if cursor.description is None:
        raise InputError("The query returned no table. It must be a SELECT statement.")
    names, batches, row_count = [column[0] for column in cursor.description], [], 0
    while rows := cursor.fetchmany(BATCH_ROWS):
        row_count += len(rows)
        check_shape(row_count, len(names), "The start of the query's result")
        batches.append([_convert_to_array(values) for values in zip(*rows, strict=True)])
    return pa.table([concatenate_arrays([batch[index] for batch in batches]) for index in range(len(names))], names)


def _convert_to_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:  # An SQLite column can mix numbers and text.
        return pa.array([None if value is None else str(value) for value in values], pa.string())


@hookimpl
def htefs_reader() -> type[DatabaseReader]:
    return DatabaseReader
