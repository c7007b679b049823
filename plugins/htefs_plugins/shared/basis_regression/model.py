"""A regression: lines and gentle curves of all inputs, shrunk together, and a few terms that a search finds."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import compress

import numpy as np
from attrs import field, frozen

from htefs_core import Array
from htefs_plugins.shared.chunking import compute_weighted_gram, join_chunks, sum_chunks

from .averaging import Sparsity, average_models
from .dictionary import BasisDictionary
from .proposals import Proposer, compute_scan_sums
from .shrinkage import Ridge, fit_adaptive_ridge, invert_positive_definite
from .terms import CONSTANT, Basis, Term

PROBE_ROWS = 1500
MAX_ROUNDS = 8
SINGLES, PRODUCTS, STEMS = 30, 100, 40
MAX_FOUND = 80
MAX_SCREENED_PAIRS = 4
# A proposal's log odds must reach this for another round of the search to run.
CONTINUE_THRESHOLD = 2.0


class Kind(IntEnum):
    """Terms of one kind share a prior. Those of a negative kind are not shrunk."""

    FOUND = -2
    FREE = -1
    LINE = 0
    CURVE = 1
    CARRIED = 2
    """A product with the treatment, or with a mediator."""
    DOUBTED = 3
    """Found under another model, or not tried yet."""


@frozen(eq=False, slots=False)
class Sample:
    """Rows that are few enough to be kept in memory with the values of their dictionary."""

    inputs: Array
    dictionary: BasisDictionary
    ramps: Array = field()

    @ramps.default
    def _evaluate_ramps(self) -> Array:
        return self.dictionary(self.inputs)

    def select_subset(self, inputs: Sequence[int]) -> Sample:
        """The same rows with the dictionary of `inputs` only."""
        kept = np.flatnonzero(np.isin(self.dictionary.inputs, inputs))
        first = len(kept) and kept[-1] == len(kept) - 1
        return Sample(
            self.inputs, self.dictionary.select_subset(inputs), self.ramps[slice(len(kept)) if first else kept]
        )

    @property
    def n_rows(self) -> int:
        return self.inputs.shape[1]

    def take_probe(self) -> Array:
        """The inputs of a few of the rows, which are enough for a mean or a spread."""
        return np.ascontiguousarray(self.inputs[:, :: 1 + self.n_rows // PROBE_ROWS])

    def compute_gram(self, terms: Sequence[Term], target: Array, weights: Array) -> Array:
        """The weighted sums of products of the terms and, last, the target."""
        basis = Basis.from_terms([*terms, CONSTANT])

        def sums(rows: slice) -> list[Array]:
            values = basis(self.inputs[:, rows])
            values[-1] = target[rows]
            return [compute_weighted_gram(values, weights[rows])]

        return sum_chunks(sums, self.n_rows, len(basis))[0]


@frozen(eq=False, slots=False)
class BasisRegression:
    """A weighted sum of terms, the first of which is the constant."""

    terms: Sequence[Term]
    kinds: Array
    ridge: Ridge

    @cached_property
    def basis(self) -> Basis:
        return Basis.from_terms(self.terms)

    def prune_terms(self, least: float = 0.03) -> BasisRegression:
        """Drop the terms with at most `least` effective degrees of freedom."""
        return self.select_subset((self.ridge.freedom > least) | (self.kinds == Kind.FREE))

    def append_terms(self, terms: Sequence[Term], kind: Kind) -> BasisRegression:
        """Append `terms`, which are not fitted yet."""
        ridge, more = self.ridge, (0, len(terms))
        ridge = Ridge(
            np.pad(ridge.coefficients, more), np.pad(ridge.penalties, more), np.pad(ridge.freedom, more), ridge.noise
        )
        return BasisRegression([*self.terms, *terms], np.pad(self.kinds, more, constant_values=kind), ridge)

    def select_subset(self, kept: Array) -> BasisRegression:
        ridge = self.ridge
        ridge = Ridge(ridge.coefficients[kept], ridge.penalties[kept], ridge.freedom[kept], ridge.noise)
        return BasisRegression(list(compress(self.terms, kept)), self.kinds[kept], ridge)

    def __call__(self, inputs: Array) -> Array:
        def values(rows: slice) -> Array:
            return self.basis.sum_weighted_terms(self.ridge.coefficients, inputs[:, rows])

        return join_chunks(values, inputs.shape[1], len(self.terms))


def list_smooth_terms(dictionary: BasisDictionary, curved: bool = True) -> dict[Term, int]:
    """The constant, each input's line and its curves, with their kinds."""
    curves = {term: Kind.CURVE for j in dictionary.indices for term in dictionary.list_curves(j)} if curved else {}
    return {CONSTANT: Kind.FREE, **{(dictionary.get_line(j),): Kind.LINE for j in dictionary.indices}, **curves}


def fit_ridge(
    sample: Sample, terms: Mapping[Term, int], target: Array, weights: Array, noise: float | None = None
) -> BasisRegression:
    kinds = np.array(list(terms.values()))
    ridge = fit_adaptive_ridge(
        sample.compute_gram(list(terms), target, weights), kinds, np.count_nonzero(weights), noise
    )
    return BasisRegression(list(terms), kinds, ridge)


