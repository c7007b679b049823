"""Bayesian model averaging from a Gram matrix.

A model is at most one dense family of terms, shrunk together, plus a sparse set of terms under a spike-and-slab prior.
Every model is conjugate, so its evidence is exact. A beam search finds the models that hold the posterior's mass.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import Array

# A family's signal, as the chi-square that it would add, is a multiple of this by a power of `SIGNAL_RATIO`.
MIN_SIGNAL, SIGNAL_RATIO, USUAL_SIGNALS = 8.0, 2.5, 4
# The slab's standard deviation in standard errors, unless the strongest term calls for more.
SLAB = 6.0
# A wider prior would trust the rounding errors of a Gram matrix that was summed in single precision.
MAX_CHI_SQUARE = 2e5
# The search ends when the models of a size hold this little of the mass, in logs.
NEGLIGIBLE = -6.0
KEPT_PER_SIZE = 600
MODELS = 200


@frozen(eq=False)
class Family:
    """Terms whose coefficients are `loadings` times independent normals of one unknown variance."""

    indices: Array
    loadings: Array
    prior: float


@frozen(eq=False)
class Sparsity:
    """The prior on the sparse set."""

    log_weights: Array
    """Each term's log probability of being drawn. A term that only serves a family has minus infinity."""
    first: float
    """The prior odds of one term against none."""
    further: float
    """The prior odds of each further term, and of the first beside a family."""
    most: int = 40
    widest: float = np.inf
    """No coefficient's prior standard deviation is larger, unless the data plainly show such a coefficient."""


@frozen(eq=False)
class Roots:
    """The dense part of each model: none, and then each family at each scale, in the families' eigenvectors."""

    loadings: Array
    """Directions by terms."""
    overlaps: Array
    """Each direction's sum of products with each term."""
    links: Array
    variances: Array
    """For each root, the posterior variance along each direction: 0 outside its family."""
    log_weights: Array
    family: Array

    @classmethod
    def from_families(
        cls, gram: Array, links: Array, inflation: Array, families: Sequence[Family], strongest: float
    ) -> Roots:
        count = max(USUAL_SIGNALS + 1, int(np.log(4 * strongest / MIN_SIGNAL + 1) / np.log(SIGNAL_RATIO)) + 2)
        signals = MIN_SIGNAL * SIGNAL_RATIO ** np.arange(count)[:, None]
        scale_prior = 1 / np.maximum(np.arange(count) + 2 - USUAL_SIGNALS, 1)
        ends = np.cumsum([0, *(family.loadings.shape[1] for family in families)])
        loadings, overlaps = np.zeros((2, ends[-1], len(links)))
        variances, log_weights = np.zeros((1 + count * len(families), ends[-1])), [np.zeros(1)]
        for number, family in enumerate(families):
            block, indices = slice(ends[number], ends[number + 1]), family.indices
            along = family.loadings.T @ gram[indices]
            values, vectors = np.linalg.eigh(along[:, indices] @ family.loadings)
            loadings[block, indices], overlaps[block] = (family.loadings @ vectors).T, vectors.T @ along
            # The family's evidence is about as noisy as that of its noisier terms.
            values, noise = np.maximum(values, 0), np.average(inflation[indices], weights=inflation[indices])
            prior = signals / (values.sum() + 1e-9 * gram.diagonal().max() + 1e-300)
            posterior = variances[1 + number * count : 1 + (number + 1) * count, block] = prior / (1 + prior * values)
            evidence = posterior @ (loadings[block] @ links) ** 2 / noise - np.log1p(prior * values).sum(axis=1)
            log_weights.append(evidence / 2 + np.log(family.prior * scale_prior / scale_prior.sum()))
        family_of = np.repeat(np.arange(-1, len(families)), [1] + [count] * len(families))
        return cls(loadings, overlaps, loadings @ links, variances, np.concatenate(log_weights), family_of)


