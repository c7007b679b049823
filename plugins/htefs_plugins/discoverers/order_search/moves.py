"""The compiled search: move each node to its best position in the order, until no move helps.

Nodes are numbered from 0, the treatment and the outcome first, and a set of nodes is a bit mask.
"""

from typing import NamedTuple

import numpy as np

from htefs_core import OUTCOME, TREATMENT, Array
from htefs_plugins.shared.compilation import compile_cached
from htefs_plugins.shared.regression.stepwise import Fit, drop_term, reset_fit, select_terms

from .likelihood import MIN_VARIANCE, compute_binary_score, compute_shape_gain
from .ordinal import compute_ordinal_deviance

# How an equation is scored. GAUSSIAN needs only the Gram matrix.
BINARY, COARSE, SMOOTH, GAUSSIAN = range(4)
FORBIDDEN = 1e7
# On the deviance scale, orders this close are the same one.
SCORE_TOLERANCE = 1e-3
# Among equally good orders, those with fewer nodes after the treatment and the outcome win.
POST_TREATMENT_PENALTY = 0.2
# Deviance per row. A reversed arrow leaves slightly heteroscedastic noise, which must not pass for a column's own.
HETEROSCEDASTICITY_PENALTY = 0.015
MAX_SWEEP_COUNT = 8
ORDINAL_WORK = 500_000


class Equations(NamedTuple):
    """Each node's regressions, one per feature, and the terms that they may use."""

    terms: Array
    """Standardised, one to a row, float32."""
    gram: Array
    node_masks: Array
    """The nodes that each term is made from."""
    costs: Array
    thresholds: Array
    keys: Array
    """A random number for each term. Their sum identifies a set of terms."""
    first: Array
    """The equations of node v are those from first[v] up to first[v + 1]."""
    targets: Array
    kinds: Array
    counted: Array
    """For each equation, 1 in the rows that the node's earlier equations leave open."""
    levels: Array
    """For each equation that is binary or coarse, the level of each row."""
    curved_cost: float
    """That of a curve or a product."""
    roots: int
    """The nodes that may have no parents."""


class Constraints(NamedTuple):
    """The nodes that must come before and after the treatment."""

    before: int
    after: int


class Workspace(NamedTuple):
    """Scratch space, and scores by (node, predecessors) and by (equation, terms). A collision overwrites a slot."""

    fit: Fit
    allowed: Array
    rows: Array
    cached_keys: Array
    cached_scores: Array
    cached_dependencies: Array
    """Beside each score of a node, the predecessors that it depends on. It holds without any of the others."""
    operation_count: Array
    """A count of the arithmetic done. Unlike a clock, it bounds the search in the same way everywhere."""


@compile_cached()
def _hash_key(key: int, slots: int) -> int:
    """`slots` is a power of 2."""
    return ((key * 0x2545F4914F6CDD1D) >> 40) & (slots - 1)


@compile_cached()
def fit_equation(data: Equations, workspace: Workspace, node: int, equation: int, predecessors: int) -> int:
    """Select the equation's terms into `workspace.fit`, and return the predecessors that it depends on."""
    target, count = data.targets[equation], 0
    reset_fit(workspace.fit, data.gram, target)
    if data.roots >> node & 1:
        return 0
    for term in range(len(data.node_masks)):
        if data.node_masks[term] & ~predecessors == 0 and data.costs[term] < FORBIDDEN:
            workspace.allowed[count] = term
            count += 1
    dependencies = (
        predecessors
        if select_terms(workspace.fit, data.gram, target, workspace.allowed[:count], data.thresholds)
        else 0
    )
    for term in workspace.fit.active[: workspace.fit.size[0]]:
        dependencies |= data.node_masks[term]
    workspace.operation_count[0] += len(data.node_masks) * (workspace.fit.size[0] + 2) ** 2
    return dependencies


@compile_cached()
def fit_logistic(data: Equations, workspace: Workspace, equation: int) -> float:
    """Turn the least-squares terms in `work.fit` into the logistic ones, and return their score."""
    target, ones, counted = data.targets[equation], data.levels[equation], data.counted[equation]
    workspace.operation_count[0] += len(ones) * (workspace.fit.size[0] + 6) ** 2
    return compute_binary_score(data.terms, workspace.fit, target, ones, counted, data.costs, workspace.rows)


@compile_cached()
def _compute_ordinal_score(data: Equations, workspace: Workspace, equation: int) -> float:
    """The better score with and without the curved terms, which least squares also picks to mimic the levels' cuts."""
    fit, target, best = workspace.fit, data.targets[equation], np.inf
    for _ in range(2):
        size = fit.size[0]
        workspace.operation_count[0] += data.terms.shape[1] * (size + 10) + ORDINAL_WORK
        score = compute_ordinal_deviance(data.terms, fit, target, data.levels[equation], workspace.rows[0])
        for position in range(size - 1, -1, -1):
            score += data.costs[fit.active[position]]
            if data.costs[fit.active[position]] >= data.curved_cost:
                drop_term(fit, target, position)
        best = min(best, score)
        if fit.size[0] == size:
            break
    return best


