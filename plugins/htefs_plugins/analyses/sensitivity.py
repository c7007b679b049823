"""How strong a hidden confounder would have to be, by the bounds of Chernozhukov, Cinelli, Newey et al. (2022).

A confounder's strength is two partial R²: its share of what the kept columns leave unexplained in the treatment, and
its share of what they and the treatment leave unexplained in the outcome. A distance is an effect in units of the
outcome's residual spread over the treatment's.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from attrs import frozen

from htefs_core import Finding, NotApplicable, Picture, Result, drawing, hookimpl, wording
from htefs_plugins.shared.diagnostics.influence import compute_partial_r_squared
from htefs_plugins.shared.diagnostics.rows import require_arms
from htefs_plugins.shared.nuisance import doubly_robust

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_ROWS_PER_ARM = 10
MAX_BENCHMARKS = 4


@frozen
class Sensitivity:
    """The strengths of a hidden confounder that would erase the effect, beside those of the kept columns."""

    order: ClassVar = 70

    def analyse(self, result: Result) -> Finding:
        if result.problem.randomized:
            raise NotApplicable("Random assignment rules out hidden confounders.")
        require_arms(result.problem, MIN_ROWS_PER_ARM, "This check")
        (low, high), unit = result.ate_interval(), _compute_effect_unit(result)
        to_estimate, to_interval = abs(result.ate) / unit, max(low, -high, 0) / unit
        estimate_value, interval_value = compute_robustness_value(to_estimate), compute_robustness_value(to_interval)
        partial_r_squared = compute_partial_r_squared(result.problem, result.selection.kept)
        estimate_columns, interval_columns = (
            _find_sufficient_columns(partial_r_squared, distance) for distance in (to_estimate, to_interval)
        )

        share = wording.percent(estimate_value)
        verdict = f"Only one with a partial R-squared of {share} or more with both the treatment and the outcome"
        sentences = [
            "To erase the effect, something that is not in the table would have to explain "
            f"{wording.percent(estimate_value)} of the variation left in both the treatment and the outcome."
        ]
        if to_interval:
            sentences.append(f"At {wording.percent(interval_value)}, the interval would reach zero.")
        else:
            verdict = "The interval already includes zero"
            sentences.append("The interval includes zero even without one.")
        if estimate_columns:
            strongest = wording.columns(result, estimate_columns[:1])
            verdict = f"Yes, one as strong as {strongest}" if to_interval else verdict
            sentences.append(f"One as strong as the kept column {strongest} could erase the effect.")
        elif to_interval and interval_columns:
            strongest = wording.columns(result, interval_columns[:1])
            sentences.append(f"One as strong as the kept column {strongest} could do that, but not erase the effect.")
        elif partial_r_squared:
            sentences.append("No kept column is strong enough to erase the effect, had it been hidden.")
        caption = "A hidden confounder above the solid curve could erase the effect."
        caption += " For scale, the diamonds are the strongest kept columns." * bool(partial_r_squared)
        marks = {
            drawing.column_label(result, node, 16): partial_r_squared[node]
            for node in list(dict.fromkeys([*estimate_columns[:1], *partial_r_squared]))[:MAX_BENCHMARKS]
        }
        return Finding(
            "Could a hidden confounder erase the effect?",
            verdict,
            sentences,
            numbers={"robustness_value": estimate_value, "robustness_value_of_interval": interval_value},
            pictures=[Picture(partial(_draw_contours, to_estimate, to_interval, marks), caption, name="sensitivity")],
            is_warning=bool(estimate_columns and to_interval),
        )


def _compute_effect_unit(result: Result) -> float:
    """The effect whose distance is 1, in the partially linear model."""
    problem = result.problem
    scores = doubly_robust(problem, result.selection.kept)
    residuals = problem.treatment - scores.propensity, scores.residuals
    treatment, left = (np.average(np.square(values), weights=problem.weights) for values in residuals)
    if left == 0 or result.ate == 0:
        raise NotApplicable("The effect is zero or the outcome is fully explained, so there is nothing to erase.")
    return math.sqrt(left / treatment)


def compute_robustness_value(distance: float) -> float:
    """The share of both the treatment and the outcome that a confounder must explain to cover `distance`."""
    return 2 * distance / (math.sqrt(distance**2 + 4) + distance)


def compute_required_outcome_share(distance: float, treatment_share: Any) -> Any:
    """The share of the outcome that a confounder must explain to cover `distance`, given its share of the treatment."""
    return distance**2 * (1 - treatment_share) / treatment_share


def _find_sufficient_columns(partial_r_squared: Mapping[int, tuple[float, float]], distance: float) -> list[int]:
    """The kept columns whose strength would let a hidden confounder cover `distance`."""
    return [
        node
        for node, (treatment, outcome) in partial_r_squared.items()
        if treatment > 0 and outcome >= compute_required_outcome_share(distance, treatment)
    ]


def _draw_contours(to_estimate: float, to_interval: float, marks: Mapping[str, tuple[float, float]], ax: Axes) -> None:
    min_extent = max(2.2 * compute_robustness_value(to_estimate), 0.01)
    right, top = (min(1.0, max([min_extent, *(1.15 * mark[side] for mark in marks.values())])) for side in (0, 1))
    shares = np.geomspace(right / 1e4, right, 200)
    curves = [
        (to_estimate, drawing.RED, "-", "effect erased"),
        (to_interval, drawing.ORANGE, "--", "interval reaches 0"),
    ]
    for distance, colour, dashes, name in curves if to_interval else curves[:1]:
        needed = compute_required_outcome_share(distance, shares).clip(max=2 * top)
        ax.plot(shares, needed, dashes, color=colour, linewidth=2, label=name)
        ax.fill_between(shares, needed, 2 * top, color=colour, alpha=0.09, linewidth=0)
    ax.axis((0, right, 0, top))
    named: list[tuple[float, float]] = []
    for name, (x, y) in marks.items():
        # A column is left out if its name would cover a stronger one's.
        if all(abs(x - other_x) > 0.35 * right or abs(y - other_y) > 0.07 * top for other_x, other_y in named):
            ax.plot(x, y, "D", color=drawing.INK, markersize=5, clip_on=False)
            step, side = (6, "left") if x < 0.7 * right else (-6, "right")
            drawing.write(ax, name, (x, y), (step, 6), ha=side)
            named.append((x, y))
    ax.set_xlabel("Share of the treatment it explains")
    ax.set_ylabel("Share of the outcome it explains")
    drawing.percentages(ax.xaxis, ax.yaxis)
    drawing.legend_above(ax)


@hookimpl
def htefs_analysis() -> type[Sensitivity]:
    return Sensitivity
