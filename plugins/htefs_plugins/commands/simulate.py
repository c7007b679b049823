"""`htefs simulate`: write one draw of a dataset to a file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from htefs_core import hookimpl
from htefs_core.plugin_api.specs import parse_value, split_spec

from .fit import print_text

_OPTION = re.compile(r"(?:--([\w-]+)|([\w-]+)(?==))(?:=(.*))?", re.DOTALL)


@click.command(
    "simulate",
    short_help="Write a dataset to a file, with the truth beside it.",
    context_settings={"ignore_unknown_options": True},
)
@click.argument("dataset")
@click.argument("parameters", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The table: .csv, .tsv, either with .gz, or .parquet.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The same seed gives the same table."
)
def command(dataset: str, parameters: Sequence[str], out: Path, seed: int) -> None:
    """Write one draw of DATASET to a file, and its true effects, graph and post-treatment columns to NAME.truth.json.

    PARAMETERS are the dataset's own, which `htefs plugins DATASET` lists:

    \b
        htefs simulate scm --variables 20 --confounded true --out table.csv
    """
    from htefs_plugins.benchmarks.export import export_sample

    name, given = split_spec(dataset)
    sample, truth = export_sample({"name": name, **given, **_read_parameters(parameters)}, seed, out)
    rows, columns = sample.features.shape
    print_text(
        f"Wrote {out}: {rows:,} rows, the treatment {sample.treatment.name!r}, the outcome {sample.outcome.name!r} "
        f"and {columns:,} other columns. The truth is in {truth}"
    )


def _read_parameters(arguments: Sequence[str]) -> dict[str, Any]:
    """Read `--key value`, `--key=value` and `key=value`. A `--key` alone is true."""
    parameters: dict[str, Any] = {}
    pending_key = None
    for argument in arguments:
        if pending_key and not argument.startswith("--"):
            parameters[pending_key], pending_key = parse_value(argument), None
            continue
        match = _OPTION.fullmatch(argument)
        if not match:
            raise click.UsageError(f"Cannot read {argument!r}. Give a parameter as --name value.")
        key, value = (match[1] or match[2]).replace("-", "_"), match[3]
        if key in parameters:
            raise click.UsageError(f'--{key} is given twice. Give several values as a list: \'["a", "b"]\'.')
        parameters[key] = True if value is None else parse_value(value)
        pending_key = key if value is None else None
    return parameters


@hookimpl
def htefs_command() -> click.Command:
    return command
