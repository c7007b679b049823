"""The cross-validated loss of a linear T-learner on any columns, without another look at the rows.

Axes are fold (f), arm (a), subset (m), shared feature (s) and a subset's own features (k, l).
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from attrs import define, frozen

from htefs_core import Array, Problem, WeightedTarget
from htefs_plugins.shared.linear_arms import SIGNS
from htefs_plugins.shared.regression.moments import Design, NormalEquations, get_row_weights

Columns = frozenset[int]

# Makes collinear features share their slope, as a pseudo-inverse would.
RIDGE = 1e-12
# A search may stray this many features from a sweep before it is cheaper to make another.
MAX_STRAY = 64
# A score is computed again if its terms, before they cancel, are this many times as large as it is.
MAX_CANCELLATION = 1e6


@define(eq=False)
class SubsetGrams:
    """A fold's effect is linear in the terms, so its loss is a quadratic form in `held_out`.

    That is the Gram matrix of the terms and the target on the fold's own rows.
    """

    places: Mapping[int, range]
    training: NormalEquations
    held_out: Array
    _sweep: Sweep | None = None

    @classmethod
    def from_problem(cls, problem: Problem, columns: Sequence[int], folds: Array, loss: WeightedTarget) -> SubsetGrams:
        design, count = Design.from_problem(problem, columns), folds.max() + 1
        outcome = problem.outcome - problem.outcome.mean()
        cells = design.compute_grams(
            outcome, get_row_weights(problem), 2 * folds + problem.treatment.astype(int), 2 * count
        )
        cells = cells.reshape(count, 2, *cells.shape[1:])
        # Summed, not subtracted from the total, so that a feature that is constant outside a fold stays exactly so.
        training = NormalEquations.from_grams(np.tensordot(1 - np.eye(count), cells, axes=1))
        held_out = design.compute_grams(loss.target, loss.weights, folds, count) / problem.n_rows
        return cls(
            _assign_feature_indices({node: len(problem.columns[node].positions) for node in columns}),
            training,
            held_out,
        )

    def score_subsets(self, subsets: Sequence[Sequence[int]]) -> Array:
        """A step of a stepwise search costs one block update. Any other list costs a factorisation for each subset."""
        first = frozenset(subsets[0])
        differences = [first.symmetric_difference(subset) for subset in subsets]
        varying = frozenset().union(*differences)
        scores = np.full(len(subsets), np.nan)
        # A step adds one column each to what all subsets share, or drops one each from their union.
        for offset in (first & varying, varying - first):
            if varying and len(offset) <= 1 and all(len(difference ^ offset) <= 1 for difference in differences):
                scores = self._score_step(first ^ offset, first | varying, [change ^ offset for change in differences])
                break
        for index in np.flatnonzero(np.isnan(scores)).tolist():
            scores[index] = Sweep.from_grams(self, frozenset(subsets[index]), frozenset()).loss
        return scores

    def _score_step(self, centre: Columns, union: Columns, changes: Sequence[Columns]) -> Array:
        sweep = self._sweep
        if (
            sweep
            and union <= sweep.places.keys()
            and len(_get_feature_indices(sweep.places, centre ^ sweep.base)) <= MAX_STRAY
        ):
            scores = sweep.compute_losses(centre ^ sweep.base, changes)
            if not np.isnan(scores).any():
                return scores
        self._sweep = Sweep.from_grams(self, centre, union - centre)
        return self._sweep.compute_losses(frozenset(), changes)


@frozen(eq=False)
class Sweep:
    """The normal equations swept on the `base` columns, after which adding and dropping are the same operation.

    To toggle the features J, solve `matrix[J, J] @ pull = vector[J]` in each arm. The loss is then the quadratic form
    of `gram` in the controls' pulls, the treated's pulls and a final 1.
    """

    base: Columns
    places: Mapping[int, range]
    matrix: Array
    vector: Array
    gram: Array
    magnitudes: Array
    """For each row of `gram`, the size of what was summed to make it."""

    @classmethod
    def from_grams(cls, grams: SubsetGrams, base: Columns, others: Columns) -> Sweep:
        columns, training = sorted(base) + sorted(others), grams.training
        features, size = _get_feature_indices(grams.places, columns), len(_get_feature_indices(grams.places, base))
        inside, outside = slice(size), slice(size, None)
        matrix = training.correlation[..., features[:, None], features] + RIDGE * np.eye(len(features))
        swept = np.concatenate([matrix, training.association[..., features, None]], axis=-1)
        inverse = np.linalg.inv(swept[..., inside, inside])
        solved = inverse @ swept[..., inside, outside]
        swept[..., outside, outside] -= swept[..., outside, inside] @ solved
        swept[..., inside, inside], swept[..., inside, outside] = -inverse, solved
        swept[..., outside, inside] = solved[..., :-1].mT

        # Each column: how the slopes move for a unit pull on one feature. The last: the base's own slopes.
        slopes = np.broadcast_to(np.eye(*swept.shape[-2:]), swept.shape).copy()
        slopes[..., inside, :] = -swept[..., inside, :]
        slopes[..., -1] *= -1
        slopes *= training.scale[..., features, None]
        intercepts = -training.means[..., None, features] @ slopes
        intercepts[..., 0, -1] += training.response_mean
        # The error is the effect less the target, so the target is one more term, whose coefficient is -1.
        moves = SIGNS[:, None, None] * np.concatenate([intercepts, slopes, np.zeros_like(intercepts)], axis=-2)
        errors = np.concatenate([moves[:, 0, :, :-1], moves[:, 1, :, :-1], moves[..., -1:].sum(axis=1)], axis=-1)
        errors[:, -1, -1] = -1
        terms = np.r_[0, features + 1, -1]
        held_out = grams.held_out[:, terms[:, None], terms]
        magnitudes = np.einsum("ft,fti->fi", np.sqrt(np.einsum("ftt->ft", held_out)), np.abs(errors))
        indices = _assign_feature_indices({node: len(grams.places[node]) for node in columns})
        return cls(base, indices, swept[..., :-1], swept[..., -1], errors.mT @ (held_out @ errors), magnitudes)

    @property
    def loss(self) -> float:
        return float(self.gram[:, -1, -1].sum())

    def compute_losses(self, toggled: Columns, changes: Sequence[Columns]) -> Array:
        """The loss after toggling `toggled` and then each of `changes`; NaN where rounding would spoil it."""
        losses = np.full(len(changes), np.nan)
        own = [[position for node in change for position in self.places[node]] for change in changes]
        same_width = defaultdict(list)
        for index, change in enumerate(changes):
            if change.isdisjoint(toggled):
                same_width[len(own[index])].append(index)
        shared = _get_feature_indices(self.places, toggled)
        for indexes in same_width.values():
            blocks = np.array([own[index] for index in indexes], dtype=np.intp)
            losses[indexes] = self._evaluate_quadratic_form(
                shared, blocks, *self._solve_coefficient_changes(shared, blocks)
            )
        return losses

    def _solve_coefficient_changes(self, shared: Array, own: Array) -> tuple[Array, Array]:
        """Block elimination: the shared features are solved once, and each subset's own on what they leave."""
        rows = self.matrix.take(shared, axis=-2)
        inverse = np.linalg.inv(rows[..., shared])
        first = (inverse @ self.vector[..., shared, None])[..., 0]
        cross, through = rows.take(own, axis=-1), (inverse @ rows).take(own, axis=-1)
        left = self.matrix[..., own[:, :, None], own[:, None]] - np.einsum("fasmk,fasml->famkl", through, cross)
        own_pulls = _solve_stacked(left, self.vector[..., own] - np.einsum("fasmk,fas->famk", cross, first))
        return first[..., None] - np.einsum("fasmk,famk->fasm", through, own_pulls), own_pulls

    def _evaluate_quadratic_form(self, shared: Array, own: Array, shared_pulls: Array, own_pulls: Array) -> Array:
        size, gram = self.vector.shape[-1], self.gram
        shared, own = np.r_[shared, shared + size, -1], np.hstack([own, own + size])
        wide = np.concatenate([shared_pulls[:, 0], shared_pulls[:, 1], np.ones((len(gram), 1, len(own)))], axis=1)
        narrow = np.concatenate([own_pulls[:, 0], own_pulls[:, 1]], axis=-1)
        rows = gram.take(shared, axis=1)
        losses = (
            np.einsum("fsm,fsm->m", rows[..., shared] @ wide, wide)
            + 2 * np.einsum("fmk,fkm->m", narrow, np.einsum("fskm,fsm->fkm", rows.take(own.T, axis=-1), wide))
            + np.einsum("fmk,fmkl,fml->m", narrow, gram[:, own[:, :, None], own[:, None]], narrow)
        )
        magnitude = np.einsum("fsm,fs->fm", np.abs(wide), self.magnitudes[:, shared])
        magnitude += np.einsum("fmk,fmk->fm", np.abs(narrow), self.magnitudes[:, own])
        return np.where((magnitude**2).sum(axis=0) <= MAX_CANCELLATION * losses, losses, np.nan)


def _assign_feature_indices(widths: Mapping[int, int]) -> dict[int, range]:
    """The places of each column's features when the columns stand side by side."""
    ends = np.cumsum(list(widths.values()), dtype=int)
    return {node: range(end - width, end) for (node, width), end in zip(widths.items(), ends, strict=True)}


def _get_feature_indices(places: Mapping[int, range], columns: Iterable[int]) -> Array:
    return np.array([index for node in columns for index in places[node]], dtype=np.intp)


def _solve_stacked(matrices: Array, vectors: Array) -> Array:
    if vectors.shape[-1] == 1:
        return vectors / matrices[..., 0]
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
