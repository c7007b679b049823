"""Gives the average for the right population where the estimator cannot."""

import math
from functools import partial
from typing import ClassVar

from attrs import evolve, frozen

from htefs_core import Average, Parts, Problem, Recast, Selection, get_offers, hookimpl
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.nuisance import doubly_robust


@frozen
class Population:
    """Takes the average from doubly robust scores if the estimator cannot honour `population`, weights or counts."""

    order: ClassVar = 1000
    offers: ClassVar = ("population",)

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        offers = get_offers("estimator", parts.estimator)
        # Several arms share one population, and an estimator sees only the rows of two.
        takes_population = (problem.population == "all" and problem.arms is None) or "population" in offers
        if takes_population and "weights" in offers and problem.options.get("expansion_factor", 1) == 1:
            return None
        return Recast(problem, then=partial(_estimate_averages, takes_weights="weights" in offers))


def _estimate_averages(problem: Problem, selection: Selection, takes_weights: bool) -> Recast:
    """By now the other designs have added any weights of theirs."""
    if problem.population == "all" and problem.weights is None and problem.arms is None:
        return Recast(problem)
    limit = get_effect_limit(problem)
    # More rows in the same groups would not narrow the interval in step.
    error_divisor = math.sqrt(problem.options.get("expansion_factor", 1)) if problem.groups is None else 1.0
    arms = range(1, 2 if problem.arms is None else problem.arms.max() + 1)
    scores = [doubly_robust(problem.comparison(arm), selection.kept) for arm in arms]
    means = [arm_scores.mean() for arm_scores in scores]
    return Recast(
        problem if takes_weights else evolve(problem, weights=None),
        population=None if scores[0].population == "all rows" else scores[0].population,
        averages=tuple(
            Average(mean.value, mean.standard_error / error_divisor, mean.freedom, limit=limit) for mean in means
        ),
    )


@hookimpl
def htefs_design() -> type[Population]:
    return Population
