"""A short version of tests/benchmarks/ratio.py."""

import pandas as pd

from tests.benchmarks.ratio import DESIGNS, measure_coverage


def test_ratio_intervals_cover():
    coverage = pd.DataFrame(measure_coverage(seed, design) for design in DESIGNS for seed in range(5)).mean()
    assert coverage.min() >= 0.8
