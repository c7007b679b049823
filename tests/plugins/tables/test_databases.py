import sqlite3
import sys
import traceback
import zipfile
from contextlib import closing

import duckdb
import pandas as pd
import psycopg
import pytest

from htefs_core import InputError, read_table
from htefs_plugins.tables.readers import database
from tests.plugins.tables.postgresql import PASSWORD, postgresql_url  # noqa: F401
from tests.plugins.tables.support import run_cli

STATEMENTS = [
    "DROP TABLE IF EXISTS patients",
    'CREATE TABLE patients (id BIGINT, "cost €" NUMERIC(8, 2), note TEXT, seen DATE)',
    "INSERT INTO patients VALUES (1, NULL, '5% :off', '2024-03-04'), (NULL, 2.10, 'it''s', NULL),"
    " (4611686018427387905, 3, NULL, '2024-03-05')",
]


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql_url")
        connection = psycopg.connect(url)
    else:
        url = f"{request.param}:///{tmp_path}/a.db"
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(tmp_path / "a.db")
    with closing(connection):
        for statement in STATEMENTS:
            connection.execute(statement)
        connection.commit()
    return url


def test_reads_query_result(database_url, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 1)
    table = read_table(database_url, query="SELECT * FROM patients WHERE note LIKE '%:off' OR 1 = 1")
    assert table.id.dropna().tolist() == [1, 2**62 + 1]
    assert table["cost €"].fillna(-1).tolist() == [-1, 2.1, 3]
    assert table.note.fillna("").tolist() == ["5% :off", "it's", ""]
    assert pd.to_datetime(table.seen).dt.day.fillna(0).tolist() == [4, 0, 5]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM absent", "Cannot read .*absent"),
        ("SELECT * FROM patients WHERE 1 = 0", "no rows"),
        ("SELECT id, id FROM patients", "2 columns are called 'id'"),
        ("DELETE FROM patients", "read-?only|must be a SELECT"),
    ],
)
def test_rejects_query_and_leaves_database_unchanged(database_url, query, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        read_table(database_url, query=query)
    assert len(read_table(database_url, query="SELECT * FROM patients")) == 3


@pytest.mark.parametrize(("library", "suffix"), [(sqlite3, "sqlite"), (sqlite3, "db"), (duckdb, "duckdb")])
def test_file_needs_query_only_with_several_tables(tmp_path, library, suffix):
    path = tmp_path / f"a #1.{suffix}"
    with closing(library.connect(path)) as connection:
        connection.execute('CREATE TABLE "my ""trial""" AS SELECT 1 AS x')
    assert read_table(path).to_dict("list") == {"x": [1]}
    with closing(library.connect(path)) as connection:
        connection.execute("CREATE TABLE sites AS SELECT 2 AS y")
    with pytest.raises(InputError, match=r"has 2 tables: .*'sites'.* --query"):
        read_table(path)
    assert read_table(path, query="SELECT y FROM sites").to_dict("list") == {"y": [2]}


def test_sqlite_column_may_mix_numbers_and_text(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE t AS SELECT 1.5 AS x UNION ALL SELECT 'NA'")
    assert read_table(tmp_path / "a.db").x.tolist() == ["1.5", "NA"]


def test_nonexistent_file_is_not_created(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(f"sqlite:///{tmp_path}/a.db", query="SELECT 1")
    assert not list(tmp_path.iterdir())


def test_missing_extra_is_named(postgresql_url, monkeypatch):  # noqa: F811
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(InputError, match=r"needs the package sqlalchemy.*\[sql\]"):
        read_table(postgresql_url, query="SELECT 1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("analyst", "nobody", "password authentication failed"),
        (PASSWORD, f"x@{PASSWORD}", "percent-encoded"),
        (PASSWORD, f"x@y/{PASSWORD}", "percent-encoded"),
        ("@127.0.0.1", "", "must have the form"),
        ("postgresql", "unknown", "Cannot read the unknown database"),
        ("postgresql", "https", "Expected a file"),
        ("postgresql", "jdbc:postgresql", "must have the form"),
        ("/postgres", f"/postgres?sslmode={PASSWORD}", "invalid sslmode"),
    ],
)
def test_error_never_shows_password(postgresql_url, old, new, message):  # noqa: F811
    with pytest.raises(InputError, match=message) as error:
        read_table(postgresql_url.replace(old, new), query="SELECT 1")
    assert PASSWORD not in "".join(traceback.format_exception(error.value))


def test_fit_command_pairs_rows_and_stores_no_password(postgresql_url, tmp_path):  # noqa: F811
    """The query returns another order on each run."""
    rows = "SELECT i AS id, i % 2 AS t, i % 7 AS x FROM generate_series(1, 400) AS i"
    query = f"SELECT *, t * x + sin(id) / 10 AS y FROM ({rows}) AS r ORDER BY random()"
    arguments = "-t", "t", "-y", "y", "--query", query
    runs = [run_cli("fit", postgresql_url, *arguments, "--out", tmp_path / "out")]
    effects = pd.read_csv(tmp_path / "out" / "effects.csv")
    assert sorted(effects.id) == list(range(1, 401))
    assert effects.effect.tolist() == pytest.approx(effects.x.tolist(), abs=0.1)
    runs.append(run_cli("fit", postgresql_url, *arguments, "--predict", postgresql_url))
    runs.append(run_cli("predict", tmp_path / "out" / "model.htefs", postgresql_url, "--out", tmp_path / "a.csv"))
    assert [run.exit_code for run in runs] == [0, 2, 2]
    with zipfile.ZipFile(tmp_path / "out" / "model.htefs") as archive:
        contents = [*map(archive.read, archive.namelist())]
    contents += [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert PASSWORD not in str(contents) + "".join(run.output for run in runs)
