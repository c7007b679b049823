"""Refits an estimator on resampled rows."""

import logging
from typing import NamedTuple

import numpy as np

from htefs_core import Effects, Estimator, Fit, Problem, Selection

log = logging.getLogger("htefs")


class Replicate(NamedTuple):
    """The estimator's fit to a bootstrap sample."""

    effects: Effects
    average: float


def draw_replicates(fit: Fit, draws: int) -> list[Replicate]:
    from joblib import Parallel, delayed

    log.info("Bootstrapping the intervals: %d fits", draws)
    refit = delayed(_fit_resample)
    return Parallel(fit.n_jobs)(refit(fit.estimator, fit.problem, fit.selection, draw) for draw in range(draws))


def compute_fit_average(fit: Fit) -> float:
    if (average := fit.average) is not None:
        return float(average)
    return float(np.average(fit.problem.map_rows(fit.effects.predict, fit.selection.kept), weights=fit.problem.weights))


def _fit_resample(estimator: Estimator, problem: Problem, selection: Selection, draw: int) -> Replicate:
    """Fit on a resample of whole groups, or else of each arm's rows, so that no arm comes out empty."""
    rng = np.random.default_rng([problem.seed, draw])
    if problem.groups is None:
        arms = [np.flatnonzero(problem.treatment == arm) for arm in (0, 1)]
        rows = np.concatenate([rng.choice(arm, len(arm)) for arm in arms])
    else:
        count = problem.groups.max() + 1
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        rows = np.repeat(np.arange(problem.n_rows), times_drawn[problem.groups])
    resample = problem.take(rows)
    effects = estimator.fit(resample, selection)
    return Replicate(effects, compute_fit_average(Fit(resample, selection, estimator, effects)))
