"""`htefs demo`: a real study, with its follow-up columns left in."""

from importlib.util import find_spec
from pathlib import Path

import click

from htefs_core import hookimpl
from htefs_core.errors import InputError

from . import fit
from .progress import progress

TREATMENT, OUTCOME = "qsmk", "wt82_71"
INTRODUCTION = (
    "What does quitting smoking (qsmk) do to weight gain in kg (wt82_71)? The NHEFS study examined smokers in 1971 and "
    "again in 1982. Its table has columns from both visits, and htefs is given only the codebook that the Stata file "
    "carries."
)


@click.command("demo")
@click.option("--out", metavar="DIR", type=fit.DIRECTORY, help=fit.OUT_HELP)
@click.option("--verbose", "-v", is_flag=True, help="Print every column and every check, in place of one screen.")
def command(out: Path | None, verbose: bool) -> None:
    """Ask what quitting smoking does to weight, in the NHEFS study."""
    with progress():
        arguments = [str(_find_nhefs_file()), "--treatment", TREATMENT, "--outcome", OUTCOME]
        arguments += [f"--out={out}"] * bool(out) + ["--verbose"] * verbose
        job = fit.create_job(fit.command.make_context("fit", arguments))
        text = job.write_outputs(job.fit(), preamble=INTRODUCTION)[0]
    fit.print_text(text)


def _find_nhefs_file() -> Path:
    """Locate the file without importing causaldata, which would import statsmodels."""
    package = find_spec("causaldata")
    if package is None or package.origin is None:
        raise InputError("The demo's data come from the package causaldata. Run: pip install causaldata")
    return Path(package.origin).parent / "nhefs" / "nhefs.dta"


@hookimpl
def htefs_command() -> click.Command:
    return command
