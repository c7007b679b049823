"""Least squares from Gram matrices that are summed a chunk of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem

CHUNK_CELLS = 2_000_000
# A variance below this share of the raw second moment is rounding error: the feature is constant on those rows.
CONSTANT = 1e-12


def split_row_chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows, each small enough to copy at this many features."""
    size = max(CHUNK_CELLS // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def get_row_weights(problem: Problem) -> Array:
    return np.ones(problem.n_rows) if problem.weights is None else problem.weights


def take_features(problem: Problem, columns: Sequence[int], rows: Array) -> Array:
    """`problem.matrix(columns)[rows]`, without a copy of the other rows."""
    positions = problem.positions(columns)
    features = np.empty((len(rows), len(positions)), order="F")
    for index, position in enumerate(positions):
        features[:, index] = problem.features[:, position][rows]
    return features


@frozen(eq=False)
class Standardiser:
    """Gives features mean 0 and variance 1. A constant feature becomes 0."""

    means: Array
    scale: Array

    @classmethod
    def from_features(cls, features: Array) -> Standardiser:
        means, spread = features.mean(axis=0), features.std(axis=0)
        return cls(means, 1 / np.where(spread > CONSTANT * np.abs(means), spread, np.inf))

    def __call__(self, features: Array) -> Array:
        return (features - self.means) * self.scale


@frozen(eq=False)
class Design:
    """A constant, then the features of some columns less their means. Centring keeps Gram matrices accurate."""

    problem: Problem
    columns: Sequence[int]
    centre: Array

    @classmethod
    def from_problem(cls, problem: Problem, columns: Sequence[int]) -> Design:
        means = [problem.features[:, position].mean() for position in problem.positions(columns)]
        return cls(problem, columns, np.array(means))

    def encode(self, features: Array) -> Array:
        return np.column_stack([np.ones(len(features)), features - self.centre])

    def chunks(self) -> Iterator[tuple[slice, Array]]:
        for rows in split_row_chunks(self.problem.n_rows, len(self.centre)):
            yield rows, self.encode(self.problem.matrix(self.columns, rows))

    def compute_grams(self, response: Array, weights: Array, cells: Array, count: int) -> Array:
        """For each of `count` cells of rows, the weighted cross-products of the terms and, last, the response."""
        size = len(self.centre) + 2
        grams = np.zeros((count, size, size))
        for rows, terms in self.chunks():
            scaled = np.empty((len(terms), size))  # by rows, which are then quick to pick
            scaled[:, :-1], scaled[:, -1] = terms, response[rows]
            scaled *= np.sqrt(weights[rows])[:, None]
            for cell in range(count):
                block = scaled.compress(cells[rows] == cell, axis=0)
                grams[cell] += block.T @ block
        return grams


@frozen(eq=False)
class NormalEquations:
    """The regressions of a stack of Gram matrices, with each feature centred and scaled on that matrix's own rows.

    A feature that is constant there has a zero row in `correlation` and gets no slope.
    """

    total: Array
    means: Array
    response_mean: Array
    scale: Array
    """What turns a standardised slope into a slope in the feature's units."""
    correlation: Array
    association: Array
    """The right-hand side: each standardised feature's covariance with the response."""

    @classmethod
    def from_grams(cls, grams: Array) -> NormalEquations:
        total = grams[..., 0, 0]
        raw = grams[..., 1:, 1:] / total[..., None, None]
        means = grams[..., 0, 1:] / total[..., None]
        covariance = raw - means[..., :, None] * means[..., None, :]
        variance, squares = (np.einsum("...ii->...i", matrix)[..., :-1] for matrix in (covariance, raw))
        scale = np.where(variance > CONSTANT * squares, variance, np.inf) ** -0.5
        correlation = covariance[..., :-1, :-1] * scale[..., :, None] * scale[..., None, :]
        return cls(total, means[..., :-1], means[..., -1], scale, correlation, covariance[..., :-1, -1] * scale)


def standardize_values(values: Array) -> Array:
    """With mean 0 and variance 1 along the last axis, unless they are constant."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (centred.std(axis=-1, keepdims=True) + 1e-100)
