"""Greedy equivalence search (Chickering 2002).

It takes the same steps as causal-learn's `ges`, whose check of a step lists every path, and so never ends on a dense
graph.
"""

from collections.abc import Callable, Iterator, Set
from functools import cache
from itertools import combinations, islice
from typing import NamedTuple

from htefs_core import reach

from .partial_graph import PartialGraph

MAX_CLIQUES = 128
Nodes = frozenset[int]


class Step(NamedTuple):
    """Add or remove the edge from `x` to `y`, in a DAG of the class where `clique` are parents of `y` too."""

    gain: float
    x: int
    y: int
    clique: Nodes


class EquivalenceSearch:
    """Nodes are 0 to `count` - 1. `score(node, parents)` is higher for a better fit."""

    def __init__(self, count: int, score: Callable[[int, Nodes], float]) -> None:
        self.nodes = range(count)
        self.score = cache(score)
        self.graph = PartialGraph()
        self.cliques_reached = False
        self._known: dict[tuple[object, ...], list[Step]] = {}

    def run(self) -> PartialGraph:
        while step := next(filter(self._is_acyclic_step, self._rank_steps(self._list_insertions)), None):
            self._apply_step(
                step, [(step.x, step.y), *((node, step.y) for node in step.clique - self._find_shared_neighbours(step))]
            )
        while step := next(iter(self._rank_steps(self._list_deletions)), None):
            self._apply_step(
                step,
                [(end, node) for node in self._find_shared_neighbours(step) - step.clique for end in (step.x, step.y)],
            )
        return self.graph

    def _rank_steps(self, steps_at: Callable[[int], Iterator[Step]]) -> list[Step]:
        """The steps that gain. Those into a node are worked out again only when its surroundings have changed."""
        graph, steps = self.graph, []
        for y in self.nodes:
            around = frozenset((node, frozenset(graph.adjacent[node])) for node in (y, *graph.undecided[y]))
            key = (steps_at.__name__, y, frozenset(graph.parents[y]), around)
            if key not in self._known:
                self._known[key] = [step for step in steps_at(y) if step.gain > 0]
            steps += self._known[key]
        return sorted(steps, key=lambda step: -step.gain)

    def _list_insertions(self, y: int) -> Iterator[Step]:
        graph = self.graph
        for x in self.nodes:
            shared = frozenset(graph.undecided[y] & graph.adjacent[x])
            if (
                x != y
                and x not in graph.adjacent[y]
                and all(b in graph.adjacent[a] for a, b in combinations(shared, 2))
            ):
                for clique in self._list_cliques(shared, graph.undecided[y] - shared):
                    yield Step(self._compute_gain(x, y, clique), x, y, clique)

    def _list_deletions(self, y: int) -> Iterator[Step]:
        graph = self.graph
        for x in sorted(graph.parents[y] | graph.undecided[y]):
            for clique in self._list_cliques(frozenset(), graph.undecided[y] & graph.adjacent[x]):
                yield Step(-self._compute_gain(x, y, clique), x, y, clique)

    def _compute_gain(self, x: int, y: int, clique: Nodes) -> float:
        others = (clique | self.graph.parents[y]) - {x}
        # Rounding makes the two directions of an edge tie exactly, as they do in theory.
        return round(self.score(y, others | {x}) - self.score(y, others), 6)

    def _list_cliques(self, core: Nodes, optional: Set[int]) -> list[Nodes]:
        """The cliques of `core` and some of `optional`, smallest first."""
        result, ordered = [(core, -1)], sorted(optional)
        for clique, last in islice(result, MAX_CLIQUES):
            result += [
                (clique | {node}, node) for node in ordered if node > last and clique <= self.graph.adjacent[node]
            ]
        self.cliques_reached |= len(result) > MAX_CLIQUES
        return [clique for clique, _ in result[:MAX_CLIQUES]]

    def _find_shared_neighbours(self, step: Step) -> set[int]:
        return self.graph.undecided[step.y] & self.graph.adjacent[step.x]

    def _is_acyclic_step(self, step: Step) -> bool:
        graph = self.graph
        return step.x not in reach([step.y], lambda node: (graph.children[node] | graph.undecided[node]) - step.clique)

    def _apply_step(self, step: Step, new_arrows: list[tuple[int, int]]) -> None:
        """Add or remove the edge and direct `new_arrows`, then rebuild the CPDAG from the colliders."""
        old = self.graph
        edges = {(a, b) for a in self.nodes for b in old.adjacent[a] if a < b} ^ {
            (min(step.x, step.y), max(step.x, step.y))
        }
        self.graph = graph = PartialGraph(edges)
        for a, b in new_arrows:
            if a not in old.children[b]:
                old.parents[b].add(a)
        parents = {node: old.parents[node] & graph.adjacent[node] for node in self.nodes}
        graph.orient((a, b) for b in self.nodes for a in parents[b] if parents[b] - graph.adjacent[a] - {a})
        graph.apply_meek_rules()