@compile_cached()
def _compute_equation_score(data: Equations, workspace: Workspace, equation: int) -> float:
    fit, target, kind, n_rows = workspace.fit, data.targets[equation], data.kinds[equation], data.terms.shape[1]
    key, cost, mirrors_modifier = 3 * data.keys[target], 0.0, False
    for term in fit.active[: fit.size[0]]:
        key += data.keys[term] * (2 * target + 1)
        cost += data.costs[term]
        mirrors_modifier |= data.node_masks[term] == 1 << TREATMENT | 1 << OUTCOME
    gaussian = cost + n_rows * np.log(max(fit.variance_left[target], MIN_VARIANCE))
    if kind == GAUSSIAN:
        return gaussian
    slot = _hash_key(key, len(workspace.cached_dependencies))
    if workspace.cached_keys[1, slot] != key:
        if kind == BINARY:
            score = fit_logistic(data, workspace, equation)
        elif kind == COARSE:
            score = _compute_ordinal_score(data, workspace, equation)
        else:
            workspace.operation_count[0] += n_rows * (fit.size[0] + 10)
            # The outcome's causes must not turn into effects: hidden mediators make its noise heteroscedastic,
            # and so is that of a modifier read backwards.
            penalty = (
                FORBIDDEN
                if mirrors_modifier
                else HETEROSCEDASTICITY_PENALTY * n_rows * (equation != data.first[OUTCOME])
            )
            score = gaussian - compute_shape_gain(data.terms, fit, target, penalty, workspace.rows)
        workspace.cached_keys[1, slot], workspace.cached_scores[1, slot] = key, score
    return workspace.cached_scores[1, slot]


@compile_cached()
def compute_node_deviance(data: Equations, workspace: Workspace, node: int, predecessors: int) -> tuple[float, int]:
    """The penalised deviance of a node that comes after the given ones, and which of those it depends on."""
    key = (predecessors + 1) * 0x1E3779B97F4A7C15 + data.keys[data.targets[data.first[node]]]
    slot = _hash_key(key, len(workspace.cached_dependencies))
    if workspace.cached_keys[0, slot] != key:
        score, dependencies = 0.0, 0
        for equation in range(data.first[node], data.first[node + 1]):
            dependencies |= fit_equation(data, workspace, node, equation, predecessors)
            score += _compute_equation_score(data, workspace, equation)
        workspace.cached_keys[0, slot], workspace.cached_scores[0, slot], workspace.cached_dependencies[slot] = (
            key,
            score,
            dependencies,
        )
    return workspace.cached_scores[0, slot], workspace.cached_dependencies[slot]


@compile_cached()
def compute_position_penalty(constraints: Constraints, node: int, predecessors: int) -> float:
    late = predecessors >> TREATMENT & 1
    if (constraints.before if late else constraints.after) >> node & 1:
        return FORBIDDEN
    return POST_TREATMENT_PENALTY * (late + (predecessors >> OUTCOME & 1))


@compile_cached()
def _move_node(
    data: Equations, workspace: Workspace, constraints: Constraints, order: Array, node: int
) -> tuple[float, bool]:
    """Put `node` in its best position. Returns the order's score, and whether the node moved."""
    start = 0
    while order[start] != node:
        start += 1
    for position in range(start, len(order) - 1):
        order[position] = order[position + 1]
    # From the last position to the first, since a deviance often still holds when a predecessor is removed.
    # Scores are relative to that of the last position, and `base` turns them into totals.
    base = passed = current = node_score = 0.0
    best, best_position, predecessors, node_dependencies = np.inf, 0, (1 << len(order)) - 1 - (1 << node), -1
    for position in range(len(order) - 1, -1, -1):
        penalty = compute_position_penalty(constraints, node, predecessors)
        if node_dependencies & ~predecessors and penalty < FORBIDDEN:
            node_score, node_dependencies = compute_node_deviance(data, workspace, node, predecessors)
        score = passed + penalty + node_score * (penalty < FORBIDDEN)
        if score <= best:
            best, best_position = score, position
        if position == start:
            current = score
        if position > 0:
            other = order[position - 1]
            predecessors ^= 1 << other
            behind, dependencies = compute_node_deviance(data, workspace, other, predecessors | 1 << node)
            ahead = (
                compute_node_deviance(data, workspace, other, predecessors)[0] if dependencies >> node & 1 else behind
            )
            ahead += compute_position_penalty(constraints, other, predecessors)
            base += ahead
            passed += behind + compute_position_penalty(constraints, other, predecessors | 1 << node) - ahead
    moved = best < current - SCORE_TOLERANCE
    if not moved:
        best, best_position = current, start
    for position in range(len(order) - 1, best_position, -1):
        order[position] = order[position - 1]
    order[best_position] = node
    return base + best, moved


@compile_cached()
def climb_order(
    data: Equations,
    workspace: Workspace,
    constraints: Constraints,
    order: Array,
    movable_nodes: Array,
    allowance: float,
) -> float:
    """Improve `order` in place by moving the given nodes in turn, within an allowance of work. Returns its score."""
    score, idle, limit = 0.0, 0, workspace.operation_count[0] + allowance
    for turn in range(MAX_SWEEP_COUNT * len(movable_nodes)):
        score, moved = _move_node(data, workspace, constraints, order, movable_nodes[turn % len(movable_nodes)])
        idle = 1 if moved else idle + 1
        if idle == len(movable_nodes) or workspace.operation_count[0] > limit:
            break
    return score
