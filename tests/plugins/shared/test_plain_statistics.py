import numpy as np
import pytest
from attrs import evolve
from scipy.stats import ks_2samp

from htefs_core import Problem
from htefs_plugins.shared.regression import correlations
from htefs_plugins.shared.regression.balance import compute_ks_distance


@pytest.mark.parametrize("weighted", [False, True])
def test_moments_in_chunks_are_numpys_far_from_zero_and_beside_a_constant(monkeypatch, weighted):
    monkeypatch.setattr(correlations, "CHUNK_CELLS", 1)
    rng = np.random.default_rng(0)
    table, weights = 1e8 + rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 4)), rng.uniform(0.5, 1.5, 5000)
    problem = Problem.from_arrays(np.column_stack([table[:, 2:], np.full(5000, 0.1)]), *table.T[:2])
    found = correlations.compute_problem_moments(evolve(problem, weights=weights), range(3), weighted)
    covariances = np.cov(table.T, aweights=weights if weighted else None, ddof=0)
    np.testing.assert_allclose(found.correlations * np.outer(found.spreads, found.spreads), np.pad(covariances, (0, 1)))
    np.testing.assert_allclose(found.means[:4], np.average(table, 0, weights if weighted else None), rtol=1e-13)


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_distance_of_shapes_is_scipys_with_and_without_ties(decimals):
    rng = np.random.default_rng(0)
    treated = rng.random(500) < 0.3
    values = (rng.normal(size=500) * (1 + treated)).round(decimals)
    assert compute_ks_distance(values, treated) == pytest.approx(ks_2samp(values[treated], values[~treated]).statistic)
