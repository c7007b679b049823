from typing import ClassVar, Literal

from attrs import field, frozen, validators

from htefs_core import HeldOut, InputError, Result, hookimpl
from htefs_plugins.shared.decisions.ranking import rank_rows
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.nuisance import doubly_robust


@frozen
class Rate:
    """The rank-weighted average treatment effect: how far the rows predicted to gain most exceed the average.

    It is taken from the test rows' doubly robust scores, so it needs no true effects. A ranking at random, or a
    constant, is worth 0.

    Args:
        weighting: "autoc" counts every share of the rows alike, and so looks most at the very top. "qini" weights
            each share by its size.
    """

    citation: ClassVar = "Yadlowsky, Fleming, Shah, Brunskill and Wager, JASA 2025"
    higher_is_better: ClassVar = True

    weighting: Literal["autoc", "qini"] = field(default="autoc", validator=validators.in_(("autoc", "qini")))

    def measure(self, result: Result, test: HeldOut) -> float:
        if has_dose(test.problem):
            raise InputError("The metric 'rate' compares arms, but the treatment is a dose.")
        score = doubly_robust(test.problem, test.adjusters).build_score()
        return rank_rows(test.decoupled_predictions, score).estimate_rate(self.weighting).value


@hookimpl
def htefs_metric() -> type[Rate]:
    return Rate
