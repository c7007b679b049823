"""The cross-fitted outcome under each arm: one regression over the adjusters and the treatment."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.basis_regression.model import (
    BasisRegression,
    Kind,
    add_selected_terms,
    fit_ridge,
    list_smooth_terms,
)
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.basis_regression.shrinkage import fit_adaptive_ridge
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, Term, get_term_inputs, multiply_factors
from htefs_plugins.shared.chunking import compute_weighted_gram, join_chunks

from .design_matrix import NuisanceDesignMatrix
from .link import Link, has_nonlinear_link

# The treatment's prior weight as a factor, against all the other inputs together.
ARM_WEIGHT = 0.4
MAX_CARRIED = 60
LINK_STEPS = 4
# An input counts as curved from this sum of its curves' squared effective degrees of freedom.
CURVES, MAX_REFINED = 0.8, 4
# In standard deviations of the residuals.
OUTLIER_Z_THRESHOLD = 5.0


@frozen(eq=False, slots=False)
class OutcomeModel:
    """The terms without the treatment add up to an index, which goes through the link if there is one."""

    table: NuisanceDesignMatrix
    regression: BasisRegression
    link: Link | None
    coefficients: Array
    """A row from all the rows, and then one from those outside each fold."""
    level: float

    @classmethod
    def fit(cls, table: NuisanceDesignMatrix, outcome: Array, confounded: bool) -> OutcomeModel:
        """Only where the arms are `confounded` does the model's error bias the effect."""
        level = float(np.average(outcome, weights=table.weights))
        target = outcome[table.sampled] - level
        regression = _fit_identity_link(table, target)
        regression, link = _select_link(table, regression, target)
        if not table.is_sampled:
            regression = regression.prune_terms()
        elif confounded:
            regression = _add_piecewise_terms(table, regression)
        basis, in_index = Basis.from_terms([*regression.terms, CONSTANT]), _find_index_terms(table, regression.terms)

        def design(rows: Array) -> tuple[Array, Array]:
            inputs = table.get_inputs(rows)
            values = basis(inputs)
            values[-1] = outcome[rows] - level
            if link:
                index = (regression.ridge.coefficients * in_index) @ values[:-1]
                _linearize_design(values, link, index, in_index, inputs[table.arm])
            return values, table.weights[rows]

        return cls(
            table, regression, link, np.vstack(table.cross_fit(design, regression.kinds, regression.ridge)), level
        )

    @cached_property
    def _split(self) -> tuple[list[Term], Array]:
        """The terms less their treatment factors, and what each is multiplied by in the index and under each arm."""
        arm, terms = self.table.arm, self.regression.terms
        stripped = [tuple(factor for factor in term if factor.input != arm) for term in terms]
        stems = {stem: index for index, stem in enumerate(dict.fromkeys(stripped))}
        multipliers = np.zeros((3, len(terms), len(stems)))
        for index, (term, stem, indexed) in enumerate(
            zip(terms, stripped, _find_index_terms(self.table, terms), strict=True)
        ):
            control = treated = float(not indexed)
            for factor in term:
                if factor.input == arm:
                    control, treated = control * -factor.offset, treated * (1 - factor.offset)
            multipliers[:, index, stems[stem]] = indexed, control, treated
        return list(stems), (self.coefficients @ multipliers).transpose(1, 0, 2)

    def predict_out_of_fold(self) -> Array:
        """A row of out-of-fold predictions for each arm."""
        stems, coefficients = self._split
        if self.link is None:
            by_arm = coefficients[1:, 1:] + coefficients[1:, :1]
            by_arm[:, :, 0] += self.level
            return self.table.predict_out_of_fold(Basis.from_terms(stems), by_arm)
        sums, link = self.table.predict_out_of_fold(Basis.from_terms(stems), coefficients[1:]), self.link
        return join_chunks(lambda rows: self.level + sums[1:, rows] + link(sums[0, rows]), sums.shape[1], 30)

    def predict_outcomes(self, problem: Problem) -> Array:
        """A row of predictions for each arm, for the rows of another `problem` with the same columns."""
        stems, coefficients = self._split
        sums = self.table.predict_rows(problem, Basis.from_terms(stems), coefficients[0])
        return self.level + sums[1:] + (sums[0] if self.link is None else self.link(sums[0]))

    def list_selected_terms(self) -> list[Term]:
        """The terms that the search found, less their treatment factors."""
        selected = (
            term for term, kind in zip(self.regression.terms, self.regression.kinds, strict=True) if kind == Kind.FOUND
        )
        return [tuple(factor for factor in term if factor.input != self.table.arm) for term in selected]

    def extract_prognosis(self) -> tuple[list[Term], Array]:
        """A score for a row's prospects, as terms and rows of `coefficients`.

        It is taken between the arms, where its error is uncorrelated with that of the effect.
        """
        stems, coefficients = self._split
        share = float(np.average(self.table.problem.treatment, weights=self.table.weights))
        mixture = np.array([1, 0, 0] if self.link else [1, 1 - share, share])
        return stems, mixture @ coefficients


