"""Interval coverage under each design. tests/benchmarks/designs.py runs the same with more seeds."""

import numpy as np
import pytest

from tests.plugins.designs.studies import DESIGNS, make_dynamic_panel

EFFECT_CURVES = {
    "growing": lambda elapsed: 1 + 0.5 * elapsed,
    "plateau": lambda elapsed: 2.0 * np.minimum(elapsed, 2),
    "fading": lambda elapsed: 3 * 0.5**elapsed,
    "constant": lambda elapsed: 1 + 0 * elapsed,
}


def measure_average_coverage(name, seed_count):
    make_study, options = DESIGNS[name]
    is_covered = []
    for study in map(make_study, range(seed_count)):
        low, high = study.fit(**options).ate_interval()
        is_covered.append(low <= study.truth <= high)
    return np.mean(is_covered)


def measure_panel_coverage(name, seed_count):
    """The coverage of the treated rows' effects, and that of their average."""
    coverages = []
    for seed in range(seed_count):
        study = make_dynamic_panel(seed, EFFECT_CURVES[name])
        model, is_treated = study.fit(), study.treatment == 1
        effects, (low, high) = study.truth[is_treated], model.predict_interval(study.table[is_treated])
        average_low, average_high = model.ate_interval()
        coverages.append([np.mean((low <= effects) & (effects <= high)), average_low <= effects.mean() <= average_high])
    return np.mean(coverages, axis=0)


@pytest.mark.parametrize("name", DESIGNS)
def test_interval_covers_average_effect(name):
    assert measure_average_coverage(name, 30) >= 0.8


@pytest.mark.parametrize("name", ["growing", "fading"])
def test_intervals_cover_effects_by_time_since_adoption(name):
    assert measure_panel_coverage(name, 10).min() >= 0.8
