"""The graph of a table whose scores can be trusted: the best order's, and its close alternatives."""

import numpy as np
from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, Graph, Problem
from htefs_plugins.timing.evidence.relevance import find_relevant_columns

from .equations import LINEAR_COST
from .finder import OrderFinder, describe_trial_conflict
from .moves import GAUSSIAN, SCORE_TOLERANCE, SMOOTH
from .search import Order, OrderSearch

# An order this close to the best, on the deviance scale, is a reading that the data allow.
MAX_READING_DEVIANCE = 6.0
# Margins are capped at the first, since the graph may be wrong. A column that is merely no effect may still be
# measured later, so it leads by less: by the second if it is a cause of the outcome, and by the third otherwise.
MAX_MARGIN, CAUSE_MARGIN, UNRELATED_MARGIN = 16.0, 7.0, 4.0
# Where orders tie the best still leads, and by more if it has the column earlier, as most are.
MIN_MARGIN = {True: 0.5, False: 2.5}
RELEVANCE_CHI_SQUARE = 11.0
MAX_ALTERNATIVE_COUNT = 3
MAX_IMPROVEMENT_COUNT = 4
# The deviance per row that a hidden mediator can put on the wrong side of an arrow out of each.
SHAPE_TOLERANCE = {OUTCOME: 0.05, TREATMENT: 0.006}
# How much better a treatment with causes must fit before a declared trial is doubted.
TRIAL_CONFLICT_DEVIANCE = 20.0


def build_finder(problem: Problem, search: OrderSearch, best: Order, full_problem: Problem) -> OrderFinder:
    """`problem` is what was searched, and `full_problem` has all rows, in which weaker links with the outcome show."""
    flipped_orders = _find_alternative_orders(search, best)
    overruled: list[Order] = []
    for _ in range(MAX_IMPROVEMENT_COUNT):
        closest = min(flipped_orders.values(), key=lambda order: order.score, default=best)
        if closest.score < best.score - SCORE_TOLERANCE:
            best = search.climb_order(closest.positions)
        elif (node := _find_effect_by_shape_only(search, best, flipped_orders)) is not None:
            overruled.append(best)
            search.constraints = search.constraints._replace(
                before=search.constraints.before | search.build_mask([node])
            )
            best = flipped_orders[node]
        else:
            break
        flipped_orders = _find_alternative_orders(search, best)
    graph = _build_order_graph(search, best)
    earlier = problem.columns.keys() - graph.descendants(TREATMENT)
    causal = graph.descendants(TREATMENT) & graph.ancestors(OUTCOME) - {TREATMENT}
    # On the same rows the search has judged the treatment's causes better, since it knows the outcome's curves.
    judged = graph.parents(TREATMENT) if full_problem.n_rows == problem.n_rows else frozenset()
    relevant = find_relevant_columns(full_problem, earlier & full_problem.columns.keys(), RELEVANCE_CHI_SQUARE)
    weak = set(relevant).difference(judged, *map(graph.parents, causal))

    def add_weak_arrows(graph: Graph) -> Graph:
        extra = {(node, OUTCOME) for node in weak - graph.descendants(TREATMENT)}
        return Graph(problem.nodes, graph.arrows | extra)

    alternatives = {graph.descendants(TREATMENT): graph}
    # A confounder's link to the treatment can cancel given a mediator, so one missing link proves no second mediator.
    slack = dict.fromkeys(causal - graph.children(TREATMENT), LINEAR_COST * search.cost_unit)
    # As an effect, a coarse column has nonlinear links at no cost, so the cost of curves does not refute a reversal.
    for node in filter(search.is_coarse, flipped_orders):
        slack[node] = slack.get(node, 0) + max(
            _compute_curve_cost(search, flipped_orders[node]) - _compute_curve_cost(search, best), 0
        )
    margins = [(MAX_READING_DEVIANCE / 2, order) for order in overruled]
    margins += [(order.score - best.score - slack.get(node, 0), order) for node, order in flipped_orders.items()]
    after = graph.descendants(TREATMENT)
    column_margins = dict.fromkeys(problem.columns, UNRELATED_MARGIN)
    for nodes, margin in ((graph.ancestors(OUTCOME), CAUSE_MARGIN), (after | flipped_orders.keys(), MAX_MARGIN)):
        column_margins |= dict.fromkeys(column_margins.keys() & nodes, margin)
    for margin, order in sorted(margins, key=lambda pair: pair[1].score):
        if margin < MAX_MARGIN:
            candidate = _build_order_graph(search, order)
            for node in after ^ candidate.descendants(TREATMENT):
                column_margins[node] = min(column_margins[node], max(margin, MIN_MARGIN[node in after]))
            if margin < MAX_READING_DEVIANCE:
                alternatives.setdefault(candidate.descendants(TREATMENT), candidate)
    return OrderFinder(
        add_weak_arrows(graph),
        _check_declared_trial(problem, search, best),
        alternatives=[add_weak_arrows(other) for other in list(alternatives.values())[1 : 1 + MAX_ALTERNATIVE_COUNT]],
        log_odds={node: margin / 2 * (1 if node in after else -1) for node, margin in column_margins.items()},
    )