def _fit_identity_link(table: NuisanceDesignMatrix, target: Array) -> BasisRegression:
    sample, weights, input_weights = table.sample, table.weights[table.sampled], table.input_weights
    dictionary, arm = sample.dictionary, sample.dictionary.get_line(table.arm)
    carried = sorted(input_weights, key=lambda j: (len(dictionary.indices[j]) == 1, -input_weights[j]))[:MAX_CARRIED]
    terms = (
        list_smooth_terms(dictionary)
        | {(arm,): Kind.FREE}
        | {multiply_factors(arm, dictionary.get_line(j)): Kind.CARRIED for j in carried}
    )
    noise = None
    if table.problem.groups is not None or table.problem.weights is not None:
        # Curves of a column that is constant within groups would take up the groups' own noise.
        lines = fit_ridge(sample, list_smooth_terms(dictionary, curved=False) | {(arm,): Kind.FREE}, target, weights)
        noise = table.compute_design_effect(target - lines(sample.inputs))
        noise *= fit_ridge(sample, terms, target, weights).ridge.noise
    regression = fit_ridge(sample, terms, target, weights, noise)
    if not input_weights:
        return regression
    proposer = Proposer(dictionary, {**input_weights, table.arm: ARM_WEIGHT * sum(input_weights.values())})
    # Terms are selected on winsorized residuals, so that outliers get none, and then refitted on the raw outcome.
    fitted = regression(sample.inputs)
    bound = OUTLIER_Z_THRESHOLD * np.sqrt(np.average((target - fitted) ** 2, weights=weights))
    winsorized = target.clip(fitted - bound, fitted + bound)
    grown = add_selected_terms(
        sample, regression, winsorized, weights, proposer, proposer.list_stems([(arm,)])[::-1], noise
    )
    if grown is regression or (winsorized == target).all():
        return grown
    return fit_ridge(sample, dict(zip(grown.terms, grown.kinds, strict=True)), target, weights, noise)


def _add_piecewise_terms(table: NuisanceDesignMatrix, regression: BasisRegression) -> BasisRegression:
    """Add piecewise linear terms for the most curved inputs: all rows resolve finer shapes than the sample."""
    bends, dictionary = Counter[int](), table.sample.dictionary
    for term, kind, degrees_of_freedom in zip(
        regression.terms, regression.kinds, regression.ridge.freedom, strict=True
    ):
        if kind in (Kind.CURVE, Kind.FOUND, Kind.DOUBTED) and len(inputs := get_term_inputs(term) - {table.arm}) == 1:
            bends.update(dict.fromkeys(inputs, degrees_of_freedom**2))
    pieces = [
        piece for j, bend in bends.most_common(MAX_REFINED) if bend > CURVES for piece in dictionary.list_pieces(j)
    ]
    return regression.append_terms([piece for piece in pieces if piece not in regression.terms], Kind.DOUBTED)


