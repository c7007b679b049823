"""Fits a rule's threshold to a budget: a share of the rows, or an amount of money."""

import numpy as np
from attrs import evolve

from htefs_core import Array, Rule


def fit_threshold(
    rule: Rule, limit: float, effects: Array, costs: Array | None = None, weights: Array | None = None
) -> Rule:
    """The rule with the largest gain among those that use at most `limit` per row.

    `limit` is the share of the rows that are treated or, if `rule` has a price, the mean cost per row.
    """
    costs = np.broadcast_to(rule.costs, effects.shape) if costs is None else costs
    weights = np.ones(len(effects)) if weights is None else weights
    rule = evolve(rule, threshold=0.0, tied_share=0.0, price=None if rule.price is None else 0.0)
    net = rule.net(effects, costs)
    returns, sizes = (net.max(axis=1), weights) if rule.price is None else _list_upgrades(net, costs, weights)
    returns, sizes, available = returns[returns > 0], sizes[returns > 0], limit * weights.sum()
    if sizes.sum() <= available:
        return rule
    cutoff = float(np.quantile(returns, 1 - available / sizes.sum(), weights=sizes, method="inverted_cdf"))
    rule = evolve(rule, threshold=cutoff) if rule.price is None else evolve(rule, price=cutoff)
    certain, tied = (weights @ usage for usage in split_usage(rule, effects, costs))
    return evolve(rule, tied_share=float(np.clip((available - certain) / tied, 0, 1)) if tied else 0.0)


def split_usage(rule: Rule, effects: Array, costs: Array) -> tuple[Array, Array]:
    """How much of the budget each row uses if it loses its tie, and how much more if it wins."""
    arms, probability, fallback = evolve(rule, tied_share=1.0).choose_with_fallback(effects, costs)
    usage = np.column_stack([np.zeros(len(costs)), np.ones(costs.shape) if rule.price is None else costs])
    low, high = (usage[np.arange(len(usage)), chosen] for chosen in (fallback, np.where(probability, arms, fallback)))
    return low, high - low


def compute_allocation(rule: Rule, effects: Array, costs: Array | None = None) -> Array:
    """Each row's probability of getting each arm but the control."""
    arms, probability, fallback = (values[:, None] for values in rule.choose_with_fallback(effects, costs))
    treated_arms = np.arange(1, effects.shape[1] + 1)
    return (arms == treated_arms) * probability + (fallback == treated_arms) * (1 - probability)


def _list_upgrades(gains: Array, costs: Array, weights: Array) -> tuple[Array, Array]:
    """The gain per unit of cost, and the weighted cost, of each step along each row's convex hull of arms.

    Taking the steps in order of that ratio solves the knapsack's linear relaxation (Sverdrup et al. 2025, as in maq).
    """
    row_indices = np.arange(len(gains))
    gain, cost = np.where(costs == 0, gains, 0).max(axis=1, initial=0), np.zeros(len(gains))
    ratios, sizes = [], []
    for _ in range(gains.shape[1]):
        extra_costs = costs - cost[:, None]
        slopes = np.divide(gains - gain[:, None], extra_costs, out=np.zeros(gains.shape), where=extra_costs > 0)
        step = row_indices, slopes.argmax(axis=1)
        ratios.append(slopes[step])
        sizes.append(extra_costs[step] * weights)
        gain, cost = np.where(slopes[step] > 0, gains[step], gain), np.where(slopes[step] > 0, costs[step], cost)
    return np.concatenate(ratios), np.concatenate(sizes)
