import json
import pickle
from functools import cache

import networkx as nx
import numpy as np
import pytest

from htefs_core import PluginError, build
from tests.plugins.graphs import blank_problem, cpdag, d_separation, numbered, random_dag, simulate, table_problem

ORIENTING = ["cmb", "pcd-by-pcd", "mb-by-mb"]
LOCAL = ["pc-simple", "get-pc", "hiton-pc", *ORIENTING]


def unbounded(name):
    bounds = ["max_size", "max_neighbours", "max_tests", *["max_nodes"] * (name in ORIENTING)]
    return build("discoverer", {"name": name, **dict.fromkeys(bounds)})


def graded(dag):
    """A perfect test that, like a real one, finds near nodes the more dependent. It keeps the candidate sets small."""
    separated, distances = d_separation(dag), dict(nx.shortest_path_length(dag.to_undirected()))
    return lambda a, b, given: separated(a, b, given) or 1e-9 * distances[a][b]


def check_against_oracle(dag, oracle=d_separation):
    truth, test, moral = cpdag(dag), cache(oracle(dag)), nx.moral_graph(dag)
    for name in LOCAL:
        finder = unbounded(name).prepare(blank_problem(len(dag)), test)
        for node in dag:
            found = finder(node)
            assert found.neighbours == set(nx.all_neighbors(dag, node)), (name, node)
            assert found.blanket == set(moral[node]), (name, node)
            assert found.parents <= truth.parents(node) and found.children <= truth.children(node), (name, node)
            if name in ORIENTING:
                assert found.undirected == truth.undecided(node), (name, node)
        assert not finder.notes


def test_the_oracle_agrees_with_networkx():
    for seed in range(200):
        dag, rng = random_dag(seed), np.random.default_rng(seed)
        a, b, *given = rng.permutation(len(dag))[: rng.integers(2, 6)].tolist()
        assert d_separation(dag)(a, b, given) == nx.is_d_separator(dag, a, b, set(given))


def test_an_oracle_gives_the_true_neighbours_blanket_and_cpdag_on_500_random_dags():
    for seed in range(500):
        check_against_oracle(random_dag(seed, sizes=(4, 11)))


@pytest.mark.parametrize("network", ["healthcare", "child", "alarm", "ecoli70"])
def test_an_oracle_gives_the_cpdag_of_published_networks(network, shared_data):
    described = json.loads((shared_data / "networks" / f"{network}.json").read_text())
    check_against_oracle(numbered(described["nodes"], described["edges"])[0], graded)


def answers(name, data, test=None):
    problem = table_problem(data)
    fast = build("independence", "fisher-z").prepare(problem)
    finder = build("discoverer", name).prepare(problem, test(fast) if test else fast)
    parts = ("parents", "children", "undirected", "spouses")
    return {
        problem.label(node): [set(map(problem.label, getattr(finder(node), part))) for part in parts]
        for node in problem.nodes
    }


@pytest.mark.parametrize("name", LOCAL)
def test_neither_the_order_of_columns_nor_the_fast_path_changes_the_answer(name):
    for seed in range(6):
        data = simulate(random_dag(seed, sizes=(10, 14), degrees=(3, 5)), rows=300, seed=seed, binary=[0])
        expected = answers(name, data)
        assert answers(name, data.sample(frac=1, axis=1, random_state=seed)) == expected
        assert answers(name, data, lambda fast: lambda a, b, given: fast(a, b, given)) == expected


@pytest.mark.parametrize("name", LOCAL)
def test_most_edges_are_found_in_data(name):
    right = wrong = total = 0
    for seed in range(10):
        dag = random_dag(seed, sizes=(12, 16), degrees=(2, 2.5))
        found = answers(name, simulate(dag, rows=5000, seed=seed))
        edges = {frozenset((node, other)) for node, parts in found.items() for other in set().union(*parts[:3])}
        true = set(map(frozenset, dag.edges))
        right, wrong, total = right + len(edges & true), wrong + len(edges - true), total + len(true)
    assert right > 0.9 * total
    assert wrong < 0.1 * total


@pytest.mark.parametrize("name", LOCAL)
def test_a_complete_graph_is_cut_short_with_a_note(name):
    calls = []

    def always_dependent(a, b, given):
        calls.append(len(given))
        return 0.0

    spec = {"name": name, "max_size": 1, "max_neighbours": 4}
    finder = build("discoverer", spec).prepare(blank_problem(25), always_dependent)
    assert len(finder(0).neighbours) == 4
    assert max(calls) == 1
    assert "max_neighbours" in finder.notes[0] and "max_size" in finder.notes[-1]


@pytest.mark.parametrize("name", LOCAL)
def test_past_the_bound_on_tests_the_search_narrows_and_says_so(name):
    sizes = []
    spec = f"{name}:max_tests=20000"
    finder = build("discoverer", spec).prepare(blank_problem(40), lambda a, b, given: sizes.append(len(given)) or 0.0)
    assert finder(0).neighbours
    assert len(sizes) < 100_000 and sizes[-1] <= 1
    assert any("20,000 tests" in note for note in finder.notes)


@pytest.mark.parametrize("name", ORIENTING)
def test_a_long_undirected_chain_is_cut_short_with_a_note(name):
    chain = nx.path_graph(12, nx.DiGraph)
    finder = build("discoverer", f"{name}:max_nodes=5").prepare(blank_problem(12), d_separation(chain))
    assert finder(0).undirected == {1}
    assert ["bound of 5 columns" in note for note in finder.notes] == [True]


@pytest.mark.parametrize("parameter", ["alpha=0", "alpha=high", "max_size=1.5", "max_neighbours=0", "max_nodes=-1"])
def test_a_bad_parameter_is_named(parameter):
    with pytest.raises(PluginError, match=f"{parameter.split('=')[0]} must be"):
        build("discoverer", f"cmb:{parameter}")


@pytest.mark.parametrize("name", LOCAL)
def test_they_pickle(name):
    discoverer = build("discoverer", f"{name}:alpha=0.01")
    assert pickle.loads(pickle.dumps(discoverer)) == discoverer
