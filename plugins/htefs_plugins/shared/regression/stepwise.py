"""Least squares on a changing set of terms, from one Gram matrix. Adding or dropping a term never reads the rows."""

from typing import NamedTuple

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.compilation import compile_cached

from .screening import COLLINEAR


class Fit(NamedTuple):
    """A regression of one term, the target, on the first `size[0]` of `active`."""

    size: Array
    active: Array
    slopes: Array
    """Each term's coefficients on the active ones, a column per term."""
    inverse: Array
    """The inverse of the active terms' Gram matrix."""
    variance_left: Array
    covariance_left: Array
    """What the active terms leave of each term's covariance with the target."""


@compile_cached()
def create_empty_fit(n_terms: int, most: int) -> Fit:
    return Fit(
        np.zeros(1, np.int64),
        np.zeros(most, np.int64),
        np.zeros((most, n_terms)),
        np.zeros((most, most)),
        np.zeros(n_terms),
        np.zeros(n_terms),
    )


@compile_cached()
def reset_fit(fit: Fit, gram: Array, target: int) -> None:
    fit.size[0] = 0
    for term in range(len(gram)):
        fit.variance_left[term] = gram[term, term]
        fit.covariance_left[term] = gram[target, term]


@compile_cached(fastmath=True)
def add_term(fit: Fit, gram: Array, target: int, term: int) -> None:
    size, slopes, inverse = fit.size[0], fit.slopes, fit.inverse
    pivot, new = fit.variance_left[term], slopes[size]
    for j in range(len(gram)):
        new[j] = gram[term, j] / pivot
    for a in range(size):
        share = gram[term, fit.active[a]] / pivot
        for j in range(len(gram)):
            new[j] -= share * slopes[a, j]
    for a in range(size):
        for b in range(size):
            inverse[a, b] += slopes[a, term] * slopes[b, term] / pivot
        inverse[a, size] = inverse[size, a] = -slopes[a, term] / pivot
    inverse[size, size] = 1 / pivot
    for a in range(size):
        share = slopes[a, term]
        for j in range(len(gram)):
            slopes[a, j] -= share * new[j]
    _update_explained_variance(fit, new, -pivot, target)
    fit.active[size] = term
    fit.size[0] += 1


@compile_cached(fastmath=True)
def drop_term(fit: Fit, target: int, place: int) -> None:
    """Drop the term at `place` in `active`. The last one takes its place."""
    last, slopes, inverse = fit.size[0] - 1, fit.slopes, fit.inverse
    old = slopes[place]
    _update_explained_variance(fit, old, 1 / inverse[place, place], target)
    for a in range(last + 1):
        if a != place:
            share = inverse[a, place] / inverse[place, place]
            for j in range(len(old)):
                slopes[a, j] -= share * old[j]
            for b in range(last + 1):
                inverse[a, b] -= share * inverse[place, b]
    for j in range(len(old)):
        old[j] = slopes[last, j]
    for a in range(last + 1):
        inverse[place, a] = inverse[last, a]
    for a in range(last + 1):
        inverse[a, place] = inverse[a, last]
    fit.active[place] = fit.active[last]
    fit.size[0] = last


@compile_cached(fastmath=True)
def _update_explained_variance(fit: Fit, slopes: Array, amount: float, target: int) -> None:
    along_target = amount * slopes[target]
    for j in range(len(slopes)):
        fit.variance_left[j] += amount * slopes[j] * slopes[j]
        fit.covariance_left[j] += along_target * slopes[j]


@compile_cached(fastmath=True)
def select_terms(fit: Fit, gram: Array, target: int, allowed: Array, bars: Array) -> bool:
    """Add and drop allowed terms until none crosses its bar, or the fit is full. Terms with no bar stay in.

    Returns whether any was dropped.
    """
    dropped = False
    for _ in range(4 * len(fit.active)):
        unexplained = max(fit.variance_left[target], COLLINEAR * gram[target, target])
        best, best_merit = -1, unexplained
        if fit.size[0] < len(fit.active):
            for term in allowed:
                variance = fit.variance_left[term]
                if variance > COLLINEAR * gram[term, term]:
                    gain = fit.covariance_left[term] ** 2
                    if gain > best_merit * variance * bars[term]:
                        best, best_merit = term, gain / (variance * max(bars[term], 1e-12))
        if best >= 0:
            add_term(fit, gram, target, best)
            continue
        worst, worst_merit = -1, 0.999
        for index in range(fit.size[0]):
            loss = fit.slopes[index, target] ** 2 / fit.inverse[index, index]
            bar = bars[fit.active[index]] * (unexplained + loss)
            if loss < worst_merit * bar:
                worst, worst_merit = index, loss / bar
        if worst < 0:
            break
        drop_term(fit, target, worst)
        dropped = True
    return dropped


def get_active_terms(fit: Fit, target: int) -> tuple[Array, Array]:
    """The active terms and their coefficients."""
    return fit.active[: fit.size[0]].copy(), fit.slopes[: fit.size[0], target].copy()
