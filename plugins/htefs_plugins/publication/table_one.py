"""Table 1 and its love plot: the pre-treatment columns by arm, with standardized mean differences (SMD)."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Array, Finding, NotApplicable, Picture, Result, drawing, wording
from htefs_plugins.shared.decisions import compute_arm_scores
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.levels import get_arm_codes

from .flow import is_fully_expanded, name_arms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEVEL_COUNT = 20
MAX_PLOTTED_COLUMNS = 40
# The mean and the standard deviation of fewer values would disclose them.
MIN_OBSERVED_COUNT = 3
BALANCED_SMD = 0.1


@frozen(eq=False)
class _Arms:
    codes: Array
    names: list[str]
    weights: Array | None
    """The inverse probability weights of the estimate. None for a dose, which has one column for all rows."""

    def sum_by_arm(self, values: Array) -> Array:
        return np.bincount(self.codes, values, len(self.names))


def build_table_one(result: Result) -> Finding:
    problem, selection = result.problem, result.selection
    nodes = problem.columns.keys() - {*selection.dropped_as_later, *selection.mediators, *problem.post}
    if not nodes or not is_fully_expanded(result):
        raise NotApplicable("There is no pre-treatment column, or the counts are too large to expand.")
    arms = _weight_arms(result)
    headings = [f"{name} (n = {size:,})" for name, size in zip(arms.names, np.bincount(arms.codes), strict=True)]
    rows = [
        (node, wording.column(result, node), level, *cells, *smds)
        for node in sorted(nodes, key=lambda node: result.prepared.labels.index(problem.label(node)))
        for level, cells, smds in _describe_column(result, node, arms)
    ]
    table = pd.DataFrame(rows, columns=["node", "column", "statistic", *headings, "smd", "weighted_smd"])
    shown = {"column": "Covariate", "statistic": "Level", **dict(zip(headings, headings, strict=True))}
    sentences = ["Mean (SD) or n (%) of the observed values, unweighted."]
    verdict = wording.count(len(nodes), "pre-treatment covariate")
    if arms.weights is None:
        return Finding(
            "Table 1", verdict, sentences, table.drop(columns=["node", "smd", "weighted_smd"]), headings=shown
        )

    largest = table.set_index("node")[["smd", "weighted_smd"]].abs().groupby(level=0).max().dropna()
    sentences.append(
        "The standardized mean difference (SMD) is the arm's mean less the control's, over their unweighted pooled "
        "standard deviation, before and after inverse probability weighting."
    )
    if len(arms.names) > 2:
        sentences.append("Of several arms, the largest is shown.")
    before, after = (largest > BALANCED_SMD).sum()
    verdict += f", of which {before} had an SMD over {BALANCED_SMD} before weighting and {after} after"
    plotted = largest.loc[largest.max(axis=1).nlargest(MAX_PLOTTED_COLUMNS).index].sort_values("smd", ascending=False)
    caption = "Love plot: each covariate's absolute SMD, or the largest of its levels, before and after weighting."
    caption += f" The {len(plotted)} largest of {len(largest):,} are drawn." * (len(plotted) < len(largest))
    height = drawing.rows_height(len(plotted) + 2, 0.22)
    return Finding(
        "Table 1",
        verdict,
        sentences,
        table.drop(columns="node"),
        pictures=[Picture(partial(_draw_love_plot, result, plotted), caption, height)] if len(plotted) else [],
        headings=shown | {"smd": "SMD", "weighted_smd": "SMD, weighted"},
    )


def _weight_arms(result: Result) -> _Arms:
    if has_dose(result.problem):
        return _Arms(np.zeros(result.problem.n_rows, np.intp), ["All rows"], None)
    scores, codes = compute_arm_scores(result), get_arm_codes(result.problem).astype(np.intp)
    return _Arms(codes, name_arms(result), scores.weights / scores.propensities[np.arange(len(codes)), codes])


def _describe_column(result: Result, node: int, arms: _Arms) -> Iterator[tuple[str, list[str], Array]]:
    """For each row of the table: its statistic or level, a cell for each arm, and the two SMDs."""
    problem = result.problem
    values, is_missing = problem.values(node), problem.gaps(node)
    if problem.kind(node) == "continuous":
        counts, means, variances, smds = _compare_arms(values, ~is_missing, arms, is_binary=False)
        deviations = np.sqrt(variances)
        is_date = getattr(result.prepared.encoder.codecs[node], "is_date", False)
        cells = [
            _format_mean(result, node, mean, deviation, np.nanmax(deviations), is_date)
            if count >= MIN_OBSERVED_COUNT and counts.sum() >= wording.MIN_DISPLAYED_ROWS
            else ""
            for count, mean, deviation in zip(counts, means, deviations, strict=True)
        ]
        yield "mean (SD)", cells, smds
    else:
        for level, is_level in _list_levels(result, node):
            yield level, *_describe_level(is_level, ~is_missing, arms)
    if is_missing.any():
        yield "(missing)", *_describe_level(is_missing, np.ones_like(is_missing), arms)


def _format_mean(result: Result, node: int, mean: float, deviation: float, scale: float, is_date: bool) -> str:
    if is_date:
        return f"{wording.value(result, node, mean)} ({deviation:,.0f} days)"
    return f"{wording.number(mean, scale)} ({wording.number(deviation, scale)})"


def _list_levels(result: Result, node: int) -> Iterator[tuple[str, Array]]:
    """The name and the row mask of each common level, and of all others together. Of two levels, only the second."""
    problem = result.problem
    codes, is_observed = problem.values(node).astype(np.intp), ~problem.gaps(node)
    sizes = np.bincount(codes[is_observed], minlength=2)
    common = np.argsort(-sizes, kind="stable")[:MAX_LEVEL_COUNT]
    common = np.sort(common[sizes[common] >= wording.MIN_DISPLAYED_ROWS])
    if problem.kind(node) == "binary":
        common = common[-1:]
    for code in common.tolist():
        yield wording.level(result, node, code), codes == code
    if problem.kind(node) != "binary" and (is_other := is_observed & ~np.isin(codes, common)).any():
        yield "(other levels)", is_other


def _describe_level(is_level: Array, is_observed: Array, arms: _Arms) -> tuple[list[str], Array]:
    counts, shares, _, smds = _compare_arms(is_level.astype(float), is_observed, arms, is_binary=True)
    cells = [
        f"{count * share:,.0f} ({share:.1%})" if count else "" for count, share in zip(counts, shares, strict=True)
    ]
    return cells, smds


@np.errstate(divide="ignore", invalid="ignore")
def _compare_arms(values: Array, is_observed: Array, arms: _Arms, is_binary: bool) -> tuple[Array, Array, Array, Array]:
    """Each arm's count, mean and variance; and the two SMDs of Austin (2009), which are NaN where undefined."""
    counts = arms.sum_by_arm(is_observed)
    means = arms.sum_by_arm(values * is_observed) / counts
    variances = means * (1 - means)
    if not is_binary:
        variances = arms.sum_by_arm(np.where(is_observed, values - means[arms.codes], 0) ** 2) / (counts - 1)
    if arms.weights is None:
        return counts, means, variances, np.full(2, np.nan)
    weights = arms.weights * is_observed
    all_means = np.array([means, arms.sum_by_arm(weights * values) / arms.sum_by_arm(weights)])
    smds = (all_means[:, 1:] - all_means[:, :1]) / np.sqrt((variances[1:] + variances[0]) / 2)
    smds[~np.isfinite(smds)] = np.nan
    return counts, means, variances, smds[[0, 1], np.nan_to_num(np.abs(smds), nan=-1).argmax(axis=1)]


def _draw_love_plot(result: Result, smds: pd.DataFrame, ax: Axes) -> None:
    rows = np.arange(len(smds))
    drawing.name_rows(ax, [drawing.column_label(result, node, 22) for node in smds.index])
    ax.tick_params(axis="y", pad=7, labelsize=drawing.SMALL)
    ax.axvline(BALANCED_SMD, **drawing.REFERENCE_LINE)
    ax.hlines(rows, smds.smd, smds.weighted_smd, color=drawing.FAINT, linewidth=1)
    style: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 5, "clip_on": False}
    ax.plot(smds.smd, rows, color=drawing.MUTED, markerfacecolor="white", label="unweighted", **style)
    ax.plot(smds.weighted_smd, rows, color=drawing.BLUE, label="weighted", **style)
    ax.set_xlim(0, max(2 * BALANCED_SMD, 1.05 * smds.max(axis=None)))
    ax.set_xlabel("Absolute standardized mean difference")
    drawing.legend_above(ax)
