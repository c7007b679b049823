"""`htefs predict`: a saved model's effects for new rows."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from htefs_core import hookimpl

from .fit import FILE, print_text
from .progress import progress

if TYPE_CHECKING:
    from htefs_core.model.serialization import SerializedModel

OUT_HELP = "Its suffix gives the format: .csv, .tsv or .parquet. CSV and TSV may add .gz, .bz2 or .zst."

log = logging.getLogger("htefs")


@click.command("predict")
@click.argument("model", type=FILE)
@click.argument("new", type=FILE)
@click.option("--out", metavar="FILE", type=FILE, required=True, help=OUT_HELP)
@click.option("--parts", is_flag=True, help="Make --out a new directory of files, which the workers write themselves.")
@click.option("--budget", help="Treat at most this share of the rows of NEW, as 0.3 or 30%.")
@click.option("--spend", metavar="AMOUNT", help="Spend at most this much on the rows of NEW.")
@click.option("--cost", multiple=True, help="As in `htefs fit`. By default, that of the saved policy, or 0.")
@click.option("--lower-is-better", is_flag=True, help="The outcome is a harm. By default, as in the saved policy.")
@click.option("--doses", nargs=2, type=float, metavar="FROM TO", help="For a dose: give the effect of this change.")
@click.option("--sheet", metavar="NAME", help="The sheet of NEW, if it is a workbook with several.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
def command(
    model: Path,
    new: Path,
    out: Path,
    parts: bool,
    doses: tuple[float, float] | None,
    sheet: str | None,
    scheduler: str | None,
    **policy_flags: Any,
) -> None:
    """Give each row of a file its effect, with no refit.

    MODEL is the model.htefs that `htefs fit --out` wrote. If that fit had a cost or a budget, or one is given here,
    each row gets its recommended arm too. NEW is a file of any size, or a partitioned Parquet directory.
    """
    with progress():
        from htefs_core import wording
        from htefs_core.files import check_output_paths
        from htefs_core.model.monitoring import DriftMonitors
        from htefs_plugins.tables.readers.reading import read_pieces, require_existing_path
        from htefs_plugins.tables.writers.formats import get_delimiter, is_parquet
        from htefs_plugins.tables.writers.predictions import PredictionJob, write_file, write_parts
        from htefs_plugins.tables.writers.streaming import Work, map_on_dask, map_on_threads

        def scan_file[T](work: Work[T]) -> Iterator[T]:
            pieces = read_pieces(new.absolute(), sheet, whole_groups=bool(scheduler))
            return map_on_dask(work, pieces, scheduler) if scheduler else map_on_threads(work, pieces)

        new = require_existing_path(new)
        check_output_paths([out], [model, new])
        delimiter, saved = get_delimiter(out), read_model(model)
        rule = saved.rule
        if any(policy_flags.values()):
            from htefs_plugins.analyses.policy.file_rule import fit_rule_to_file
            from htefs_plugins.analyses.policy.terms import PolicyTerms, parse_policy_flags

            terms = PolicyTerms(**parse_policy_flags(**policy_flags))
            log.info("Fitting the policy to %s", new.name)
            labels = next(read_pieces(new, sheet))().cells.column_names
            rule = fit_rule_to_file(terms, rule, saved.scoring, labels, scan_file)
        log.info("Scoring %s", new.name)
        monitors = DriftMonitors.from_profiles(saved.profiles)
        job = PredictionJob(saved.scoring, rule, monitors, doses=doses, is_parquet=is_parquet(out), delimiter=delimiter)
        totals = (write_parts if parts else write_file)(job, scan_file, out)
        lines = [
            f"Wrote the effects of {wording.count(totals.row_count, 'row')} to {out}",
            *totals.format_sentences(monitors),
        ]
    print_text("\n".join(map(wording.printable, lines)))


def read_model(path: Path) -> SerializedModel:
    """Only a pickle needs scikit-learn, which is slow to import."""
    from htefs_core.model.serialization import PICKLE_SUFFIXES, SerializedModel

    if path.suffix.lower() not in PICKLE_SUFFIXES:
        return SerializedModel.read(path)
    from htefs_core.model.loading import load

    return load(path)._to_serialized_model()


@hookimpl
def htefs_command() -> click.Command:
    return command
