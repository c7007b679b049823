"""The posterior in brief: the terms that matter, a factor of their covariance, and whether the effect varies."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from htefs_core import Array
from htefs_plugins.shared.basis_regression.model import BasisRegression
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, get_term_inputs

from .effects import RowEffects, Variation
from .expansion import Expansion
from .levels import LevelPosterior
from .posterior import EffectPosterior
from .prognosis import Prognosis

# The terms that are left out move the effect by about this share of its posterior variance.
TOLERANCE = 0.01
MAX_RANK = 48
# For shapes that no model holds, intervals take the posterior's variance this many times, and add this share of its
# mean over the rows to every row's.
VARIANCE_INFLATION, SHARED_VARIANCE_SHARE = 1.3, 0.9
# The jackknife misses the bias of the prognosis, which is about as large as its noise.
PROGNOSIS_ERROR = 2.0
# A column is named if its squared contribution exceeds this multiple of its posterior variance.
MIN_SIGNAL_RATIO = 6.0
# This many columns may be named for their size alone, if that is this share of the largest.
MAX_UNCLEAR, MIN_RELATIVE_SD = 3, 0.4
# The share of the variation from which the unnamed columns get a note.
SCATTERED = 0.25
# The share by which a standard deviation may be off because its shape is.
SHAPE_ERROR = 0.1
# In standard errors of the average. No search, here or in an earlier screen, can rule out a variation below this.
MIN_BOUND = 2.5


def compress_posterior(
    effect_fit: EffectPosterior, mediation_prior: BasisRegression | None, prognosis: Prognosis
) -> RowEffects:
    """The effects as a short expansion, with that of the paths if they were `followed`."""
    moments, slopes, covariance = effect_fit.moments, effect_fit.slopes, effect_fit.covariance
    spreads = moments.gram / moments.total
    uncertainty, sizes = (
        float((covariance * spreads).sum()),
        (slopes**2 + covariance.diagonal() / 4) * spreads.diagonal(),
    )
    kept = _select_needed_terms(sizes, TOLERANCE * (uncertainty + moments.level_variance))
    factor = _factor_covariance(covariance[np.ix_(kept, kept)], np.sqrt(spreads.diagonal()[kept]))
    held = float(((factor @ spreads[np.ix_(kept, kept)]) * factor).sum())
    factor *= np.sqrt(VARIANCE_INFLATION * min(1.0, uncertainty / (held + 1e-300)))
    variance = moments.level_variance + max(uncertainty - held, 0) + SHARED_VARIANCE_SHARE * uncertainty

    coefficients = Counter({CONSTANT: moments.level - slopes[kept] @ moments.centres[kept]})
    coefficients.update({effect_fit.terms[index]: slopes[index] for index in kept.tolist()})
    if mediation_prior:
        coefficients.update(dict(zip(mediation_prior.terms, mediation_prior.ridge.coefficients, strict=True)))
    # They are stored in single precision, and a saved model must give what the fitted one does.
    loadings = np.zeros((len(factor), len(coefficients)), np.float32)
    loadings[:, 0], loadings[:, 1 : 1 + len(kept)] = -factor @ moments.centres[kept], factor
    effect = Expansion.from_terms(list(coefficients), np.array([*coefficients.values()]), prognosis.sample.take_probe())
    if prognosis.input not in effect.basis.inputs:
        return RowEffects(effect, None, [], loadings.astype(float), variance)
    variance += PROGNOSIS_ERROR * prognosis.estimate_effect_variance(effect)
    return RowEffects(
        effect.zero_typical_input(prognosis.input), prognosis.expansion, [], loadings.astype(float), variance
    )


def _select_needed_terms(sizes: Array, tolerance: float) -> Array:
    order = np.argsort(sizes)
    return np.sort(order[np.cumsum(sizes[order]) > tolerance])


def _factor_covariance(covariance: Array, scales: Array) -> Array:
    """A few rows whose products come near the covariance, pivoting on the variance that each term gives the effect."""
    if not len(scales):
        return np.empty((0, 0))
    scaled = covariance * np.outer(scales, scales)
    upper, pivots, rank, _ = lapack.dpstrf(scaled, tol=1e-4 * scaled.diagonal().max())
    return np.triu(upper)[: min(rank, MAX_RANK), np.argsort(pivots)] / scales


def summarize_variation(
    effect_fit: EffectPosterior,
    probe: Array,
    error: float,
    levels: Sequence[LevelPosterior],
    mediation_prior: Variation | None,
) -> Variation:
    """Over the rows of `probe`. `error` is the standard error of their average effect."""
    posterior, used = (
        effect_fit.posterior,
        np.flatnonzero(effect_fit.posterior.means.any(axis=0) | (effect_fit.slopes != 0)),
    )
    values = Basis.from_terms([effect_fit.terms[index] for index in used.tolist()]).evaluate_float32(probe)
    values -= values.mean(axis=1, keepdims=True)
    means = posterior.means[:, used]
    fitted = ((means @ (values @ values.T)) * means).sum(axis=1) / probe.shape[1]
    # The probe may miss a small subgroup, which the Gram matrix has.
    weighted = ((posterior.means @ posterior.gram) * posterior.means).sum(axis=1) / effect_fit.moments.total
    spreads = np.sqrt(
        np.maximum(fitted, weighted).clip(0) + posterior.count_parameters() * effect_fit.moments.level_variance
    )
    # The bound takes it that the effect varies. Each model's standard deviation is about as sure as the average is.
    errors = np.hypot(max(error, np.sqrt(effect_fit.moments.level_variance)), SHAPE_ERROR * spreads)
    grid = np.linspace(0, (spreads + 3 * errors).max(), 200)
    high = grid[(ndtr((grid[:, None] - spreads) / errors) @ posterior.weights).searchsorted(0.95)]
    variances = [0, np.var(effect_fit.alternatives[1, used] @ values), posterior.weights @ spreads**2]
    if effect_fit.probabilities[1] > 0.05:
        high = max(high, np.sqrt(variances[1]) * (1 + 2 * SHAPE_ERROR))
    parts = [
        Variation(1 - effect_fit.probabilities[0], np.sqrt(effect_fit.probabilities @ variances), high),
        *(level.variation for level in levels),
        *([mediation_prior] if mediation_prior else []),
    ]
    odds = sum(part.probability / (1 - part.probability + 1e-16) for part in parts)
    spread, spread_high = np.linalg.norm([(part.sd, part.sd_high) for part in parts], axis=0).tolist()
    return Variation(float(odds / (1 + odds)), spread, max(spread_high, MIN_BOUND * error))


def select_named_modifiers(
    contributions: Mapping[int, Array], effect_fit: EffectPosterior, owners: Sequence[int]
) -> tuple[list[int], bool]:
    """The columns whose own part is clear and the few that move the effect most, strongest first.

    Also whether they leave much of the variation to other columns.
    """
    spreads = {node: values.std() for node, values in contributions.items()}
    nodes = sorted(spreads, key=lambda node: -spreads[node])
    indices: dict[int, list[int]] = {node: [] for node in owners}
    for index, term in enumerate(effect_fit.terms):
        for node in {owners[j] for j in get_term_inputs(term) if j < len(owners)}:
            indices[node].append(index)

    def is_clear(node: int) -> bool:
        gram, slopes = (effect_fit.moments.gram[np.ix_(indices[node], indices[node])], effect_fit.slopes[indices[node]])
        return (
            slopes @ gram @ slopes
            > MIN_SIGNAL_RATIO * (gram * effect_fit.covariance[np.ix_(indices[node], indices[node])]).sum()
        )

    whole = np.sqrt(max(effect_fit.slopes @ effect_fit.moments.gram @ effect_fit.slopes, 0) / effect_fit.moments.total)
    minimum = MIN_RELATIVE_SD * max(whole / 2, *spreads.values(), 1e-300)
    named = [
        node for rank, node in enumerate(nodes) if (rank < MAX_UNCLEAR and spreads[node] >= minimum) or is_clear(node)
    ]
    named = named or nodes[:1]
    rest = sum(spreads[node] ** 2 for node in nodes if node not in named)
    return named, bool(rest > SCATTERED * max(sum(spread**2 for spread in spreads.values()), whole**2 / 4))
