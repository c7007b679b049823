import random

import networkx as nx
import numpy as np
import pytest

from htefs_core import HTEFS, Graph, build
from htefs_plugins.shared.adapters.causal_learn import LibrarySearch
from tests.plugins.graphs import FIGURE_1C, cpdag, d_separation, numbered, random_dag, simulate, table_problem

WHOLE = ["pc", "ges", "boss", "gfci"]
STRICT = ["pc:alpha=0.0001", "ges:penalty=2", "boss:penalty=4", "gfci:penalty=2,alpha=0.001"]


def learn(spec, data):
    problem = table_problem(data)
    return problem, build("discoverer", spec).prepare(problem, build("independence", "fisher-z").prepare(problem))


def by_label(problem, graph):
    kinds = graph.arrows, graph.undirected, graph.bidirected
    return Graph(graph.nodes, *([(problem.label(a), problem.label(b)) for a, b in edges] for edges in kinds))


@pytest.mark.parametrize("name", STRICT)
def test_figure_1c_is_learned_exactly(name):
    dag, _ = numbered(FIGURE_1C, FIGURE_1C.edges, "TY")
    _, finder = learn(name, simulate(dag, 20_000))
    assert finder.graph == Graph(dag, dag.edges)
    assert finder(0).blanket == set(nx.moral_graph(dag)[0])


def test_pc_with_an_oracle_gives_the_cpdag():
    for seed in range(15):
        dag = random_dag(seed, sizes=(4, 9))
        finder = build("discoverer", "pc:max_size=None").prepare(table_problem(simulate(dag, 20)), d_separation(dag))
        assert finder.graph == cpdag(dag)


@pytest.mark.parametrize("name", ["pc", "ges", "boss"])
def test_the_adapters_give_the_librarys_graph(name):
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.PermutationBased.BOSS import boss
    from causallearn.search.ScoreBased.GES import ges

    library = {
        "pc": lambda x: pc(x, show_progress=False).G,
        "ges": lambda x: ges(x)["G"],
        "boss": lambda x: boss(x, verbose=False),
    }[name]
    for seed in range(4):
        data = simulate(random_dag(seed, sizes=(7, 9), degrees=(2, 2.5)), 5000, seed)
        problem, finder = learn(name, data)
        order = LibrarySearch(problem, None).nodes
        random.seed(problem.seed)
        marks = library(data[order].to_numpy()).graph
        ends = {(order[i], order[j]): marks[j, i] for i, j in np.argwhere(marks)}
        arrows = {edge for edge, mark in ends.items() if mark == 1}
        assert finder.graph == Graph(order, arrows, [e for e in ends if not {e, e[::-1]} & arrows])


@pytest.mark.parametrize("name", WHOLE)
def test_the_order_of_columns_changes_nothing_and_nothing_leaks_out(name, capsys):
    state = random.getstate()
    for seed in range(3):
        data = simulate(random_dag(seed, sizes=(9, 11), degrees=(3, 4)), 200, seed, binary=[0])
        fits = [learn(name, table) for table in (data, data.sample(frac=1, axis=1, random_state=seed))]
        assert len({by_label(problem, finder.graph) for problem, finder in fits}) == 1
    assert random.getstate() == state
    assert capsys.readouterr() == ("", "")


def test_gfci_shows_a_hidden_common_cause():
    dag = nx.DiGraph([(0, 1), (2, 3), ("hidden", 3), ("hidden", 1)])
    problem, finder = learn("gfci:alpha=0.001", simulate(dag, 10_000).drop(columns="hidden"))
    assert by_label(problem, finder.graph) == Graph(range(4), [(0, 1), (2, 3)], bidirected=[(1, 3)])


def test_a_hidden_cause_of_treatment_and_column_keeps_it_from_being_dropped():
    dag = nx.DiGraph([("a", "t"), ("h", "t"), ("h", "x"), ("b", "x"), ("x", "y"), ("t", "y")])
    data = simulate(dag, 20_000, binary=["t"])
    model = HTEFS("fsl-valid", discoverer="gfci:alpha=0.001").fit(data[["a", "b", "x"]], data.y, treatment=data.t)
    assert model.roles_.kept["x"]
    assert any("common cause" in note and "t and x" in note for note in model.notes_)


@pytest.mark.parametrize("name", STRICT)
def test_a_wide_table_is_cut_to_the_nearest_nodes_with_a_note(name):
    dag = nx.empty_graph(200, nx.DiGraph)
    dag.add_edges_from([(50, 0), (60, 0), (0, 70), (70, 1), (50, 1)])
    _, finder = learn(f"{name},max_nodes=12", simulate(dag, 5000))
    assert [finder(node).neighbours & {0, 1, 50, 60, 70} for node in (0, 1)] == [{50, 60, 70}, {50, 70}]
    assert "(max_nodes)" in finder.notes[0]


@pytest.mark.parametrize(
    ("spec", "note"),
    [
        ("pc:max_tests=500", "500 tests"),
        ("pc:max_size=1", "max_size"),
        ("ges:max_parents=2", "max_parents"),
        ("boss:max_parents=2", "max_parents"),
        ("gfci:max_size=1", "max_size"),
    ],
)
def test_a_dense_graph_reaches_a_bound_and_says_so(spec, note):
    _, finder = learn(spec, simulate(nx.transitive_closure(nx.path_graph(9, nx.DiGraph)), 5000))
    assert any(note in sentence for sentence in finder.notes)


def test_ges_takes_the_librarys_steps_on_denser_graphs_too():
    from causallearn.search.ScoreBased.GES import ges

    for seed in range(25):
        data = simulate(random_dag(seed, sizes=(6, 9), degrees=(3, 5)), 2000, seed)
        search = LibrarySearch(table_problem(data), None)
        assert np.array_equal(search.run_ges(1.0, None), ges(data[search.nodes].to_numpy())["G"].graph), seed


def test_a_hub_does_not_blow_up_ges():
    star = nx.DiGraph([(0, leaf) for leaf in range(1, 20)])
    _, finder = learn("ges:penalty=3", simulate(star, 3000))
    assert finder(0).neighbours == set(range(1, 20))
