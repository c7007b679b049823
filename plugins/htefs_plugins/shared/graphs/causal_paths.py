"""What the adjustment rules share. The treatment always counts as a possible cause of the outcome."""

from collections.abc import Iterable, Set

from htefs_core import Adjustment, Graph, reach


def find_possible_descendants(graph: Graph, treatment: int, outcome: int) -> frozenset[int]:
    """The treatment, the outcome, and the nodes that descend from either in some DAG that the graph allows."""
    before = graph.ancestors(treatment) - {treatment}
    return frozenset(reach([treatment, outcome], lambda node: (graph.children(node) | graph.undecided(node)) - before))


def find_possibly_causal_nodes(graph: Graph, treatment: int, outcome: int) -> frozenset[int]:
    """The outcome, and the nodes that may lie on a directed path to it from the treatment."""
    after = find_possible_descendants(graph, treatment, outcome) - {treatment}
    return frozenset(reach([outcome], lambda node: (graph.parents(node) | graph.undecided(node)) & after))


def build_adjustment(columns: Iterable[int], graph: Graph, treatment: int, outcome: int) -> Adjustment:
    """Those of `columns` that surely do not follow the treatment, with what the graph leaves open."""
    after = find_possible_descendants(graph, treatment, outcome)
    doubtful = after - graph.descendants(treatment, outcome)
    causal = find_possibly_causal_nodes(graph, treatment, outcome)
    amenable = causal.isdisjoint(graph.undecided(treatment))
    chosen = frozenset(columns) - after
    if not graph.bidirected or _blocks_back_door_paths(chosen, graph, treatment, outcome, causal):
        return Adjustment(chosen, doubtful, amenable)
    # Beside hidden causes a rule's own set may fail. The earlier ancestors then serve if any set does.
    ancestors = graph.ancestors(treatment, outcome) - after
    closed = _blocks_back_door_paths(ancestors, graph, treatment, outcome, causal)
    return Adjustment(ancestors if closed else chosen, doubtful, amenable and closed)


def _blocks_back_door_paths(given: Set[int], graph: Graph, treatment: int, outcome: int, causal: Set[int]) -> bool:
    import networkx as nx

    back_doors = nx.empty_graph(graph.nodes, nx.DiGraph)
    back_doors.add_edges_from((a, b) for a, b in graph.arrows if not (a == treatment and b in causal))
    back_doors.add_edges_from((pair, end) for pair in graph.bidirected for end in pair)
    return nx.is_d_separator(back_doors, treatment, outcome, set(given))
