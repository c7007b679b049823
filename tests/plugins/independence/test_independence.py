import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from htefs_core import HTEFS, build
from htefs_plugins.shared.graphs.separation import sort_nodes_canonically
from tests.plugins.graphs import random_dag, simulate, table_problem

NAMES = ["fisher-z", "g-square", "mixed", "kci"]
QUERIES = [(0, 1, ()), (2, 5, ()), (3, 4, (0,)), (1, 2, (3, 5)), (5, 0, (1, 2, 4)), (4, 2, (1,))]


def prepared(name, data):
    return build("independence", name).prepare(table_problem(data))


def encoded(table, outcome, treatment):
    return HTEFS("all-columns").fit(table, outcome, treatment=treatment).result_.prepared.problem


@pytest.mark.parametrize(
    ("name", "theirs", "binary"),
    [
        ("fisher-z", "fisherz", 0),
        ("mixed", "fisherz", 0),
        ("kci", "kci", 0),
        ("g-square", "gsq", 6),
        ("mixed", "gsq", 6),
    ],
)
def test_p_values_are_causal_learns(name, theirs, binary):
    from causallearn.utils.cit import CIT

    for seed in range(2):
        data = simulate(random_dag(seed, sizes=(6, 7), degrees=(1, 2)), 150, seed, binary=range(binary))
        data = data[sort_nodes_canonically(table_problem(data))].set_axis(range(6), axis=1)
        ours, library = prepared(name, data), CIT(data.to_numpy(), theirs)
        assert [ours(*query) for query in QUERIES] == pytest.approx([library(*query) for query in QUERIES], abs=1e-8)


def test_fisher_z_is_two_sided_and_indifferent_to_scale():
    data = simulate(nx.empty_graph(6, nx.DiGraph), 500)
    data[1] += data[2] - data[3]
    test, moved = prepared("fisher-z", data), prepared("fisher-z", data * 1e-3 + 1e5)
    assert max(test(1, 2), test(1, 3)) < 1e-10
    assert [moved(*query) for query in QUERIES] == pytest.approx([test(*query) for query in QUERIES], abs=1e-5)


@pytest.mark.parametrize("levels", [3, 4])
def test_fisher_z_between_text_columns_is_pearsons_chi_square(levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("abcd")[:levels], 900), "b": rng.choice(list("wxyz"), 900)})
    test = build("independence", "fisher-z").prepare(encoded(table, rng.normal(size=900), rng.integers(2, size=900)))
    pearson = stats.chi2_contingency(pd.crosstab(table.a, table.b))
    assert test(2, 3) == pytest.approx(stats.chi2.sf(pearson.statistic * 899 / 900, pearson.dof))


@pytest.mark.parametrize("name", NAMES)
def test_copies_constants_and_dummies(name):
    data = simulate(nx.DiGraph([(0, 1), (1, 2)]), 300, binary=[0])
    data = data.assign(copy=-3 * data[2], constant=7.0, other=1 - data[0])
    test = prepared(name, data)
    assert test(1, 2, [3]) == 0
    assert test(2, 3) < 1e-6
    assert test(1, 4) == test(0, 4, [1]) == 1
    assert test(1, 2, [0, 4, 5]) < 0.01


@pytest.mark.parametrize("name", ["fisher-z", "mixed"])
def test_level_and_power_with_a_text_column(name):
    p_values = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        region, noise = rng.integers(3, size=300), rng.normal(size=(2, 300))
        shift = np.array([0, 2, 1])[region]
        table = pd.DataFrame({"region": np.array(list("abc"))[region], "x": shift + noise[0]})
        problem = encoded(table, shift + noise[1], rng.random(300) < expit(shift - 1))
        test, nodes = build("independence", name).prepare(problem), {problem.label(n): n for n in problem.columns}
        p_values.append([test(0, nodes["x"], [nodes["region"]]), test(nodes["region"], 1, [nodes["x"]])])
    null, dependent = np.transpose(p_values)
    assert stats.kstest(null, "uniform").pvalue > 0.01
    assert dependent.max() < 0.01


def test_mixed_holds_its_level_where_only_the_logistic_model_is_right():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    data = pd.DataFrame({0: rng.random(8000) < expit(3 * x), 1: np.tanh(2 * x) + 0.2 * rng.normal(size=8000), 2: x})
    assert prepared("fisher-z", data)(0, 1, [2]) < 1e-6
    assert prepared("mixed", data)(0, 1, [2]) > 0.01


@pytest.mark.parametrize("name", ["g-square", "kci"])
def test_a_curved_link_without_correlation_is_seen(name):
    data = simulate(nx.empty_graph(3, nx.DiGraph), 1000)
    data[1] += data[2] ** 2
    assert prepared(name, data)(1, 2) < 1e-6


def test_kci_says_when_it_samples_rows():
    test = prepared("kci:max_rows=50", simulate(nx.empty_graph(3, nx.DiGraph), 100))
    assert not test.notes
    test(1, 2)
    assert "random 50 of the rows" in test.notes[0]
