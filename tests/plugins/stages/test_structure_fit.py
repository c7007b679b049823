from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS, Direction, Graph, Neighbourhood, PluginError, Reading, Selection, Verdict
from htefs_core.pipeline.assembly import assemble_parts
from htefs_plugins.shared.graphs.whole_graph import GraphFinder
from tests.plugins.graphs import FIGURE_1C, blank_problem, cpdag, d_separation, random_dag, simulate
from tests.support import mediated_study


def run_stage(discoverer, size, knowledge=None, **slots):
    parts = assemble_parts("structure-fit", discoverer=discoverer, **{"orienter": "none", **slots})
    return parts.select(blank_problem(size, **(knowledge or {})))


def build_fixed_discoverer(graph, *alternatives):
    finder = SimpleNamespace(graph=graph, alternatives=alternatives, notes=["a note"])
    return SimpleNamespace(prepare=lambda problem, test: finder)


def build_local_discoverer(graph):
    return SimpleNamespace(prepare=lambda problem, test: GraphFinder(graph).__call__)


def get_roles(selection):
    return {node: verdict.role for node, verdict in selection.verdicts.items()}


def fit_figure(seed=0, **choices):
    data = simulate(FIGURE_1C, 10_000, seed, binary="T")
    return HTEFS("structure-fit", **choices).fit(data.drop(columns=["T", "Y"]), data.Y, treatment=data["T"])


@pytest.mark.parametrize("discoverer", ["cmb", "pc-simple", "get-pc", "hiton-pc", "pcd-by-pcd", "mb-by-mb"])
def test_figure_1c(discoverer):
    assert set(fit_figure(discoverer=discoverer).features_) == set("AXCF")
    assert set(fit_figure(discoverer=discoverer, adjustment="o-set").features_) == set("XCF")


def test_roles_and_reasons_in_figure_1c():
    table = fit_figure().roles_
    before = {"A": "instrument", "X": "confounder", "C": "predictor", "F": "predictor"}
    assert table.role.to_dict() == before | dict.fromkeys("BDEG", "post-treatment")
    assert table.reason["D"] == "carries part of the effect: T -> D -> Y"
    assert table.reason["G"] == "follows from the outcome: T -> D -> Y -> G"
    assert table.reason["X"] == "causes the treatment (X -> T) and the outcome (X -> Y)"


@pytest.mark.parametrize("discoverer", ["cmb", "pc-simple"])
def test_with_an_oracle_sure_timings_are_right_and_the_rest_uncertain(discoverer):
    for seed in range(300):
        dag = random_dag(seed, sizes=(5, 11))
        if not nx.has_path(dag, 0, 1):
            continue
        oracle = SimpleNamespace(prepare=lambda problem, dag=dag: d_separation(dag))
        selection = run_stage(f"{discoverer}:max_size=None", len(dag), independence=oracle)
        after = nx.descendants(dag, 0)
        for node, role in get_roles(selection).items():
            assert role == "uncertain" or (node in after) == (role == "post-treatment") != (node in selection.kept), (
                seed
            )
        if not cpdag(dag).undecided(0):
            assert set(selection.kept) == set(dag) - after - {0}, seed
            assert not selection.readings


@pytest.mark.parametrize("source", [build_fixed_discoverer, build_local_discoverer])
def test_declared_timings_hold_whatever_the_graph(source):
    for seed in range(300):
        rng = np.random.default_rng(seed)
        size = int(rng.integers(5, 10))
        pairs = [(a, b) for a in range(size) for b in range(a) if rng.random() < 0.4]
        kinds = rng.integers(3, size=len(pairs))
        arrows = [pair[::-1] if kind else pair for pair, kind in zip(pairs, kinds, strict=True) if kind < 2]
        graph = Graph(range(size), arrows, [pair for pair, kind in zip(pairs, kinds, strict=True) if kind == 2])
        knowledge = {"pre": frozenset({2}), "post": frozenset({3}), "randomized": seed % 3 == 0}
        selection = run_stage(source(graph), size, knowledge)
        assert 2 in selection.kept and get_roles(selection)[2] != "uncertain", seed
        assert all(3 not in answer.adjusters and 2 in answer.adjusters for answer in (selection, *selection.readings))
        assert not set(selection.mediators) & set(selection.kept)
        assert nx.is_directed_acyclic_graph(nx.DiGraph(list(selection.graph.arrows))), seed
        assert 1 in selection.graph.descendants(0) and 3 not in selection.graph.ancestors(0)
        assert get_roles(selection)[3] == "post-treatment"
        assert not knowledge["randomized"] or not selection.graph.parents(0) | selection.graph.undecided(0)


TRIANGLE = Graph(range(4), [(2, 1), (0, 1), (3, 1)], [(0, 2)])


def test_a_tie_keeps_the_column_and_gives_the_other_reading():
    selection = run_stage(build_local_discoverer(TRIANGLE), 4)
    assert (selection.kept, selection.mediators, selection.readings) == ((2, 3), (), (Reading([2], [3]),))
    assert get_roles(selection) == {2: "uncertain", 3: "predictor"}
    assert "No set of columns is valid for the whole class" in selection.notes[0]


