import networkx as nx
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

from htefs_core import HtefsError, build
from htefs_plugins.datasets.scm import GRID, random_models


def build_scm(**parameters):
    return build("dataset", {"name": "scm", **parameters})


@pytest.mark.parametrize("seed", range(60))
def test_the_graph_is_what_the_settings_say(seed):
    sample = build_scm(rows=50).draw(seed)
    graph, settings = sample.graph, sample.settings
    assert all(settings[name] in values for name, values in GRID.items())
    assert nx.is_directed_acyclic_graph(graph)
    assert len(graph) == settings["variables"] == sample.features.shape[1] + 2
    assert nx.shortest_path_length(graph, "treatment", "outcome") == settings["mediators"] + 1
    assert sample.post == nx.descendants(graph, "treatment") - {"outcome"}
    back_doors = nx.restricted_view(graph, [], list(graph.out_edges("treatment")))
    assert nx.is_d_separator(back_doors, "treatment", "outcome", set()) != settings["confounded"]
    assert (np.ptp(sample.effects) > 1e-12) == (settings["modifiers"] > 0)


@pytest.mark.parametrize("seed", range(10))
def test_the_effect_is_the_difference_between_two_interventions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    while not (structure := random_models.draw_structure(rng, 15, 0.3, True, seed % 3, 2, True)):
        pass
    scales, spread = [], random_models._compute_scale

    def simulate_outcome(propensity, scale):
        monkeypatch.setattr(random_models, "expit", propensity)
        monkeypatch.setattr(random_models, "_compute_scale", scale)
        values, effects = random_models.simulate_nodes(np.random.default_rng(seed), structure, 200, 0.4, 0.2)
        return values[structure.outcome], effects

    def force_arm(arm):
        factual_scales = iter(scales)
        return simulate_outcome(lambda _: arm, lambda _: next(factual_scales))[0]

    _, effects = simulate_outcome(expit, lambda values: scales.append(spread(values)) or scales[-1])
    np.testing.assert_allclose(force_arm(1) - force_arm(0), effects, atol=1e-10)


def test_noise_has_the_stated_size_and_is_independent():
    sample = build_scm(variables=12, edge_probability=0.3, noise=0.6, noise_magnitude=0.5, modifiers=0).draw(1)
    table = sample.features.assign(treatment=sample.treatment, outcome=sample.outcome, one=1.0)
    residuals = []
    for node in sample.graph.nodes - {"treatment"}:
        parents = table[[*sample.graph.pred[node], "one"]]
        residuals.append(table[node] - parents @ np.linalg.lstsq(parents, table[node])[0])
        assert residuals[-1].std() == pytest.approx(0.3 if parents.shape[1] > 1 else 0.6, rel=0.03)
    assert np.abs(np.corrcoef(residuals) - np.eye(11)).max() < 0.05


def test_a_seed_gives_one_table_and_names_tell_nothing():
    assert build_scm().draw(0).features.shape[0] == 10_000
    dataset = build_scm(variables=10, rows=20)
    assert_frame_equal(dataset.draw(4).features, dataset.draw(4).features)
    samples = [dataset.draw(seed) for seed in range(150)]
    first, last = (np.mean([name in sample.post for sample in samples]) for name in ("x01", "x08"))
    assert abs(first - last) < 0.15


def test_an_embedding_has_correlated_columns_beside_the_post_treatment_ones():
    sample = build_scm(variables=20, mediators=1, confounded=True, rows=500, embedding=768).draw(0)
    mixed = sample.features.drop(columns=list(sample.post))
    assert (mixed.shape, sample.graph) == ((500, 768), None)
    assert np.abs(np.corrcoef(mixed.to_numpy().T)).mean() > 0.1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"variables": 4, "mediators": 2, "confounded": True}, "variables must be at least 5"),
        ({"variables": 10.5}, "variables must be a whole number"),
        ({"confounded": "yes"}, "confounded must be true or false"),
        ({"rows": 10**7, "variables": 100}, "rows times columns"),
        ({"variables": 5, "edge_probability": 1, "mediators": 1}, "None of 3,000 random graphs"),
    ],
)
def test_impossible_settings_are_refused(parameters, message):
    with pytest.raises(HtefsError, match=message):
        build_scm(**parameters).draw(0)
