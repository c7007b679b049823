"""`htefs export`: a saved model as SQL."""

from pathlib import Path

import click

from htefs_core import hookimpl

from .fit import FILE
from .predict import read_model


@click.command("export")
@click.argument("model", type=FILE)
@click.option("--table", metavar="NAME", required=True, help="The table or view to score, as NAME or SCHEMA.NAME.")
@click.option("--dialect", metavar="NAME", required=True, help="sqlite, duckdb, postgres, or another that sqlglot has.")
@click.option("--out", metavar="FILE", type=FILE, help="Write the query here, not to the standard output.")
def command(model: Path, table: str, dialect: str, out: Path | None) -> None:
    """Write a saved model as one SELECT.

    The query returns the table's columns and each row's `effect`; with a saved policy, its `recommended` arm too.
    """
    from htefs_core.files import check_output_paths, replace_atomically
    from htefs_plugins.sql import build_query

    check_output_paths([out] if out else [], [model])
    saved = read_model(model)
    query = f"{build_query(saved.scoring, saved.rule, table, dialect)}\n".encode()
    if out is None:
        click.echo(query, nl=False)
        return
    with replace_atomically(out) as temporary_path:
        temporary_path.write_bytes(query)


@hookimpl
def htefs_command() -> click.Command:
    return command
