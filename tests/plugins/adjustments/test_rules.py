import json
from itertools import combinations, product

import networkx as nx
import pytest

from htefs_core import Adjustment, Graph, build
from tests.plugins.graphs import FIGURE_1C, cpdag, numbered, random_dag

RULES = ["o-set", "valid", "parents"]


def select(rule, graph):
    return build("adjustment", rule).select(graph, 0, 1)


def is_valid(dag, columns):
    """The adjustment criterion of Shpitser et al., with the outcome always on a causal path."""
    causal = (nx.descendants(dag, 0) & nx.ancestors(dag, 1)) | {1}
    forbidden = causal.union(*(nx.descendants(dag, node) for node in causal))
    back_doors = nx.restricted_view(dag, [], [(0, node) for node in causal])
    return not forbidden & columns and nx.is_d_separator(back_doors, 0, 1, set(columns))


def members(graph):
    """The DAGs of a CPDAG's class."""
    for edges in product(*([(a, b), (b, a)] for a, b in graph.undirected)):
        dag = nx.empty_graph(graph.nodes, nx.DiGraph)
        dag.add_edges_from([*graph.arrows, *edges])
        if nx.is_directed_acyclic_graph(dag) and cpdag(dag) == graph:
            yield dag


def recorded(shared_data, name):
    for case in json.loads((shared_data / "oracles" / f"{name}.json").read_text()):
        treatments = case["treatment"] if isinstance(case["treatment"], list) else [case["treatment"]]
        if len(treatments) == 1:
            dag, number = numbered(case["nodes"], case["edges"], [*treatments, case["outcome"]])
            undirected = [(number[a], number[b]) for a, b in case.get("undirected", [])]
            yield case, Graph(dag, dag.edges, undirected), lambda names, number=number: set(map(number.get, names))


@pytest.mark.parametrize(("rule", "expected"), [("o-set", "XCF"), ("valid", "AXCF"), ("parents", "AX")])
def test_figure_1c(rule, expected):
    dag, number = numbered(FIGURE_1C, FIGURE_1C.edges, "TY")
    assert select(rule, Graph(dag, dag.edges)) == Adjustment(map(number.get, expected))


def test_dagittys_212_cases(shared_data):
    cases = list(recorded(shared_data, "dagitty_optimaladj_outputs"))
    assert len(cases) == 212
    for case, graph, nodes in cases:
        assert select("o-set", graph).columns == nodes(case["optimal_set"]), case["name"]
        assert select("valid", graph).columns == graph.nodes - nodes(case["descendants_of_treatment"]) - {0}
        verdicts = {frozenset(nodes(names)): valid for names, valid in zip(case["sets"], case["valid"], strict=True)}
        assert all(verdicts.get(select(rule, graph).columns, True) for rule in RULES)


def test_optimaladjs_cases_without_hidden_or_forced_nodes(shared_data):
    checked = 0
    for case, graph, nodes in recorded(shared_data, "optimaladj_cases"):
        if set(case["observed"]) >= set(case["nodes"]) and not case["must_include"]:
            assert select("o-set", graph).columns == nodes(case["optimal"])
            checked += 1
    assert checked


def test_pcalgs_cases(shared_data):
    checked = 0
    for case, graph, nodes in recorded(shared_data, "pcalg_adjustment_cases"):
        verdicts = {frozenset(nodes(names)): valid for names, valid in zip(case["sets"], case["valid"], strict=True)}
        for chosen in (select(rule, graph) for rule in RULES):
            assert chosen.identified and verdicts.get(chosen.columns, True)
            checked += chosen.columns in verdicts
    assert checked >= 5


def test_on_a_cpdag_the_set_is_valid_in_every_dag_or_no_set_is():
    outcomes = []
    for seed in range(400):
        dag = random_dag(seed, sizes=(4, 8), degrees=(2, 3.5))
        if not nx.has_path(dag, 0, 1):
            continue
        graph = cpdag(dag)
        dags = list(members(graph))
        subsets = (set(subset) for size in range(len(dag)) for subset in combinations(range(2, len(dag)), size))
        exists = any(all(is_valid(member, subset) for member in dags) for subset in subsets)
        after = [nx.descendants(member, 0) for member in dags]
        for chosen in (select(rule, graph) for rule in RULES):
            assert chosen.identified == exists, seed
            assert not exists or all(is_valid(member, chosen.columns) for member in dags), seed
            assert chosen.columns.isdisjoint(set.union(*after)), seed
        outcomes.append(exists)
    assert min(outcomes.count(True), outcomes.count(False)) > 15


@pytest.mark.parametrize("rule", RULES)
def test_with_hidden_causes_an_identified_set_is_valid(rule):
    outcomes = []
    for seed in range(1500):
        dag = random_dag(seed, sizes=(5, 8), degrees=(1.5, 3))
        hidden = list(random_dag(seed + 9000, sizes=(5, 6), degrees=(0.5, 1)).edges)
        if nx.has_path(dag, 0, 1) and hidden:
            chosen = select(rule, Graph(dag, dag.edges, bidirected=hidden))
            dag.add_edges_from((pair, end) for pair in hidden for end in pair)
            assert is_valid(dag, chosen.columns) == chosen.identified, seed
            outcomes.append(chosen.identified)
    assert min(outcomes.count(True), outcomes.count(False)) > 15


def test_without_a_path_the_outcomes_parents_still_count_and_its_children_go():
    graph = Graph(range(4), [(2, 0), (2, 1), (1, 3)])
    assert [select(rule, graph).columns for rule in RULES] == [{2}] * 3


def test_a_treatment_without_parents_gives_the_empty_set():
    assert select("parents", Graph(range(3), [(0, 2), (2, 1)])).columns == set()
