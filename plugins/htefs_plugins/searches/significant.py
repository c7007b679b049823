from collections.abc import Sequence

import numpy as np
from attrs import field, frozen, validators
from scipy.special import chdtrc

from htefs_core import Array, PluginError, Problem, SubsetScorer, WeightedTarget, hookimpl
from htefs_plugins.shared.regression.curves import Curves


@frozen
class Significant:
    """Adds a modifier only on a significant test, so that it names none where the effect is constant.

    Args:
        alpha: The chance of naming any modifier when there is none.
    """

    alpha: float = field(default=0.05, validator=[validators.instance_of(float), validators.gt(0), validators.lt(1)])

    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> list[int]:
        problem, loss = score_subsets.problem, score_subsets.loss
        if not isinstance(loss, WeightedTarget):
            raise PluginError("The search 'significant' needs a scorer that gives a target and weights.")
        root = np.sqrt(loss.weights)[:, None]
        blocks = {node: root * _build_terms(problem, node) for node in candidates}
        design = root
        chosen: list[int] = []
        while blocks:
            basis = np.linalg.qr(design)[0]
            residuals = _remove_projection(basis, root * loss.target[:, None])
            p_value, best = min(
                (_compute_p_value(problem, _remove_projection(basis, b), residuals), n) for n, b in blocks.items()
            )
            if p_value * len(blocks) > self.alpha:
                break
            design, chosen = np.column_stack([design, blocks.pop(best)]), [*chosen, best]
        return chosen


def _build_terms(problem: Problem, node: int) -> Array:
    """The column's features and, if it is a number, a bend in it."""
    values = problem.values(node)
    if problem.kind(node) != "continuous" or not values.std():
        return problem.matrix([node])
    return np.column_stack([problem.matrix([node]), *Curves.fit(values)(values, 2)[1:]])


def _remove_projection(basis: Array, values: Array) -> Array:
    return values - basis @ (basis.T @ values)


def _compute_p_value(problem: Problem, terms: Array, residuals: Array) -> float:
    """A score test that allows for uneven noise and for groups."""
    pulls = terms * residuals
    if problem.groups is not None:
        pulls = np.column_stack([np.bincount(problem.groups, pull) for pull in pulls.T])
    sizes = np.linalg.norm(pulls, axis=0)
    pulls = pulls[:, sizes > 1e-8 * np.linalg.norm(residuals)]
    slopes, _, rank, _ = np.linalg.lstsq(pulls, np.ones(len(pulls)))
    return float(chdtrc(rank, (pulls @ slopes).sum())) if rank else 1.0


@hookimpl
def htefs_search() -> type[Significant]:
    return Significant
