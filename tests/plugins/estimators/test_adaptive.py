"""The default estimator, given every column, on effects of known shape."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit

from htefs_core import HTEFS, InputError, Problem, Selection, prepare
from htefs_plugins.estimators.adaptive import Adaptive, search
from htefs_plugins.estimators.adaptive.expansion import Expansion
from htefs_plugins.estimators.adaptive.levels import pool_levels
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Factor
from htefs_plugins.shared.nuisance import design_matrix

SHAPES = {
    "line": (lambda x: 0.5 * x[1], {1}),
    "step": (lambda x: 1.0 * (x[2] > 0.4), {2}),
    "vee": (lambda x: np.abs(x[3]), {3}),
    "wave": (lambda x: np.sin(2 * x[3]), {3}),
    "product": (lambda x: 0.6 * x[2] * x[4], {2, 4}),
    "flags that differ": (lambda x: 1.0 * (x[6] != x[7]), {6, 7}),
    "three conditions": (lambda x: 2.5 * (x[1] < 0.3) * (x[4] > 0) * x[6], {1, 4, 6}),
    "many": (lambda x: 0.3 * (x[1] - x[2] + x[3] + x[4] - x[5]), {1, 2, 3, 4, 5}),
}


def make_study(effect, rows=3000, seed=0, noise=lambda rng, x: rng.normal(size=x.shape[1])):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8, rows))
    x[6:] = x[6:] > 0
    treatment, effects = rng.random(rows) < expit(0.6 * x[0]), 0.5 + effect(x) + np.zeros(rows)
    outcome = x[0] + 0.5 * np.abs(x[5]) + (treatment - 0.5) * effects + noise(rng, x)
    return Problem.from_arrays(x.T, treatment, outcome), effects


def fit_estimator(problem, modifiers=None):
    return Adaptive().fit(problem, Selection(problem.columns, problem.columns if modifiers is None else modifiers))


def compute_error(fitted, problem, effects):
    return np.sqrt(np.mean((fitted.predict(problem.features) - effects) ** 2))


def compute_coverage(fitted, problem, effects):
    low, high = fitted.interval(problem.features, 0.05)
    return np.mean((low <= effects) & (effects <= high))


def make_site_study(count, rows=3000, spread=0.8):
    rng = np.random.default_rng(count)
    site, x, treatment = rng.integers(count, size=rows), rng.normal(size=rows), rng.integers(2, size=rows)
    effects = 1 + spread * rng.normal(size=count)[site] + 0.5 * x
    outcome = x + rng.normal(size=count)[site] + treatment * effects + rng.normal(size=rows)
    return prepare(pd.DataFrame({"site": [f"site {own}" for own in site], "x": x}), outcome, treatment).problem, effects


def make_risk_study(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    x, treatment = rng.normal(size=(rows, 10)), rng.integers(2, size=rows)
    odds = -2 + 0.35 * x[:, :8].sum(axis=1)
    outcome = rng.random(rows) < expit(odds + 0.8 * treatment)
    return Problem.from_arrays(x, treatment, outcome), expit(odds + 0.8) - expit(odds)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found_named_and_covered(shape):
    effect, columns = SHAPES[shape]
    problem, effects = make_study(effect)
    fitted = fit_estimator(problem)
    assert {node - 2 for node in fitted.modifiers} == columns
    assert compute_error(fitted, problem, effects) < 0.35 * effects.std()
    assert compute_coverage(fitted, problem, effects) > 0.9
    assert fitted.variation.probability > 0.99
    assert fitted.variation.sd == pytest.approx(effects.std(), rel=0.2)


def test_constant_effect_seldom_varies_and_its_bound_falls_with_the_rows():
    heavy = lambda rng, x: rng.standard_t(3, x.shape[1]) * np.exp(0.4 * x[1])  # noqa: E731
    small = [fit_estimator(make_study(lambda x: 0, 500, seed, heavy)[0]) for seed in range(50)]
    assert np.mean([bool(fitted.modifiers) for fitted in small]) <= 0.1
    large = fit_estimator(make_study(lambda x: 0, 18_000, noise=heavy)[0])
    assert large.variation.sd_high < np.median([fitted.variation.sd_high for fitted in small]) / 4


def test_variation_too_weak_to_find_is_covered_and_not_ruled_out():
    studies = [make_study(lambda x: 0.45 * (x[2] > 0) * x[6], 1000, seed) for seed in range(30)]
    fits = [(fit_estimator(problem), problem, effects) for problem, effects in studies]
    assert np.mean([bool(fitted.modifiers) for fitted, _, _ in fits]) < 0.6
    assert np.mean([compute_coverage(*one) for one in fits]) > 0.92
    assert np.mean([fitted.variation.sd_high > effects.std() for fitted, _, effects in fits]) > 0.9


def test_effect_on_a_risk_follows_the_baseline():
    problem, effects = make_risk_study()
    fitted = fit_estimator(problem)
    assert compute_error(fitted, problem, effects) < 0.5 * effects.std()
    assert compute_coverage(fitted, problem, effects) > 0.9


def test_effect_on_an_amount_is_not_cut_off_with_its_tail():
    rng = np.random.default_rng(0)
    x, treatment = rng.normal(size=(15_000, 3)), rng.integers(2, size=15_000)
    buying = 0.03 + 0.05 * treatment * (x[:, 1] > 0)
    problem = Problem.from_arrays(x, treatment, (rng.random(15_000) < buying) * rng.gamma(4, 25, 15_000))
    assert fit_estimator(problem).predict(x)[x[:, 1] > 0].mean() == pytest.approx(5, rel=0.25)


def test_outliers_cost_little_precision():
    wild = lambda rng, x: rng.normal(size=x.shape[1]) * np.where(rng.random(x.shape[1]) < 0.01, 30, 1)  # noqa: E731
    studies = [make_study(SHAPES["line"][0], seed=seed, noise=wild) for seed in range(5)]
    assert np.median([compute_error(fit_estimator(problem), problem, effects) for problem, effects in studies]) < 0.14


def test_weak_modifier_that_the_pilot_cannot_see_is_found_on_all_rows(monkeypatch):
    monkeypatch.setattr(design_matrix, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(search, "PILOT_ROWS", 4000)
    problem, effects = make_study(lambda x: 0.1 * x[7], 120_000)
    fitted = fit_estimator(problem)
    assert fitted.modifiers == [9]
    assert compute_error(fitted, problem, effects) < 0.02


def test_flag_too_rare_for_the_sample_gets_its_own_effect(monkeypatch):
    monkeypatch.setattr(design_matrix, "SAMPLE_ROWS", 500)
    rng, flag = np.random.default_rng(0), np.arange(30_000) % 1000 == 7
    treatment, x = rng.integers(2, size=30_000), np.column_stack([rng.normal(size=30_000), flag])
    rest = 4 * treatment * flag + rng.normal(size=30_000)
    fitted = fit_estimator(Problem.from_arrays(x, treatment, x[:, 0] + rest))
    assert fitted.modifiers == [3]
    difference = rest[flag & (treatment == 1)].mean() - rest[flag & (treatment == 0)].mean()
    assert fitted.predict(x[flag]).mean() == pytest.approx(difference, abs=0.2)


@pytest.mark.parametrize("count", [12, 41, 42, 120])
def test_sites_are_partly_pooled_however_many_they_are(count):
    problem, effects = make_site_study(count)
    fitted = fit_estimator(problem)
    assert {problem.label(node) for node in fitted.modifiers} == {"site", "x"}
    assert compute_error(fitted, problem, effects) < 2 * np.sqrt(count / 3000) + 0.06
    assert compute_coverage(fitted, problem, effects) > 0.9


def test_levels_posterior_is_near_the_best_linear_predictor():
    rng, numbers = np.random.default_rng(0), 1 + np.arange(8000) // 4
    noisy = rng.normal(size=2001)[numbers] + rng.normal(size=8000)
    pooled = pool_levels(0, numbers, noisy, np.ones(8000))
    np.testing.assert_allclose(pooled.effects.means[1:], np.bincount(numbers, noisy)[1:] / 5, rtol=0.08)
    assert pooled.variation.sd == pytest.approx(1, rel=0.15)
    assert pool_levels(0, numbers, 0.9 * rng.normal(size=8000), np.ones(8000)) is None


def test_cluster_level_modifier_uses_clustered_variance():
    found = []
    for seed in range(30):
        rng, school = np.random.default_rng(seed), np.arange(1200) // 30
        treatment, poverty = rng.permutation(np.arange(40) % 2)[school], rng.random(40)[school]
        outcome = poverty + treatment + rng.normal(size=40)[school] + rng.normal(size=1200)
        found.append(
            bool(fit_estimator(Problem.from_arrays(poverty[:, None], treatment, outcome, groups=school)).modifiers)
        )
    assert np.mean(found) <= 0.15


def test_only_the_selections_modifiers_move_the_effect():
    problem, _ = make_risk_study()
    fitted = fit_estimator(problem, modifiers=[2, 3, 4])
    others = np.column_stack([problem.features[:, :3], -problem.features[:, 3:]])
    np.testing.assert_array_equal(fitted.predict(others), fitted.predict(problem.features))
    assert np.ptp(fit_estimator(problem, modifiers=[]).predict(others)) == 0


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_outcomes_units_do_not_matter(scale):
    problem, _ = make_study(SHAPES["step"][0], 1000)
    scaled = fit_estimator(evolve(problem, outcome=scale * (problem.outcome - 1000)))
    expected = fit_estimator(problem).interval(problem.features, 0.05)
    np.testing.assert_allclose(np.array(scaled.interval(problem.features, 0.05)) / scale, expected, atol=0.01)


@pytest.mark.parametrize("seed", range(40))
def test_odd_small_tables_give_finite_ordered_intervals(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([20, 45, 200]))
    kinds = [rng.normal(size=rows), rng.lognormal(0, 4, rows), rng.poisson(0.05, rows), rng.integers(3, size=rows)]
    kinds += [np.ones(rows), np.arange(rows) == 3, 1e9 + rng.random(rows), 1e-9 * rng.random(rows)]
    x = np.array([kinds[kind] for kind in rng.integers(8, size=rng.integers(7))], float).reshape(-1, rows).T
    treatment = rng.permutation(rows) % 2
    problem = Problem.from_arrays(x, treatment, kinds[seed % 8] + treatment * rng.integers(2))
    with np.errstate(all="raise", under="ignore"):
        fitted = fit_estimator(problem)
        (low, high), centre = fitted.interval(x, 0.05), fitted.predict(x)
    assert np.isfinite([low, high]).all() and (low <= centre).all() and (centre <= high).all()
    assert np.isfinite([*fitted.average_interval(0.05), fitted.variation.sd_high]).all()


@pytest.fixture(scope="module", params=["products", "prognosis", "levels", "no modifier"])
def fitted_on(request):
    makers = {"prognosis": make_risk_study, "levels": lambda: make_site_study(60)}
    problem, _ = makers.get(request.param, lambda: make_study(SHAPES["three conditions"][0]))()
    return fit_estimator(problem, [] if request.param == "no modifier" else None), problem.features


def test_contributions_add_up_to_the_effect(fitted_on):
    fitted, features = fitted_on
    total = fitted.reference + sum(fitted.contributions(features).values(), np.zeros(len(features)))
    np.testing.assert_allclose(total.clip(*fitted.bounds), fitted.predict(features), atol=1e-10)


def test_contributions_of_a_product_are_its_shapley_values():
    inputs = np.random.default_rng(0).random((2, 50))
    expansion = Expansion.from_terms([CONSTANT, (Factor(0, 0, 1), Factor(1, 0, 1))], np.array([1.0, 3.0]), inputs)
    (a, b), (usual_a, usual_b) = inputs, inputs.mean(axis=1)
    np.testing.assert_allclose(expansion.compute_contributions(inputs)[0], 3 * (a - usual_a) * (b + usual_b) / 2)


def test_stored_form_is_small_plain_data_that_give_the_same(fitted_on):
    fitted, features = fitted_on
    text = json.dumps(fitted.to_data(), default=np.ndarray.tolist, allow_nan=False)
    assert len(text) < 150_000
    loaded = Adaptive.from_data(json.loads(text))
    np.testing.assert_allclose(loaded.interval(features, 0.1), fitted.interval(features, 0.1), rtol=0, atol=1e-12)
    np.testing.assert_allclose(loaded.predict(features[:1]), fitted.predict(features)[:1], rtol=0, atol=1e-12)
    assert loaded.average_interval(0.1) == fitted.average_interval(0.1)
    for name in ("average", "modifiers", "population", "notes", "variation", "reference"):
        assert getattr(loaded, name) == getattr(fitted, name)
    assert loaded.predict(features[:0]).shape == (0,)
    with pytest.raises(InputError, match="format 3"):
        Adaptive.from_data({**fitted.to_data(), "version": 3})


def test_version_1_has_no_bound_on_the_interval_width():
    data = fit_estimator(make_risk_study(500)[0]).to_data() | {"outcome_range": 1e-3}
    old_data = {key: value for key, value in data.items() if key != "outcome_range"} | {"version": 1}
    widths = [np.ptp(Adaptive.from_data(stored).interval(np.zeros((1, 10)), 0.05)) for stored in (data, old_data)]
    assert widths[0] == pytest.approx(1e-3)
    assert widths[1] > 0.05


def test_predicting_imports_no_heavy_library(tmp_path):
    (tmp_path / "data").write_bytes(pickle.dumps(fit_estimator(make_risk_study(500)[0]).to_data()))
    code = """
import pickle, sys, numpy as np
from htefs_plugins.estimators.adaptive import Adaptive
Adaptive.from_data(pickle.loads(open(sys.argv[1], "rb").read())).interval(np.zeros((3, 10)), 0.05)
assert not {"sklearn", "numba", "scipy.special", "scipy.linalg"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "data"], check=True)


def test_hillstroms_buyers_of_both_categories_gain_most_from_the_mens_mail(shared_data):
    rows = pd.read_csv(shared_data / "real" / "hillstrom.csv.gz").query("segment != 'Womens E-Mail'")
    columns, treated = rows.drop(columns=["segment", "visit", "conversion", "spend"]), rows.segment == "Mens E-Mail"
    model = HTEFS(randomized=True, pre=list(columns)).fit(columns, rows.visit, treatment=treated)
    both = (rows.mens == 1) & (rows.womens == 1)
    difference = rows.visit[both & treated].mean() - rows.visit[both & ~treated].mean()
    low, high = model.predict_interval(columns[both])
    assert (low < difference).all() and (difference < high).all()
    assert sorted(model.modifiers_) == ["mens", "womens"]
