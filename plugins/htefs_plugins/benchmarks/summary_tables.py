"""The tables of means with standard errors: by metric and dataset, and by scorer. None pools datasets."""

import math
from collections.abc import Iterator
from itertools import batched

import numpy as np
import pandas as pd

from .model_selection import STATISTICS
from .results import TIE_DIGITS, Results
from .text_table import TextTable

MAX_DATASETS_PER_TABLE = 4
"""More columns of the form mean ± standard error do not fit on a printed page."""
MISSING = "–"


def build_metric_tables(results: Results) -> Iterator[TextTable]:
    """Yield, for each metric, the means by dataset and then the paired differences from the baseline."""
    methods, baseline = results.ranking.index, results.study.baseline
    repeats = {setting.label: setting.repeats for setting in results.study.datasets}
    for metric in results.measured_metrics:
        summary = results.summary.xs(metric).unstack("dataset").reindex(methods)
        higher_is_better = results.higher_is_better.get(metric)
        direction = "" if higher_is_better is None else f" {'Higher' if higher_is_better else 'Lower'} is better"
        labels = [label for label in repeats if summary["count"][label].any()]
        for datasets in map(list, batched(labels, MAX_DATASETS_PER_TABLE, strict=False)):
            means, errors, counts, differences, difference_errors, pair_counts = (
                summary[statistic][datasets] for statistic in results.summary.columns
            )
            sizes = pd.Series(repeats)[datasets]
            note = f"Mean ± standard error over n repeats.{direction and f'{direction}; the best is in bold.'}"
            # A mean that omits failed runs is not comparable with the others.
            is_best = _find_best(means.where(counts == counts.max()), higher_is_better)
            yield TextTable.from_frame(metric, note, _format_estimates(means, errors, counts, sizes), is_bold=is_best)
            if len(methods) > 1:
                cells = _format_estimates(differences, difference_errors, pair_counts, sizes, sign="+").drop(baseline)
                note = (
                    f"Method minus baseline on the same repeat: mean ± standard error.{direction and f'{direction}.'}"
                )
                yield TextTable.from_frame(f"{metric}: paired difference from {baseline}", note, cells)


def build_model_selection_tables(results: Results) -> Iterator[TextTable]:
    for (dataset, metric), rows in results.model_selection.groupby(["dataset", "metric"], sort=False):
        by_scorer = rows.groupby("scorer", sort=False)[STATISTICS]
        means, errors, counts = by_scorer.mean(), by_scorer.sem(), by_scorer.count()
        repeat_count = rows["repeat"].nunique()
        cells = _format_estimates(means, errors, counts, pd.Series(repeat_count, STATISTICS))
        cells.columns = pd.Index([f"{metric} of selection", "regret", "relative regret", "rank correlation"])
        directions = dict(
            zip(STATISTICS, [results.higher_is_better.get(metric, False), False, False, True], strict=True)
        )
        comparable = means.where(counts == counts.max())
        is_best = pd.concat([_find_best(comparable[[name]], higher) for name, higher in directions.items()], axis=1)
        note = (
            f"Each scorer selects one of {len(results.study.methods)} methods on the validation rows. Regret is how "
            f"much worse its {metric} on the test rows is than the best method's, and relative regret divides by the "
            f"best. The rank correlation (Spearman) is between score and {metric}. Mean ± standard error, "
            f"n={repeat_count}."
        )
        yield TextTable.from_frame(f"Model selection on {dataset}", note, cells, is_bold=is_best)


def format_number(value: float) -> str:
    if pd.isna(value):
        return MISSING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.{3 if abs(value) < 1 else 4}g}"


def format_estimate(mean: float, standard_error: float, sign: str = "") -> str:
    """Round the standard error to two significant digits, and the mean to the same decimal place."""
    if pd.isna(mean):
        return MISSING
    if not standard_error > 10**-TIE_DIGITS * abs(mean):  # NaN for one repeat
        text = (sign if mean > 0 else "") + format_number(mean) + ("" if pd.isna(standard_error) else " ± 0")
    elif (decimals := max(1 - math.floor(math.log10(standard_error)), 0)) > TIE_DIGITS:
        text = f"{mean:{sign}.2e} ± {standard_error:.1e}"
    else:
        text = f"{mean:{sign}z,.{decimals}f} ± {standard_error:,.{decimals}f}"
    return text.replace("-", "−", 1) if text.startswith("-") else text


def _format_estimates(
    means: pd.DataFrame, errors: pd.DataFrame, counts: pd.DataFrame, sizes: pd.Series, sign: str = ""
) -> pd.DataFrame:
    """The header has the number of repeats, and so has each cell that is based on fewer."""
    columns = {
        f"{name} (n={size})": [
            format_estimate(mean, error, sign) + (f" (n={count})" if 0 < count < size else "")
            for mean, error, count in zip(means[name], errors[name], counts[name], strict=True)
        ]
        for name, size in sizes.items()
    }
    return pd.DataFrame(columns, means.index)


def _find_best(means: pd.DataFrame, higher_is_better: bool | None) -> pd.DataFrame:
    best = means.max() if higher_is_better else means.min()
    is_best = np.isclose(means, best, rtol=10**-TIE_DIGITS, atol=0)
    return pd.DataFrame(is_best & (higher_is_better is not None) & (len(means) > 1))
