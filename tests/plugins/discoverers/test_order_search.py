"""The parts of the order search, each against a library or a known graph."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import norm

from htefs_core import OUTCOME, TREATMENT, Problem, build, prepare
from htefs_plugins.discoverers.order_search.applicability import is_search_applicable
from htefs_plugins.discoverers.order_search.goodness_of_fit import compute_misfit
from htefs_plugins.discoverers.order_search.hidden_cause import compute_latent_cause_gain
from htefs_plugins.discoverers.order_search.imputation import impute_values
from htefs_plugins.discoverers.order_search.ordinal import bin_levels, compute_normal_scores
from htefs_plugins.discoverers.order_search.search import OrderSearch
from tests.support import as_problem, mediated_study

ROW_COUNT = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_bernoulli(rng, log_odds):
    return 1 * (rng.random(len(log_odds)) < expit(log_odds))


def build_search(rng, *columns, treatment=None):
    treatment = rng.integers(2, size=ROW_COUNT) if treatment is None else treatment
    problem = Problem.from_arrays(np.column_stack(columns), treatment, rng.normal(size=ROW_COUNT))
    return OrderSearch(problem, problem.nodes)


def compute_gain(search, child, parent):
    """The deviance that an arrow saves, before its cost."""
    return search.score_node(child, 0) - search.score_node(child, 1 << parent) + 1.3 * np.log(ROW_COUNT)


def test_a_known_graph_is_found():
    finder = build("discoverer", "order-search").prepare(as_problem(*mediated_study(8000, seed=1)[:3]), None)
    assert finder.graph.arrows == {
        (2, TREATMENT),
        (TREATMENT, 6),
        (4, 6),
        *((n, OUTCOME) for n in (TREATMENT, 2, 3, 6)),
    }
    assert finder.trust == 1


def test_a_two_valued_column_is_scored_by_logistic_regression(rng):
    x = rng.normal(size=ROW_COUNT)
    treatment = draw_bernoulli(rng, 0.7 * x)
    expected = sm.Logit(treatment, sm.add_constant(x)).fit(disp=False).llr
    assert compute_gain(build_search(rng, x, treatment=treatment), TREATMENT, 2) == pytest.approx(expected, abs=2)


def test_a_normal_column_is_scored_by_least_squares(rng):
    x = rng.normal(size=ROW_COUNT)
    child = 0.5 * x + rng.normal(size=ROW_COUNT)
    expected = -ROW_COUNT * np.log(1 - np.corrcoef(x, child)[0, 1] ** 2)
    assert compute_gain(build_search(rng, x, child), 3, 2) == pytest.approx(expected, abs=2)


def test_a_rating_is_scored_by_an_ordered_model(rng):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    x = rng.normal(size=ROW_COUNT)
    rating = np.digitize(x + rng.logistic(size=ROW_COUNT), [-1.5, 0, 2])
    expected = OrderedModel(rating, x[:, None], distr="logit").fit(method="bfgs", disp=False).llr
    assert compute_gain(build_search(rng, x, rating), 3, 2) == pytest.approx(expected, rel=0.02)


def test_flat_noise_shows_the_direction_of_an_arrow(rng):
    cause = rng.uniform(-1, 1, ROW_COUNT)
    search = build_search(rng, cause, cause + rng.uniform(-1, 1, ROW_COUNT))
    assert compute_gain(search, 3, 2) > compute_gain(search, 2, 3) + 300


def test_normal_scores_are_the_means_of_the_cut_normal():
    scores = compute_normal_scores(bin_levels(np.repeat([5.0, 9.0], [300, 700])))
    assert scores[[0, -1]] == pytest.approx(norm.pdf(norm.ppf(0.3)) / np.array([-0.3, 0.7]))


def test_refining_finds_a_product_with_no_main_effects(rng):
    a, b, c = rng.normal(size=(3, ROW_COUNT))
    search = build_search(rng, a, b, a + 0.5 * b + a * b + rng.normal(size=ROW_COUNT), c)
    before = search.climb_order(search.find_initial_order().positions)
    assert search.refine_order(before).score < before.score - 500


def test_imputation_preserves_variance_and_correlation(rng):
    table = pd.DataFrame({"a": (a := rng.normal(size=ROW_COUNT)), "b": a + rng.normal(size=ROW_COUNT)})
    problem = prepare(
        table.assign(b=table.b.mask(rng.random(ROW_COUNT) < 0.4)),
        rng.normal(size=ROW_COUNT),
        draw_bernoulli(rng, 0 * a),
    ).problem
    imputed = impute_values(problem, [TREATMENT, OUTCOME, 2, 3])[3]
    np.testing.assert_allclose(np.cov(a, imputed), table.cov(), atol=0.12)


def test_coarse_columns_with_hidden_causes_misfit_and_are_not_searched():
    table, outcome, treatment, _ = mediated_study(ROW_COUNT)
    rng = np.random.default_rng(1)
    survey = pd.DataFrame(rng.normal(size=(ROW_COUNT, 12)) + 0.6 * rng.normal(size=(ROW_COUNT, 1))).round()
    for columns, fits in ((table, True), (survey, False)):
        problem = as_problem(columns, outcome, treatment)
        search = OrderSearch(problem, problem.nodes)
        assert (
            (compute_misfit(search.iterate_regressions(search.find_initial_order())) < 0.3)
            == is_search_applicable(problem)
            == fits
        )


@pytest.mark.parametrize("hidden", [True, False])
def test_a_hidden_cause_wins_only_where_there_is_one(rng, hidden):
    x = rng.normal(size=(ROW_COUNT, 6))
    x = x + rng.normal(size=(ROW_COUNT, 1)) if hidden else x.cumsum(axis=1)
    treatment = draw_bernoulli(rng, 0.5 * x[:, 0])
    gram = np.corrcoef([treatment, treatment + x[:, 1] + rng.normal(size=ROW_COUNT), *x.T])
    assert (compute_latent_cause_gain(gram, [*range(2, 8), 0, 1], ROW_COUNT, 10) > 0) == hidden


def test_a_table_that_no_graph_can_fit_never_imports_the_compiler():
    code = (
        "import sys, numpy as np; from htefs_core import HTEFS;"
        "x = np.random.default_rng(0).integers(3, size=(500, 6)).cumsum(axis=1);"
        "HTEFS().fit(x[:, 2:], x[:, 0], treatment=x[:, 1] % 2); print('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"
