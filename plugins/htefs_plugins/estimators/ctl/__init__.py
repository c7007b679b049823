"""Causal Tree Learn, in its three forms, for two arms or, with triggers, for a dose."""

from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import Array, Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.parameters import require_integer, validate_fraction
from htefs_plugins.shared.trees.arms import Arms
from htefs_plugins.shared.trees.criteria import VALIDATED_EFFECT, VALIDATION, Criterion
from htefs_plugins.shared.trees.parameters import create_adjust_field
from htefs_plugins.shared.trees.sampling import split_holdout, standardize_outcome
from htefs_plugins.shared.trees.subgroups import estimate_leaves
from htefs_plugins.shared.trees.tree import Grower, Tree


@frozen
class CausalTreeLearn:
    """A tree whose splits pay for any gap between their effects on training rows and on validation rows.

    For a dose, each node also searches for its trigger: the dose from which the effect sets in. The two sides of the
    trigger are then the arms, and any `adjust` but "none" compares them on residuals.

    Args:
        variant: "l" estimates the leaves on all rows. "hl" sets half of the training rows aside for that, and is the
            only one whose intervals hold. "hv" uses the validation rows. The last two also charge for variance.
        gap_price: The weight, from 0 to 1, of the gap against that of the squared effect; the paper's λ. Both are
            measured in standard deviations of the outcome.
        validation_share: The share of the rows that validate the splits.
        min_arm_rows: The fewest rows of each arm in a leaf, among the training and among the validation rows. The
            authors' package has 2, at which the leaves are mostly noise.
        max_depth: The most splits from the root to a leaf. None sets no limit.
        adjust: How the arms are made comparable: "auto", "weights", "augmented" or "none", as in `causal-tree`.
    """

    variant: str = field(default="l", validator=validators.in_(("l", "hl", "hv")))
    gap_price: float = field(
        default=0.5, validator=[validators.instance_of((int, float)), validators.ge(0), validators.le(1)]
    )
    validation_share: float = field(default=0.5, validator=validate_fraction)
    min_arm_rows: int = field(default=10, validator=require_integer(2))
    max_depth: int | None = field(default=None, validator=require_integer(0))
    adjust: str = create_adjust_field()

    offers: ClassVar = ("weights", "groups", "intervals", "controls", "dose")
    citation: ClassVar = "Tran and Zheleva (2019). Learning triggers for heterogeneous treatment effects. AAAI."

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        if has_dose(problem):
            return self._fit_triggers(problem, selection)
        arms = Arms.from_problem(problem, selection, self.adjust)
        training, validation, estimation = self._split_rows(arms.rows, arms.ranks)
        tree = Tree.create_single_leaf()
        if all(map(arms.can_compare, (training, validation, estimation))):
            tree = self._grow_tree(arms, training, validation, len(estimation))
        return estimate_leaves(
            problem, selection, arms, tree, estimation, arms.estimate_difference, self.variant == "hl"
        )

    def _fit_triggers(self, problem: Problem, selection: Selection) -> Effects:
        from .triggers import TriggerGrower

        units = np.arange(problem.n_rows) if problem.groups is None else problem.groups
        ranks = np.random.default_rng(problem.seed).permutation(units.max() + 1)[units]
        training, validation, estimation = self._split_rows(np.arange(problem.n_rows), ranks)
        prices = float(self.gap_price), self._get_variance_price(len(training), len(estimation))
        grower = TriggerGrower(problem, selection, self.adjust != "none", *prices, self.min_arm_rows, self.max_depth)
        return grower.fit(training, validation, estimation)

    def _split_rows(self, rows: Array, ranks: Array) -> tuple[Array, Array, Array]:
        """The training, the validation and the estimation rows."""
        training, validation = split_holdout(rows, ranks, self.validation_share)
        estimation = rows if self.variant == "l" else validation
        if self.variant == "hl":
            training, estimation = split_holdout(training, ranks, 0.5)
        return training, validation, estimation

    def _get_variance_price(self, training_row_count: int, estimation_row_count: int) -> float:
        return 0.0 if self.variant == "l" else 1 + estimation_row_count / training_row_count

    def _grow_tree(self, arms: Arms, training: Array, validation: Array, estimation_rows: int) -> Tree:
        rows, cells = np.union1d(training, validation), arms.arm.copy()
        cells[validation] += VALIDATION
        grower = Grower.prepare(
            arms.columns,
            rows,
            cells=cells,
            outcome=standardize_outcome(arms.outcome, rows),
            weight=arms.weight,
            mass=arms.mass,
            min_cell_rows=self.min_arm_rows,
            max_depth=self.max_depth,
        )
        variance_price = self._get_variance_price(len(training), estimation_rows)
        return grower.grow_tree(rows, Criterion(VALIDATED_EFFECT, variance_price, float(self.gap_price)))


@hookimpl
def htefs_estimator() -> type[CausalTreeLearn]:
    return CausalTreeLearn
