"""The search for the best order of at most 62 nodes, and the graph that an order implies."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from copy import copy
from itertools import accumulate
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Graph, Problem
from htefs_plugins.shared.regression.balance import compute_design_effect
from htefs_plugins.shared.regression.stepwise import create_empty_fit, get_active_terms

from .equations import CURVED_COST, append_terms, build_equations
from .missing_terms import find_cut_points, find_products, find_steps
from .moves import (
    BINARY,
    COARSE,
    FORBIDDEN,
    GAUSSIAN,
    SCORE_TOLERANCE,
    Constraints,
    Equations,
    Workspace,
    climb_order,
    compute_node_deviance,
    compute_position_penalty,
    fit_equation,
    fit_logistic,
)

MAX_TERM_COUNT = 40
REFINEMENTS = 2
SLOTS_PER_PAIR = 32
# About a second of work.
BUDGET = 2.5e9


@frozen(eq=False)
class Order:
    """Positions in the list of nodes, earliest first, and the penalised deviance."""

    positions: Array
    score: float


@frozen(eq=False)
class Regression:
    """One equation's chosen terms and their least-squares coefficients."""

    data: Equations
    position: int
    equation: int
    terms: Array
    coefficients: Array

    @property
    def unexplained(self) -> float:
        """The share of the target's variance that the terms leave."""
        return max(1 - self.coefficients @ self.data.gram[self.terms, self.data.targets[self.equation]], 1e-8)

    def compute_residuals(self) -> Array:
        fitted = self.coefficients.astype(np.float32) @ self.data.terms[self.terms]
        return self.data.terms[self.data.targets[self.equation]] - fitted


