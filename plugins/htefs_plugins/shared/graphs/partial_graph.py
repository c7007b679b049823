"""A graph that is being oriented, and Meek's rules."""

from collections import defaultdict
from collections.abc import Container, Iterable
from itertools import combinations

from htefs_core import Graph, reach

type Edge = tuple[int, int]
type Triple = tuple[int, int, int]


class PartialGraph:
    """Edges start undirected and gain a direction once. The arrows never form a cycle.

    `assumed` arrows are no edges, but an order that the edges must respect. `unsure` holds, both ways round, the
    paths a – middle – b with non-adjacent ends for which the data did not rule out a collider.
    """

    def __init__(
        self,
        edges: Iterable[Edge] = (),
        bidirected: Iterable[Edge] = (),
        assumed: Iterable[Edge] = (),
        unsure: Container[Triple] = (),
    ):
        self.unsure = unsure
        self.parents: dict[int, set[int]] = defaultdict(set)
        self.children: dict[int, set[int]] = defaultdict(set)
        self.undecided: dict[int, set[int]] = defaultdict(set)
        self.adjacent: dict[int, set[int]] = defaultdict(set)
        self.successors: dict[int, set[int]] = defaultdict(set)
        self.bidirected = list(bidirected)
        for a, b in self.bidirected:
            self._mark_adjacent(a, b)
        for a, b in edges:
            self.add_edge(a, b)
        for a, b in assumed:
            self.successors[a].add(b)

    def _mark_adjacent(self, a: int, b: int) -> None:
        self.adjacent[a].add(b)
        self.adjacent[b].add(a)

    def add_edge(self, a: int, b: int) -> None:
        if b not in self.children[a] and b not in self.parents[a]:
            self._mark_adjacent(a, b)
            self.undecided[a].add(b)
            self.undecided[b].add(a)

    def orient(self, arrows: Iterable[Edge]) -> bool:
        """Direct undirected edges, and say if any changed.

        Arrows that contradict one another, or would lie on a cycle, are all left out, so their order is immaterial.
        """
        proposed = {(a, b) for a, b in arrows if b in self.undecided[a]}
        for a, b in proposed:
            self.successors[a].add(b)
        cyclic = self._find_cyclic_arrows(proposed)
        for a, b in proposed - cyclic:
            self.undecided[a].remove(b)
            self.undecided[b].remove(a)
            self.children[a].add(b)
            self.parents[b].add(a)
        for a, b in cyclic:
            self.successors[a].remove(b)
        return len(cyclic) < len(proposed)

    def apply_meek_rules(self, tails: Iterable[int] | None = None) -> bool:
        """Apply Meek's rules, at all nodes or at those whose surroundings are known, and say if any edge changed."""
        nodes = list(self.undecided if tails is None else tails)
        changed = False
        while self.orient([(a, b) for a in nodes for b in self.undecided[a] if self._is_implied(a, b)]):
            changed = True
        return changed

    def to_graph(self, nodes: Iterable[int]) -> Graph:
        arrows = [(a, b) for a, others in self.children.items() for b in others]
        undirected = [(a, b) for a, others in self.undecided.items() for b in others]
        return Graph(nodes, arrows, undirected, self.bidirected)

    def excludes_collider(self, a: int, middle: int, b: int) -> bool:
        """Whether these two neighbours of `middle` cannot both be its parents."""
        return a != b and a not in self.adjacent[b] and (a, middle, b) not in self.unsure

    def _is_implied(self, a: int, b: int) -> bool:
        """Whether one of Meek's four rules turns a – b into a → b."""
        return (
            any(self.excludes_collider(c, a, b) for c in self.parents[a])
            or not self.children[a].isdisjoint(self.parents[b])
            or any(self.excludes_collider(c, a, d) for c, d in combinations(self.undecided[a] & self.parents[b], 2))
            or any(
                self.excludes_collider(c, a, b)
                for d in self.parents[b] & self.adjacent[a]
                for c in self.parents[d] & self.undecided[a]
            )
        )

    def _find_cyclic_arrows(self, arrows: set[Edge]) -> set[Edge]:
        # Peeling off the nodes without a predecessor usually leaves nothing, and spares a search for each arrow.
        below = reach({b for _, b in arrows}, self.successors.__getitem__)
        inflow = dict.fromkeys(below, 0)
        for node in below:
            for other in self.successors[node]:
                inflow[other] += 1
        free = [node for node, count in inflow.items() if not count]
        for node in free:
            for other in self.successors[node]:
                inflow[other] -= 1
                if not inflow[other]:
                    free.append(other)
        return {(a, b) for a, b in arrows if inflow.get(a) and a in reach([b], self.successors.__getitem__)}
