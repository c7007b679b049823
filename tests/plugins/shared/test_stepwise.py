import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from statsmodels.miscmodels.ordinal_model import OrderedModel

from htefs_plugins.discoverers.order_search.likelihood import compute_binary_score, compute_shape_gain
from htefs_plugins.discoverers.order_search.ordinal import bin_levels, compute_normal_scores, compute_ordinal_deviance
from htefs_plugins.shared.regression.curves import Curves
from htefs_plugins.shared.regression.screening import compute_entry_threshold
from htefs_plugins.shared.regression.stepwise import (
    add_term,
    create_empty_fit,
    drop_term,
    get_active_terms,
    reset_fit,
    select_terms,
)


def standardised(*columns):
    table = np.column_stack(columns)
    return (table - table.mean(axis=0)) / table.std(axis=0)


def stepwise(gram, target, allowed, bars, most):
    fit = create_empty_fit(len(gram), most)
    reset_fit(fit, gram, target)
    select_terms(fit, gram, target, allowed, bars)
    return fit


def fit_on_all(table):
    last = table.shape[1] - 1
    return stepwise(table.T @ table / len(table), last, np.arange(last), np.zeros(last + 1), last + 1)


@pytest.mark.parametrize("seed", range(5))
def test_any_run_of_additions_and_drops_equals_least_squares(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(200, 9)) @ rng.normal(size=(9, 9))
    gram, fit = table.T @ table, create_empty_fit(9, 8)
    reset_fit(fit, gram, 8)
    for term in rng.integers(8, size=41):
        active = list(get_active_terms(fit, 8)[0])
        drop_term(fit, 8, active.index(term)) if term in active else add_term(fit, gram, 8, term)
    terms, slopes = get_active_terms(fit, 8)
    expected, squares, *_ = np.linalg.lstsq(table[:, terms], table[:, 8])
    np.testing.assert_allclose(slopes, expected, atol=1e-7)
    assert fit.variance_left[8] == pytest.approx(squares[0])


def test_selection_drops_a_proxy_once_its_parts_are_in_and_skips_a_copy():
    a, b, blur, noise = np.random.default_rng(0).normal(size=(4, 3000))
    table = standardised(a + b + 0.3 * blur, a, b, 2 * a, a + b + 0.5 * noise)
    bars = compute_entry_threshold(np.full(5, np.log(3000)), 3000)
    assert set(get_active_terms(stepwise(table.T @ table / 3000, 4, np.arange(4), bars, 4), 4)[0]) in ({1, 2}, {2, 3})


def test_the_binary_score_is_scikit_learns_logistic_deviance():
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.normal(size=4000), rng.exponential(size=4000), rng.random(4000) < 0.3])
    event = 1.0 * (x @ [1.2, -1, 0.8] + rng.logistic(size=4000) > 0)
    table = standardised(*x.T, event)
    terms, counted = np.ascontiguousarray(table.T, np.float32), np.ones(4000, np.float32)
    scratch = np.zeros((3, 4000), np.float32)
    score = compute_binary_score(terms, fit_on_all(table), 3, event.astype(np.float32), counted, np.zeros(4), scratch)
    chances = LogisticRegression(C=1e6).fit(x, event).predict_proba(x)
    assert score == pytest.approx(2 * log_loss(event, chances, normalize=False), abs=0.3)


@pytest.mark.parametrize(
    ("noise", "negentropy"),
    [("normal", 0), ("uniform", np.log(np.pi * np.e / 6) / 2), ("laplace", np.log(np.pi / np.e) / 2)],
)
def test_the_gain_from_shape_is_near_the_known_negentropy(noise, negentropy):
    rng, rows = np.random.default_rng(3), 20_000
    cause = rng.normal(size=rows)
    table = standardised(cause, cause + getattr(rng, noise)(size=rows))
    terms, scratch = np.ascontiguousarray(table.T, np.float32), np.zeros((3, rows), np.float32)
    assert compute_shape_gain(terms, fit_on_all(table), 1, 1e9, scratch) / (2 * rows) == pytest.approx(
        negentropy, rel=0.25
    )


def test_the_gain_from_uneven_noise_is_near_the_known_one():
    rng, rows = np.random.default_rng(4), 20_000
    cause = rng.normal(size=rows)
    table = standardised(cause, cause + np.exp(0.3 * cause) * rng.normal(size=rows))
    terms, scratch = np.ascontiguousarray(table.T, np.float32), np.zeros((3, rows), np.float32)
    # The log of the mean variance, less the mean of the log variance.
    assert compute_shape_gain(terms, fit_on_all(table), 1, 0.0, scratch) / rows == pytest.approx(2 * 0.3**2, rel=0.15)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("cuts", [[-1, 1], [-2, -1, 0, 0.5, 2], np.linspace(0, 3, 8)])
def test_the_ordinal_deviance_is_near_that_of_statsmodels(link, cuts):
    rng, rows = np.random.default_rng(5), 3000
    x = rng.normal(size=(rows, 2))
    levels = np.digitize(x @ [1, -0.7] + (rng.logistic if link == "logit" else rng.normal)(size=rows), cuts)
    table = standardised(*x.T, compute_normal_scores(levels))
    terms, scratch = np.ascontiguousarray(table.T, np.float32), np.zeros(rows, np.float32)
    theirs = OrderedModel(levels, x, distr=link).fit(method="bfgs", disp=False)
    ours = compute_ordinal_deviance(terms, fit_on_all(table), 2, levels.astype(np.float32), scratch)
    assert ours == pytest.approx(-2 * theirs.llf, rel=0.003)
    alone = compute_ordinal_deviance(terms, create_empty_fit(3, 2), 2, levels.astype(np.float32), scratch)
    assert alone == pytest.approx(2 * rows * entropy(np.bincount(levels)))


def test_levels_keep_the_order_and_a_pile_and_their_scores_are_normal_means():
    hidden = np.random.default_rng(6).normal(size=50_000)
    levels = bin_levels(np.maximum(hidden, 0) ** 3)
    assert (np.diff(levels[np.argsort(hidden)]) >= 0).all()
    np.testing.assert_array_equal(levels == 0, hidden <= 0)
    means = np.bincount(levels, hidden) / np.bincount(levels)
    np.testing.assert_allclose(compute_normal_scores(levels), means[levels], atol=0.06)


@pytest.mark.parametrize(("levels", "count"), [(1, 0), (2, 1), (3, 2), (500, 5)])
def test_a_column_has_as_many_uncorrelated_terms_as_its_values_allow(levels, count):
    values = 1e6 + np.random.default_rng(4).integers(levels, size=2000) ** 1.5
    curves = Curves.fit(values)
    assert len(curves) == count
    if count:
        terms = curves(values)
        np.testing.assert_allclose(terms @ terms.T / 2000, np.eye(count), atol=1e-6)
        assert np.corrcoef(terms[0], values)[0, 1] == pytest.approx(1)
