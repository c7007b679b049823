import networkx as nx
import numpy as np
import pytest

from htefs_core import HTEFS, Graph, InputError, PluginError, Problem, build
from tests.support import mediated_study

LABELS = ["age group", "visits", "größe"]
PROBLEM = Problem.from_arrays(np.eye(3), [0, 1, 0], [0, 1, 2], LABELS, treatment_label="t", outcome_label="y")
EDGES = [("age group", "t"), ("t", "visits"), ("visits", "y"), ("größe", "y")]
EXPECTED = Graph(range(5), [(2, 0), (0, 3), (3, 1), (4, 1)])


def known(graph):
    return build("discoverer", {"name": "known", "graph": graph}).prepare(PROBLEM, None)


def from_dot(text, tmp_path):
    (tmp_path / "graph.dot").write_text(text, encoding="utf-8")
    return known(str(tmp_path / "graph.dot"))


def test_networkx():
    finder = known(nx.DiGraph(EDGES))
    assert (finder.graph, finder.notes) == (EXPECTED, [])
    assert finder(3).blanket == {0, 1, 4}


@pytest.mark.parametrize(
    "text",
    [
        'digraph { "age group" -> t -> visits -> y; größe -> y }',
        '\ufeff// study\r\nstrict digraph G {\r\nnode [shape=box]\r\n"age group"->t->visits\r\n{visits größe}->y\r\n}',
        'digraph { subgraph cluster_a { "age group" -> t; subgraph b { t -> visits } } visits -> y; "größe" -> "y" }',
        'digraph { "age group" -> t; visits -> t [dir="back"]; visits -> y; größe -> y; größe -> y }',
    ],
)
def test_dot_as_people_write_it(text, tmp_path):
    finder = from_dot(text, tmp_path)
    assert (finder.graph, finder.notes) == (EXPECTED, [])


def test_undirected_and_bidirected_edges(tmp_path):
    graph = from_dot("digraph { t -> visits [dir=none]; visits -> y; größe -> y [dir=both] }", tmp_path).graph
    assert graph == Graph(range(5), [(3, 1)], [(0, 3)], [(1, 4)])


def test_unmeasured_nodes_are_projected_out_and_absent_columns_noted():
    finder = known(nx.DiGraph([("t", "dose"), ("dose", "visits"), ("u", "visits"), ("u", "w"), ("w", "y")]))
    assert finder.graph == Graph(range(5), [(0, 3)], bidirected=[(1, 3)])
    assert finder.notes[0].endswith("age group, größe.")


def test_numbered_names_that_differ_in_a_digit_are_no_typos():
    labels = ["symptom_score_1", "symptom_score_2"]
    problem = Problem.from_arrays(np.eye(2), [0, 1], [0, 1], labels, treatment_label="t", outcome_label="y")
    graph = nx.DiGraph([("t", "y"), ("symptom_score_1", "y"), ("symptom_score_3", "y")])
    assert build("discoverer", {"name": "known", "graph": graph}).prepare(problem, None).graph.parents(1) == {0, 2}


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (None, PluginError, "graph must be a networkx graph or the path of a DOT file"),
        ("nowhere.dot", PluginError, "'nowhere.dot', which cannot be read"),
        (nx.DiGraph([*EDGES, ("y", "t")]), PluginError, "no cycle, but it has"),
        (nx.DiGraph(EDGES[2:]), InputError, "no node 't' for the treatment"),
        (nx.relabel_nodes(nx.DiGraph(EDGES), {"visits": "Visit"}), InputError, "'Visit' where the table has 'visits'"),
    ],
)
def test_mistakes_are_named(graph, error, message):
    with pytest.raises(error, match=message):
        known(graph)


def test_a_file_that_is_not_dot(tmp_path, capsys):
    with pytest.raises(PluginError, match="is not DOT"):
        from_dot("t causes y", tmp_path)
    assert not capsys.readouterr().out


def test_the_oracle_recipe_keeps_the_o_set_and_reports_a_hidden_confounder():
    table, outcome, treatment, _ = mediated_study()
    graph = nx.DiGraph([("confounder", "treatment"), ("treatment", "mediator"), ("cause", "mediator")])
    graph.add_edges_from((name, "outcome") for name in ["confounder", "treatment", "mediator", "modifier"])
    graph.add_node("noise")
    model = HTEFS("oracle", discoverer={"name": "known", "graph": graph}).fit(table, outcome, treatment=treatment)
    assert (model.features_, model.notes_) == (["confounder", "modifier", "cause"], [])
    model.fit(table.drop(columns="confounder"), outcome, treatment=treatment)
    assert any("No set of columns is valid" in note for note in model.notes_)
