"""How well predicted effects rank and size the true ones: RATE, the Qini curve and calibration.

The predictions must not have been fitted to the rows of the score. Yadlowsky et al. (2025), JASA 120(549).
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy.special import xlogy

from htefs_core import Array, LinearScore, drawing, wording
from htefs_plugins.shared.variance import Mean, solve_score, solve_score_by_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QINI_POINT_COUNT = 21
# Predictions that differ by less than this share of their magnitude tie.
TIE_TOLERANCE = 1e-10
UNDEFINED = Mean(np.nan, np.nan, 1)


@frozen(eq=False, slots=False)
class RankedScore:
    """A score of the effect, with each row's predicted effect. The highest prediction ranks first."""

    predicted: Array
    score: LinearScore

    @cached_property
    def average(self) -> Mean:
        return solve_score(self.score)

    @property
    def predicted_average(self) -> float:
        weights = self.score.weights * self.score.denominator
        return float(weights @ self.predicted / weights.sum())

    @cached_property
    def calibration_slope(self) -> Mean:
        """Of the effect on its prediction: 1 if differences have the right size, and NaN if predictions are equal."""
        if len(self._boundaries) <= 2:
            return UNDEFINED
        centred = self._subtract_mean(self.predicted)
        numerator, denominator = centred * self._residuals, centred**2 * self.score.denominator
        return solve_score(evolve(self.score, numerator=numerator, denominator=denominator))

    def estimate_rate(self, weighting: Literal["autoc", "qini"] = "autoc") -> Mean:
        """The rank-weighted average treatment effect. It is 0 for a random ranking."""
        if weighting == "qini":
            return self._estimate_weighted_effect(lambda share: share * (1 - share) / 2, lambda share: 0.5 - share)
        return self._estimate_weighted_effect(lambda share: -xlogy(share, share), lambda share: -np.log(share) - 1)

    def estimate_qini_gain(self, treated_share: float) -> Mean:
        """The gain per row from treating the top `treated_share` of the ranking, over as many at random."""
        return self._estimate_weighted_effect(
            lambda share: np.minimum(share, treated_share) - treated_share * share,
            lambda share: (share < treated_share + 1e-12) - treated_share,
        )

    def tabulate_calibration(self, bin_count: int) -> pd.DataFrame:
        """For bins of rows from the lowest prediction to the highest: the mean prediction, and the observed effect."""
        midpoints = (self._boundaries[1:] + self._boundaries[:-1])[self._ranks] / 2
        codes = np.minimum((1 - midpoints) * bin_count, bin_count - 1).astype(int)
        predicted = evolve(self.score, numerator=self.predicted * self.score.denominator)
        bins = zip(*(solve_score_by_level(score, codes, bin_count) for score in (predicted, self.score)), strict=True)
        rows = [
            (prediction.value, observed.value, *observed.interval())
            for (prediction, observed), size in zip(bins, np.bincount(codes, minlength=bin_count), strict=True)
            if size >= wording.MIN_DISPLAYED_ROWS
        ]
        return pd.DataFrame(rows, columns=["predicted", "observed", "low", "high"])

    def _estimate_weighted_effect(self, integral: Callable[[Array], Array], weight: Callable[[Array], Array]) -> Mean:
        """The mean of `weight(rank)` times the effect less its average. Rows that tie share their mean weight."""
        boundaries, ranks, score = self._boundaries, self._ranks, self.score
        if len(boundaries) <= 2:
            return Mean(0.0, 0.0, 1)
        row_weights = self._subtract_mean((np.diff(integral(boundaries)) / np.diff(boundaries))[ranks])
        # The ranks are estimated too. Their influence needs the effect at each rank, taken from the calibration line.
        fitted = self.calibration_slope.value * self._subtract_mean(self.predicted)
        fitted_by_rank = np.bincount(ranks, fitted) / np.bincount(ranks)
        steps = np.append(weight(boundaries[1:-1]) * -np.diff(fitted_by_rank), 0)
        influence = steps[::-1].cumsum()[::-1][ranks] - row_weights * fitted
        influence -= np.average(influence, weights=score.weights)
        influence *= np.average(score.denominator, weights=score.weights)
        return solve_score(evolve(score, numerator=row_weights * self._residuals + influence))

    def _subtract_mean(self, values: Array) -> Array:
        weights = self.score.weights * self.score.denominator
        return values - weights @ values / weights.sum()

    @cached_property
    def _residuals(self) -> Array:
        return self.score.numerator - self.average.value * self.score.denominator

    @cached_property
    def _ranks(self) -> Array:
        scale = TIE_TOLERANCE * np.abs(self.predicted).max() or 1
        return np.unique(-np.round(self.predicted / scale), return_inverse=True)[1]

    @cached_property
    def _boundaries(self) -> Array:
        """The share of the population above each rank, and then 1."""
        totals = np.append(0, np.bincount(self._ranks, self.score.weights).cumsum())
        return totals / totals[-1]


def rank_rows(predicted: Array, score: LinearScore) -> RankedScore:
    """Without the rows that are outside the score's population."""
    is_included = score.weights > 1e-9 * score.weights.max()
    return RankedScore(predicted[is_included], score.take_rows(is_included))


def draw_calibration(bins: pd.DataFrame, ax: Axes) -> None:
    ax.vlines(bins.predicted, bins.low, bins.high, color=drawing.BLUE, linewidth=2, capstyle="round")
    ax.plot(bins.predicted.to_numpy(), bins.observed.to_numpy(), "o", color=drawing.BLUE, label="held-out rows")
    ends = ax.get_xlim()
    ax.plot(ends, ends, label="as predicted", **drawing.REFERENCE_LINE)
    ax.set(xlim=ends, xlabel="Predicted effect", ylabel="Observed effect")
    drawing.plain_numbers(ax.xaxis, ax.yaxis)
    drawing.legend_above(ax)


def draw_qini_curve(ranked: RankedScore, ax: Axes) -> None:
    shares = np.linspace(0, 1, QINI_POINT_COUNT)
    gain, low, high = np.transpose([(gain.value, *gain.interval()) for gain in map(ranked.estimate_qini_gain, shares)])
    ax.fill_between(shares, low, high, color=drawing.BLUE, alpha=0.18, linewidth=0)
    ax.plot(shares, gain, color=drawing.BLUE, linewidth=2, label="by the ranking")
    ax.axhline(0, label="at random", **drawing.REFERENCE_LINE)
    ax.set(xlim=(0, 1), xlabel="Share treated, largest predicted benefit first", ylabel="Gain per row")
    drawing.percentages(ax.xaxis)
    drawing.plain_numbers(ax.yaxis)
    drawing.legend_above(ax)
