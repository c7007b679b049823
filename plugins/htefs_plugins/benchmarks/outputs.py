"""Writes a study's results: the table of runs, the report, and the report's tables as Markdown and LaTeX."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path

import pyarrow as pa
from attrs import frozen
from markupsafe import Markup

from htefs_core.files import replace_atomically
from htefs_plugins.reports.document import render_picture, write_page
from htefs_plugins.tables.writers.formats import encode_csv, write_csv

from . import figures, tables
from .results import Results
from .summary_tables import build_metric_tables, build_model_selection_tables

OUTPUT_FILES = ("results.csv", "report.html", "tables.md", "tables.tex")
MAX_PLOTTED_METHODS = 40
"""The plots show at most this many methods, the best ones."""
LATEX_FLOATS_PER_BATCH = 16


@frozen
class Figure:
    title: str
    caption: str
    svg: Markup


def write_outputs(results: Results, directory: Path) -> None:
    runs, report, markdown, latex = (directory / name for name in OUTPUT_FILES)
    # A setting may be a number in one dataset and a word in another, and Arrow takes no such mixture.
    cells = results.runs.apply(lambda column: column.astype("str") if column.dtype == object else column)
    with replace_atomically(runs) as temporary_path:
        write_csv([encode_csv(pa.Table.from_pandas(cells, preserve_index=False), with_header=True)], temporary_path)
    ranking, by_setting = tables.build_ranking_table(results), list(tables.build_setting_tables(results))
    summaries = [*build_model_selection_tables(results), *build_metric_tables(results)]
    provenance = list(filter(None, [tables.build_inferred_post_table(results), tables.build_plugin_table(results)]))
    printed = [ranking, *summaries, *by_setting, *provenance]
    with replace_atomically(markdown) as temporary_path:
        temporary_path.write_text("\n".join(table.to_markdown() for table in printed), encoding="utf-8")
    with replace_atomically(latex) as temporary_path:
        # LaTeX holds a limited number of floats, unless it may start a new page.
        pages = (
            "\n".join(table.to_latex() for table in page)
            for page in batched(printed, LATEX_FLOATS_PER_BATCH, strict=False)
        )
        temporary_path.write_text("% Needs \\usepackage{booktabs}\n\n" + "\\clearpage\n".join(pages), encoding="utf-8")
    write_page(
        "study.html",
        report,
        study=results.study,
        lead=_summarize_ranking(results),
        ranking=ranking,
        summaries=summaries,
        by_setting=by_setting,
        provenance=provenance,
        failures=tables.build_failure_table(results),
        figures=list(_render_figures(results)),
    )


def _summarize_ranking(results: Results) -> str:
    if results.differences is None:
        return ""
    ranks, indistinct_count = results.ranking["rank"], int((~results.differences.differ[0, 1:]).sum())
    lead = f"{ranks.index[0]} has the best mean rank, {ranks.iloc[0]:.2f} among {len(ranks)} methods."
    if not indistinct_count:
        return f"{lead} Its lead over each of the others is significant."
    if results.differences.differ[0, : indistinct_count + 1].any():
        return f"{lead} This study cannot tell it from {indistinct_count} of the others."
    return f"{lead} This study cannot tell it from the next {'one' if indistinct_count == 1 else indistinct_count}."


def _render_figures(results: Results) -> Iterator[Figure]:
    ranking = results.ranking.head(MAX_PLOTTED_METHODS)
    height = 1.2 + 0.26 * len(ranking)
    if results.differences and len(results.ranking) <= MAX_PLOTTED_METHODS:
        groups = figures.find_indistinct_groups(results.differences.differ)
        lines = math.ceil(len(ranking) / 2) + 0.4 * len(groups)
        plot = partial(figures.plot_mean_ranks, ranks=ranking["rank"], groups=groups)
        caption = f"A thick bar joins methods that do not differ significantly ({results.differences.test})."
        yield Figure("Critical difference", caption, render_picture(plot, "Mean ranks", 1 + 0.28 * lines, 10))
    for name in results.primary_metrics[:1]:
        finished = results.table.dropna(subset=name).groupby("method")
        shown = [label for label in ranking.index if label in finished.groups]
        is_pooled = name in results.pooled_metrics
        errors = finished[name].median().rename(f"median {name}") if is_pooled else ranking["rank"].rename("mean rank")
        is_maximized = is_pooled and results.higher_is_better[name]
        plot = partial(figures.plot_error_against_time, errors=errors[shown], seconds=finished["time"].median())
        corner, title = ("Upper", f"{name} against time") if is_maximized else ("Lower", "Error against time")
        caption = f"{corner} left is better. A method's time includes the work that it shared with others."
        yield Figure(title, caption, render_picture(plot, title, max(height, 3.6), 9))
        if is_pooled:
            plot = partial(figures.plot_errors, errors={m: finished[name].get_group(m) for m in shown}, name=name)
            caption = "Each box holds the middle half of a method's runs, and its whiskers the middle 90%."
            yield Figure(f"Spread of {name}", caption, render_picture(plot, f"{name} by method", height, 9))
    for name in results.pooled_metrics:
        if name in results.higher_is_better and name not in results.primary_metrics:
            plot = partial(figures.plot_means, means=ranking[name].dropna())
            caption = f"Each method's mean. {'Higher' if results.higher_is_better[name] else 'Lower'} is better."
            yield Figure(name, caption, render_picture(plot, f"{name} by method", height, 9))
