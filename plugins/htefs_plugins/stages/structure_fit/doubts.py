"""Turns a graph that leaves some timings open into graphs that each settle them all."""

from collections.abc import Set

import numpy as np

from htefs_core import TREATMENT, Array, Graph, Problem, reach
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.graphs.partial_graph import Edge, PartialGraph
from htefs_plugins.shared.graphs.separation import sort_nodes_canonically
from htefs_plugins.shared.regression.balance import compute_ks_distance
from htefs_plugins.shared.regression.logistic import compute_logistic_log_likelihood
from htefs_plugins.shared.regression.moments import Standardiser, take_features
from htefs_plugins.shared.sampling import sample_row_indices

from .knowledge import Knowledge

MAX_READINGS = 6  # each costs a fit of the estimator
MAX_ROW_COUNT = 20_000
MIN_LOG_RATIO = 4.0  # a log likelihood ratio
MAX_KS_DISTANCE = 0.05


def resolve_doubts(graph: Graph, knowledge: Knowledge) -> tuple[Graph, list[Graph]]:
    """The likeliest graph, and others that each give the other timing to a column in doubt."""
    after = graph.descendants(TREATMENT)
    if not any(map(graph.undecided, after)):
        return graph, []
    likeliest = _orient_timings(graph, knowledge, _find_probable_children(graph, knowledge), set())
    open_nodes = {other for node in after for other in graph.undecided(node)} - after
    post_nodes = open_nodes & likeliest.descendants(TREATMENT)
    ranked = [node for node in sort_nodes_canonically(knowledge.problem) if node in open_nodes]
    groups = [{node} for node in ranked[: MAX_READINGS - 1]] + [set(ranked[MAX_READINGS - 1 :])]
    return likeliest, [
        _orient_timings(graph, knowledge, post_nodes ^ group, open_nodes - (post_nodes ^ group))
        for group in groups
        if group
    ]


def _find_probable_children(graph: Graph, knowledge: Knowledge) -> set[int]:
    """The undecided neighbours of the treatment that are more likely its children than its parents.

    Where the likelihood is silent, the possible sets of parents are counted. A neighbour that can be a parent beside
    each of the others is one in half of those sets, which is a tie, and any other in fewer.
    """
    undecided, partial_graph = graph.undecided(TREATMENT), knowledge.to_partial_graph(graph)
    earlier = knowledge.problem.columns.keys() - graph.descendants(TREATMENT)
    evidence = {
        node: _compute_shift_log_ratio(
            knowledge.problem, node, earlier & (graph.parents(TREATMENT) | graph.parents(node))
        )
        for node in undecided
    }
    post_nodes = {node for node in undecided if evidence[node] > MIN_LOG_RATIO}
    remaining = undecided - post_nodes
    return post_nodes | {
        node
        for node in remaining
        if any(
            partial_graph.excludes_collider(node, TREATMENT, other) and evidence[other] <= evidence[node]
            for other in remaining
        )
    }


def _compute_shift_log_ratio(problem: Problem, node: int, causes: Set[int]) -> float:
    """The log likelihood ratio of "the treatment shifts this column" to "this column shifts the treatment's odds".

    It is 0 unless a shift describes the column: a number whose residuals have much the same shape in both arms.
    """
    if problem.kind(node) != "continuous" or problem.columns[node].gaps is not None or has_dose(problem):
        return 0.0
    rows = sample_row_indices(problem, MAX_ROW_COUNT)
    treatment, values = problem.treatment[rows], problem.values(node)[rows]
    treated = treatment == 1
    features = take_features(problem, sorted(causes), rows)
    base = np.column_stack([np.ones(len(rows)), Standardiser.from_features(features)(features)])

    def compute_residuals(terms: Array) -> Array:
        return values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]

    def compute_treatment_likelihood(terms: Array) -> float:
        return compute_logistic_log_likelihood(Standardiser.from_features(terms)(terms), treatment)

    plain, shifted = compute_residuals(base), compute_residuals(np.column_stack([base, treatment]))
    if treated.all() or not treated.any() or shifted.var() <= 0:
        return 0.0
    chance_distance = 2 / np.sqrt(len(rows) * treatment.var())
    if compute_ks_distance(shifted, treated) > MAX_KS_DISTANCE + chance_distance:
        return 0.0
    gain_in_column = len(rows) / 2 * np.log(plain.var() / shifted.var())
    return (
        gain_in_column
        - compute_treatment_likelihood(np.column_stack([base, values]))
        + compute_treatment_likelihood(base)
    )


def _orient_timings(graph: Graph, knowledge: Knowledge, post_nodes: Set[int], pre_nodes: Set[int]) -> Graph:
    """Put `post_nodes` after the treatment and `pre_nodes` before it. An edge that stays undirected goes before."""
    settled = knowledge.to_partial_graph(graph)
    settled.orient([(a, b) for a, b in _find_boundary_edges(settled) if b in post_nodes])
    settled.orient([(b, a) for a, b in _find_boundary_edges(settled) if b in pre_nodes or a == TREATMENT])
    knowledge.propagate_orientations(settled)
    knowledge.ask_orienter(settled, graph.possible_descendants(TREATMENT))
    settled.orient([(b, a) for a, b in _find_boundary_edges(settled)])
    return knowledge.to_graph(settled)


def _find_boundary_edges(graph: PartialGraph) -> list[Edge]:
    """The undirected edges from a descendant of the treatment to another node."""
    after = reach([TREATMENT], graph.successors.__getitem__)
    return [(a, b) for a in after for b in graph.undecided[a] if b not in after]
