"""`htefs plan`: fit, and write only the plan."""

from pathlib import Path
from typing import Any

import click

from htefs_core import hookimpl

from . import fit
from .progress import progress

OUTPUT_FLAGS = ("predict", "out", "parquet", "as_json", "verbose", "ask")


@click.command("plan", params=[option for option in fit.command.params if option.name not in OUTPUT_FLAGS])
@click.option("--ask", is_flag=True, help="First ask me about the columns whose timing is in doubt.")
@click.option(
    "--out",
    "plan_path",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    default="plan.toml",
    show_default=True,
    help="Where to write the plan.",
)
@click.pass_context
def command(context: click.Context, /, plan_path: Path, **flags: Any) -> None:
    """Write a fit's options and each column's timing to a file.

    Correct the file, and pass it to `htefs fit DATA --plan FILE`. The other flags are those of `htefs fit`.
    """
    job, result = fit.run_fit(context)
    with progress():
        from htefs_plugins.plans.writing import write_plan

        write_plan(plan_path, job.format_plan(result))
    fit.print_text(
        f"Wrote {plan_path}. Correct its doubtful columns, which come first, and pass it to `htefs fit --plan`."
    )


@hookimpl
def htefs_command() -> click.Command:
    return command
