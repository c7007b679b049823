"""The adjusters as the inputs of a regression, with a sample to choose terms on and folds to cross-fit on."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.model import Sample
from htefs_plugins.shared.basis_regression.shrinkage import Ridge, fit_adaptive_ridge
from htefs_plugins.shared.basis_regression.terms import Basis
from htefs_plugins.shared.chunking import compute_weighted_gram, join_chunks, sum_chunks
from htefs_plugins.shared.regression.balance import compute_mean_design_effect
from htefs_plugins.shared.regression.moments import standardize_values
from htefs_plugins.shared.sampling import sample_rows_by_arm

from .folds import checked_folds

SAMPLE_ROWS = 20_000
FOLDS, FOLDS_OF_MANY_ROWS = 10, 3
# Beyond this many inputs, only those most associated with the treatment or the outcome get curves and steps.
MAX_CURVED = 40
MAX_FOLD_CELLS = 3_000_000


@frozen(eq=False, slots=False)
class NuisanceDesignMatrix:
    """Input j is feature j of `problem.matrix(columns)`, and the treatment comes last."""

    problem: Problem
    columns: Sequence[int]
    weights: Array

    @cached_property
    def owners(self) -> list[int]:
        """The node of each input but the treatment."""
        return [node for node in self.columns for _ in self.problem.columns[node].positions]

    @property
    def arm(self) -> int:
        """The treatment's number as an input."""
        return len(self.owners)

    @cached_property
    def _positions(self) -> list[int]:
        return self.problem.positions(self.columns)

    def get_inputs(self, rows: slice | Array, last: Array | None = None) -> Array:
        """A row of values for each input. `last` replaces the treatment."""
        final = (self.problem.treatment if last is None else last)[rows]
        values = np.empty((self.arm + 1, len(final)))
        for row, position in zip(values, self._positions, strict=False):
            row[:] = self.problem.features[rows, position]
        values[-1] = final
        return values

    @property
    def _sample_row_count(self) -> int:
        return self.problem.options.get("term_selection_rows", SAMPLE_ROWS)

    @property
    def is_sampled(self) -> bool:
        return self.problem.n_rows > self._sample_row_count

    @cached_property
    def sampled(self) -> slice | Array:
        if not self.is_sampled:
            return slice(None)
        rows, features = sample_rows_by_arm(self.problem, self._sample_row_count), self.problem.features
        # A flag that is too rare for the sample may still have rows enough for an effect of its own.
        unseen = (features[:, position] for position in self._positions if not np.ptp(features[rows, position]))
        return np.union1d(rows, np.array([[values.argmin(), values.argmax()] for values in unseen], np.intp))

    @cached_property
    def sample(self) -> Sample:
        """The rows for term selection. Pooled columns' features are target encodings, so they get no terms."""
        inputs = self.get_inputs(self.sampled)
        used = [j for j, node in enumerate(self.owners) if not self.problem.columns[node].pooled] + [self.arm]
        plain = [used[index] for index in self._find_linear_only_inputs(inputs[used[:-1]])]
        values = inputs[used].compress(self.weights[self.sampled] > 0, axis=1)
        return Sample(inputs, BasisDictionary.fit(values, used, frozenset(plain)))

    def _find_linear_only_inputs(self, values: Array) -> list[int]:
        """The rows of `values` that have too little to do with the study to be offered curves."""
        if len(values) <= MAX_CURVED:
            return []
        curved = np.flatnonzero(((values != 0) & (values != 1)).any(axis=1))
        arm, outcome = (
            standardize_values(target[self.sampled]) for target in (self.problem.treatment, self.problem.outcome)
        )
        lines, targets = (
            standardize_values(values[curved]),
            np.column_stack([arm, outcome, standardize_values(arm * outcome)]),
        )
        association = np.maximum(np.abs(lines @ targets), np.abs(standardize_values(np.abs(lines)) @ targets)).max(
            axis=1
        )
        return curved[np.argsort(-association)[MAX_CURVED:]].tolist()

    @cached_property
    def input_weights(self) -> dict[int, float]:
        """How likely each input is to be in a term, before the data are seen. A rare flag is less so."""
        dictionary, columns = self.sample.dictionary, self.problem.columns
        inputs = [j for j in dictionary.indices if j != self.arm]
        return {j: dictionary.compute_balance(j) / np.sqrt(len(columns[self.owners[j]].positions)) for j in inputs}

    def compute_design_effect(self, residuals: Array) -> float:
        """The design effect of the weights and groups on the mean of the sample's `residuals`."""
        groups = None if self.problem.groups is None else self.problem.groups[self.sampled]
        return compute_mean_design_effect(residuals, self.weights[self.sampled], groups)

    @cached_property
    def folds(self) -> Array:
        few = self.is_sampled or FOLDS * self.arm**2 > MAX_FOLD_CELLS
        return checked_folds(self.problem, FOLDS_OF_MANY_ROWS if few else FOLDS).astype(np.int8)

    def cross_fit(
        self, design: Callable[[Array], tuple[Array, Array]], kinds: Array, ridge: Ridge, noise: float | None = None
    ) -> tuple[Array, Array]:
        """The coefficients from all rows, and from the rows outside each fold.

        `design` takes row numbers. It returns a row for each term and one for the target, and the rows' weights.
        """
        count, size = int(self.folds.max()) + 1, len(kinds) + 1

        def sums(rows: slice) -> list[Array]:
            folds = self.folds[rows]
            values, weights = design(rows.start + np.argsort(folds, kind="stable"))
            ends = np.cumsum([0, *np.bincount(folds, minlength=count)])
            parts = map(slice, ends, ends[1:], strict=False)
            return [np.array([compute_weighted_gram(values[:, part], weights[part]) for part in parts])]

        grams = sum_chunks(sums, self.problem.n_rows, size)[0]
        total = grams.sum(axis=0)
        if self.is_sampled:
            ridge = fit_adaptive_ridge(total, kinds, np.count_nonzero(self.weights), noise)
        rests = np.concatenate([total[None], total - grams])
        solved = np.linalg.solve(rests[:, :-1, :-1] + np.diag(ridge.penalties), rests[:, :-1, -1:])[:, :, 0]
        return solved[0], solved[1:]

    def predict_out_of_fold(self, basis: Basis, coefficients: Array) -> Array:
        """Sums of the terms for every row, with its fold's `coefficients`, which are folds by sums by terms."""
        count, width, _ = coefficients.shape

        def sums(rows: slice) -> Array:
            every = (coefficients.reshape(count * width, -1) @ basis(self.get_inputs(rows))).reshape(count, width, -1)
            return np.take_along_axis(every, self.folds[None, None, rows], axis=0)[0]

        return join_chunks(sums, self.problem.n_rows, len(basis))

    def predict_rows(self, problem: Problem, basis: Basis, coefficients: Array) -> Array:
        """`coefficients` times the terms, for the rows of another `problem` with the same columns."""
        other = evolve(self, problem=problem)
        return join_chunks(lambda rows: coefficients @ basis(other.get_inputs(rows)), problem.n_rows, len(basis))