def add_selected_terms(
    sample: Sample,
    start: BasisRegression,
    target: Array,
    weights: Array,
    proposer: Proposer,
    stems: Sequence[Term] = (),
    noise: float | None = None,
) -> BasisRegression:
    """Add the terms that the evidence calls for. Products with the `stems` are always tried."""
    regression, smooth, selected = start, len(start.terms), list[Term]()
    for round_index in range(MAX_ROUNDS if len(sample.dictionary.inputs) else 0):
        residuals = target - regression(sample.inputs)
        if round_index == 0:
            stems = [*stems, *proposer.list_stems(_screen_pairs(sample, weights * residuals))]
        proposed = _propose_terms(sample, regression, selected, residuals, weights, proposer, stems)
        if not proposed:
            break
        terms = list(dict.fromkeys([*start.terms, *selected, *proposed]))
        gram = sample.compute_gram(terms, target, weights)
        inflation = _compute_variance_inflation(sample, terms[smooth:], residuals, weights)
        chosen = _choose_terms(
            gram, regression.ridge, smooth, [*map(proposer.compute_log_prior, terms[smooth:])], inflation
        )
        if {terms[index] for index in chosen} <= {*selected}:
            break
        selected, indices = [terms[index] for index in chosen], [*range(smooth), *chosen, len(terms)]
        kinds = np.append(start.kinds, [Kind.FOUND] * len(selected))
        ridge = fit_adaptive_ridge(gram[np.ix_(indices, indices)], kinds, np.count_nonzero(weights), noise)
        gain = np.count_nonzero(weights) * np.log(regression.ridge.noise / ridge.noise)
        regression = BasisRegression([*start.terms, *selected], kinds, ridge)
        if noise is None and gain < 10:
            break
    return regression


def _screen_pairs(sample: Sample, scores: Array) -> list[Term]:
    """One line of each pair of inputs whose product clearly predicts `scores`.

    The greedy search extends only terms that matter alone, so it would miss a pure interaction, such as an XOR.
    """
    dictionary = sample.dictionary
    indices = [item_indices.start for item_indices in dictionary.indices.values()]
    if len(indices) < 2 or not scores.any():
        return []
    lines = sample.ramps[indices] - dictionary.means[indices, None].astype(np.float32)
    scaled = lines * (scores / np.abs(scores).max()).astype(np.float32)
    chi_squares = np.triu((scaled @ lines.T) ** 2 / (np.square(scaled) @ np.square(lines).T + 1e-20), 1).max(axis=1)
    # Bonferroni's bound at about 1% over all pairs.
    threshold = 2 * np.log(len(indices) ** 2 / 2) + 7
    strongest = np.argsort(-chi_squares, kind="stable")[:MAX_SCREENED_PAIRS]
    return [(dictionary.centred[indices[rank]],) for rank in strongest if chi_squares[rank] > threshold]


def _propose_terms(
    sample: Sample,
    regression: BasisRegression,
    selected: Sequence[Term],
    residuals: Array,
    weights: Array,
    proposer: Proposer,
    always: Sequence[Term],
) -> list[Term]:
    """The likeliest further terms; none if no term reaches `CONTINUE_THRESHOLD`."""
    ridge, precision = regression.ridge, weights / regression.ridge.noise
    strength = np.where(regression.kinds == Kind.FREE, 0, ridge.freedom)
    strongest = [
        regression.terms[index] for index in np.argsort(-strength, kind="stable")[:STEMS] if strength[index] > 0.7
    ]
    leading = proposer.list_stems([*selected, *strongest])[:STEMS]
    crossed = [tuple(sorted((*stem, *other))) for stem in always[:1] for other in leading[: STEMS // 2]]
    stems = list(dict.fromkeys([CONSTANT, *always, *leading, *(stem for stem in crossed if len(stem) < 4)]))
    scores = precision * residuals
    # Rows whose residuals are large make a score less sure than the usual noise would.
    # Everything is brought to unit scale, for single precision.
    unit, values = np.sqrt(ridge.noise), Basis.from_terms(stems).evaluate_float32(sample.inputs)
    contributions = compute_scan_sums(
        values, sample.ramps, scores * unit, np.maximum(scores**2, precision) * unit**2 / 1.5
    )
    sums = [total.astype(float) for total in contributions]
    singles, products = proposer.propose_singles(sums, SINGLES), proposer.propose_products(stems, sums, PRODUCTS)
    # The smooth terms take up most of a step, so its score against the residuals understates it.
    hidden = max(2 * log_odds - proposer.compute_log_prior(term) for term, log_odds in singles.items())
    if max([hidden, *products.values()]) < CONTINUE_THRESHOLD and not selected:
        return []
    return [*singles, *products, *(moved for term in selected[:4] for moved in proposer.list_neighbours(term))]


def _compute_variance_inflation(sample: Sample, terms: Sequence[Term], residuals: Array, weights: Array) -> Array:
    """Each term's sandwich variance over its plain one, and at least 1."""
    noise = weights @ residuals**2 / np.count_nonzero(weights) + 1e-300
    plain, sandwich = np.array([weights, (weights * residuals) ** 2 / noise], np.float32) / np.float32(weights.sum())
    squares = Basis.from_terms(terms).evaluate_float32(sample.inputs)
    squares -= (squares @ plain)[:, None]
    squares *= squares
    return np.maximum(squares @ sandwich / (squares @ plain + 1e-30), 1).astype(float)


def _choose_terms(gram: Array, ridge: Ridge, smooth: int, log_priors: Sequence[float], inflation: Array) -> list[int]:
    """The likeliest set of the terms after the smooth ones, given those."""
    edge = gram[:smooth, smooth:]
    partial_gram = (
        gram[smooth:, smooth:]
        - edge.T @ invert_positive_definite(gram[:smooth, :smooth] + np.diag(ridge.penalties[:smooth])) @ edge
    )
    partial_gram /= ridge.noise
    posterior = average_models(
        partial_gram[:-1, :-1], partial_gram[-1, :-1], inflation, Sparsity(np.array(log_priors), 1.0, 0.7, MAX_FOUND)
    )
    return [smooth + index for index in posterior.members[0].tolist() if index >= 0 and posterior.log_odds > 0]
