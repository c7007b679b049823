"""The sums over the rows that are all that the search needs of them."""

from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen
from scipy.sparse import csr_array

from htefs_core import Array
from htefs_plugins.shared.basis_regression.model import Sample
from htefs_plugins.shared.basis_regression.proposals import compute_scan_sums
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, Term
from htefs_plugins.shared.chunking import compute_weighted_gram, join_chunks, sum_chunks
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

from .residuals import Residuals

# The relative error of sums in single precision, generously.
ROUNDING = 2e-6
# Groups are merged into at most this many clusters for sandwich variances.
CLUSTERS = 512
# A variance from so few clusters is unsure enough to be doubled, since the test has the tails of Student's t.
FEW_CLUSTERS = 10


@frozen(eq=False)
class Moments:
    """The likelihood of the coefficients of some terms, centred at `centres`, and of the level beside them."""

    gram: Array
    links: Array
    inflation: Array
    """Each term's sandwich variance over its plain one."""
    centres: Array
    level: float
    """The precision-weighted mean effect."""
    level_variance: float
    total: float
    """The sum of the rows' precisions."""


@frozen(eq=False)
class Likelihood:
    """The inputs are the table's, with the prognosis replacing the treatment."""

    table: NuisanceDesignMatrix
    sample: Sample
    prognosis: Array
    residuals: Residuals
    groups: Array | None
    every: int = 1
    """The stride with which chunks of rows are read."""

    def evaluate(self, terms: Sequence[Term], coefficients: Array) -> Array:
        basis = Basis.from_terms(terms)
        return join_chunks(
            lambda rows: basis.sum_weighted_terms(coefficients, self._get_inputs(rows)), len(self.prognosis), len(basis)
        )

    def scan_proposals(
        self, stems: Sequence[Term], terms: Sequence[Term], slopes: Array, centres: Array
    ) -> list[Sequence[Array]]:
        """The sums for proposals, against what a constant and each row of `slopes` on the terms leave of the scores."""
        residuals, used = self.residuals, np.flatnonzero(slopes.any(axis=0)).tolist()
        basis, slopes = Basis.from_terms([*stems, CONSTANT, *(terms[index] for index in used)]), slopes / residuals.unit
        levels = residuals.scores.sum() / residuals.precision.sum() - slopes @ centres
        coefficients = np.column_stack([levels, slopes[:, used]]).astype(np.float32)

        def sums(rows: slice) -> Sequence[Array]:
            inputs, precision = self._get_inputs(rows), residuals.precision[rows]
            values = basis.evaluate_float32(inputs)
            ramps = self.sample.dictionary(inputs) if self.table.is_sampled else self.sample.ramps[:, rows]
            residual_scores = residuals.scores[rows] - precision * (coefficients @ values[len(stems) :])
            return [
                total
                for scores in residual_scores
                for total in compute_scan_sums(values[: len(stems)], ramps, scores, precision)
            ]

        totals = self._sum_chunks(sums, len(basis) + len(self.sample.ramps) // 2)
        return [totals[start : start + 2] for start in range(0, len(totals), 2)]

    def compute_moments(self, terms: Sequence[Term]) -> Moments:
        basis, residuals = Basis.from_terms([CONSTANT, *terms]), self.residuals

        def sums(rows: slice) -> Sequence[Array]:
            values = basis.evaluate_float32(self._get_inputs(rows))
            links, contributions = values @ residuals.scores[rows], self._sum_score_contributions(values, rows)
            return compute_weighted_gram(values, residuals.precision[rows]), links, contributions

        gram, links, contributions = self._sum_chunks(sums, len(basis))
        total, centres = gram[0, 0], np.append(0, gram[0, 1:] / gram[0, 0])
        # Rounding may leave the matrix a little short of positive definite.
        centred = gram - total * np.outer(centres, centres) + np.diag(ROUNDING * gram.diagonal() + 1e-30)
        inflation = np.maximum(self._compute_sandwich_variances(contributions, centres) / centred.diagonal(), 1)
        unit = residuals.unit
        return Moments(
            centred[1:, 1:] / unit**2,
            (links - links[0] * centres)[1:] / unit,
            inflation[1:],
            centres[1:],
            residuals.origin + unit * links[0] / total,
            inflation[0] * unit**2 / total,
            total / unit**2,
        )

    def _sum_score_contributions(self, values: Array, rows: slice) -> Array:
        """Each cluster's sum of the terms times the noise; without clusters, the sums of two kinds of square."""
        noise = self.residuals.noise[rows]
        if self.groups is None:
            return np.array([values @ noise**2, np.square(values) @ noise**2])
        indices = self.groups[rows] % CLUSTERS, np.arange(len(noise))
        return csr_array((noise, indices), (CLUSTERS, len(noise))) @ values.T

    def _compute_sandwich_variances(self, contributions: Array, centres: Array) -> Array:
        if self.groups is None:
            return contributions[1] - 2 * centres * contributions[0] + centres**2 * contributions[0, 0]
        variances = ((contributions - np.outer(contributions[:, 0], centres)) ** 2).sum(axis=0)
        variances[1:] *= 1 + FEW_CLUSTERS / (np.count_nonzero(contributions[:, 0]) or 1)
        return variances

    def _get_inputs(self, rows: slice) -> Array:
        return self.table.get_inputs(rows, self.prognosis)

    def _sum_chunks(self, work: Callable[[slice], Sequence[Array]], width: int) -> Sequence[Array]:
        return sum_chunks(work, len(self.prognosis), width, self.every)
