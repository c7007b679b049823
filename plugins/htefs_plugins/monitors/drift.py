"""Drift in the mean or the spread of a kept column."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem, hookimpl, wording

# In standard deviations of the fitted rows: the usual bound of imbalance, and how far beyond chance it must be.
MAX_MEAN_SHIFT, MAX_SD_RATIO, Z_THRESHOLD = 0.25, 2.0, 4.0


@frozen
class Drift:
    """Names the columns whose mean has shifted or whose spread has doubled."""

    def profile(self, problem: Problem, kept: Sequence[int]) -> dict[str, Any]:
        """The mean and the standard deviation of each feature, and the column that each belongs to."""
        features = [problem.features[:, position] for position in problem.positions(kept)]
        columns = [problem.columns[node] for node in kept for _ in problem.columns[node].positions]
        # Rare levels have features of their own only while fitting, so the fitted rows themselves would seem to drift.
        comparable = [column.fine_codes is None for column in columns]
        return {
            "labels": [column.label for column in columns],
            "means": np.array([feature.mean() for feature in features]),
            "deviations": np.where(comparable, [feature.std() for feature in features], np.inf),
        }

    def sums(self, profile: Mapping[str, Any], features: Array) -> Array:
        """The count, the sum and the sum of squares of each standardised feature."""
        standard = (features - profile["means"]) / np.where(profile["deviations"] > 0, profile["deviations"], 1)
        return np.array([np.full(features.shape[1], len(features)), standard.sum(axis=0), (standard**2).sum(axis=0)])

    def warnings(self, profile: Mapping[str, Any], sums: Array) -> list[str]:
        clauses = [f"`{label}` is {text}" for label, text in _describe_drift(profile["labels"], sums).items()]
        sentence = "These rows have drifted from the fitted ones: {}. Their effects are less sure."
        return [sentence.format(wording.names(clauses))] if clauses else []


def _describe_drift(labels: Sequence[Hashable], sums: Array) -> dict[Hashable, str]:
    """In words, how each column that has drifted differs, the largest shift first."""
    rows, total, squares = sums
    mean = total / np.maximum(rows, 1)
    spread = np.sqrt(np.maximum(squares / np.maximum(rows, 1) - mean**2, 0))
    descriptions: dict[Hashable, str] = {}
    for index in np.argsort(-np.abs(mean)):
        noise_bound = Z_THRESHOLD / np.sqrt(max(rows[index], 1))
        if abs(mean[index]) > max(MAX_MEAN_SHIFT, noise_bound):
            descriptions.setdefault(labels[index], f"shifted by {abs(mean[index]):.1f} standard deviations")
        elif spread[index] > MAX_SD_RATIO and noise_bound < MAX_MEAN_SHIFT:
            descriptions.setdefault(labels[index], f"{spread[index]:.1f} times as spread out")
    return descriptions


@hookimpl
def htefs_monitor() -> type[Drift]:
    return Drift
