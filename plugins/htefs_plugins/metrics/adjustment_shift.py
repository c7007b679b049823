from typing import ClassVar

from attrs import converters, field, frozen

from htefs_core import HeldOut, Result, hookimpl
from htefs_plugins.shared.diagnostics.influence import estimate_least_squares_effect


@frozen
class AdjustmentShift:
    """How far the choice of columns moves the average effect, in standard errors.

    It compares two least-squares estimates on the fitted rows: one adjusted for the kept columns, and one for all that
    truly come before the treatment. So it judges the timing alone, and needs no true effects.

    Args:
        within: Give 1 for a shift of at most this many standard errors, and else 0, so that the mean is a share.
    """

    unitless: ClassVar = True

    within: float | None = field(default=None, converter=converters.optional(float))

    @property
    def higher_is_better(self) -> bool:
        return self.within is not None

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.post is None:
            return None
        problem = result.problem
        pre_treatment_columns = [node for node, column in problem.columns.items() if column.label not in test.post]
        reference, chosen = (
            estimate_least_squares_effect(problem, columns)
            for columns in (pre_treatment_columns, result.selection.kept)
        )
        shift = abs(chosen.value - reference.value) / reference.standard_error
        return shift if self.within is None else float(shift <= self.within)


@hookimpl
def htefs_metric() -> type[AdjustmentShift]:
    return AdjustmentShift
