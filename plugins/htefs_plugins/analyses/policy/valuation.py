"""Fits a rule, and estimates what it gains on rows that it did not see."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import Array, InputError, Result, Rule, Scoring, checked_alpha, wording
from htefs_plugins.shared.decisions import Refits, predict_arm_effects
from htefs_plugins.shared.sampling import sample_row_indices
from htefs_plugins.shared.variance import Mean

from .budget import compute_allocation, fit_threshold, split_usage
from .gains import GainEstimator, get_population_weights
from .ties import calibrate_tied_share, choose_tie_columns

MAX_CURVE_ROW_COUNT = 1_000_000


@frozen(eq=False, repr=False)
class Policy:
    """Whom to treat, and what that gains."""

    rule: Rule
    """Turns predicted effects into arms."""
    _gain: Mean
    _scoring: Scoring
    _quantity: str

    @property
    def gain(self) -> float:
        """Per row, treated or not, over treating nobody. Positive is good, whichever way is better.

        It is net of costs, except under `spend`, where those are not in the outcome's units.
        """
        return self._gain.value

    def gain_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        return self._gain.interval(checked_alpha(alpha))

    def assign(self, table: Any) -> Array:
        """The arm for each row of a table, as a value of the treatment."""
        return self._scoring.assign(table, self.rule)

    def __repr__(self) -> str:
        aim = f"{'lower' if self.rule.lower_is_better else 'raise'} {self._quantity}"
        gain, low, high = (wording.number(value, self.gain) for value in (self.gain, *self.gain_interval()))
        return f"<Policy to {aim}: gains {gain} per row ({low} to {high}) over treating nobody>"

    def __reduce__(self) -> tuple[type[Policy], tuple[Any, ...]]:
        """A pickle holds none of the fitted rows."""
        return Policy, (self.rule, self._gain, self._scoring.detached(), self._quantity)


@frozen(eq=False, slots=False)
class Valuation:
    """The rule for a result under some costs and a budget, and the gain of any allocation of its rows.

    An allocation holds each row's probability of each arm but the control.
    """

    result: Result
    unconstrained_rule: Rule
    budget: float
    """A share of the rows or, if the rule has a price, the total cost."""

    @property
    def is_priced(self) -> bool:
        return self.unconstrained_rule.price is not None

    @cached_property
    def budget_scale(self) -> float:
        """`budget` divided by this is the limit per row. Money covers the whole table, rows with no outcome too."""
        if not self.is_priced:
            return 1.0
        prepared = self.result.prepared
        row_count = prepared.problem.n_rows * prepared.problem.options.get("expansion_factor", 1)
        return row_count * len(prepared.table) / len(np.unique(prepared.rows))

    @cached_property
    def weights(self) -> Array:
        return get_population_weights(self.result)

    @cached_property
    def effects(self) -> Array:
        return predict_arm_effects(self.result, np.arange(self.result.problem.n_rows))

    @cached_property
    def costs(self) -> Array:
        rule, prepared = self.unconstrained_rule, self.result.prepared
        if not rule.cost_columns:
            return np.broadcast_to(rule.costs, self.effects.shape)
        labels = [label for label in dict.fromkeys(rule.cost_columns) if label is not None]
        rows = prepared.table[labels].iloc[prepared.rows]
        for label, column in rows.items():
            if column.any() and not column[self.result.problem.treatment == 0].any():
                raise InputError(
                    f"The cost column {label!r} is 0 or missing in every control row, so it records what was spent. "
                    "A policy needs what treating each row would cost, whether or not it was treated."
                )
        return rule.read_costs(rows)

    @cached_property
    def gains(self) -> GainEstimator:
        sign = -1 if self.unconstrained_rule.lower_is_better else 1
        return GainEstimator(self.result, self.effects, sign, np.zeros(1) if self.is_priced else self.costs)

    @cached_property
    def rule(self) -> Rule:
        """With its threshold, and with ties as probabilities."""
        return self.fit_rule(self.effects)

    @cached_property
    def fitted_allocation(self) -> Array:
        return compute_allocation(self.rule, self.effects, self.costs)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the rule treats all rows alike."""
        return not np.ptp(self.fitted_allocation, axis=0).any()

    @cached_property
    def refits(self) -> Refits:
        return Refits.from_result(self.result)

    @cached_property
    def held_out_allocation(self) -> Array:
        """Each row's allocation by a rule that did not see it. A uniform rule has nothing to overfit.

        Each fold keeps to the budget itself. Ranked together, the folds with the worst outcomes would come first.
        """
        if self.is_uniform:
            return self.fitted_allocation
        return self.allocate_by_fold(lambda _, rows: self._allocate_arms(self.refits.held_out[rows], rows))

    @cached_property
    def random_allocation(self) -> Array:
        """The same arms in the same shares as `held_out_allocation`, at random."""
        return self.allocate_by_fold(lambda _, rows: self.compute_shares(self.held_out_allocation[rows], rows))

    @cached_property
    def affordable_shares(self) -> Array:
        """For each arm, the share of the rows that the budget can give it at random."""
        usage = self.compute_shares(self.costs) if self.is_priced else np.ones(self.costs.shape[1])
        limit = self.budget / self.budget_scale
        return np.divide(limit, usage, out=np.ones(len(usage)), where=usage > limit)

    def fit_rule(self, effects: Array, rows: Array | slice = slice(None), budget: float | None = None) -> Rule:
        """The rule that keeps to the budget if `rows` have these `effects`."""
        limit = (self.budget if budget is None else budget) / self.budget_scale
        return fit_threshold(self.unconstrained_rule, limit, effects, self.costs[rows], self.weights[rows])

    def build_policy(self, gain: Mean) -> Policy:
        rule = self.rule
        usage = split_usage(rule, self.effects, self.costs)[1] * self.weights
        if rule.tied_share > 0 and len(tied := np.flatnonzero(usage)):
            rows = self._take_baseline_rows(tied)
            rule = choose_tie_columns(rule, rows, self.result.features)
            rule = calibrate_tied_share(rule, rule.hash_rows(rows), usage[tied])
        return Policy(rule, gain, self.result.scoring, wording.quantity(self.result))

    def compute_shares(self, allocation: Array, rows: Array | slice = slice(None)) -> Array:
        """The share of `rows` that get each arm."""
        return np.average(allocation, axis=0, weights=self.weights[rows])

    def compute_total_cost(self, allocation: Array) -> float:
        """Under a budget in money."""
        return float(self.compute_shares(allocation * self.costs).sum() * self.budget_scale)

    def allocate_by_fold(self, allocate: Callable[[int, Array], Array]) -> Array:
        """One allocation of all rows, from a function of a fold's number and its rows."""
        allocation = np.empty(self.effects.shape)
        for fold in range(len(self.refits.models)):
            rows = np.flatnonzero(self.refits.folds == fold)
            allocation[rows] = allocate(fold, rows)
        return allocation

    def estimate_margin(self, rival: Array) -> Mean:
        """The held-out gain of the rule over the allocation `rival`."""
        margin = self.gains.estimate_gain(self.held_out_allocation - rival)
        return evolve(margin, standard_error=float(np.hypot(margin.standard_error, self._instability)))

    def estimate_curve(self, budgets: Array) -> list[Mean]:
        """The held-out gain under each budget."""
        sample = sample_row_indices(self.result.problem, MAX_CURVE_ROW_COUNT)
        effects, folds = self.effects, [sample]
        if np.ptp(effects, axis=0).any():
            effects = self.refits.held_out
            folds = [sample[self.refits.folds[sample] == fold] for fold in range(len(self.refits.models))]
        allocations = (
            np.vstack([self._allocate_arms(effects[rows], rows, budget) for rows in folds]) for budget in budgets
        )
        return [self.gains.estimate_gain(allocation, np.concatenate(folds)) for allocation in allocations]

    def _allocate_arms(self, effects: Array, rows: Array, budget: float | None = None) -> Array:
        return compute_allocation(self.fit_rule(effects, rows, budget), effects, self.costs[rows])

    def _take_baseline_rows(self, rows: Array) -> pd.DataFrame:
        """The input rows behind `rows`, without the columns that may be unknown when a row is assigned."""
        prepared, roles = self.result.prepared, self.result.roles
        is_baseline = roles.kept | ~roles.role.isin(["post-treatment", "uncertain"])
        vectors = [label for name, label in prepared.facts.get("arguments", {}).items() if name != "groups"]
        is_baseline &= roles.kept | ~roles.index.isin(vectors)
        table = prepared.table.loc[:, prepared.table.columns.isin(roles.index[is_baseline])].iloc[prepared.rows[rows]]
        # Under counts=, an input row stands for many.
        return table if table.index.is_unique else table.set_axis(rows)

    @cached_property
    def _instability(self) -> float:
        """The error from the folds' dependence: each fold's outcomes shape the other folds' rules.

        It is about as large as the error of a mean over the rows on which two folds' rules disagree.
        """
        if self.is_uniform:
            return 0.0

        def allocate_by_previous_fold(fold: int, rows: Array) -> Array:
            return self._allocate_arms(predict_arm_effects(self.result, rows, self.refits.models[fold - 1]), rows)

        disagreement = self.held_out_allocation - self.allocate_by_fold(allocate_by_previous_fold)
        return self.gains.solve_gain(disagreement / np.sqrt(2)).standard_error
