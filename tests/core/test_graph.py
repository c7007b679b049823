import networkx as nx
import pytest

from htefs_core import Graph


@pytest.mark.parametrize("seed", range(5))
def test_relatives_are_those_of_networkx(seed):
    edges = list(nx.gnp_random_graph(12, 0.25, seed=seed).edges)
    arrows, undirected = edges[::2], edges[1::2]
    graph = Graph(range(12), arrows, undirected)
    directed = nx.empty_graph(12, nx.DiGraph)
    directed.add_edges_from(arrows)
    either_way = nx.compose(directed, nx.Graph(undirected).to_directed())
    for node in range(12):
        assert graph.parents(node) == set(directed.predecessors(node))
        assert graph.children(node) == set(directed.successors(node))
        assert graph.ancestors(node) == nx.ancestors(directed, node) | {node}
        assert graph.descendants(node) == nx.descendants(directed, node) | {node}
        assert graph.possible_descendants(node) == nx.descendants(either_way, node) | {node}


def test_only_arrows_have_a_direction():
    assert Graph([0, 1], undirected=[(1, 0)], bidirected=[(1, 0)]) == Graph([1, 0], [], [(0, 1)], [(0, 1)])
    assert Graph([0, 1], [(0, 1)]) != Graph([0, 1], [(1, 0)])
    assert Graph([0, 1], undirected=[(0, 1)]).undecided(1) == {0}


def test_a_hidden_cause_makes_no_descendant():
    assert Graph([0, 1], bidirected=[(0, 1)]).possible_descendants(0) == {0}


def test_a_cycle_ends():
    assert Graph(range(4), [(0, 1), (1, 0), (2, 3)]).descendants(0, 3) == {0, 1, 3}
