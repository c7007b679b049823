"""Runs the whole-graph searches on a problem's nodes, within bounds and in causal-learn's terms."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from htefs_core import OUTCOME, TREATMENT, Array, Problem, Test, build
from htefs_plugins.shared.graphs.equivalence_search import MAX_CLIQUES, EquivalenceSearch
from htefs_plugins.shared.graphs.neighbours import run_hiton
from htefs_plugins.shared.graphs.partial_graph import PartialGraph
from htefs_plugins.shared.graphs.separation import Separator, format_bound_note, sort_nodes_canonically
from htefs_plugins.shared.graphs.whole_graph import GraphFinder
from htefs_plugins.shared.regression.partial_correlation import build_partial_correlations

# A graph is a matrix of marks: marks[i, j] is the one at i on the edge between i and j, or 0 for no edge.
TAIL, ARROWHEAD, CIRCLE = -1, 1, 2
SCREENING_ALPHA = 0.01
SCREENING_SIZE = 3


class LibrarySearch:
    """The library numbers its variables from 0. They are `nodes`, whose order does not depend on the table's."""

    def __init__(self, problem: Problem, max_nodes: int | None) -> None:
        self.problem = problem
        # BOSS starts from this order, and does better if the two that most columns precede come last.
        self.nodes = [*sort_nodes_canonically(problem)[2:], TREATMENT, OUTCOME]
        self.notes: dict[str, str] = {}
        if max_nodes is not None and len(self.nodes) > max_nodes:
            self.nodes = self._find_nearest_nodes(max_nodes)
            self.record_bound(
                "max_nodes", f"{max_nodes} columns", "it left out those furthest from the treatment and outcome"
            )

    def record_bound(self, parameter: str, bound: str, consequence: str) -> None:
        self.notes[parameter] = format_bound_note(parameter, bound, consequence)

    def create_placeholder(self) -> Array:
        """What the library takes for the data, whose width is all that it reads."""
        return np.eye(len(self.nodes))

    def index_test(self, test: Test) -> Callable[[int, int, Iterable[int]], float]:
        return lambda i, j, given: test(self.nodes[i], self.nodes[j], [self.nodes[k] for k in given])

    def run_ges(self, penalty: float, max_parents: int | None) -> Array:
        """The CPDAG's marks. Several methods of a study share one search."""

        def run_search() -> tuple[Array, dict[str, str]]:
            score = self._build_score(penalty, max_parents)
            greedy = EquivalenceSearch(len(self.nodes), lambda node, parents: score(None, node, sorted(parents)))
            graph, marks = greedy.run(), np.zeros((len(self.nodes), len(self.nodes)), dtype=int)
            for node, row in enumerate(marks):
                row[list(graph.adjacent[node])] = TAIL
                row[list(graph.parents[node])] = ARROWHEAD
            if greedy.cliques_reached:
                self.record_bound("", f"{MAX_CLIQUES} ways to place one link", "some directions may be wrong")
            return marks, dict(self.notes)

        marks, notes = self.problem.memo(("ges", tuple(self.nodes), penalty, max_parents), run_search)
        self.notes |= notes
        return marks

    def run_boss(self, penalty: float, max_parents: int | None) -> Array:
        """The library's moves, in the loop of its `boss`, which takes neither a score of our own nor a seed."""
        from causallearn.graph.GeneralGraph import GeneralGraph
        from causallearn.graph.GraphNode import GraphNode
        from causallearn.score.LocalScoreFunctionClass import LocalScoreClass
        from causallearn.search.PermutationBased.BOSS import better_mutation
        from causallearn.search.PermutationBased.gst import GST
        from causallearn.utils.DAG2CPDAG import dag2cpdag

        score = LocalScoreClass(self.create_placeholder(), self._build_score(penalty, max_parents))
        order, shuffler = list(range(len(self.nodes))), random.Random(self.problem.seed)
        trees, turns, improved = [GST(node, score) for node in order], list(order), True
        while improved:
            shuffler.shuffle(turns)
            improved = sum(better_mutation(node, order, trees) for node in turns) > 0
        named = [GraphNode(f"X{node}") for node in sorted(order)]
        dag = GeneralGraph(named)
        for index, node in enumerate(order):
            trees[node].trace(order[:index], parents := list[int]())
            for parent in parents:
                dag.add_directed_edge(named[parent], named[node])
        return dag2cpdag(dag).graph

    def build_finder(self, marks: Array) -> GraphFinder:
        """Read a CPDAG or a PAG. A circle counts as a tail, since no hidden cause is assumed unless one shows."""
        heads = {(self.nodes[j], self.nodes[i]) for i, j in np.argwhere(marks == ARROWHEAD)}
        bidirected = {(a, b) for a, b in heads if (b, a) in heads}
        edges = {(self.nodes[i], self.nodes[j]) for i, j in np.argwhere(marks)}
        graph = PartialGraph(edges - bidirected, bidirected)
        graph.orient(heads)
        graph.apply_meek_rules()
        return GraphFinder(graph.to_graph(self.problem.nodes), list(self.notes.values()))

    def _find_nearest_nodes(self, count: int) -> list[int]:
        """The nodes fewest links away from the treatment and the outcome."""
        test = build("independence", "fisher-z").prepare(self.problem)
        separator = Separator(self.problem, test, SCREENING_ALPHA, SCREENING_SIZE, count // 2)
        near = [TREATMENT, OUTCOME]
        for node in near:
            if len(near) >= count:
                break
            near += [other for other in run_hiton(separator, node) if other not in near]
        return [node for node in self.nodes if node in near[:count]]

    def _build_score(self, penalty: float, max_parents: int | None) -> Callable[..., float]:
        """The library's BIC, extended to nodes with several features and to copies."""
        moments = build_partial_correlations(self.problem)

        def score(_: Any, child: int, parents: Sequence[int], __: Any = None) -> float:
            if max_parents is not None and len(parents) > max_parents:
                self.record_bound(
                    "max_parents", f"{max_parents} causes for one column", "it may have missed weak links"
                )
                return -math.inf
            log_variance, slopes = moments.fit_regression(self.nodes[child], [self.nodes[i] for i in parents])
            return -(moments.n_rows * log_variance + penalty * slopes * math.log(moments.n_rows)) / 2

        return score