@frozen(eq=False, slots=False)
class Posterior:
    """The likely models. The constant model, which has no term, is not among them."""

    gram: Array
    links: Array
    ridge: Array
    inflation: Array
    roots: Roots
    log_odds: float
    """The posterior log odds of these models together against the constant."""
    weights: Array
    root: Array
    members: Array
    """The sparse terms of each model, padded with -1."""

    @property
    def probability(self) -> float:
        return float(1 / (1 + np.exp(-np.clip(self.log_odds, -50, 50))))

    @cached_property
    def inclusion(self) -> Array:
        """Each term's probability of being in the sparse set, if there is any signal."""
        weights = np.repeat(self.weights, self.members.shape[1])
        return np.bincount(self.members.ravel() + 1, weights, len(self.links) + 1)[1:]

    @cached_property
    def _solutions(self) -> tuple[Array, Array, Array, Array]:
        """Per model: the sparse coefficients, their covariance, their effect on the dense ones, and the dense ones."""
        roots, members, present = self.roots, self.members, self.members >= 0
        overlaps = roots.overlaps.T[members] * present[:, :, None]
        contributions = overlaps * roots.variances[self.root][:, None]
        gram = self.gram[members[:, :, None], members[:, None]] * (present[:, :, None] & present[:, None])
        gram -= contributions @ overlaps.transpose(0, 2, 1)
        gram += np.eye(members.shape[1]) * np.where(present, self.ridge[members], 1)[:, None]
        covariance = np.linalg.inv(gram) * present[:, None]
        sparse = np.einsum("mab,mb->ma", covariance, self.links[members] * present - contributions @ roots.links)
        dense = roots.variances[self.root] * roots.links - np.einsum("ma,mad->md", sparse, contributions)
        return sparse, covariance, contributions, dense

    @cached_property
    def means(self) -> Array:
        """The coefficients under each model."""
        if not len(self.links):
            return np.empty((1, 0))
        sparse, _, _, dense = self._solutions
        means = np.zeros((len(sparse), len(self.links) + 1))
        np.put_along_axis(means, self.members, sparse, axis=1)
        return means[:, :-1] + dense @ self.roots.loadings

    @cached_property
    def mean(self) -> Array:
        """The coefficients, if there is any signal."""
        return self.weights @ self.means

    def compute_covariance(self) -> Array:
        """The coefficients' covariance within and between the models, given any signal."""
        if not len(self.links):
            return np.empty((0, 0))
        _, covariance, contributions, _ = self._solutions
        roots, (model, slot) = self.roots, np.nonzero(self.members >= 0)
        effects = np.zeros((*self.members.shape, len(self.links)))
        effects[model, slot] = -contributions[model, slot] @ roots.loadings
        effects[model, slot, self.members[model, slot]] += 1
        within = effects[model, slot].T @ ((covariance * self.weights[:, None, None]) @ effects)[model, slot]
        within += (roots.loadings.T * (self.weights @ roots.variances[self.root])) @ roots.loadings
        shares, spread = within.diagonal() * self.gram.diagonal() + 1e-300, self.means - self.mean
        return within * np.average(self.inflation, weights=shares) + (spread.T * self.weights) @ spread

    def count_parameters(self) -> Array:
        """About how many free coefficients each model has."""
        values = (self.roots.overlaps * self.roots.loadings).sum(axis=1)
        return (self.members >= 0).sum(axis=1) + (self.roots.variances @ values)[self.root]


def average_models(
    gram: Array, links: Array, inflation: Array, sparsity: Sparsity, families: Sequence[Family] = (), width: int = 1
) -> Posterior:
    """The posterior for a target with noise of variance 1, whose sums of products with the terms are `links`.

    `inflation` is each term's sampling variance over what independent rows would give. The beam holds `width` models.
    """
    information = np.maximum(gram.diagonal(), 1e-12 * gram.diagonal().max(initial=0) + 1e-300)
    chi_squares = links**2 / (information * inflation)
    strongest = min(float(chi_squares.max(initial=0)), MAX_CHI_SQUARE)
    # A slab in standard errors knows no bound for a term of which the data say next to nothing.
    shown = np.maximum(chi_squares - SLAB**2 / 2, 0) * inflation / information
    ridge = np.maximum(information / max(SLAB**2, strongest / 2), 1 / (sparsity.widest**2 + shown))
    roots = Roots.from_families(gram, links, inflation, families, strongest)
    models_by_size = _run_beam_search(gram, links, ridge, inflation, roots, sparsity, width)
    log_weights = np.concatenate([weights for weights, _, _ in models_by_size])
    if not len(log_weights):
        return Posterior(
            gram, links, ridge, inflation, roots, -np.inf, np.ones(1), np.zeros(1, int), np.full((1, 1), -1)
        )
    weights = np.exp(log_weights - log_weights.max())
    log_odds = float(log_weights.max() + np.log(weights.sum()))
    kept, weights = _resample_models(weights / weights.sum(), MODELS if width > 2 else 1)
    members = np.full((len(log_weights), len(models_by_size)), -1)
    for size, (end, (_, _, sets)) in enumerate(
        zip(np.cumsum([len(f[0]) for f in models_by_size]), models_by_size, strict=True)
    ):
        members[end - len(sets) : end, :size] = sets
    members = members[kept, : max((members[kept] >= 0).sum(axis=1).max(), 1)]
    root = np.concatenate([root for _, root, _ in models_by_size])[kept]
    return Posterior(gram, links, ridge, inflation, roots, log_odds, weights, root, members)


