"""What all fitted effect models share."""

import numpy as np

from htefs_core import Array, Problem


def get_effect_limit(problem: Problem) -> float:
    """No effect on a 0/1 outcome can be larger than 1."""
    return 1.0 if problem.is_probability else np.inf


def ensure_one_feature(features: Array) -> Array:
    """Most libraries refuse a table with no column. A column of zeros says the same."""
    return features if features.shape[1] else np.zeros((len(features), 1))
