"""A recipe, the plugins that it becomes, and the stages that run them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from attrs import evolve, field, frozen

from ..data.problem import Problem
from ..data.selection import Selection
from ..errors import PluginError
from .declarations import get_offers
from .featurizer import Featurizer
from .inference import Inference
from .protocols import AdjustmentRule, Discoverer, Estimator, Independence, Orienter, Scorer, Search, Timing
from .registry import Origin

log = logging.getLogger("htefs")


class Stage(Protocol):
    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        """Return a narrower selection, with a verdict for each column that it drops."""


@frozen
class Recipe:
    """An order of stages, and a default plugin for each slot that they and the estimator use."""

    stages: Sequence[Any]
    slots: Mapping[str, Any]
    implied: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    """For a slot that the defaults leave idle: the other slots' defaults once the user names a plugin for it."""


@frozen(eq=False)
class Parts:
    """The built plugins of one fit, each behind a guard. A slot that the recipe lacks holds None."""

    stages: tuple[Stage, ...]
    estimator: Estimator
    featurizer: Featurizer
    inference: Inference
    entries: tuple[Origin, ...]
    """Where the recipe, each stage and each slot's plugin came from, in that order."""
    search: Search | None = None
    scorer: Scorer | None = None
    discoverer: Discoverer | None = None
    orienter: Orienter | None = None
    adjustment: AdjustmentRule | None = None
    independence: Independence | None = None
    notes: tuple[str, ...] = ()
    timing: Mapping[str, Timing] | None = None
    """The timing sources that the user chose, by name; None leaves the choice to the stage."""
    chosen_slots: frozenset[str] = frozenset()
    """Those whose plugin the user named."""

    def entry(self, slot: str) -> Origin:
        return next(entry for entry in self.entries if entry.kind == slot)

    def check(self, problem: Problem) -> None:
        """Refuse weights or groups that a plugin which estimates from the rows would ignore."""
        if "dose" in problem.states and "dose" not in get_offers("estimator", self.estimator):
            raise PluginError(
                f"The {self.entry('estimator')} does not support a dose, and {problem.treatment_label!r} is one. Use "
                "'adaptive', 'r-learner', 'causal-forest', 'ctl' or an EconML estimator for continuous treatments."
            )
        given_features = {"weights": problem.weights, "groups": problem.groups, "dose": problem.get_vector("dose")}
        for feature, given in given_features.items():
            for slot in ("estimator", "scorer"):
                plugin = getattr(self, slot)
                if given is not None and plugin is not None and feature not in get_offers(slot, plugin):
                    raise PluginError(f"The {self.entry(slot)} does not support {feature}. The recipe 'auto' does.")

    def select(self, problem: Problem) -> Selection:
        """Run the stages."""
        selection = evolve(Selection.everything(problem), notes=self.notes)
        for entry, stage in zip(self.entries[1:], self.stages, strict=False):
            log.info("Choosing columns: %s", entry.name)
            selection = stage.run(problem, selection, self)
        return selection.adjusting_for(problem.adjust)