def _run_beam_search(
    gram: Array, links: Array, ridge: Array, inflation: Array, roots: Roots, sparsity: Sparsity, width: int
) -> list[tuple[Array, Array, Array]]:
    """For each size of the sparse set: the log posterior odds, the root and the members of the models found."""
    usable = np.flatnonzero(
        np.isfinite(sparsity.log_weights) & (gram.diagonal() > 1e-9 * gram.diagonal().max(initial=0))
    )
    gram, overlaps, count = gram[np.ix_(usable, usable)], roots.overlaps[:, usable], len(usable)
    ridge, half = ridge[usable], 0.5 / inflation[usable]
    entry = sparsity.log_weights[usable] + np.log(ridge) / 2
    root, log_weights = np.arange(len(roots.log_weights)), roots.log_weights
    members, slopes = np.empty((len(root), 0), np.intp), np.empty((len(root), 0, count))
    # What each model leaves of every term's variance, and of its link with the target.
    variances = gram.diagonal() + ridge - roots.variances @ overlaps**2
    contributions = links[usable] - (roots.variances * roots.links) @ overlaps
    codes = np.random.default_rng(0).integers(2**56, size=count)
    keys, models_by_size, best = root.copy(), [(log_weights[1:], root[1:], members[1:])], log_weights.max()
    for size in range(1, min(sparsity.most, count) + 1):
        odds = np.log(size * np.where((root == 0) & (size == 1), sparsity.first, sparsity.further))
        variances = np.maximum(variances, ridge)
        grown = contributions**2 / variances * half - np.log(variances) / 2 + entry + (log_weights + odds)[:, None]
        np.put_along_axis(grown, members, -np.inf, axis=1)
        flat = _find_top_indices(grown, root == 0, KEPT_PER_SIZE if width > 2 else width)
        parent, term = np.divmod(flat, count)
        # The same set is reached from several parents.
        distinct = np.sort(np.unique(keys[parent] + codes[term], return_index=True)[1])
        parent, term, log_weights = parent[distinct], term[distinct], grown.ravel()[flat[distinct]]
        sets = np.column_stack([members[parent], term])
        models_by_size.append((log_weights, root[parent], usable[sets]))
        mass = np.logaddexp.reduce(log_weights)
        if mass < best + NEGLIGIBLE or (size > 2 and mass < best + NEGLIGIBLE / 2):
            break
        best, plain = max(best, mass), root[parent] == 0
        # Sparse models start behind the families, so they get separate slots in the beam.
        beam = np.concatenate([np.flatnonzero(plain)[:width], np.flatnonzero(~plain)[:width]])
        parent, term, members, log_weights = parent[beam], term[beam], sets[beam], log_weights[beam]
        root, keys, slopes, at = root[parent], keys[parent] + codes[term], slopes[parent], np.arange(len(beam))
        row = gram[term] - (roots.variances[root] * overlaps.T[term]) @ overlaps
        row -= (slopes[at, :, term][:, None] @ slopes)[:, 0]
        pivot = np.sqrt(variances[parent, term])[:, None]
        # Rounding must not let a term explain more of another than there is.
        room = np.sqrt(variances[parent])
        row = (row / pivot).clip(-room, room)
        variances, contributions = (
            variances[parent] - row**2,
            contributions[parent] - row * contributions[parent, term][:, None] / pivot,
        )
        slopes = np.concatenate([slopes, row[:, None]], axis=1)
    return models_by_size


def _find_top_indices(log_weights: Array, plain: Array, count: int) -> Array:
    """The flat indices of the largest values, best first: `count` from the `plain` rows and `count` from the rest."""
    flat, split = log_weights.ravel(), int(plain.sum()) * log_weights.shape[1]
    indices = np.concatenate(
        [
            start + (np.argpartition(-part, count)[:count] if len(part) > count else np.arange(len(part)))
            for start, part in ((0, flat[:split]), (split, flat[split:]))
        ]
    )
    indices = indices[np.isfinite(flat[indices])]
    return indices[np.argsort(-flat[indices])]


def _resample_models(weights: Array, count: int) -> tuple[Array, Array]:
    """About `count` models that stand for all, best first. The light ones are resampled (Fearnhead and Clifford)."""
    order = np.argsort(-weights)
    if count == 1:
        return order[:1], np.ones(1)
    ordered = weights[order]
    light = ordered < 1 / count
    drawn = np.diff(np.floor(np.cumsum(ordered * light) * count + 0.5), prepend=0) / count
    thinned = np.where(light, drawn, ordered)
    return order[thinned > 0], thinned[thinned > 0] / thinned.sum()
