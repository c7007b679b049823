"""The eight trees of Athey and Imbens: four criteria, each honest or adaptive."""

from functools import partial
from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import Array, Problem, Selection, hookimpl
from htefs_plugins.shared.parameters import require_integer, validate_fraction
from htefs_plugins.shared.trees.arms import Arms
from htefs_plugins.shared.trees.criteria import EFFECT, FIT, R_PACKAGE_T_STATISTIC, T_STATISTIC, Criterion
from htefs_plugins.shared.trees.parameters import create_adjust_field
from htefs_plugins.shared.trees.pruning import grow_pruned
from htefs_plugins.shared.trees.sampling import assign_folds, split_holdout, standardize_outcome
from htefs_plugins.shared.trees.subgroups import TreeEffects, estimate_leaves
from htefs_plugins.shared.trees.tree import Grower, Tree

# The transformed outcome gets an ordinary regression tree, which is the fit criterion without arms.
KINDS = {"ct": EFFECT, "tot": FIT, "fit": FIT, "ts": T_STATISTIC, "ts-r": R_PACKAGE_T_STATISTIC}


@frozen
class CausalTree:
    """One pruned tree of subgroups, with an interval for the average effect in each.

    Args:
        criterion: What a split should improve. "ct" is the squared error of the effect, "tot" that of the transformed
            outcome, "fit" that of the outcome, and "ts" is the t-statistic for a difference between the two sides.
            "ts-r" is the authors' R package's form of "ts", which favours cuts near the middle.
        honest: Whether the leaves are estimated on rows that had no part in choosing them. Only then do their
            intervals hold.
        estimation_share: The share of the rows that an honest tree keeps for estimating its leaves.
        min_arm_rows: The fewest training rows of each arm in a leaf. "tot" asks for twice as many of any arm.
        max_depth: The most splits from the root to a leaf. None sets no limit.
        prune: Whether to prune the tree by cross-validation.
        folds: The folds of that cross-validation. None means 5, and 10 for "tot".
        adjust: How the arms are made comparable. "weights" uses inverse propensities. "augmented" also takes away what
            the adjusters predict of the outcome, which is doubly robust and narrows the intervals. "none" compares the
            arms as they are. "auto" is "none" if the treatment was randomized, and otherwise "augmented".
    """

    criterion: str = field(default="ct", validator=validators.in_(tuple(KINDS)))
    honest: bool = field(default=True, validator=validators.instance_of(bool))
    estimation_share: float = field(default=0.5, validator=validate_fraction)
    min_arm_rows: int = field(default=25, validator=require_integer(2))
    max_depth: int | None = field(default=None, validator=require_integer(0))
    prune: bool = field(default=True, validator=validators.instance_of(bool))
    folds: int | None = field(default=None, validator=require_integer(2))
    adjust: str = create_adjust_field()

    offers: ClassVar = ("weights", "groups", "intervals", "controls")
    citation: ClassVar = "Athey and Imbens (2016). Recursive partitioning for heterogeneous causal effects. PNAS 113."

    def fit(self, problem: Problem, selection: Selection) -> TreeEffects:
        arms = Arms.from_problem(problem, selection, self.adjust)
        training = estimation = arms.rows
        if self.honest:
            training, estimation = split_holdout(arms.rows, arms.ranks, self.estimation_share)
        if not (arms.can_compare(training) and arms.can_compare(estimation)):
            tree, estimate = Tree.create_single_leaf(), arms.estimate_difference
        elif self.criterion == "tot":
            transformed = arms.transform_outcome(baseline=arms.outcome[training].mean())
            tree, estimate = (
                self._grow_regression_tree(arms, transformed, training),
                partial(arms.estimate_transformed_mean, transformed),
            )
        else:
            tree, estimate = self._grow_two_arm_tree(arms, training, len(estimation)), arms.estimate_difference
        return estimate_leaves(problem, selection, arms, tree, estimation, estimate, self.honest)

    def _grow_regression_tree(self, arms: Arms, transformed: Array, training: Array) -> Tree:
        grower = Grower.prepare(
            arms.columns,
            training,
            cells=np.zeros(len(transformed)),
            outcome=standardize_outcome(transformed, training),
            weight=arms.mass,
            mass=arms.mass,
            min_cell_rows=2 * self.min_arm_rows,
            max_depth=self.max_depth,
        )
        return self._grow_tree(grower, training, assign_folds(training, arms.ranks, self.folds or 10), None)

    def _grow_two_arm_tree(self, arms: Arms, training: Array, estimation_rows: int) -> Tree:
        # The criteria square the effect, so a large average would drown the differences between leaves in noise.
        outcome = arms.outcome - arms.arm * arms.estimate_difference(training).effect
        grower = Grower.prepare(
            arms.columns,
            training,
            cells=arms.arm,
            outcome=standardize_outcome(outcome, training),
            weight=arms.weight,
            mass=arms.mass,
            min_cell_rows=self.min_arm_rows,
            max_depth=self.max_depth,
        )
        folds = assign_folds(training, arms.ranks, self.folds or 5)
        return self._grow_tree(grower, training, folds, estimation_rows if self.honest else None)

    def _grow_tree(self, grower: Grower, training: Array, folds: Array, honest_rows: int | None) -> Tree:
        criterion = Criterion(KINDS[self.criterion])
        if self.prune:
            return grow_pruned(grower, training, folds, criterion, honest_rows)
        return grower.grow_tree(training, criterion.adjust_for_honesty(len(training), honest_rows))


@hookimpl
def htefs_estimator() -> type[CausalTree]:
    return CausalTree