@pytest.mark.parametrize(
    ("knowledge", "role", "mediators"),
    [
        ({"pre": frozenset({2})}, "confounder", ()),
        ({"post": frozenset({2})}, "post-treatment", (2,)),
        ({"randomized": True}, "post-treatment", (2,)),
    ],
)
def test_knowledge_settles_a_tie(knowledge, role, mediators):
    selection = run_stage(build_local_discoverer(TRIANGLE), 4, knowledge)
    assert (get_roles(selection)[2], selection.mediators, selection.readings, selection.notes) == (
        role,
        mediators,
        (),
        (),
    )


def test_the_orienter_settles_open_edges_only():
    def into_the_treatment(problem, a, b):
        assert {a, b} == {0, 2}
        return Direction.FORWARD if b == 0 else Direction.BACKWARD

    assert (
        get_roles(run_stage(build_local_discoverer(TRIANGLE), 4, orienter=SimpleNamespace(orient=into_the_treatment)))[
            2
        ]
        == "confounder"
    )


@pytest.mark.parametrize("mediates", [True, False])
def test_the_likelihood_picks_the_reading_where_independences_cannot(mediates):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 4000))
    treatment = rng.random(4000) < (0.5 if mediates else expit(2 * noise[0]))
    column = noise[0] + 3 * treatment * mediates
    model = HTEFS("structure-fit").fit(
        pd.DataFrame({"z": column}), column - 2 * treatment + noise[1], treatment=treatment
    )
    assert model.features_ == ([] if mediates else ["z"])
    assert model.ate_ == pytest.approx(1 if mediates else -2, abs=0.2)


def test_a_mediator_whose_link_cancels_given_the_outcome_is_found():
    for seed in range(10):
        table, outcome, treatment, _ = mediated_study(4000, seed)
        model = HTEFS("structure-fit").fit(table, outcome, treatment=treatment)
        assert "mediator" not in model.features_ and "confounder" in model.features_, seed


def test_a_mediators_copy_goes_with_it_and_a_confounders_stays():
    table, outcome, treatment, _ = mediated_study(4000)
    table = table.assign(again=2 * table.mediator, twin=-table.confounder)
    kept = set(HTEFS("structure-fit").fit(table, outcome, treatment=treatment).features_)
    assert kept >= {"confounder", "twin", "modifier"} and not kept & {"mediator", "again"}


def test_alternatives_become_readings_only_if_they_change_the_adjusters():
    main, flipped = [(0, 1), (2, 0), (2, 1), (3, 1)], [(0, 1), (0, 2), (2, 1), (3, 1)]
    alternatives = [Graph(range(5), arrows) for arrows in (flipped, flipped, [*main, (0, 4)], main[:-1])]
    selection = run_stage(build_fixed_discoverer(Graph(range(5), main), *alternatives), 5, adjustment="o-set")
    assert selection.readings == (Reading([2], [3]),)
    assert get_roles(selection) == {2: "uncertain", 3: "predictor", 4: "irrelevant"}
    assert selection.notes == ("a note",)


def test_a_finders_reasons_and_an_earlier_stages_findings_are_kept():
    discoverer = build_fixed_discoverer(Graph(range(6), [(0, 1), (2, 1), (0, 3)]))
    discoverer.prepare(None, None).reasons = {2: "what was seen", 3: "its own words"}
    leak = Verdict("uncertain", "may be computed from the outcome")
    incoming = Selection([2, 3, 4], [2], readings=(Reading([5], [2, 3, 4, 5]),), verdicts={5: leak})
    parts = assemble_parts("structure-fit", discoverer=discoverer, adjustment="o-set")
    selection = parts.stages[0].run(blank_problem(6), incoming, parts)
    assert selection.readings == (Reading([5], [2, 5]),)
    assert (selection.verdicts[3].reason, selection.verdicts[5]) == ("its own words", leak)
    assert selection.verdicts[2] == Verdict("predictor", "what was seen")


def test_without_a_discoverer_valid_keeps_all_and_the_other_rules_are_refused():
    selection = run_stage("none", 5, {"post": frozenset({4})})
    assert (selection.kept, selection.graph) == ((2, 3), None)
    for rule in ("o-set", "parents"):
        with pytest.raises(PluginError, match="needs 'graph'"):
            run_stage("none", 5, adjustment=rule)


@pytest.mark.parametrize(
    "slots",
    [
        {"discoverer": SimpleNamespace(prepare=lambda problem, test: lambda node: Neighbourhood([99]))},
        {"orienter": SimpleNamespace(orient=lambda problem, a, b: 0.3)},
        {"adjustment": SimpleNamespace(select=lambda graph, treatment, outcome: [2])},
    ],
)
def test_a_broken_contract_is_named(slots):
    with pytest.raises(PluginError, match=f"The {next(iter(slots))}.* must return"):
        run_stage(size=4, **{"discoverer": build_local_discoverer(TRIANGLE), **slots})
