"""The part of the learned graph that is worth drawing."""

from collections.abc import Iterable

from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Graph, Result
from htefs_plugins.shared.diagnostics.influence import compute_effect_shifts, compute_partial_r_squared

MAX_PRE_TREATMENT_COUNT, MAX_POST_TREATMENT_COUNT, MAX_UNLINKED_COUNT = 10, 6, 3
ENDS = frozenset({TREATMENT, OUTCOME})
ORDER = ("instrument", "irrelevant", "predictor", "confounder", "uncertain")


@frozen(eq=False)
class Neighbours:
    graph: Graph
    """The edges between the nodes that are drawn."""
    roles: dict[int, str]
    before: list[int]
    """Columns that do not follow from the treatment, from the top of the picture down."""
    after: list[int]
    unlinked: list[int]
    """The last of `after`: post-treatment columns that the graph does not place."""

    @classmethod
    def from_result(cls, result: Result, graph: Graph) -> Neighbours:
        problem, kept = result.problem, result.selection.kept
        by_label = result.roles.role.to_dict()
        roles = {node: by_label[column.label] for node, column in problem.columns.items()}
        first = result.comparisons[0].problem
        weight = {node: abs(shift) for node, shift in compute_effect_shifts(first, kept).items()}
        weight |= {node: sum(shares) for node, shares in compute_partial_r_squared(first, kept).items()}
        direct = find_adjacent_nodes(graph, ENDS) - ENDS
        second = {node for node in find_adjacent_nodes(graph, direct) - direct - ENDS if roles[node] != "irrelevant"}

        def get_sort_key(node: int) -> tuple[bool, bool, bool, float]:
            is_ordinary = roles[node] != "uncertain" and node not in result.modifier_nodes
            return node in second, is_ordinary, node not in kept, -weight[node]

        ranked, descendants = sorted(sorted(direct | second), key=get_sort_key), graph.descendants(*ENDS)
        post_treatment = {node for node in ranked if node in descendants or roles[node] == "post-treatment"}
        before = [node for node in ranked if node not in post_treatment][:MAX_PRE_TREATMENT_COUNT]
        after = [node for node in ranked if node in post_treatment][:MAX_POST_TREATMENT_COUNT]
        # A column two steps away is drawn only with the one that links it.
        reached = find_adjacent_nodes(graph, ENDS | direct.intersection(before + after))
        before, after = ([node for node in part if node in reached] for part in (before, after))
        before.sort(key=lambda node: (node in direct, ORDER.index(roles[node]) if roles[node] in ORDER else 0))
        placed = find_adjacent_nodes(graph, graph.nodes)
        unlinked = [node for node in weight if roles[node] == "post-treatment" and node not in placed][
            :MAX_UNLINKED_COUNT
        ]
        nodes = ENDS.union(before, after)
        edges = ([edge for edge in edge_set if nodes.issuperset(edge)] for edge_set in _list_edge_sets(graph))
        return cls(Graph(nodes, *edges), roles, before, after + unlinked, unlinked)


def find_adjacent_nodes(graph: Graph, nodes: Iterable[int]) -> set[int]:
    """The other end of every edge at `nodes`."""
    starts = set(nodes)
    return {b for edge_set in _list_edge_sets(graph) for edge in edge_set for a, b in (edge, edge[::-1]) if a in starts}


def _list_edge_sets(graph: Graph) -> tuple[frozenset[tuple[int, int]], ...]:
    return graph.arrows, graph.undirected, graph.bidirected
