import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from htefs_core import Problem
from htefs_plugins.shared.diagnostics.influence import (
    compute_effect_shifts,
    compute_partial_r_squared,
    estimate_least_squares_effect,
)
from tests.support import as_problem, mediated_study


def fit_least_squares(problem, columns, **options):
    design = np.column_stack([problem.treatment, np.ones(problem.n_rows), problem.matrix(columns)])
    return sm.WLS(problem.outcome, design, 1.0 if problem.weights is None else problem.weights).fit(**options)


@pytest.fixture(params=["equal", "weighted"])
def problem(request, monkeypatch):
    monkeypatch.setattr("htefs_plugins.shared.regression.moments.CHUNK_CELLS", 50_000)
    weights = np.random.default_rng(1).exponential(size=500)
    weights = weights / weights.mean() if request.param == "weighted" else None
    return as_problem(*mediated_study(500)[:3], weights=weights)


def test_shift_is_the_change_in_the_treatments_coefficient(problem):
    base = fit_least_squares(problem, [2, 3]).params[0]
    expected = {node: fit_least_squares(problem, [2, 3, node]).params[0] - base for node in (4, 5, 6)}
    found = compute_effect_shifts(problem, [2, 3])
    assert found == pytest.approx(expected)
    assert problem.label(next(iter(found))) == "mediator"


@pytest.mark.parametrize("columns", [[], [2], [2, 3, 4, 5, 6]])
def test_effect_and_error_match_statsmodels(problem, columns):
    expected = fit_least_squares(problem, columns, cov_type="HC1")
    assert estimate_least_squares_effect(problem, columns).value == pytest.approx(expected.params[0])
    assert estimate_least_squares_effect(problem, columns).standard_error == pytest.approx(expected.bse[0], rel=0.005)


def test_copies_of_a_row_in_one_group_do_not_narrow_the_error():
    once = as_problem(*mediated_study(500)[:3], groups=np.arange(500))
    fivefold = once.take(np.repeat(np.arange(500), 5))
    assert estimate_least_squares_effect(fivefold, [2]).standard_error == pytest.approx(
        estimate_least_squares_effect(once, [2]).standard_error, rel=0.01
    )


def test_copies_constants_and_the_treatment_itself_move_nothing():
    table, outcome, treatment, _ = mediated_study(300)
    padded = table.assign(copy=1e9 + 1e6 * table.confounder, constant=0.1, alias=3 - treatment)
    problem = as_problem(padded, outcome, treatment)
    moved = {problem.label(node): move for node, move in compute_effect_shifts(problem, [2]).items()}
    assert [moved["copy"], moved["constant"], moved["alias"]] == pytest.approx([0, 0, 0], abs=1e-9)
    assert estimate_least_squares_effect(problem, problem.columns).value == pytest.approx(
        fit_least_squares(problem, range(2, 7)).params[0]
    )
    assert estimate_least_squares_effect(problem, problem.columns).standard_error == np.inf


def test_more_columns_than_rows_gives_a_finite_effect_without_an_interval():
    rng = np.random.default_rng(0)
    problem = Problem.from_arrays(rng.normal(size=(20, 50)), np.arange(20) % 2, rng.normal(size=20))
    assert np.isfinite(estimate_least_squares_effect(problem, problem.columns).value)
    assert estimate_least_squares_effect(problem, problem.columns).standard_error == np.inf


def test_columns_that_add_up_to_the_outcome_leave_exactly_zero():
    table, outcome, treatment, _ = mediated_study(300)
    problem = as_problem(table.assign(later=table.confounder + outcome), outcome, treatment)
    assert estimate_least_squares_effect(problem, problem.columns).value == 0


def test_job_corps_gives_the_recorded_figure(shared_data):
    table = pd.read_csv(shared_data / "real" / "job_corps.csv.gz")
    problem = as_problem(table.drop(columns=["earny4", "assignment"]), table.earny4, table.assignment)
    assert estimate_least_squares_effect(problem, problem.columns).value == pytest.approx(0.69389, abs=1e-5)
    assert estimate_least_squares_effect(problem, problem.columns).standard_error == pytest.approx(2.23294, rel=1e-3)


def test_strengths_are_partial_r_squared(problem):
    def left(target, columns, *more):
        design = np.column_stack([np.ones(problem.n_rows), problem.matrix(columns), *more])
        return sm.WLS(target, design, 1.0 if problem.weights is None else problem.weights).fit().ssr

    treatment, outcome = problem.treatment, problem.outcome
    expected = (
        1 - left(treatment, [2, 3, 4]) / left(treatment, [3, 4]),
        1 - left(outcome, [2, 3, 4], treatment) / left(outcome, [3, 4], treatment),
    )
    assert compute_partial_r_squared(problem, [2, 3, 4])[2] == pytest.approx(expected)
