import numpy as np
import pytest

from htefs_core import Problem, build


@pytest.mark.parametrize(
    ("shift", "scale", "rows", "words"),
    [
        (0, 1, 5000, None),
        (0.15, 1.5, 5000, None),
        (0.5, 1, 5, None),
        (1, 1, 5000, "`age` is shifted by 1.0 standard deviations."),
        (0, 3, 5000, "`age` is 3.0 times as spread out."),
    ],
)
def test_reports_only_large_and_significant_drift(shift, scale, rows, words):
    rng, drift = np.random.default_rng(0), build("monitor", "drift")
    problem = Problem.from_arrays(
        rng.normal(50, 10, (20_000, 2)), np.arange(20_000) % 2, np.zeros(20_000), ["age", "x"]
    )
    profile, new = drift.profile(problem, [2, 3]), rng.normal([50 + 10 * shift, 50], [10 * scale, 10], (rows, 2))
    assert [words in one for one in drift.warnings(profile, drift.sums(profile, new))] == ([True] if words else [])
