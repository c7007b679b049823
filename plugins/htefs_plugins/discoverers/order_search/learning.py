"""Runs the compiled search, and judges how far its graph can be trusted."""

from collections.abc import Set
from itertools import combinations

import numpy as np
from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, Graph, Problem
from htefs_plugins.shared.regression.balance import compute_missing_fractions

from .alternatives import build_finder
from .applicability import compute_correlation_density
from .equations import LINEAR_COST
from .finder import OrderFinder
from .goodness_of_fit import compute_misfit
from .hidden_cause import compute_latent_cause_gain
from .search import Order, OrderSearch, Regression

# Trust falls from 1 at the first misfit to a half at the second, past which the graph is set aside. Past the third,
# even the initial order shows that.
TRUSTED_MISFIT, MAX_MISFIT, MAX_INITIAL_MISFIT = 0.24, 0.46, 0.65
# What the share of columns with missing values adds to the misfit: their filled values follow the graph only roughly.
MISSING_VALUE_WEIGHT = 0.4
TRUNCATION_NOTE = "The graph is dense, and its search was cut short: it tried fewer orders than asked."


def learn_graph(problem: Problem, columns: list[int], restarts: int, full_problem: Problem) -> OrderFinder | None:
    """None if no graph fits. `problem` is a sample of `full_problem`, in which a block may stand for some columns."""
    search = OrderSearch(problem, [TREATMENT, OUTCOME, *columns])
    missing = MISSING_VALUE_WEIGHT * np.count_nonzero(compute_missing_fractions(problem)) / (len(problem.columns) + 2)
    correlation_density = compute_correlation_density(problem)

    def compute_order_misfit(order: Order) -> float:
        """Half of it is that of the equations which decide a timing."""
        regressions = [
            item for item in search.iterate_regressions(order) if search.nodes[item.position] in full_problem.nodes
        ]
        deciding = [regression for regression in regressions if _is_deciding(regression)]
        return (
            missing
            + (compute_misfit(regressions, correlation_density) + compute_misfit(deciding, correlation_density)) / 2
        )

    if compute_order_misfit(order := search.find_initial_order()) > MAX_INITIAL_MISFIT:
        return None
    if (misfit := compute_order_misfit(order := search.refine_order(order))) > MAX_MISFIT:
        return None
    best = search.restart_search(order, restarts)
    if _is_explained_by_latent_cause(problem, search, best):
        return None
    finder = build_finder(problem, search, best, full_problem)
    trust = float(np.interp(misfit, [TRUSTED_MISFIT, MAX_MISFIT], [1, 0.5]))
    return evolve(finder, trust=trust, notes=[*finder.notes, *[TRUNCATION_NOTE] * search.exhausted])


def _is_deciding(regression: Regression) -> bool:
    """Whether it is the treatment's, the outcome's, or that of a child of either."""
    involved = int(np.bitwise_or.reduce(regression.data.node_masks[regression.terms])) | 1 << regression.position
    return bool(involved & (1 << TREATMENT | 1 << OUTCOME))


def _has_collider(graph: Graph, nodes: Set[int]) -> bool:
    """Whether one of `nodes` has two parents without a common ancestor."""
    pairs = (pair for node in nodes for pair in combinations(graph.parents(node), 2))
    return any(graph.ancestors(a).isdisjoint(graph.ancestors(b)) for a, b in pairs)


def _is_explained_by_latent_cause(problem: Problem, search: OrderSearch, best: Order) -> bool:
    graph = search.build_graph(best)
    if not (descendants := graph.descendants(TREATMENT) - {TREATMENT, OUTCOME} - problem.post):
        return False
    # Without a collider to orient them, several children of the outcome correlate just as confounders do that share
    # a latent cause. A table of such confounders is far more common.
    are_outcome_children = len(descendants) > 1 and descendants <= graph.descendants(OUTCOME)
    if are_outcome_children and not problem.randomized and not _has_collider(graph, {OUTCOME, *descendants}):
        return True
    data = search.data
    order = [
        equation for position in best.positions for equation in range(data.first[position], data.first[position + 1])
    ]
    gram = data.gram[np.ix_(data.targets, data.targets)]
    return compute_latent_cause_gain(gram, order, problem.n_rows, LINEAR_COST * search.cost_unit) > 0
