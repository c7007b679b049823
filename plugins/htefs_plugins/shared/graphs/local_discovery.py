"""What the local discoverers share: the symmetry check, colliders, Markov blankets and the spread outwards."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import ClassVar

from attrs import field, frozen

from htefs_core import Neighbourhood, Problem, Test, reach
from htefs_plugins.shared.parameters import bound, validate_fraction

from .partial_graph import Edge, PartialGraph, Triple
from .separation import INDIRECT, Separator

type CandidateSearch = Callable[[Separator, int], list[int]]


class LocalFinder:
    """Each node's answer is worked out from its own surroundings, so within `max_tests` no earlier call affects it."""

    def __init__(self, separator: Separator, search: CandidateSearch, max_nodes: int | None, by_blankets: bool):
        self.separator = separator
        self.search = search
        self.max_nodes = len(separator.nodes) if max_nodes is None else max_nodes
        self.by_blankets = by_blankets
        self.unsure: set[Triple] = set()
        self.rank = {node: index for index, node in enumerate(separator.nodes)}
        self.candidates = cache(self._find_candidates)
        self.neighbours = cache(self._find_neighbours)
        self.edges_around = cache(self._find_local_edges)
        self.separating_set = cache(self._find_separating_set)
        self.colliders_at = cache(self._find_colliders_at)
        self.colliders_from = cache(self._find_colliders_from)

    def __call__(self, node: int) -> Neighbourhood:
        graph = self._expand_search(node)
        spouses = {spouse for spouse, _ in self.colliders_from(node)}
        return Neighbourhood(graph.parents[node], graph.children[node], graph.undecided[node], spouses)

    @property
    def notes(self) -> list[str]:
        return [note for _, note in sorted(self.separator.notes.items())]

    def _expand_search(self, target: int) -> PartialGraph:
        """Visit the nodes that undirected edges lead to, a ring at a time, as only they can orient the target's."""
        visited, ring = [target], [target]
        edges: list[Edge] = []
        arrows: list[Edge] = []
        while True:
            for node in ring:
                edges += self.edges_around(node)
                arrows += self.colliders_at(node)
                if node == target or self.by_blankets:
                    for spouse, child in self.colliders_from(node):
                        edges.append((spouse, child))
                        arrows += [(node, child), (spouse, child)]
            graph = PartialGraph(edges, unsure=self.unsure)
            graph.orient(arrows)
            graph.apply_meek_rules(visited)
            linked = reach([target], defaultdict(set, {node: graph.undecided[node] for node in visited}).__getitem__)
            ring = sorted(linked.keys() - visited, key=self.rank.__getitem__)
            if not ring:
                return graph
            if len(visited) >= self.max_nodes or self.separator.exhausted:
                if self.max_nodes > 1:
                    around = f"{self.max_nodes} columns around one column"
                    self.separator.record_bound("max_nodes", around, "some links lack a direction")
                return graph
            ring = ring[: self.max_nodes - len(visited)]
            visited += ring

    def _find_candidates(self, node: int) -> list[int]:
        result = self.search(self.separator, node)
        if len(result) > (size := self.separator.max_size) + 1:
            self.separator.record_bound("max_size", f"{size} columns in one independence test", INDIRECT)
        return result

    def _are_adjacent(self, a: int, b: int) -> bool:
        """The symmetry check: a descendant can pass for a neighbour from one side, but not from both."""
        return b in self.candidates(a) and a in self.candidates(b)

    def _find_neighbours(self, node: int) -> list[int]:
        return [other for other in self.candidates(node) if self._are_adjacent(node, other)]

    def _find_local_edges(self, node: int) -> list[Edge]:
        """The edges among `node` and its neighbours."""
        return [(a, b) for a, b in combinations([node, *self.neighbours(node)], 2) if self._are_adjacent(a, b)]

    def _find_separating_set(self, a: int, b: int) -> tuple[int, ...] | None:
        return self.separator.find_best_set(a, b, map(self.candidates, (a, b)))

    def _is_collider(self, a: int, middle: int, b: int) -> bool:
        """Whether `middle` makes the two dependent. Unless it makes them independent, the path counts as `unsure`."""
        if self._are_adjacent(a, b):
            return False
        given = self.separating_set(*sorted((a, b), key=self.rank.__getitem__))
        if (
            given is not None
            and middle in given
            and self.separator.are_dependent(a, b, [n for n in given if n != middle])
        ):
            return False
        self.unsure |= {(a, middle, b), (b, middle, a)}
        return given is not None and middle not in given and self.separator.are_dependent(a, b, (*given, middle))

    def _find_colliders_at(self, node: int) -> list[Edge]:
        """The arrows into `node` that a collider shows."""
        pairs = combinations(self.neighbours(node), 2)
        return [(parent, node) for a, b in pairs if self._is_collider(a, node, b) for parent in (a, b)]

    def _find_colliders_from(self, node: int) -> list[Edge]:
        """(spouse, child) for each collider that `node` points into."""
        return [
            (other, child)
            for child in self.neighbours(node)
            for other in self.neighbours(child)
            if other != node and self._is_collider(node, child, other)
        ]


@frozen
class LocalDiscoverer:
    """A discoverer that looks no further than a node's Markov blanket."""

    search: ClassVar[staticmethod[[Separator, int], list[int]]]

    alpha: float = field(default=0.05, validator=validate_fraction)
    max_size: int | None = field(default=3, validator=bound)
    max_neighbours: int | None = field(default=30, validator=bound)
    max_tests: int | None = field(default=20_000_000, validator=bound)

    def prepare(self, problem: Problem, test: Test) -> LocalFinder:
        return LocalFinder(self._create_separator(problem, test), type(self).search, max_nodes=1, by_blankets=False)

    def _create_separator(self, problem: Problem, test: Test) -> Separator:
        return Separator(problem, test, self.alpha, self.max_size, self.max_neighbours, self.max_tests)


@frozen
class SpreadingDiscoverer(LocalDiscoverer):
    """A discoverer that goes on outwards until a node's edges are those of the CPDAG."""

    by_blankets: ClassVar[bool] = False

    max_nodes: int | None = field(default=50, validator=bound)

    def prepare(self, problem: Problem, test: Test) -> LocalFinder:
        return LocalFinder(self._create_separator(problem, test), type(self).search, self.max_nodes, self.by_blankets)
