"""The scorer `overlap-dr`. It uses only public names: those of htefs_core, and the nuisance service."""

from collections.abc import Sequence

from htefs_core import Problem, WeightedTarget, hookimpl
from htefs_plugins.shared.nuisance import Nuisances


class OverlapDr:
    """Squared distance from each row's doubly robust effect, weighted by the overlap e(1 - e) of its propensity e.

    The doubly robust effect of a row that could hardly have been in the other arm is mostly noise. The weights mute it.
    """

    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> WeightedTarget:
        fitted, treated = Nuisances(problem, adjusters), problem.treatment
        effect, overlap = fitted.arm_outcome(1) - fitted.arm_outcome(0), fitted.propensity * (1 - fitted.propensity)
        residual = problem.outcome - fitted.arm_outcome(0) - treated * effect
        return WeightedTarget(effect + residual * (treated - fitted.propensity) / overlap, overlap)


@hookimpl
def htefs_scorer() -> type[OverlapDr]:
    return OverlapDr