def _compute_curve_cost(search: OrderSearch, order: Order) -> float:
    costs = np.concatenate([search.data.costs[regression.terms] for regression in search.iterate_regressions(order)])
    return float(costs[costs >= search.data.curved_cost].sum())


def _build_order_graph(search: OrderSearch, order: Order) -> Graph:
    """The order's graph. If it finds no effect, the treatment still counts as a cause of the outcome."""
    graph = search.build_graph(order)
    return (
        graph
        if OUTCOME in graph.descendants(TREATMENT)
        else evolve(graph, arrows=graph.arrows | {(TREATMENT, OUTCOME)})
    )


def _find_alternative_orders(search: OrderSearch, best: Order) -> dict[int, Order]:
    """For each neighbour of the treatment or the outcome, the best order that has it on the treatment's other side."""
    graph, flipped_orders = search.build_graph(best), {}
    last_mediators = graph.parents(OUTCOME) & graph.descendants(TREATMENT) - {TREATMENT}
    for node in sorted(graph.children(TREATMENT) | graph.children(OUTCOME) | last_mediators):
        if not (bit := search.build_mask([node])) & search.constraints.after:
            flipped_orders[node] = search.climb_order(best.positions, before=bit)
    for node in sorted(graph.parents(TREATMENT)):
        if not (bit := search.build_mask([node])) & search.constraints.before:
            flipped_orders[node] = search.climb_order(best.positions, after=bit)
    return flipped_orders


def _find_effect_by_shape_only(search: OrderSearch, best: Order, flipped_orders: dict[int, Order]) -> int | None:
    """A child that the residuals' shape puts late by a little, against the evidence of the links themselves."""
    graph, n_rows = search.build_graph(best), search.data.terms.shape[1]
    shapeless = search.copy_with(kinds=np.where(search.data.kinds == SMOOTH, GAUSSIAN, search.data.kinds))
    for parent, slack in SHAPE_TOLERANCE.items():
        for node in sorted(graph.children(parent) & flipped_orders.keys()):
            narrow = flipped_orders[node].score < best.score + slack * n_rows
            if narrow and shapeless.score_order(flipped_orders[node]) < shapeless.score_order(best) - 2:
                return node
    return None


def _check_declared_trial(problem: Problem, search: OrderSearch, best: Order) -> list[str]:
    if not problem.randomized:
        return []
    free = search.copy_with(roots=0)
    order = free.restart_search(free.climb_order(best.positions), 1)
    if order.score > best.score - TRIAL_CONFLICT_DEVIANCE or not (causes := free.build_graph(order).parents(TREATMENT)):
        return []
    return [describe_trial_conflict(problem, causes)]
