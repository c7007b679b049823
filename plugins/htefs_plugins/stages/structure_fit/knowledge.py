"""Makes a learned graph agree with what the user knows, and orients it as far as that allows."""

from collections.abc import Container, Iterable

from attrs import evolve, frozen

from htefs_core import OUTCOME, TREATMENT, Direction, Graph, Orienter, Problem, reach
from htefs_plugins.shared.graphs.partial_graph import Edge, PartialGraph, Triple
from htefs_plugins.shared.graphs.separation import sort_nodes_canonically

MAX_ORIENTER_CALL_COUNT = 40  # each verdict of the orienter costs a pass over the graph


def _exclude_treatment_edges(edges: Iterable[Edge]) -> list[Edge]:
    return [edge for edge in edges if TREATMENT not in edge]


@frozen(eq=False)
class Knowledge:
    """What orients a learned graph further: the declared timings first, then Meek's rules, then the orienter."""

    problem: Problem
    post: frozenset[int]
    orienter: Orienter
    unsure: Container[Triple]

    def complete_graph(self, learned: Graph) -> Graph:
        """The orienter is asked only about the treatment's edges, which its guess on another must not settle."""
        graph = self.to_partial_graph(self._correct_arrows(learned))
        self.propagate_orientations(graph)
        self.ask_orienter(graph, [TREATMENT])
        return self.to_graph(graph)

    def to_partial_graph(self, graph: Graph) -> PartialGraph:
        order = [(node, TREATMENT) for node in self.problem.pre] + [(TREATMENT, node) for node in (OUTCOME, *self.post)]
        partial_graph = PartialGraph(graph.arrows | graph.undirected, graph.bidirected, order, self.unsure)
        partial_graph.orient(graph.arrows)
        return partial_graph

    def to_graph(self, graph: PartialGraph) -> Graph:
        """Whatever is known to follow the treatment may be affected by it, so it gets an arrow if it has no path."""
        result = graph.to_graph(self.problem.nodes)
        unreached = {OUTCOME, *self.post} - result.descendants(TREATMENT)
        return evolve(result, arrows=result.arrows | {(TREATMENT, node) for node in unreached})

    def propagate_orientations(self, graph: PartialGraph) -> None:
        """Apply Meek's rules, and direct each edge from what surely precedes the treatment to what surely follows."""
        while True:
            earlier = reach([TREATMENT, *self.problem.pre], graph.parents.__getitem__)
            later = reach([TREATMENT], graph.successors.__getitem__)
            timed = graph.orient([(a, b) for a in earlier for b in graph.undecided[a] if b in later])
            if not (graph.apply_meek_rules() or timed):
                return

    def _correct_arrows(self, graph: Graph) -> Graph:
        """Turn the arrows that contradict a known timing. On a cycle, the treatment's parents are the ones believed."""
        pre = self.problem.pre
        causes, effects = graph.parents(TREATMENT), graph.children(TREATMENT)
        if self.problem.randomized:
            causes, effects = frozenset(), (causes | effects | graph.undecided(TREATMENT)) - pre
            graph = evolve(
                graph,
                undirected=_exclude_treatment_edges(graph.undirected),
                bidirected=_exclude_treatment_edges(graph.bidirected),
            )
        else:
            post_nodes = causes & {OUTCOME, *self.post}
            causes, effects = (causes - post_nodes) | (effects & pre), (effects - pre) | post_nodes
        before = {TREATMENT, *pre, *causes}
        later = reach([OUTCOME, *self.post, *effects], lambda node: graph.children(node) - before)
        arrows = [(b, a) if a in later and b in before else (a, b) for a, b in _exclude_treatment_edges(graph.arrows)]
        arrows += [(node, TREATMENT) for node in causes] + [(TREATMENT, node) for node in effects]
        return evolve(graph, arrows=arrows)

    def ask_orienter(self, graph: PartialGraph, nodes: Iterable[int]) -> None:
        """Put the undirected edges at `nodes` to the orienter, one at a time, and follow up each verdict."""
        edges = {frozenset((a, b)) for a in nodes for b in graph.undecided[a]}
        order = sort_nodes_canonically(self.problem) if edges else []
        for i, j in sorted(sorted(map(order.index, edge)) for edge in edges)[:MAX_ORIENTER_CALL_COUNT]:
            a, b = order[i], order[j]
            direction = self.orienter.orient(self.problem, a, b) if b in graph.undecided[a] else None
            if direction and graph.orient([(a, b) if direction is Direction.FORWARD else (b, a)]):
                self.propagate_orientations(graph)
