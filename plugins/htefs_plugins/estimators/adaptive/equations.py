"""A mediator or the outcome as a function of its parents in the graph."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen
from scipy.special import expit

from htefs_core import TREATMENT, Array
from htefs_plugins.shared.basis_regression.averaging import Sparsity, average_models
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.logistic import fit_logistic
from htefs_plugins.shared.basis_regression.model import (
    BasisRegression,
    Kind,
    Sample,
    add_selected_terms,
    fit_ridge,
    list_smooth_terms,
)
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.basis_regression.shrinkage import invert_positive_definite
from htefs_plugins.shared.basis_regression.terms import get_term_inputs, multiply_factors
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix
from htefs_plugins.shared.regression.balance import is_heteroscedastic
from htefs_plugins.shared.regression.logistic import compute_working_response
from htefs_plugins.shared.regression.moments import standardize_values

# The prior weights of the standing curves and products, and the odds of each further term.
STANDING, FURTHER = {Kind.CURVE: 1.0, Kind.CARRIED: 2.0}, 0.7
MIN_INCLUSION_PROBABILITY = 0.1
BEAM = 4


@frozen(eq=False)
class Equation:
    """The inputs are the `carriers`, which are the parents on the paths, and then the features at `positions`."""

    node: int
    carriers: Sequence[int]
    positions: Sequence[int]
    regression: BasisRegression
    logistic: bool
    modifying: float
    """The probability that the regression bends or modifies what a carrier passes on."""
    residuals: Array
    heteroscedastic: bool

    @classmethod
    def fit(cls, table: NuisanceDesignMatrix, node: int, carriers: Sequence[int], others: Sequence[int]) -> Equation:
        """`others` are its parents among the table's columns."""
        problem = table.problem
        inputs = np.vstack([*map(problem.values, carriers), problem.matrix(others).T, np.zeros(problem.n_rows)])
        dictionary, weights = BasisDictionary.fit(inputs, range(len(inputs))), table.weights
        sample, target, logistic = Sample(inputs, dictionary), problem.values(node), problem.kind(node) == "binary"
        carried = [(dictionary.get_line(j),) for j in dictionary.indices if j < len(carriers)]
        baseline = [dictionary.get_line(j) for j in dictionary.indices if j >= len(carriers)]
        terms = list_smooth_terms(dictionary) | {
            multiply_factors(*line, other): Kind.CARRIED for line in carried for other in baseline
        }
        proposer = Proposer(dictionary, dict.fromkeys(dictionary.indices, 1.0))
        regression = fit_ridge(sample, terms, target, weights)
        dispersion = table.compute_design_effect(target - regression(inputs))
        if logistic:
            regression = fit_logistic(sample, terms, target, weights, proposer, dispersion)
            working = compute_working_response(regression(inputs), target, weights)
        else:
            noise = None if dispersion < 1.01 else dispersion * regression.ridge.noise
            regression = regression if noise is None else fit_ridge(sample, terms, target, weights, noise)
            regression, working = (
                add_selected_terms(sample, regression, target, weights, proposer, carried, noise),
                (target, weights),
            )
        regression, modifying = _average_sparse_terms(sample, regression, *working, len(carriers), proposer)
        means = regression.ridge.coefficients @ (values := regression.basis(inputs))
        residuals = target - (expit(means) if logistic else means)
        heteroscedastic = not logistic and is_heteroscedastic(standardize_values(residuals), standardize_values(values))
        positions = problem.positions_within(others, table.columns)
        return cls(node, carriers, positions, regression, logistic, modifying, residuals, heteroscedastic)

    def simulate(self, values: dict[int, Array], features: Array, ranks: Array | None) -> Array:
        """An array of arms by rows by draws, as `values` are. Without `ranks` for its noise, it gives its mean."""
        shape = np.broadcast_shapes(values[TREATMENT].shape, *(values[node].shape for node in self.carriers))
        inputs = [*(values[node] for node in self.carriers), *(features[j][:, None] for j in self.positions)]
        means = self.regression(
            np.array([np.broadcast_to(parent_values, shape).ravel() for parent_values in inputs])
        ).reshape(shape)
        if ranks is None:
            return expit(means) if self.logistic else means
        if self.logistic:
            # Coin flips at evenly spaced thresholds, of which one is split so that their mean is exact.
            return (expit(means) * len(ranks) - ranks).clip(0, 1)
        draws = np.quantile(self.residuals, (ranks + 0.5) / len(ranks))
        return means + (draws - draws.mean()) * self.residuals.std() / (draws.std() or 1.0)

    def find_nonlinear_mediators(self) -> set[int]:
        """The mediators among its parents of which its mean depends on more than their means."""
        terms = zip(self.regression.terms, self.regression.kinds, strict=True)
        bent = {
            j
            for term, kind in terms
            if self.logistic or kind in (Kind.CURVE, Kind.FOUND)
            for j in get_term_inputs(term)
        }
        return {node for j, node in enumerate(self.carriers) if j in bent} - {TREATMENT}


def _average_sparse_terms(
    sample: Sample, regression: BasisRegression, target: Array, weights: Array, n_carriers: int, proposer: Proposer
) -> tuple[BasisRegression, float]:
    """The regression with its lines kept and its other terms under a spike-and-slab prior, since each adds noise.

    Also the probability that any of those holds a carrier.
    """
    terms, kinds = regression.terms, regression.kinds
    count = int(np.isin(kinds, (Kind.FREE, Kind.LINE)).sum())
    gram = sample.compute_gram(terms, target, weights) / regression.ridge.noise
    slopes = invert_positive_definite(gram[:count, :count] * (1 + 1e-9 * np.eye(count))) @ gram[:count, count:]
    partial_gram = gram[count:, count:] - gram[count:, :count] @ slopes
    priors = [
        proposer.compute_log_prior(term) if kind == Kind.FOUND else np.log(STANDING[kind] / len(kinds))
        for term, kind in zip(terms[count:], kinds[count:], strict=True)
    ]
    sparsity = Sparsity(np.array(priors), FURTHER, FURTHER)
    posterior = average_models(
        partial_gram[:-1, :-1], partial_gram[-1, :-1], np.ones(len(priors)), sparsity, width=BEAM
    )
    likely = posterior.probability * posterior.inclusion > MIN_INCLUSION_PROBABILITY
    further = posterior.probability * posterior.mean * likely
    ridge = evolve(regression.ridge, coefficients=np.append(slopes[:, -1] - slopes[:, :-1] @ further, further))
    carries = np.array([*(term[0].input < n_carriers for term in terms[count:]), False])
    modifying = posterior.probability * posterior.weights @ carries[posterior.members].any(axis=1)
    return evolve(regression, ridge=ridge).select_subset(np.append(np.ones(count, bool), likely)), float(modifying)
