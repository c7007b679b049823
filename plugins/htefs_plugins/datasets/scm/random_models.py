"""Random structural causal models with one treatment, one outcome and a known effect in every row."""

from collections.abc import Mapping

import numpy as np
from attrs import frozen
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit

from htefs_core import Array


@frozen(eq=False)
class Structure:
    """A DAG whose nodes are numbered in causal order."""

    edges: Array
    """True at [cause, effect]."""
    treatment: int
    outcome: int
    post: Array
    """True for the treatment's descendants."""
    products: Mapping[int, list[tuple[int, int]]]
    """For a node, the pairs of parents whose product enters it: one on the causal path, one before the treatment."""


def draw_structure(
    rng: np.random.Generator,
    variables: int,
    edge_probability: float,
    confounded: bool,
    mediators: int,
    modifiers: int,
    mediator_modifiers: bool,
) -> Structure | None:
    """Draw one graph, and in it a treatment and an outcome as asked. None if the graph has no such pair."""
    edges = np.triu(rng.random((variables, variables)) < edge_probability, 1)
    distance = shortest_path(edges, method="FW", unweighted=True)
    reaches = np.isfinite(distance)
    for treatment, outcome in rng.permutation(np.argwhere(distance == mediators + 1)).tolist():
        if _has_back_door(edges, reaches, treatment, outcome) != confounded:
            continue
        before = ~reaches[treatment]
        if not confounded:  # a modifier that shares an ancestor with the treatment would open a back door
            before &= ~reaches[reaches[:, treatment]].any(axis=0)
        if before.sum() < modifiers:
            continue
        path = [treatment]
        while path[-1] != outcome:
            nearer = edges[path[-1]] & (distance[:, outcome] == distance[path[-1], outcome] - 1)
            path.append(int(rng.choice(np.flatnonzero(nearer))))
        products = {}
        for step in range(1 if mediator_modifiers else len(path) - 1, len(path)):
            chosen = _choose_modifiers(rng, edges[:, path[step]], before, modifiers)
            edges[chosen, path[step]] = True
            products[path[step]] = [(path[step - 1], modifier) for modifier in chosen]
        return _sort_topologically(edges, treatment, outcome, reaches[treatment], products)
    return None


def _has_back_door(edges: Array, reaches: Array, treatment: int, outcome: int) -> bool:
    """Whether an ancestor of the treatment leads to the outcome by another way, which makes an open back-door path."""
    touched = reaches[:, treatment].copy()
    touched[treatment] = False
    for node in range(outcome + 1):
        if node != treatment and not touched[node]:
            touched[node] = edges[touched, node].any()
    return bool(touched[outcome])


def _choose_modifiers(rng: np.random.Generator, parents: Array, before: Array, count: int) -> list[int]:
    """Parents from before the treatment and, if there are too few, other such nodes, which become parents."""
    shuffled = rng.permutation(np.flatnonzero(before))
    return shuffled[np.argsort(~parents[shuffled], kind="stable")][:count].tolist()


def _sort_topologically(
    edges: Array, treatment: int, outcome: int, reached: Array, products: Mapping[int, list[tuple[int, int]]]
) -> Structure:
    """Renumber with all that the treatment does not reach first, since a new edge may point to a lower number."""
    order = np.argsort(reached, kind="stable")
    new = np.argsort(order).tolist()
    renumbered = {new[node]: [(new[a], new[b]) for a, b in pairs] for node, pairs in products.items()}
    post = np.arange(len(order)) > new[treatment]
    return Structure(edges[np.ix_(order, order)], new[treatment], new[outcome], post, renumbered)


def simulate_nodes(
    rng: np.random.Generator, structure: Structure, rows: int, root_noise: float, other_noise: float
) -> tuple[Array, Array]:
    """Each node's values, as nodes by rows, and each row's effect.

    The effect is the difference that the treatment makes with all coefficients and all noise held fixed. A node after
    the treatment is linear in the others after it, so that difference depends only on nodes from before it.
    """
    count = len(structure.edges)
    weights = structure.edges * rng.uniform(0.25, 1, (count, count)) * rng.choice([-1, 1], (count, count))
    values = rng.standard_normal((count, rows))
    change = np.zeros((count, rows))
    for node in range(count):
        parents = np.flatnonzero(structure.edges[:, node])
        signal = weights[parents, node] @ values[parents]
        if structure.post[node]:
            change[node] = weights[parents, node] @ change[parents]
        for carrier, modifier in structure.products.get(node, ()):
            slope = rng.uniform(-1, 1) / _compute_scale(values[carrier] * values[modifier]) * values[modifier]
            signal += slope * values[carrier]
            change[node] += slope * change[carrier]
        scale = _compute_scale(signal)
        values[node] = signal / scale + values[node] * (other_noise if len(parents) else root_noise)
        change[node] /= scale
        if node == structure.treatment:
            values[node] = rng.random(rows) < expit(values[node])
            change[node] = 1
    return values, change[structure.outcome]


def _compute_scale(values: Array) -> float:
    return float(values.std()) or 1.0
