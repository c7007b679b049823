"""Rows as codes from 0, by the values that they share."""

import numpy as np
import pandas as pd

from htefs_core import Array, Problem


def encode_levels(values: Array) -> Array:
    """Each value's rank among the distinct values."""
    return np.unique(values, return_inverse=True)[1]


def encode_level_pairs(first: Array, second: Array) -> Array:
    """A code for each combination of two codes that occurs, in the order of the rows."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def get_unpooled_values(problem: Problem, node: int) -> Array:
    """A column's values, with even the smallest levels of a category apart."""
    codes = problem.columns[node].fine_codes
    return problem.values(node) if codes is None else codes


def get_arm_codes(problem: Problem) -> Array:
    """Each row's arm, from 0 for the control."""
    return problem.treatment.astype(np.intp) if problem.arms is None else problem.arms


def is_constant_within(values: Array, levels: Array) -> bool:
    example = np.empty(levels.max() + 1, values.dtype)
    example[levels] = values
    return bool((example[levels] == values).all())


def has_both_arms(levels: Array, treatment: Array) -> Array:
    """For each level, whether it has treated rows and controls."""
    treated = np.bincount(levels, treatment)
    return (treated > 0) & (treated < np.bincount(levels))
