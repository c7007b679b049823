"""The tables of a study's ranks, failures and provenance."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.wording import count

from .grid import format_value
from .plan import list_fit_entries
from .results import Results
from .summary_tables import MISSING, format_number
from .text_table import TextTable

MAX_SETTING_VALUES = 12
MAX_DATASETS = 40
MAX_MESSAGES = 20


def build_ranking_table(results: Results) -> TextTable:
    ranking, methods = results.ranking, results.table["method"]
    cells = pd.DataFrame(index=ranking.index)
    if results.ranked_draw_count:
        cells["rank"] = ranking["rank"].map(_format_rank)
    for name in results.measured_metrics:
        if name in results.pooled_metrics:
            cells[name] = ranking[name].map(format_number)
        if name in results.primary_metrics and (results.ranked_by != name).any():
            cells[f"{name} rank"] = results.compute_ranks(name).groupby(methods).mean().map(_format_rank)
    cells["seconds"] = ranking["time"].map(format_number)
    cells["failed"] = ranking["failures"]
    if results.ranked_draw_count:
        metrics = ", or else ".join(name for name in results.table if (results.ranked_by == name).any())
        tables = count(results.ranked_draw_count, "table")
        note = f"Mean rank by {metrics} over {tables}; 1 is best, and a failed run ranks last."
        if maximized := [name for name, higher in results.higher_is_better.items() if higher]:
            note += f" Higher is better for {', '.join(maximized)}."
    else:
        note = (
            "No metric of this study ranks the methods: each failed, has no direction, or needs a truth that the "
            "datasets lack. The metric rate and the scorers need none."
        )
    note += " Metrics are means, and seconds the median, over the finished runs."
    if results.pooled_metrics != results.measured_metrics:
        note += " Metrics that have a unit are reported by dataset only."
    return TextTable.from_frame("Ranking", note, cells)


def build_setting_tables(results: Results) -> Iterator[TextTable]:
    """Yield the mean ranks by dataset, and by each dataset parameter that takes a few values."""
    ranked = results.table.dropna(subset="rank")
    for setting in [*results.settings, "dataset"]:
        is_number = pd.api.types.is_numeric_dtype(ranked[setting])
        limit = MAX_DATASETS if setting == "dataset" else MAX_SETTING_VALUES
        if not 2 <= ranked[setting].nunique() <= limit:
            continue
        if setting != "dataset" and not is_number and _is_same_partition(ranked[setting], ranked["dataset"]):
            continue  # it would duplicate the table by dataset
        columns = {}
        for value, runs in ranked.groupby(setting, sort=is_number):
            means = runs.groupby("method")["rank"].mean()[results.ranking.index]
            columns[format_value(value)] = [*means.map(_format_rank), f"{len(runs) // len(means):,}"]
        cells = pd.DataFrame(columns, pd.Index([*results.ranking.index, "(tables)"], name="method"))
        note = "The last row counts the tables behind each column."
        yield TextTable.from_frame(f"Mean rank by {setting}", note, cells)


def build_failure_table(results: Results) -> TextTable | None:
    """Tabulate the errors of failed runs, and of metrics that failed on a finished run."""
    counts = results.table[results.table["error"] != ""].groupby(["method", "error"], sort=False).size()
    if counts.empty:
        return None
    most_frequent = counts.sort_values(ascending=False, kind="stable").head(MAX_MESSAGES)
    note = f"{counts.sum():,} of {len(results.table):,} runs have an error. results.csv has each one."
    return TextTable.from_frame("Failures", note, most_frequent.reset_index("error", name="runs"), text_columns=2)


def build_inferred_post_table(results: Results) -> TextTable | None:
    counts = Counter((dataset, label) for (dataset, _), labels in results.inferred_post.items() for label in labels)
    if not counts:
        return None
    note = (
        "The default recipe found these columns to be post-treatment, so the scorers did not adjust for them. To "
        "decide that yourself, give the dataset's `pre`."
    )
    repeats = Counter(dataset for dataset, _ in results.inferred_post)
    rows = [[dataset, label, f"{number} of {repeats[dataset]}"] for (dataset, label), number in counts.items()]
    return TextTable("Inferred post-treatment columns", note, ["dataset", "column", "repeats"], rows, text_columns=2)


def build_plugin_table(results: Results) -> TextTable:
    entries = [*results.study.entries, results.study.significance_entry]
    if results.inferred_post:
        entries += list_fit_entries(assemble_parts("auto"))
    names: dict[tuple[str, str], set[str]] = {}
    for entry in entries:
        names.setdefault((entry.kind, f"{entry.distribution} {entry.version}".strip()), set()).add(entry.name)
    rows = [[kind, ", ".join(sorted(group)), package] for (kind, package), group in sorted(names.items())]
    note = "Every plugin and named class that took part."
    if results.is_stored:
        note = "The plugins that the config names today. The stored runs may be of other versions."
    return TextTable("Plugins", note, ["kind", "names", "package"], rows, text_columns=3)


def _is_same_partition(first: pd.Series, second: pd.Series) -> bool:
    return bool((first.factorize()[0] == second.factorize()[0]).all())


def _format_rank(value: float) -> str:
    return MISSING if pd.isna(value) else f"{value:.2f}"
