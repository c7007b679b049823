"""The slope and the dose-response curve in each level of some columns."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from htefs_core import Array, Finding, Picture, Result, drawing, wording
from htefs_plugins.shared.decisions import adjust_p_values, compute_interval_widening
from htefs_plugins.shared.decisions.strata import MIN_UNIT_COUNT, NO_ESTIMATE, compute_interaction_p_value
from htefs_plugins.shared.dose.scores import DoseScores, compute_dose_scores
from htefs_plugins.shared.dose.subgroup_curves import estimate_subgroup_response
from htefs_plugins.shared.variance import solve_score_by_level

from .pictures import draw_curve, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADINGS = {
    "column": "Column",
    "level": "Subgroup",
    "rows": "Rows",
    "mean_dose": "Mean dose",
    "effect": "Slope",
    "low": "low",
    "high": "high",
    "p_interaction": "p for interaction",
}
MAX_MODIFIER_COUNT, MAX_CURVE_COUNT, MIN_CURVE_ROW_COUNT = 3, 4, 50


class Levels(Protocol):
    @property
    def label(self) -> Hashable: ...

    @property
    def title(self) -> str: ...

    @property
    def codes(self) -> Array: ...

    @property
    def names(self) -> list[str]: ...


def list_leading_modifiers(result: Result) -> list[Hashable]:
    """The labels of the columns that change the default estimator's curve most."""
    nodes = list(compute_dose_scores(result.problem, result.selection).surface.modifiers)
    return [result.problem.label(node) for node in nodes[:MAX_MODIFIER_COUNT]]


def analyse_dose_subgroups(result: Result, columns: Sequence[Levels], were_named: bool) -> Finding:
    """The analysis `subgroups` for a dose. Unless they `were_named`, `columns` are the modifiers of the fit."""
    scores = compute_dose_scores(result.problem, result.selection)
    question = "Does the dose's effect differ between " + ("the subgroups that you named?" if were_named else "rows?")
    if not columns:
        return Finding(question, "No column clearly changes the curve")
    blocks = [pd.DataFrame(_estimate_levels(result, scores, levels)) for levels in columns]
    p_values = adjust_p_values(np.array([block.p[0] for block in blocks]))
    table = pd.concat([block.assign(p_interaction=p) for block, p in zip(blocks, p_values, strict=True)])
    modifiers = list_leading_modifiers(result)
    differing = [
        levels.title for levels, p in zip(columns, p_values, strict=True) if p < 0.05 or levels.label in modifiers
    ]
    titles = wording.names(differing or [levels.title for levels in columns], quote="`")
    sentences = [
        "A subgroup's slope is its mean over the doses that the subgroup received, so slopes can differ along one "
        "curve, and agree between curves of different shapes. The p-value for interaction tests for equal slopes."
    ]
    if not were_named:
        sentences.append("The fit chose these columns on the same rows, which overstates their differences.")
    pictures = [
        Picture(
            partial(_draw_curves, result, scores, levels),
            f"The mean outcome at each dose by {levels.title}, with simultaneous 95% bands.",
            name=f"curves_{index}",
        )
        for index, levels in enumerate(columns)
    ]
    return Finding(
        question,
        f"The effect differs by {titles}" if differing else f"No clear difference in the effect by {titles}",
        sentences,
        table[list(HEADINGS)].reset_index(drop=True),
        pictures=pictures,
        headings=HEADINGS,
    )


def _estimate_levels(result: Result, scores: DoseScores, levels: Levels) -> Iterator[dict[str, Any]]:
    nuisances, codes, count = scores.nuisances, levels.codes, len(levels.names)
    score = scores.build_level_slopes(codes)
    sizes = np.bincount(codes, nuisances.weights > 0, count).astype(int)
    dose_counts = pd.Series(nuisances.doses).groupby(codes).nunique().reindex(range(count), fill_value=0)
    is_valid = (sizes >= wording.MIN_DISPLAYED_ROWS) & (dose_counts.to_numpy() > 1)
    if score.cluster_ids is not None:
        cluster_counts = pd.Series(score.cluster_ids).groupby(codes).nunique().reindex(range(count), fill_value=0)
        is_valid &= cluster_counts.to_numpy() >= MIN_UNIT_COUNT
    means = solve_score_by_level(score, codes, count)
    means = [mean if is_level_valid else NO_ESTIMATE for mean, is_level_valid in zip(means, is_valid, strict=True)]
    p_value, (below, above) = compute_interaction_p_value(means, score, codes), compute_interval_widening(result)
    mean_doses = np.bincount(codes, nuisances.weights * nuisances.doses, count)
    mean_doses /= np.where(is_valid, np.bincount(codes, nuisances.weights, count), np.nan)
    for name, size, mean_dose, mean in zip(levels.names, sizes, mean_doses, means, strict=True):
        low, high = mean.interval()
        values = (levels.label, name, size, mean_dose, mean.value, low - below, high + above)
        yield dict(zip(HEADINGS, values, strict=False)) | {"p": p_value}


def _draw_curves(result: Result, scores: DoseScores, levels: Levels, axes: Axes) -> None:
    """Those of the largest levels."""
    sizes = np.bincount(levels.codes, scores.nuisances.weights > 0, len(levels.names))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_CURVE_COUNT])
    for index, level in enumerate(largest[sizes[largest] >= MIN_CURVE_ROW_COUNT].tolist(), 1):
        response = estimate_subgroup_response(scores, levels.codes == level)
        grid = response.build_grid()
        low, high = response.compute_band(grid, 0.05)
        curve = pd.DataFrame({"dose": grid, "mean": response.predict(grid), "low": low, "high": high})
        draw_curve(axes, curve, drawing.arm_colour(index), drawing.short(levels.names[level]))
    label_axes(axes, result)
    if axes.lines:
        drawing.legend_above(axes, title=drawing.short(levels.title, 40), title_fontsize=drawing.SMALL)