class OrderSearch:
    def __init__(self, problem: Problem, nodes: Sequence[int]) -> None:
        self.nodes, self.cost_unit = list(nodes), np.log(problem.n_rows) * compute_design_effect(problem)
        self.data = build_equations(problem, nodes, self.cost_unit)
        self.constraints = Constraints(self.build_mask(problem.pre), self.build_mask({OUTCOME, *problem.post}))
        self.rng = np.random.default_rng(problem.seed)
        self._reset_workspace()

    def build_mask(self, nodes: Collection[int]) -> int:
        return sum(1 << position for position, node in enumerate(self.nodes) if node in nodes)

    def is_coarse(self, node: int) -> bool:
        return bool(self.data.kinds[self.data.first[self.nodes.index(node) + 1] - 1] == COARSE)

    def find_initial_order(self) -> Order:
        """A quick order, by Gaussian scores alone."""
        gaussian = self.copy_with(kinds=np.full_like(self.data.kinds, GAUSSIAN))
        return gaussian.climb_order(self.rng.permutation(len(self.nodes)))

    def refine_order(self, start: Order) -> Order:
        """Climb by the exact scores, and find on the way which products and steps the equations may use."""
        best, data = self.climb_order(start.positions), self.data
        cuts = {int(term): find_cut_points(data.terms[term]) for term in data.targets[data.kinds != BINARY]}
        examined: set[Hashable] = set()
        for _ in range(REFINEMENTS):
            if result := self._find_missing_terms(best, cuts, examined):
                self.data = append_terms(self.data, result, CURVED_COST * self.cost_unit)
                known = self.workspace
                self._reset_workspace()
                # A set of terms keeps its score, though a node may now do better with another.
                self.workspace.cached_keys[1], self.workspace.cached_scores[1] = (
                    known.cached_keys[1],
                    known.cached_scores[1],
                )
                best = self.climb_order(best.positions)
            else:
                break
        return best

    @property
    def exhausted(self) -> bool:
        return bool(self.workspace.operation_count[0] > BUDGET)

    def restart_search(self, best: Order, times: int) -> Order:
        """The best of further climbs from random orders, which end when one arrives at the best again."""
        for _ in range(times):
            if self.exhausted:
                break
            reached = self.climb_order(self.rng.permutation(len(self.nodes)))
            if abs(reached.score - best.score) < SCORE_TOLERANCE:
                break
            best = min(best, reached, key=lambda order: order.score)
        return best

    def copy_with(self, **changes: Any) -> OrderSearch:
        """The same search on equations with some fields changed."""
        other = copy(self)
        other.data = self.data._replace(**changes)
        other._reset_workspace()
        return other

    def score_order(self, order: Order) -> float:
        masks = accumulate((1 << int(position) for position in order.positions), initial=0)
        return sum(self.score_node(int(position), mask) for position, mask in zip(order.positions, masks, strict=False))

    def score_node(self, position: int, predecessors: int) -> float:
        deviance, _ = compute_node_deviance(self.data, self.workspace, position, predecessors)
        return deviance + compute_position_penalty(Constraints(0, 0), position, predecessors)

    def fit_regression(self, position: int, equation: int, predecessors: int) -> Regression:
        fit_equation(self.data, self.workspace, position, equation, predecessors)
        if self.data.kinds[equation] == BINARY:
            fit_logistic(self.data, self.workspace, equation)
        return Regression(
            self.data, position, equation, *get_active_terms(self.workspace.fit, self.data.targets[equation])
        )

    def climb_order(self, start: Array, before: int = 0, after: int = 0) -> Order:
        """The best order near `start` in which the given nodes, too, come before and after the treatment."""
        constraints = self.constraints._replace(
            before=self.constraints.before | before, after=self.constraints.after | after
        )
        positions = [int(position) for position in start]
        cut = positions.index(TREATMENT)
        early = [p for p in positions[:cut] if not constraints.after >> p & 1] + [
            p for p in positions[cut:] if constraints.before >> p & 1
        ]
        order = np.array([*early, TREATMENT, *(p for p in positions if p != TREATMENT and p not in early)])
        movable_nodes = self.rng.permutation(len(order))
        if self.workspace.operation_count[0] > 2 * BUDGET and before | after:
            # Far over the budget, only the nodes that bear on the forced timing still move.
            movable_nodes = movable_nodes[(before | after | 1 << TREATMENT | 1 << OUTCOME) >> movable_nodes & 1 == 1]
        score = climb_order(self.data, self.workspace, constraints, order, movable_nodes, BUDGET)
        assert score < FORBIDDEN / 2
        return Order(order, score)

    def iterate_regressions(self, order: Order) -> Iterator[Regression]:
        predecessors = 0
        for position in map(int, order.positions):
            for equation in range(self.data.first[position], self.data.first[position + 1]):
                yield self.fit_regression(position, equation, predecessors)
            predecessors |= 1 << position

    def build_graph(self, order: Order) -> Graph:
        arrows = set()
        for regression in self.iterate_regressions(order):
            parents, child = (
                int(np.bitwise_or.reduce(self.data.node_masks[regression.terms])),
                self.nodes[regression.position],
            )
            arrows |= {(node, child) for position, node in enumerate(self.nodes) if parents >> position & 1}
        return Graph(self.nodes, arrows)

    def _reset_workspace(self) -> None:
        n_terms, n_rows = self.data.terms.shape
        slots = 1 << (SLOTS_PER_PAIR * len(self.nodes) ** 2).bit_length()
        self.workspace = Workspace(
            create_empty_fit(n_terms, MAX_TERM_COUNT),
            np.zeros(n_terms, np.int64),
            np.zeros((3, n_rows), np.float32),
            np.zeros((2, slots), np.int64),
            np.zeros((2, slots)),
            np.zeros(slots, np.int64),
            np.zeros(1),
        )

    def _find_missing_terms(
        self, order: Order, cuts: dict[int, tuple[Array, Array]], examined: set[Hashable]
    ) -> dict[tuple[int, int], Array]:
        """For the regressions that are not yet among the `examined`, which they then join."""
        data, graph, cost = self.data, self.build_graph(order), CURVED_COST * self.cost_unit
        result: dict[tuple[int, int], Array] = {}
        for regression in self.iterate_regressions(order):
            node = self.nodes[regression.position]
            near = graph.parents(node).union(*({child} | graph.parents(child) for child in graph.children(node)))
            if (key := (regression.equation, frozenset(regression.terms.tolist()), near)) in examined:
                continue
            examined.add(key)
            linear = data.targets[data.node_masks[data.targets] & self.build_mask(near - {node, TREATMENT}) != 0]
            left = regression.compute_residuals()
            result = (
                dict([*find_products(data, linear, left, cost), *find_steps(data, linear, cuts, left, cost)]) | result
            )
        return result
