"""One arm's effects and intervals, with the rows that they were fitted on."""

from functools import cached_property
from typing import TYPE_CHECKING

from attrs import define

from .predictor import Predictor

if TYPE_CHECKING:
    from ..plugin_api.inference import Fit, Intervals
    from ..plugin_api.parts import Parts
    from ..plugin_api.protocols import Effects


@define(eq=False, slots=False)
class Estimate(Predictor):
    fit: Fit
    parts: Parts

    @property
    def effects(self) -> Effects:
        return self.fit.effects

    @cached_property
    def intervals(self) -> Intervals:
        return self.parts.inference.complete(self.fit)

    @cached_property
    def others(self) -> list[Estimate]:
        return [Estimate(other, self.parts) for other in self.fit.others]
