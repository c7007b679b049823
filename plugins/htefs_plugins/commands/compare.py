"""`htefs compare`: run a study from its config."""

from itertools import islice
from pathlib import Path

import click

from htefs_core import hookimpl
from htefs_core.errors import InputError

from .fit import print_text
from .progress import INTERRUPTED

RESUME_HINT = "The finished runs are stored, and the same command goes on from there."


@click.command("compare", short_help="Compare methods on datasets, from a config file.")
@click.argument("study", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The directory for runs and results.")
@click.option("--jobs", "-j", type=int, help="Worker processes on this machine.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address, as tcp://host:8786.")
@click.option("--repeats", type=int, help="Override the config's repeats. Runs of a smaller count are reused.")
@click.option("--retry-failed", is_flag=True, help="Run the recorded failures again.")
@click.option("--stored", is_flag=True, help="Run nothing: rank the stored runs, whichever versions made them.")
@click.option("--dry-run", is_flag=True, help="Check the config and count the runs, but run none.")
def command(
    study: Path,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    repeats: int | None,
    retry_failed: bool,
    stored: bool,
    dry_run: bool,
) -> None:
    """Run every method of STUDY, a TOML file, on every repeat of every dataset, and rank the methods.

    Each run is stored as it ends. The same command goes on after an interruption, and after a change to STUDY it runs
    only what the change affects.
    """
    if dry_run:
        print_text(_describe_pending_runs(study, out, repeats, retry_failed))
        return
    if out is None:
        raise click.UsageError("Missing option '--out'.")

    from htefs_plugins.benchmarks.runner import compare
    from htefs_plugins.benchmarks.summary_tables import (
        MAX_DATASETS_PER_TABLE,
        build_metric_tables,
        build_model_selection_tables,
    )
    from htefs_plugins.benchmarks.tables import build_failure_table, build_inferred_post_table, build_ranking_table
    from htefs_plugins.benchmarks.terminal import print_table, show_progress_bar

    try:
        with show_progress_bar() as progress:
            results = compare(
                study,
                out,
                jobs=jobs,
                scheduler=scheduler,
                repeats=repeats,
                retry_failed=retry_failed,
                progress=progress,
                stored=stored,
            )
    except KeyboardInterrupt:
        click.echo(f"Stopped. {RESUME_HINT}", err=True)
        raise SystemExit(INTERRUPTED) from None
    except OSError as error:
        raise InputError(f"{error}. {RESUME_HINT}") from error
    print_table(build_ranking_table(results))
    summaries = list(build_model_selection_tables(results))
    if results.pooled_metrics != results.measured_metrics and len(results.study.datasets) <= MAX_DATASETS_PER_TABLE:
        summaries += islice(build_metric_tables(results), 1)
    for table in summaries:
        print_table(table, with_title=True)
    for table in filter(None, [build_inferred_post_table(results), build_failure_table(results)]):
        print_table(table, stderr=True)
    click.echo(f"Wrote report.html, results.csv, tables.md and tables.tex in {out}", err=True)
    if (results.runs["status"] != "ok").all():
        raise click.ClickException("Every run failed.")


def _describe_pending_runs(config: Path, out: Path | None, repeats: int | None, retry_failed: bool) -> str:
    from htefs_plugins.benchmarks.config import read_study
    from htefs_plugins.benchmarks.store import find_pending_runs, read_records

    study = read_study(config, repeats)
    pending_count = sum(
        len(methods) for _, methods in find_pending_runs(study, read_records(out) if out else {}, retry_failed)
    )
    lines = [f"{study.run_count} runs: {study.run_count - pending_count} stored, {pending_count} to run.", "Datasets:"]
    lines += [f"  {setting.label} x {setting.repeats}" for setting in study.datasets]
    lines += ["Methods:", *(f"  {method.label}" for method in study.methods)]
    return "\n".join(lines)


@hookimpl
def htefs_command() -> click.Command:
    return command
