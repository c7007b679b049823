"""A short version of tests/benchmarks/decisions.py."""

import pandas as pd

from tests.benchmarks.decisions import measure_evaluation, measure_policy


def test_evaluation_intervals_cover_in_a_confounded_study():
    coverage = pd.DataFrame(measure_evaluation(seed, "confounded") for seed in range(25)).mean()
    assert coverage.min() >= 0.8


def test_gain_interval_covers_under_poor_overlap():
    assert sum(measure_policy(seed, "poor-overlap")["gain covered"] for seed in range(8)) >= 6
