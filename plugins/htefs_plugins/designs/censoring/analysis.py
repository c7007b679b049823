"""Adjusted survival curves, and survival at the horizon."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import OUTCOME, Array, Finding, NotApplicable, Picture, Problem, Result, drawing, hookimpl, wording
from htefs_plugins.shared.nuisance import doubly_robust

from .grid import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINT_COUNT = 100


@frozen
class SurvivalCurves:
    """The share without the event under each arm, over time and at the horizon, adjusted for columns and censoring."""

    order: ClassVar = 10
    across_arms: ClassVar = True

    def analyse(self, result: Result) -> Finding:
        facts, full_problem = result.prepared.facts.get("survival"), result.prepared.problem
        if facts is None:
            raise NotApplicable("The outcome is not a censored time.")
        grid, values, sampled_rows = facts
        horizon = float(grid.ends[-1])
        # Evenly spaced times, because the ends of the steps are the times of single rows.
        times, names = np.linspace(grid.start, horizon, POINT_COUNT + 1), _get_arm_names(result)
        rows, curves = [], {}
        for arm in range(1, len(names)):
            arm_rows = full_problem.rows_of(arm)
            problem = evolve(
                full_problem.comparison(arm), outcome=values.survival_at_horizon[arm_rows], recorded_kind="binary"
            )
            scores = doubly_robust(problem, result.selection.kept)
            for side, arm_index in enumerate((0, arm)):
                if arm_index not in curves:
                    level = np.clip(scores.mean(scores.arm_outcomes[:, side]).value, 0, 1)
                    shares = np.zeros(full_problem.n_rows)
                    shares[arm_rows] = scores.weights * _compute_inverse_propensity(problem, scores.propensity, side)
                    curves[arm_index] = _average_curves(grid, values.curves, shares[sampled_rows], level, times)
            effect = scores.mean()
            survival = [np.clip(scores.mean(values).value, 0, 1) for values in scores.arm_outcomes.T]
            rows.append((names[arm], *survival, effect.value, *np.clip(effect.interval(), -1, 1), effect.p_value))
        table = pd.DataFrame(rows, columns=["arm", "control_share", "share", "effect", "low", "high", "p"])
        time = wording.column(result, OUTCOME)
        clauses = [
            f"{wording.percent(row.share)} with `{row.arm}` against {wording.percent(row.control_share)}, a difference "
            f"of {100 * row.effect:+.1f} points (95% interval {100 * row.low:.1f} to {100 * row.high:.1f})"
            for row in table.itertuples()
        ]
        return Finding(
            "How many go without the event?",
            f"Still without the event at `{time}` = {horizon:,.10g}: {'; '.join(clauses)}",
            [
                "The restricted mean is the area under a curve: the time without the event, counted up to the horizon. "
                + (
                    "The curves are those of the offer."
                    if full_problem.get_vector("assigned")
                    else "The effect is the area between the curves."
                )
            ],
            table,
            {
                "horizon": horizon,
                "times": times.tolist(),
                "curves": {names[k]: v.tolist() for k, v in curves.items()},
            },
            [
                Picture(
                    partial(_draw_curves, times=times, curves=curves, names=names, time=time),
                    "The share still without the event under each arm, adjusted for the columns and for censoring.",
                    name="survival",
                )
            ],
            headings={"arm": "Arm", "control_share": "Control", "share": "This arm", "effect": "Difference"}
            | {"low": "95% interval", "high": "", "p": "p"},
        )


def _get_arm_names(result: Result) -> list[str]:
    if offer := result.prepared.problem.get_vector("assigned"):
        return [f"no {offer.label}", str(offer.label)]
    return [wording.arm(result, arm_index) for arm_index in range(len(result.prepared.arms))]


def _compute_inverse_propensity(problem: Problem, propensity: Array, side: int) -> Array:
    return (problem.treatment == side) / np.maximum(propensity if side else 1 - propensity, 1e-6)


def _average_curves(grid: Grid, curves: Array, weights: Array, level: float, times: Array) -> Array:
    """The weighted mean of the rows' curves. Its hazard is scaled so that it ends at the doubly robust `level`."""
    steps = np.minimum.accumulate(np.clip(curves @ (weights / weights.sum()), 0, 1))
    if 0 < level < 1 and 0 < steps[-1] < 1:
        steps = steps ** (np.log(level) / np.log(steps[-1]))
    if grid.is_exact:
        return np.r_[1, steps][np.searchsorted(grid.ends, times, "right")]
    return np.interp(times, np.r_[grid.start, grid.ends], np.r_[1, steps])


def _draw_curves(ax: Axes, times: Array, curves: Mapping[int, Array], names: list[str], time: str) -> None:
    for arm_index, curve in curves.items():
        ax.step(
            times, curve, where="post", color=drawing.arm_colour(arm_index), label=drawing.short(names[arm_index], 26)
        )
    ax.set(xlim=(times[0], times[-1]), xlabel=drawing.short(time, 40), ylabel="Without the event")
    ax.set_ylim(max(ax.get_ylim()[0], 0), 1.005)
    drawing.plain_numbers(ax.xaxis)
    drawing.percentages(ax.yaxis)
    drawing.legend_above(ax)


@hookimpl
def htefs_analysis() -> type[SurvivalCurves]:
    return SurvivalCurves
