"""`htefs evaluate`: whether a saved model holds up on a new experiment."""

from pathlib import Path
from typing import Any

import click

from htefs_core import hookimpl

from .fit import DIRECTORY, FILE, add_columns_option, add_vector_option, print_text
from .predict import read_model
from .progress import progress


@click.command("evaluate")
@click.argument("model", type=FILE)
@click.argument("data")
@click.option("--out", metavar="DIR", type=DIRECTORY, help="Write evaluation.csv, calibration.png and qini.png here.")
@add_vector_option("--treatment", "-t", help="Who was treated.")
@add_vector_option("--outcome", "-y", help="What the treatment may change.")
@add_vector_option("--weights", help="Sampling weights.")
@add_vector_option("--groups", help="Rows that belong together, such as one person's.")
@add_vector_option("--counts", help="How many rows of the long table each row stands for.")
@add_vector_option("--assigned", help="Who was offered the treatment, where not all of them took it.")
@add_vector_option("--event", help="Whose time ended in the event, or the outcome's event label.")
@add_vector_option("--entry", help="For a time to an event, when each row came under observation.")
@add_vector_option("--propensity", help="Each row's known probability of the treated arm.")
@add_columns_option("--pre", help="Known to come before the treatment, and to be adjusted for where needed.")
@click.option("--randomized", is_flag=True, help="The treatment in DATA was assigned at random.")
@click.option("--horizon", type=float, help="For a time to an event, the time up to which it counts.")
@click.option("--sheet", metavar="NAME", help="The sheet of DATA, if it is a workbook with several.")
@click.option("--query", metavar="SQL", help="The SELECT to run, if DATA is a database URL or file.")
def command(
    model: Path,
    data: str,
    out: Path | None,
    pre: tuple[str, ...],
    randomized: bool,
    horizon: float | None,
    sheet: str | None,
    query: str | None,
    **arguments: Any,
) -> None:
    """Test a saved model on new rows that have a treatment and an outcome, with no refit.

    It gives the average effect, the calibration slope, RATE and the saved policy's gain, each with its interval.
    A flag that names a column defaults to the column that the fit used, and --horizon to the fit's.
    """
    with progress():
        from htefs_core.files import check_output_paths
        from htefs_plugins.evaluation import evaluate_model
        from htefs_plugins.evaluation.output import FILES, format_evaluation, write_evaluation
        from htefs_plugins.tables.readers.reading import open_source

        from .columns import split_names

        source = open_source(data, sheet, query=query)
        check_output_paths([out / name for name in FILES] if out else [], [model, source.path or model])
        saved, table = read_model(model), source.read_table()
        options = {"pre": split_names(pre, list(table.columns)), "randomized": randomized, "horizon": horizon}
        evaluation = evaluate_model(saved.scoring, saved.rule, saved.facts, table, arguments, **options)
        text = format_evaluation(evaluation)
        if out:
            write_evaluation(evaluation, out)
            text += f"\nWrote {', '.join(FILES)} in {out}"
    print_text(text)


@hookimpl
def htefs_command() -> click.Command:
    return command
