"""A tree of two or three splits that approximates the full rule."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array
from htefs_plugins.shared.decisions import predict_arm_effects
from htefs_plugins.shared.diagnostics.bins import Bins, bin_column
from htefs_plugins.shared.diagnostics.rules import Branch, assign_leaves, find_best_tree, sum_by_code
from htefs_plugins.shared.sampling import sample_row_indices

from .budget import compute_allocation, fit_threshold
from .valuation import Valuation

MAX_ROW_COUNT = 20_000
MAX_COLUMN_COUNT = 6
BIN_COUNT = 8
MIN_LEAF_SHARE = 0.03
# A split must recover this share of what the full rule gains by targeting.
SPLIT_PENALTY = 0.05
# A leaf that is treated only in part is dropped if it holds less than this share of the treated rows.
MIN_PARTIAL_LEAF_SHARE = 0.1


@frozen(eq=False)
class Tree:
    leaves: Sequence[Branch]
    allocations: Array
    """For each leaf, the probability of each arm but the control."""

    def allocate_rows(self, rows: Array) -> Array:
        return self.allocations[assign_leaves(self.leaves, rows)]


@frozen(eq=False, slots=False)
class ShortRule:
    """Trees are grown on predicted effects and never on outcomes, so a fold's tree has not seen that fold either."""

    valuation: Valuation
    depth: int

    @cached_property
    def tree(self) -> Tree:
        return self._grow_tree(self.valuation.effects[self._sample])

    @cached_property
    def held_out_allocation(self) -> Array:
        result, models = self.valuation.result, self.valuation.refits.models
        trees = [self._grow_tree(predict_arm_effects(result, self._sample, fold_models)) for fold_models in models]
        return self.valuation.allocate_by_fold(lambda fold, rows: trees[fold].allocate_rows(rows))

    @cached_property
    def _sample(self) -> Array:
        return sample_row_indices(self.valuation.result.problem, MAX_ROW_COUNT)

    @cached_property
    def _columns(self) -> list[Bins]:
        result = self.valuation.result
        return [bin_column(result, node, BIN_COUNT) for node in result.selection.modifiers]

    def _grow_tree(self, effects: Array) -> Tree:
        valuation, sample = self.valuation, self._sample
        shares, costs = valuation.weights[sample] / valuation.weights[sample].sum(), valuation.costs[sample]
        rule = valuation.fit_rule(effects, sample)
        statistics = shares[:, None] * np.column_stack([np.ones(len(sample)), rule.net(effects, costs)])
        # The threshold is the budget's shadow price. At that price alone, rows that tie there have no value.
        average = statistics[:, 1:].sum(axis=0).max(initial=0)
        prices = np.array([rule.threshold, (rule.threshold + average) / 2] if rule.threshold else [0])

        def compute_value(sums: Array) -> Array:
            return np.maximum(sums[..., 1:].max(axis=-1, keepdims=True) - prices * sums[..., :1], 0).sum(axis=-1)

        penalty = SPLIT_PENALTY * (compute_value(statistics).sum() - compute_value(statistics.sum(axis=0)))

        def score_leaves(sums: Array) -> Array:
            return np.where(sums[..., 0] >= MIN_LEAF_SHARE, compute_value(sums) - penalty, -np.inf)

        leaves = [Branch()]
        if np.ptp(compute_allocation(rule, effects, costs), axis=0).any():
            sampled = [evolve(bins, codes=bins.codes[sample]) for bins in self._columns]
            ranked = sorted(sampled, key=lambda bins: -_compute_between_variance(bins, statistics))
            root = find_best_tree(ranked[:MAX_COLUMN_COUNT], statistics, score_leaves, self.depth)
            leaves = [self._extend_to_all_rows(leaf) for leaf in root.list_leaves()]
        weighted = shares[:, None] * np.column_stack([np.ones(len(sample)), effects, costs])
        sums = sum_by_code(assign_leaves(leaves, sample), len(leaves), weighted)
        sizes, (mean_effects, mean_costs) = sums[:, 0], np.hsplit(sums[:, 1:] / sums[:, :1], 2)
        leaf_rule = fit_threshold(rule, valuation.budget, mean_effects, mean_costs, sizes)
        allocations = np.floor(100 * compute_allocation(leaf_rule, mean_effects, mean_costs) + 1e-6) / 100
        treated = sizes * allocations.sum(axis=1)
        allocations[(treated < MIN_PARTIAL_LEAF_SHARE * treated.sum()) & (treated < sizes)] = 0
        return Tree(leaves, allocations)

    def _extend_to_all_rows(self, leaf: Branch) -> Branch:
        by_node = {bins.node: bins for bins in self._columns}
        return Branch(tuple(evolve(condition, bins=by_node[condition.bins.node]) for condition in leaf.conditions))


def _compute_between_variance(bins: Bins, statistics: Array) -> float:
    """The variance of the net effects between the bins, up to a constant."""
    sums = sum_by_code(bins.codes, len(bins.names), statistics)
    return float((sums[:, 1:] ** 2 / np.maximum(sums[:, :1], 1e-300)).sum())
