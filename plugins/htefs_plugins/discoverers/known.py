from collections.abc import Hashable
from contextlib import redirect_stdout
from difflib import get_close_matches
from io import StringIO
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import networkx as nx
from attrs import field, frozen

from htefs_core import OUTCOME, TREATMENT, Graph, InputError, Problem, Test, hookimpl
from htefs_plugins.shared.graphs.whole_graph import GraphFinder

TYPO_SIMILARITY = 0.85


def _to_digraph(source: nx.Graph | str | Path) -> nx.DiGraph:
    """Arrows between names. An undirected edge is an arrow each way."""
    if isinstance(source, str | PathLike):
        source = _read_dot(Path(source))
    if not isinstance(source, nx.Graph):
        raise ValueError(f"graph must be a networkx graph or the path of a DOT file, but it is {source!r}.")
    graph = nx.DiGraph()
    graph.add_nodes_from(map(str, source))
    for a, b, direction in source.edges(data="dir", default="forward" if source.is_directed() else "none"):
        a, b, direction = str(a), str(b), str(direction).strip('"')
        hidden = (a, b)
        arrows = {"back": [(b, a)], "none": [(a, b), (b, a)], "both": [(hidden, a), (hidden, b)]}
        graph.add_edges_from(arrows.get(direction, [(a, b)]))
    one_way = nx.DiGraph([(a, b) for a, b in graph.edges if a == b or not graph.has_edge(b, a)])
    if not nx.is_directed_acyclic_graph(one_way):
        cycle = [a for a, _ in nx.find_cycle(one_way)]
        raise ValueError(f"graph must have no cycle, but it has {' -> '.join([*cycle, cycle[0]])}.")
    return graph


def _read_dot(path: Path) -> nx.MultiGraph:
    import pydot

    try:
        with redirect_stdout(StringIO()) as complaint:
            parsed = pydot.graph_from_dot_data(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise ValueError(f"graph names the file {str(path)!r}, which cannot be read: {error}") from error
    if not parsed:
        raise ValueError(f"graph names the file {str(path)!r}, which is not DOT: {complaint.getvalue().strip()}")
    graph = nx.MultiDiGraph() if parsed[0].get_type() == "digraph" else nx.MultiGraph()
    parts: list[Any] = [parsed[0]]
    for part in parts:  # networkx's own reader leaves out the edges inside a subgraph
        graph.update(nx.nx_pydot.from_pydot(_flatten_subgraphs(part, parsed[0].get_type())))
        parts += part.get_subgraph_list()
    return graph


def _flatten_subgraphs(part: Any, graph_type: Any) -> Any:
    import pydot

    dot = pydot.Dot(graph_type=graph_type)
    dot.obj_dict.update(nodes=part.obj_dict["nodes"], edges=part.obj_dict["edges"])
    return dot


def _extract_digits(name: str) -> list[str]:
    """Names that differ in these, as x1 and x2 do, differ on purpose."""
    return [character for character in name if character.isdigit()]


@frozen(eq=False)
class Known:
    """Takes the graph that you give, and learns nothing.

    A node that is not a column counts as unmeasured, and a column that is not a node as unrelated to the rest.

    Args:
        graph: A networkx graph or the path of a DOT file, over the names of the columns, the treatment and the outcome.
            An edge with `dir=none`, or an arrow each way, has no known direction; `dir=both` is a hidden common cause.
    """

    is_declared: ClassVar = True

    graph: nx.DiGraph = field(default=None, converter=_to_digraph)

    def prepare(self, problem: Problem, test: Test) -> GraphFinder:
        nodes = {str(problem.label(node)): node for node in reversed(problem.nodes)}
        absent = sorted(nodes.keys() - self.graph.nodes)
        self._check_names(nodes, absent)
        notes = [f"The given graph lacks these columns, so they count as unrelated: {', '.join(absent)}."]
        return GraphFinder(self._project_graph(nodes), notes if absent else [])

    def _check_names(self, nodes: dict[str, int], absent: list[str]) -> None:
        spare = {name.casefold(): name for name in self.graph if isinstance(name, str) and name not in nodes}
        for name in absent:
            near = get_close_matches(name.casefold(), spare, n=1, cutoff=TYPO_SIMILARITY)
            if near and _extract_digits(near[0]) == _extract_digits(name):
                raise InputError(f"The graph has {spare[near[0]]!r} where the table has {name!r}. Use one spelling.")
            if nodes[name] in (TREATMENT, OUTCOME):
                what = "treatment" if nodes[name] == TREATMENT else "outcome"
                raise InputError(f"The graph has no node {name!r} for the {what}. Give the two the same name.")

    def _project_graph(self, nodes: dict[str, int]) -> Graph:
        """The graph over `nodes` alone: a path through other nodes is an edge, and a fork at one is bidirected."""

        def find_nearest_observed(start: Hashable) -> set[int]:
            onward = nx.subgraph_view(self.graph, filter_edge=lambda a, _: a == start or a not in nodes)
            return {nodes[name] for name in nx.descendants(onward, start) if name in nodes}

        arrows = {
            (node, other) for name, node in nodes.items() if name in self.graph for other in find_nearest_observed(name)
        }
        undirected = {(a, b) for a, b in arrows if (b, a) in arrows}
        forks = [
            pair for name in self.graph if name not in nodes for pair in combinations(find_nearest_observed(name), 2)
        ]
        return Graph(nodes.values(), arrows - undirected, undirected, forks)


@hookimpl
def htefs_discoverer() -> type[Known]:
    return Known
