from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from attrs import define, evolve, field, frozen, validators

from htefs_core import (
    Array,
    Estimator,
    Loss,
    Parts,
    PluginError,
    Problem,
    Scorer,
    Selection,
    Verdict,
    WeightedTarget,
    build,
    hookimpl,
)
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.dose.linear import predict_linear_slopes, residualize_problem
from htefs_plugins.shared.linear_arms import fit_linear_arms
from htefs_plugins.shared.nuisance import Nuisances, checked_folds
from htefs_plugins.shared.parameters import require_integer

from .subset_grams import SubsetGrams

NOT_CHOSEN = "the search found that the effect is predicted no better with it"


def _build_learner(spec: Any) -> Estimator | None:
    return None if spec is None else build("estimator", spec)


@frozen
class HteFit:
    """Keeps the columns on which an effect model has the least held-out loss.

    Args:
        narrow: "both" keeps only the chosen columns, as published. "modifiers" goes on adjusting for the others.
        learner: The estimator that is fitted on each set of columns. The default, a linear T-learner, is scored from
            Gram matrices; any other is refitted for each set and fold.
        folds: The number of cross-validation folds.
    """

    citation: ClassVar = "Tran and Zheleva, KDD 2022"
    slots: ClassVar = ("search", "scorer")

    narrow: str = field(default="both", validator=validators.in_(("both", "modifiers")))
    learner: Estimator | None = field(default=None, converter=_build_learner)
    folds: int = field(default=5, validator=require_integer(2))

    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        assert parts.search is not None and parts.scorer is not None
        candidates = selection.kept if self.narrow == "both" else selection.modifiers
        if not candidates:
            return selection
        self._check_learner(problem)
        scores = HeldOutScores(problem, selection.adjusters, candidates, parts.scorer, self)
        chosen = set(parts.search.select(candidates, scores))
        adjusters = chosen if self.narrow == "both" else set(selection.adjusters)
        dropped = {
            node: _create_drop_verdict(selection.verdicts.get(node)) for node in set(candidates) - chosen - adjusters
        }
        return evolve(selection.drop(dropped), adjusters=adjusters, modifiers=chosen)

    def _check_learner(self, problem: Problem) -> None:
        # The folds keep groups whole, so only weights need the learner's help.
        if self.learner and problem.weights is not None and "weights" not in getattr(self.learner, "offers", ()):
            raise PluginError("The learner of the stage 'hte-fit' does not support weights. Its default does.")
        if self.learner and has_dose(problem):
            raise PluginError("The learner of the stage 'hte-fit' does not support a dose. Its default does.")


def _create_drop_verdict(earlier: Verdict | None) -> Verdict:
    """The search says nothing of a column's place in the graph, so a role found earlier stands."""
    if earlier is None:
        return Verdict("irrelevant", f"{NOT_CHOSEN}; its timing was not examined")
    return Verdict(earlier.role, f"{earlier.reason}; but {NOT_CHOSEN}")


@define(eq=False, slots=False)
class HeldOutScores:
    """The search's SubsetScorer. Nothing is fitted until the search asks for it."""

    problem: Problem
    adjusters: Sequence[int]
    candidates: Sequence[int]
    scorer: Scorer
    stage: HteFit

    @cached_property
    def loss(self) -> Loss:
        return self.scorer.prepare(self.problem, self.adjusters)

    def __call__(self, subsets: Sequence[Sequence[int]]) -> Array:
        if (
            len(subsets)
            and self.stage.learner is None
            and isinstance(self.loss, WeightedTarget)
            and not has_dose(self.problem)
        ):
            return self._grams.score_subsets(subsets)
        return np.array([self.loss(self._predict_held_out(sorted(subset))) for subset in subsets], dtype=float)

    @cached_property
    def _training_problem(self) -> Problem:
        """What the learner sees. Where the adjusters stay, their share of the outcome is taken out first.

        The learner would otherwise need each confounder to get the effect right, and it would pass for a modifier.
        """
        if self.stage.narrow == "both" or not self.adjusters:
            return self.problem
        if has_dose(self.problem):
            return residualize_problem(self.problem, self.adjusters)
        fitted = Nuisances(self.problem, self.adjusters)
        return evolve(self.problem, outcome=self.problem.outcome - (fitted.arm_outcome(0) + fitted.arm_outcome(1)) / 2)

    @cached_property
    def _grams(self) -> SubsetGrams:
        assert isinstance(self.loss, WeightedTarget)
        folds = checked_folds(self.problem, self.stage.folds)
        return SubsetGrams.from_problem(self._training_problem, self.candidates, folds, self.loss)

    @cached_property
    def _splits(self) -> list[tuple[Problem, Array]]:
        folds = checked_folds(self.problem, self.stage.folds)
        return [(self._training_problem.take(folds != fold), folds == fold) for fold in range(folds.max() + 1)]

    def _predict_held_out(self, columns: list[int]) -> Array:
        features, effects = self.problem.matrix(columns), np.empty(self.problem.n_rows)
        for training, held in self._splits:
            if self.stage.learner is None and has_dose(training):
                effects[held] = predict_linear_slopes(training, columns, features[held])
            elif self.stage.learner is None:
                effects[held] = fit_linear_arms(training, columns).predict_unclipped(features[held])
            else:
                effects[held] = self.stage.learner.fit(training, Selection(columns, columns)).predict(features[held])
        return effects


@hookimpl
def htefs_stage() -> type[HteFit]:
    return HteFit
