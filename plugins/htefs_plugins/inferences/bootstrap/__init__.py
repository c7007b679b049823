"""The default inference."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Average, Effects, Fit, HasBootstrapDraws, hookimpl, supports
from htefs_plugins.shared.parameters import require_integer

from .intervals import Drawn, OnDemand
from .resampling import Replicate

DRAWS = 100


@frozen
class Bootstrap:
    """Takes the average and intervals of the design or the estimator, and bootstraps those that they lack.

    Whole groups are resampled, or else each arm's rows, and an interval is the normal one around the estimate. Each
    row's interval is then widened by as much as any other reading of the columns would move its effect.

    Args:
        draws: How many times the estimator is refitted. By default its own `bootstrap_draws`, or 100.
    """

    offers: ClassVar = ("weights", "groups", "designed")

    draws: int | None = field(default=None, validator=require_integer(2))

    def complete(self, fit: Fit) -> OnDemand:
        default_draws = fit.estimator.bootstrap_draws if supports(fit.estimator, HasBootstrapDraws) else DRAWS
        return OnDemand(fit, self.draws or default_draws)

    @staticmethod
    def from_data(data: Mapping[str, Any], effects: Effects, restore: Callable[[Any], Effects]) -> Drawn:
        replicates = [Replicate(restore(model), average) for model, average in data["replicates"]]
        designed = data["designed"] and Average(**data["designed"])
        return Drawn(effects, designed, data["average"], replicates, data["shift_lines"])


@hookimpl
def htefs_inference() -> type[Bootstrap]:
    return Bootstrap