def _find_index_terms(table: NuisanceDesignMatrix, terms: Sequence[Term]) -> Array:
    return np.array([bool(term) and table.arm not in get_term_inputs(term) for term in terms])


def _select_link(
    table: NuisanceDesignMatrix, plain: BasisRegression, target: Array
) -> tuple[BasisRegression, Link | None]:
    """The regression fitted again under a link, if generalised cross-validation prefers that."""
    inputs, weights, in_index = table.sample.inputs, table.weights[table.sampled], _find_index_terms(table, plain.terms)
    # An index of one input is no more than a curve of it.
    if len(set().union(*map(get_term_inputs, compress(plain.terms, in_index & (plain.ridge.freedom > 0.5))))) < 2:
        return plain, None
    index, fitted = (plain.ridge.coefficients * [in_index, np.ones(len(in_index))]) @ plain.basis(inputs)
    if not has_nonlinear_link(index, target - fitted, inputs[table.arm], weights):
        return plain, None
    n_rows = np.count_nonzero(weights) / table.compute_design_effect(target - fitted)
    errors = ((target - fitted) / max(1 - plain.ridge.freedom.sum() / n_rows, 0.1)) ** 2
    best: tuple[float, BasisRegression, Link | None] = 0.0, plain, None
    # What the search found may only have stood in for the link.
    is_found = plain.kinds == Kind.FOUND
    shrunk_start = evolve(plain, kinds=np.where(is_found, Kind.DOUBTED, plain.kinds))
    for start in [shrunk_start, plain.select_subset(~is_found)][: 1 + int(is_found.any())]:
        regression, link, linked_errors = _run_gauss_newton(table, start, index, target, n_rows)
        # A gain that rests on a few rows is a curve bent to their noise, so no row's may count for much.
        gains = weights * (errors - linked_errors)
        if (gain := gains.clip(*np.quantile(gains, [0.01, 0.99])).sum()) > best[0]:
            best = gain, regression, link
    return best[1:]


def _run_gauss_newton(
    table: NuisanceDesignMatrix, start: BasisRegression, index: Array, target: Array, n_rows: float
) -> tuple[BasisRegression, Link, Array]:
    """Fit the link from an initial `index`. Also return each row's generalised cross-validation error."""
    inputs, weights, in_index = table.sample.inputs, table.weights[table.sampled], _find_index_terms(table, start.terms)
    values, treatment, rest = (
        Basis.from_terms([*start.terms, CONSTANT])(inputs),
        inputs[table.arm],
        np.zeros(len(target)),
    )
    values[-1], noise = target, np.inf
    for _ in range(LINK_STEPS):
        link, design = Link.fit(index, target - rest, treatment, weights, n_rows), values.copy()
        _linearize_design(design, link, index, in_index, treatment)
        ridge = fit_adaptive_ridge(compute_weighted_gram(design, weights), start.kinds, n_rows)
        index, rest = (ridge.coefficients * [in_index, ~in_index]) @ values[:-1]
        if n_rows * np.log(noise / ridge.noise) < 2:
            break
        noise = ridge.noise
    left = target - rest - link.compute_tangent(index, treatment)[0]
    return evolve(start, ridge=ridge), link, (left / max(1 - (ridge.freedom.sum() + link.freedom) / n_rows, 0.1)) ** 2


def _linearize_design(values: Array, link: Link, index: Array, in_index: Array, treatment: Array) -> None:
    """Turn the terms and the outcome in `values` into those of a Gauss-Newton step from `index`."""
    height, slope = link.compute_tangent(index, treatment)
    np.multiply(values[:-1], slope, out=values[:-1], where=in_index[:, None])
    values[-1] += slope * index - height
