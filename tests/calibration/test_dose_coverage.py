"""Coverage of a dose's intervals. tests/benchmarks/doses.py runs more scenarios and more seeds."""

import pytest

from tests.benchmarks.doses import measure_estimates, measure_scenario


# In jump-at-0, whose names are neutral, the only linear confounder is dropped on some seeds.
@pytest.mark.parametrize(("name", "max_error"), [("threshold", 0.15), ("jump-at-0", 0.25), ("moving-optimum", 0.15)])
def test_band_and_intervals_cover_the_truth(name, max_error):
    coverage = measure_scenario(measure_estimates, name, range(15))
    assert coverage["band"] >= 0.8
    assert coverage["slope"] >= 0.8
    assert coverage["rows"] >= 0.88
    assert coverage["curve_error"] < max_error
