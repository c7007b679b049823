"""The parts of the regression on products of ramps, each against a plain slow version or a library."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from htefs_plugins.shared import chunking
from htefs_plugins.shared.basis_regression import averaging
from htefs_plugins.shared.basis_regression.averaging import Family, Sparsity, average_models
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.logistic import fit_logistic
from htefs_plugins.shared.basis_regression.model import Sample, add_selected_terms, fit_ridge, list_smooth_terms
from htefs_plugins.shared.basis_regression.proposals import Proposer, compute_scan_sums
from htefs_plugins.shared.basis_regression.shrinkage import fit_adaptive_ridge
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, Factor, get_term_inputs


def make_sample(inputs):
    sample = Sample(inputs, BasisDictionary.fit(inputs, range(len(inputs))))
    return sample, Proposer(sample.dictionary, dict.fromkeys(sample.dictionary.indices, 1.0))


def test_terms_are_products_of_ramps_in_either_precision():
    x, date = inputs = np.random.default_rng(0).normal(size=(2, 500)) * [[1], [1e3]] + [[0], [1.7e9]]
    ramp, step = Factor(0, -1, 2, 0.25), Factor(1, 1.7e9 + 5, 1.7e9 + 5, 1)
    basis = Basis.from_terms([CONSTANT, (ramp,), (ramp, step), (ramp, ramp, step)])
    line, below = np.interp(x, [-1, 2], [0, 1]) - 0.25, -1.0 * (date <= 1.7e9 + 5)
    expected = [np.ones(500), line, line * below, line**2 * below]
    np.testing.assert_allclose(basis(inputs), expected, atol=1e-12)
    np.testing.assert_allclose(basis.evaluate_float32(inputs), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_dictionary_matches_its_factors_and_stores_no_row_value(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=300), rng.lognormal(8, 2, 300), rng.poisson(2, 300), rng.normal(50, 10, 300).round(1)]
    inputs = np.array([*values, rng.random(300) < 0.1, np.ones(300)]) * 10.0 ** (3 * seed - 6)
    dictionary = BasisDictionary.fit(inputs, range(6))
    assert list(dictionary.indices) == [0, 1, 2, 3, 4]
    ramps = Basis.from_terms([(dictionary.get_factor(place, 0),) for place in range(len(dictionary.inputs))])(inputs)
    np.testing.assert_allclose(dictionary(inputs), ramps, atol=1e-4)
    np.testing.assert_allclose(dictionary.means, ramps.mean(axis=1), atol=0.01)
    for j in (0, 1):
        assert not np.isin(inputs[j], [*dictionary.ends.ravel(), *dictionary.scales[j].cuts]).any()


def test_one_outlier_does_not_change_the_range_of_a_line():
    values = np.append(np.random.default_rng(0).normal(size=999), 1e6)
    assert BasisDictionary.fit(values[None], [0]).get_line(0).high < 10


def test_posterior_is_the_sum_over_every_model(monkeypatch):
    monkeypatch.setattr(averaging, "NEGLIGIBLE", -1e3)
    monkeypatch.setattr(averaging, "MODELS", 10**7)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 4)) + rng.normal(size=(40, 1))
    y = x @ [0.35, -0.3, 0, 0] + rng.normal(size=40)
    gram, weights, loadings = x.T @ x, np.array([0.4, 0.3, 0.2, 0.1]), np.array([[1, 0], [0.5, 1.0], [0, 1.0]])
    family, sparsity = Family(np.arange(1, 4), loadings, 0.2), Sparsity(np.log(weights), 0.4, 0.3)
    posterior = average_models(gram, x.T @ y, np.ones(4), sparsity, [family], width=100)

    dense = np.pad(loadings @ loadings.T, (1, 0))
    scales = averaging.MIN_SIGNAL * averaging.SIGNAL_RATIO ** np.arange(5) / np.trace(dense @ gram)
    roots = [(0.0, 1.0), *zip(scales, 0.2 * np.array([1, 1, 1, 1, 0.5]) / 4.5, strict=True)]
    odds, means, squares = [], [], []
    for scale, prior in roots:
        for members in (own for size in range(int(scale == 0), 5) for own in combinations(range(4), size)):
            size, slab = len(members), np.isin(np.arange(4), members) * averaging.SLAB**2 / np.diag(gram)
            covariance = scale * dense + np.diag(slab)
            marginal = np.eye(40) + x @ covariance @ x.T
            evidence = multivariate_normal(cov=marginal).pdf(y) / multivariate_normal(cov=np.eye(40)).pdf(y)
            sizes = 0.3**size * (0.4 / 0.3 if scale == 0 else 1)
            odds.append(prior * sizes * factorial(size) * weights[list(members)].prod() * evidence)
            gain = covariance @ x.T @ np.linalg.inv(marginal)
            means.append(gain @ y)
            squares.append(covariance - gain @ x @ covariance + np.outer(means[-1], means[-1]))
    mean = np.average(means, axis=0, weights=odds)
    assert posterior.log_odds == pytest.approx(np.log(sum(odds)))
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-5)
    expected = np.average(squares, axis=0, weights=odds) - np.outer(mean, mean)
    np.testing.assert_allclose(posterior.compute_covariance(), expected, atol=1e-5)


def test_ridge_keeps_large_coefficients_and_shrinks_null_ones():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(300), rng.normal(size=(300, 60))])
    truth = np.r_[5, 3, np.zeros(59)]
    table = np.column_stack([x, x @ truth + rng.normal(size=300)])
    ridge = fit_adaptive_ridge(table.T @ table, np.r_[-1, np.zeros(60, int)], 300)
    least_squares = np.linalg.lstsq(x, table[:, -1])[0]
    assert np.linalg.norm(ridge.coefficients - truth) < np.linalg.norm(least_squares - truth) / 2
    assert ridge.noise == pytest.approx(1, abs=0.2)


def test_scan_proposes_the_subgroup_first():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(5, 3000))
    sample, proposer = make_sample(inputs)
    target = 1.0 * (inputs[1] > 0) * (inputs[3] < 0) + rng.normal(size=3000)

    def sums(stems):
        return compute_scan_sums(
            Basis.from_terms(stems).evaluate_float32(inputs), sample.ramps, target - target.mean(), np.ones(3000)
        )

    singles = list(proposer.propose_singles(sums([CONSTANT]), 10))
    stems = [CONSTANT, *proposer.list_stems(singles)]
    best = next(iter(proposer.propose_products(stems, sums(stems), 10)))
    assert [(factor.input, factor.offset) for factor in best] == [(1, 0), (3, 1)]
    assert max(abs(factor.low) for factor in best) < 0.1


def test_search_selects_only_true_terms():
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(6, 3000)), np.ones(3000)
    sample, proposer = make_sample(inputs)
    for truth, expected in ((inputs[0], set()), (inputs[0] + inputs[2] * inputs[4], {2, 4})):
        target = truth + rng.normal(size=3000)
        start = fit_ridge(sample, list_smooth_terms(sample.dictionary), target, weights)
        regression = add_selected_terms(sample, start, target, weights, proposer)
        assert set().union(*map(get_term_inputs, regression.terms[len(start.terms) :])) == expected
        assert np.mean((regression(inputs) - truth) ** 2) < 0.02


@pytest.mark.parametrize("level", [0, -5])
def test_logistic_regression_matches_scikit_learn(level):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 10_000))
    target = 1.0 * (rng.random(10_000) < expit(level + inputs[0] - 1.5 * inputs[1]))
    sample, proposer = make_sample(inputs)
    regression = fit_logistic(
        sample, list_smooth_terms(sample.dictionary, curved=False), target, np.ones(10_000), proposer
    )
    odds = LogisticRegression(C=1e6).fit(inputs.T, target).decision_function(inputs.T)
    assert np.abs(regression(inputs) - odds).mean() < 0.06


@pytest.mark.parametrize("width", [1, 10, 100, 1000])
def test_short_table_starts_no_thread(monkeypatch, width):
    monkeypatch.delattr(chunking, "ThreadPoolExecutor")
    assert chunking.sum_chunks(lambda chunk: [len(range(90_000)[chunk])], 90_000, width) == [90_000]


def test_threads_leave_the_sums_the_same(monkeypatch):
    values = np.random.default_rng(0).normal(size=300_000)
    totals = []
    for cores in (1, 4):
        monkeypatch.setattr("joblib.cpu_count", lambda cores=cores: cores)
        totals.append(chunking.sum_chunks(lambda chunk: [values[chunk].sum()], len(values), 100)[0])
        np.testing.assert_array_equal(chunking.join_chunks(lambda chunk: values[chunk], len(values), 100), values)
    assert totals[0] == totals[1] == pytest.approx(values.sum())


def test_slab_is_bounded_for_unidentified_terms_only():
    gram, sparsity = np.diag([1e-4, 25.0]), Sparsity(np.zeros(2), 1.0, 1.0, widest=2.0)
    posterior = average_models(gram, gram @ [150, 20], np.ones(2), sparsity, width=4)
    assert posterior.mean == pytest.approx([0, 20], abs=0.1)
    assert posterior.compute_covariance()[0, 0] < 4
