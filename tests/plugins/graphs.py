"""Graphs with known answers, and data drawn from them. Node 0 is the treatment and node 1 the outcome."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

from htefs_core import Graph, Problem

FIGURE_1C = nx.DiGraph(["AT", "XT", "XY", "TB", "TD", "CD", "DE", "DY", "FY", "YG"])


def random_dag(seed, sizes=(4, 13), degrees=(1, 4)):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(*sizes))
    chance = rng.uniform(*degrees) / (size - 1)
    dag = nx.empty_graph(size, nx.DiGraph)
    dag.add_edges_from(pair for pair in combinations(rng.permutation(size).tolist(), 2) if rng.random() < chance)
    return dag


def numbered(nodes, edges, first=()):
    """The DAG over integers, with `first` as 0 and 1, and each name's number."""
    number = {name: i for i, name in enumerate(dict.fromkeys([*first, *nodes]))}
    dag = nx.empty_graph(len(number), nx.DiGraph)
    dag.add_edges_from((number[a], number[b]) for a, b in edges)
    return dag, number


def cpdag(dag):
    """By Chickering's labelling of compelled edges, which shares nothing with Meek's rules."""
    place = {node: i for i, node in enumerate(nx.topological_sort(dag))}
    compelled = set()
    for y in place:
        parents = set(dag.pred[y])
        if not parents:
            continue
        x = max(parents, key=place.get)
        inherited = {w for w in dag.pred[x] if (w, x) in compelled}
        everything = inherited - parents or parents - {x} - set(dag.pred[x])
        compelled |= {(w, y) for w in (parents if everything else inherited)}
    return Graph(dag.nodes, compelled, set(dag.edges) - compelled)


def d_separation(dag):
    """A perfect test. It is several times as fast as networkx's, against which it is checked."""
    parents, children = ({node: tuple(ends[node]) for node in dag} for ends in (dag.pred, dag.succ))

    def test(a, b, given=()):
        seen, pending = set(), [(a, True)]
        while pending:
            node, from_child = state = pending.pop()
            if node == b:
                return 0.0
            if state in seen:
                continue
            seen.add(state)
            if node not in given:
                pending += [(child, False) for child in children[node]]
            if from_child != (node in given):
                pending += [(parent, True) for parent in parents[node]]
        return 1.0

    return test


def blank_problem(size, **rest):
    return Problem.from_arrays(np.zeros((2, size - 2)), [0, 1], [0, 1], **rest)


def simulate(dag, rows, seed=0, binary=()):
    """Linear links of size 0.5 to 1 with Gaussian noise, and logistic links into the `binary` nodes."""
    rng = np.random.default_rng(seed)
    data = {}
    for node in nx.topological_sort(dag):
        signal = sum(rng.uniform(0.5, 1) * rng.choice([-1, 1]) * data[parent] for parent in dag.pred[node])
        values = rng.random(rows) < expit(signal) if node in binary else signal + rng.normal(size=rows)
        data[node] = (values - values.mean()) / values.std()
    return pd.DataFrame({node: (data[node] > 0) * 1.0 if node in binary else data[node] for node in dag})


def table_problem(data, treatment=0, outcome=1, **rest):
    table = data.drop(columns=[treatment, outcome])
    labels = {"treatment_label": treatment, "outcome_label": outcome}
    return Problem.from_arrays(table, data[treatment], data[outcome], table.columns, **labels, **rest)
