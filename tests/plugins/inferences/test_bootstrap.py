from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve, frozen
from joblib import parallel_config

from htefs_core import InputError, Problem, Reading, Selection
from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.pipeline.estimation import fit_estimate


@frozen
class Constant:
    effect: float

    def predict(self, features):
        return np.full(len(features), self.effect)


def estimate_difference_in_means(problem, selection):
    return Constant(problem.outcome[problem.treatment == 1].mean() - problem.outcome[problem.treatment == 0].mean())


def make_trial(rows=800):
    rng = np.random.default_rng(0)
    treatment = np.arange(rows) % 2
    return Problem.from_arrays(rng.normal(size=(rows, 2)), treatment, treatment + rng.normal(size=rows))


def fit_estimator(estimator, problem, selection=None, n_jobs=None, **slots):
    selection = selection or Selection.everything(problem)
    return fit_estimate(problem, selection, assemble_parts("all-columns", estimator=estimator, **slots), n_jobs)


def compute_half_width(estimate):
    return np.ptp(estimate.average_interval(0.05)) / 2


def test_bootstrap_gives_the_textbook_interval():
    estimate = fit_estimator(estimate_difference_in_means, make_trial())
    assert compute_half_width(estimate) == pytest.approx(1.96 * np.sqrt(2 / 400), rel=0.2)
    low, high = estimate.interval(np.zeros((1, 2)), 0.05)
    assert (low[0], high[0]) == pytest.approx(estimate.average_interval(0.05))


def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval():
    rows = np.repeat(np.arange(800), 9)
    copied = evolve(make_trial().take(rows), groups=rows)
    assert compute_half_width(fit_estimator(estimate_difference_in_means, copied)) == pytest.approx(
        1.96 * np.sqrt(2 / 400), rel=0.2
    )


def test_number_of_jobs_changes_nothing():
    with parallel_config("threading"):
        assert compute_half_width(
            fit_estimator(estimate_difference_in_means, make_trial(), n_jobs=2)
        ) == compute_half_width(fit_estimator(estimate_difference_in_means, make_trial()))


def test_estimator_is_refitted_as_often_as_asked_and_only_for_an_interval():
    fits = []
    estimate = fit_estimator(
        lambda *given: fits.append(1) or estimate_difference_in_means(*given),
        make_trial(),
        inference="bootstrap:draws=7",
    )
    assert (estimate.average, len(fits)) == (pytest.approx(1, abs=0.2), 1)
    estimate.average_interval(0.05), estimate.interval(np.zeros((1, 2)), 0.1)
    assert len(fits) == 8


def test_average_is_weighted():
    problem = evolve(make_trial(), weights=np.linspace(0.5, 1.5, 800))
    estimate = fit_estimator(lambda *_: SimpleNamespace(predict=lambda features: features[:, 0]), problem)
    assert estimate.average == pytest.approx(np.average(problem.values(2), weights=problem.weights))


def test_intervals_are_the_estimators_own_and_cover_every_reading():
    def counting(problem, selection):
        effect = 10.0 * len(selection.adjusters)
        return SimpleNamespace(
            predict=Constant(effect).predict,
            interval=lambda features, alpha: [np.full(len(features), effect + end) for end in (-1, 1)],
            average_interval=lambda alpha: (effect - 1, effect + 1),
        )

    assert fit_estimator(counting, make_trial(), Selection([2], [2])).average_interval(0.05) == (9, 11)
    estimate = fit_estimator(
        counting, make_trial(), Selection([2], [2], readings=(Reading([3], [2, 3]), Reading([2], [])))
    )
    assert (estimate.average, estimate.average_interval(0.05)) == (10, (-1, 21))
    np.testing.assert_allclose(estimate.interval(np.zeros((1, 1)), 0.05), [[-1], [21]])


@pytest.mark.parametrize("alpha", [0, 1, 95, np.nan])
def test_alpha_is_checked(alpha):
    with pytest.raises(InputError, match="alpha must lie between 0 and 1"):
        fit_estimator(estimate_difference_in_means, make_trial()).average_interval(alpha)
