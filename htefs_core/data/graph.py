"""A causal graph whose edges may have no known direction."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from attrs import field, frozen

type Edge = tuple[int, int]


def to_node_set(nodes: Iterable[int]) -> frozenset[int]:
    return frozenset(nodes)


def _to_arrow_set(edges: Iterable[Edge]) -> frozenset[Edge]:
    return frozenset(edges)


def _to_edge_set(edges: Iterable[Edge]) -> frozenset[Edge]:
    return frozenset((min(edge), max(edge)) for edge in edges)


def _index_edges(edges: Iterable[Edge]) -> dict[int, frozenset[int]]:
    ends = defaultdict(set)
    for a, b in edges:
        ends[a].add(b)
    return {node: frozenset(others) for node, others in ends.items()}


def reach[T](start: Iterable[T], step: Callable[[T], Iterable[T]]) -> dict[T, T | None]:
    """The nodes that `step` leads to from `start`, nearest first, each with the node that it was reached from."""
    came_from: dict[T, T | None] = dict.fromkeys(start)
    queue = list(came_from)
    for node in queue:
        for other in step(node):
            if other not in came_from:
                came_from[other] = node
                queue.append(other)
    return came_from


@frozen
class Graph:
    """Arrows (cause, effect), undirected edges, and bidirected edges that stand for a hidden common cause."""

    nodes: frozenset[int] = field(converter=to_node_set)
    arrows: frozenset[Edge] = field(default=frozenset(), converter=_to_arrow_set)
    undirected: frozenset[Edge] = field(default=frozenset(), converter=_to_edge_set)
    bidirected: frozenset[Edge] = field(default=frozenset(), converter=_to_edge_set)

    @cached_property
    def _children(self) -> dict[int, frozenset[int]]:
        return _index_edges(self.arrows)

    @cached_property
    def _parents(self) -> dict[int, frozenset[int]]:
        return _index_edges((b, a) for a, b in self.arrows)

    @cached_property
    def _undecided(self) -> dict[int, frozenset[int]]:
        return _index_edges([*self.undirected, *((b, a) for a, b in self.undirected)])

    def parents(self, node: int) -> frozenset[int]:
        return self._parents.get(node, frozenset())

    def children(self, node: int) -> frozenset[int]:
        return self._children.get(node, frozenset())

    def undecided(self, node: int) -> frozenset[int]:
        """The nodes joined to `node` by an undirected edge."""
        return self._undecided.get(node, frozenset())

    def descendants(self, *nodes: int) -> frozenset[int]:
        """The nodes themselves, and all that their arrows lead to."""
        return frozenset(reach(nodes, self.children))

    def ancestors(self, *nodes: int) -> frozenset[int]:
        """The nodes themselves, and all whose arrows lead to them."""
        return frozenset(reach(nodes, self.parents))

    def possible_descendants(self, *nodes: int) -> frozenset[int]:
        """As `descendants`, also following undirected edges."""
        return frozenset(reach(nodes, lambda node: self.children(node) | self.undecided(node)))
