"""The headline of a dose: the average slope, the elasticity and the dose-response curve."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from attrs import frozen

from htefs_core import TREATMENT, Array, Finding, NotApplicable, Picture, Result, hookimpl, wording
from htefs_plugins.shared.dose import get_doses, has_dose
from htefs_plugins.shared.dose.response import DoseResponse
from htefs_plugins.shared.dose.scores import compute_dose_scores
from htefs_plugins.shared.variance import solve_score

from .pictures import draw_curve, draw_dose_histogram, label_axes
from .prediction import estimate_average_effect, estimate_dose_response, get_dose_response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TABLE_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
HEADINGS = {"dose": "Dose", "mean": "Mean outcome", "low": "low", "high": "high"}

type Interval = tuple[float, float, float]
"""An estimate, and the ends of its interval."""


@frozen
class DoseResponseAnalysis:
    """For a dose: the average slope, the effect between its quartiles, the elasticity, and the curve with its band."""

    order: ClassVar = 0
    offers: ClassVar = ("dose",)

    def analyse(self, result: Result) -> Finding:
        if not has_dose(result.problem):
            raise NotApplicable("The treatment is not a dose.")
        response, name = get_dose_response(result.effects), wording.column(result, TREATMENT)
        curve = estimate_dose_response(result.estimate, None, 0.05)
        doses = select_typical_doses(response, get_doses(result.problem))
        estimates = {"slope": (result.ate, *result.ate_interval())}
        sentences = []
        for key, pair in _list_contrasts(response, doses):
            estimates[key] = estimate_average_effect(result.estimate, *pair, 0.05)
            sentences.append(
                f"Changing `{name}` from {pair[0]:,g} to {pair[1]:,g} changes {wording.quantity(result)} by "
                f"{format_interval(estimates[key])}."
            )
        if elasticity := _estimate_elasticity(result):
            estimates["elasticity"] = elasticity
            sentences.append(f"The elasticity is {format_interval(elasticity)}.")
        numbers = {key: dict(zip(("value", "low", "high"), row, strict=True)) for key, row in estimates.items()}

        def draw(axes: Axes) -> None:
            draw_curve(axes, curve)
            draw_dose_histogram(axes, get_doses(result.problem), response.support)
            label_axes(axes, result)

        caption = (
            "The mean outcome if every row had each dose, with a simultaneous 95% band. The bars show the doses that "
            "rows received."
        )
        support = f"The data support {response.describe_support()}."
        return Finding(
            "What does the dose do on average?",
            _format_verdict(result, name),
            [*sentences, support],
            estimate_dose_response(result.estimate, np.unique(doses), 0.05),
            {**numbers, "support": response.support, "curve": curve.to_dict("records")},
            [Picture(draw, caption, name="dose_response")],
            headings=HEADINGS,
            brief=sentences,
        )


def select_typical_doses(response: DoseResponse, doses: Array) -> Array:
    """`TABLE_QUANTILES`, rounded to two digits of the doses' spread, or else the nearest supported knots."""
    grid, quantiles = response.build_grid(), np.quantile(doses, TABLE_QUANTILES)
    nearest = grid[np.abs(grid - quantiles[:, None]).argmin(axis=1)]
    if response.basis.is_discrete:
        return nearest
    decimals = 1 - int(np.floor(np.log10(np.ptp(grid) / 2 or 1.0)))
    rounded = quantiles.round(decimals)
    return np.where(response.is_supported(rounded), rounded, nearest)


def format_interval(estimate: Interval) -> str:
    """Such as "+1.20 (0.40 to 2.00)"."""
    value, low, high = estimate
    scale = max((abs(number) for number in estimate if np.isfinite(number)), default=None)
    return f"{wording.number(value, scale, True)} ({wording.number(low, scale)} to {wording.number(high, scale)})"


def _list_contrasts(response: DoseResponse, doses: Array) -> Iterator[tuple[str, tuple[float, float]]]:
    """From each of the 5th, 50th and 95th percentile to the next, since one slope says little of a curve that turns."""
    lowest, _, median, _, highest = doses.tolist()
    if median in (lowest, highest):
        median = float(np.quantile(response.build_grid(), 0.5, method="lower"))
    for key, pair in (("low_to_median", (lowest, median)), ("median_to_high", (median, highest))):
        if pair[0] < pair[1]:
            yield key, pair


def _estimate_elasticity(result: Result) -> Interval | None:
    """Its interval covers every reading of the columns."""
    fits = (result.estimate.fit, *result.estimate.fit.others)
    scores = [compute_dose_scores(fit.problem, fit.selection).build_elasticity() for fit in fits]
    means = [solve_score(score) for score in scores if score]
    ends = [end for mean in means for end in mean.interval()]
    return (means[0].value, min(ends), max(ends)) if means else None


def _format_verdict(result: Result, name: str) -> str:
    low, high = result.ate_interval()
    bounds, quantity = f"(95% interval {wording.interval(result, low, high)})", wording.quantity(result)
    if low > 0 or high < 0:
        size = wording.effect(result, abs(result.ate))
        return f"One more unit of `{name}` {'raises' if low > 0 else 'lowers'} {quantity} by {size} on average {bounds}"
    size = wording.effect(result, result.ate, signed=True)
    return f"The average slope of {quantity} in `{name}` is not clearly different from 0: {size} {bounds}"


@hookimpl
def htefs_analysis() -> type[DoseResponseAnalysis]:
    return DoseResponseAnalysis
