"""The command `htefs count-missing`."""

import click

from htefs_core import hookimpl


@click.command("count-missing")
@click.argument("data", type=click.Path())
def count_missing(data: str) -> None:
    """Count the missing values in each column of DATA."""
    from htefs_core import read_table  # `htefs --help` imports this module, so slow imports belong here

    for column, missing_count in read_table(data).isna().sum().items():
        click.echo(f"{column}\t{missing_count}")


@hookimpl
def htefs_command() -> click.Command:
    return count_missing
