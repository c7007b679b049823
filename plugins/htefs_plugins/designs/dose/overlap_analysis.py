"""Overlap for a dose: how much of it the covariates leave unexplained."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from attrs import frozen

from htefs_core import TREATMENT, Finding, NotApplicable, Picture, Result, drawing, hookimpl, wording
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.dose.nuisances import fit_dose_nuisances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With less of the dose unexplained, rows at opposite ends of the expected dose share hardly any dose.
MIN_OVERLAPPING_SHARE = 0.3
BIN_COUNT = 40


@frozen
class DoseOverlap:
    """For a dose: the share of its variance that the kept columns leave unexplained, which identifies the effect."""

    order: ClassVar = 50
    offers: ClassVar = ("dose",)

    def analyse(self, result: Result) -> Finding:
        if not has_dose(result.problem):
            raise NotApplicable("The treatment is not a dose.")
        nuisances = fit_dose_nuisances(result.problem, result.selection.kept)
        share, doses, weights = nuisances.unexplained_share, nuisances.doses, nuisances.weights
        mean = np.average(doses, weights=weights)
        deviation = float(np.sqrt(np.average((doses - mean) ** 2, weights=weights)))
        sentences = [
            f"The dose has a standard deviation of {wording.number(deviation)}, and of "
            f"{wording.number(deviation * np.sqrt(share), deviation)} among rows with the same covariates. The effect "
            "is estimated from the second, which must be unrelated to any other cause of the outcome."
        ]
        extrapolation = (
            "Few rows could have received both a low and a high dose, so the ends of the curve rest on its having the "
            "same shape in rows that did not."
        )
        is_warning = share < MIN_OVERLAPPING_SHARE

        def draw(axes: Axes) -> None:
            limits = tuple(np.quantile(doses, [0.005, 0.995]))
            for values, colour, label in (
                (doses, drawing.GREY, "As received"),
                (mean + nuisances.dose_residuals, drawing.BLUE, "At equal covariates"),
            ):
                counts, edges = np.histogram(values, BIN_COUNT, limits, weights=weights)
                axes.stairs(counts / weights.sum(), edges, fill=True, color=colour, alpha=0.45, label=label)
            axes.set(xlabel=drawing.column_label(result, TREATMENT, 40), ylabel="Share of rows")
            drawing.plain_numbers(axes.xaxis)
            drawing.percentages(axes.yaxis)
            drawing.legend_above(axes)

        return Finding(
            "Do similar rows receive different doses?",
            f"The covariates leave {share:.0%} of the dose's variance unexplained",
            sentences + [extrapolation] * is_warning,
            numbers={"unexplained_share": share, "dose_sd": deviation},
            pictures=[Picture(draw, "The dose, and its mean plus its residual given the covariates.")],
            is_warning=is_warning,
            brief=[extrapolation] * is_warning,
        )


@hookimpl
def htefs_analysis() -> type[DoseOverlap]:
    return DoseOverlap
