"""The dense models of the effect: many small terms that are shrunk together."""

import itertools
from collections.abc import Mapping, Sequence
from functools import reduce
from math import factorial, prod

import numpy as np
from attrs import frozen
from scipy.linalg import block_diag

from htefs_core import Array
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.model import Sample
from htefs_plugins.shared.basis_regression.terms import Basis, Factor, Term, multiply_factors

# The prior odds of each kind of family against a constant effect.
LINEAR, FACTORS, ADDITIVE, CATEGORY, PROGNOSTIC, PROGNOSTIC_CURVE = 0.15, 0.05, 0.04, 0.08, 0.1, 0.04
LOCAL = (0.12, 0.1, 0.05)
MAX_LINES, MAX_ADDITIVE_LINES, MAX_CURVES = 400, 100, 20
MIN_DUMMIES, MIN_FACTORED, MIN_EIGENVALUE_RATIO = 3, 15, 2.5
# Where the effect may bend along the prognosis, in its standard deviations.
BENDS = (-1.0, -0.25, 0.5, 1.25, 2.0, 2.75)
# The number of knots along each input of a smooth function of one, two or three, and where the signal is strong.
KNOTS, FINE_KNOTS, ADDITIVE_KNOTS = (9, 4, 3), (16, 8, 4), 4
# The length scales of its kernel, in ranks.
LENGTH, SHORT_LENGTH, SHORT_SHARE = 0.4, 0.15, 0.25
# A smooth function's prior size beside a line of variance 1, and the jump at a flag beside a smooth function.
CURVE_SIZE, FLAG_SIZE = 1.6, 1.2


@frozen(eq=False)
class DenseFamily:
    """A family of terms. Their coefficients are `loadings` times independent normals."""

    terms: Sequence[Term]
    loadings: Array
    prior: float


def build_standing_families(sample: Sample, owners: Sequence[int], ranked: Sequence[int]) -> list[DenseFamily]:
    """The families that need no search. `ranked` has the inputs but the prognosis, by their prior weight."""
    families, dictionary, prognosis = [], sample.dictionary, len(owners)
    lines = {j: dictionary.get_line(j, trimmed=True) for j in sorted(ranked[:MAX_LINES])}
    sizes = {j: dictionary.compute_balance(j) / np.sqrt(dictionary.get_variance(line)) for j, line in lines.items()}
    if len(lines) > 1:
        families.append(DenseFamily([(line,) for line in lines.values()], np.diag([*sizes.values()]), LINEAR))
    if len(lines) >= MIN_FACTORED:
        families += _build_factor_families(sample, [(line,) for line in lines.values()])
    curved = [j for j in ranked if j in lines and dictionary.list_curves(j)][:MAX_CURVES]
    if 1 < len(lines) <= MAX_ADDITIVE_LINES and curved:
        families.append(_build_additive_family(dictionary, lines, sizes, curved))
    categories = {node: [j for j in lines if owners[j] == node] for node in dict.fromkeys(owners)}
    categories = {node: dummies for node, dummies in categories.items() if len(dummies) >= MIN_DUMMIES}
    for dummies in categories.values():
        # The commonest level has no dummy, so its own effect is taken from all the others.
        loadings = np.column_stack([np.eye(len(dummies)), -np.ones(len(dummies))])
        families.append(DenseFamily([(lines[j],) for j in dummies], loadings, CATEGORY / len(categories)))
    if prognosis in dictionary.indices:
        families.append(DenseFamily([(dictionary.get_line(prognosis),)], np.ones((1, 1)), PROGNOSTIC))
        families.append(_build_prognostic_family(dictionary, prognosis))
    return families


def _build_factor_families(sample: Sample, lines: Sequence[Term]) -> list[DenseFamily]:
    """The principal components that many lines share, as those of an embedding or a questionnaire do, if any."""
    values = Basis.from_terms(lines).evaluate_float32(sample.take_probe())
    scales = 1 / (values.std(axis=1) + 1e-9)
    values = (values - values.mean(axis=1, keepdims=True)) * scales[:, None]
    variances, vectors = np.linalg.eigh(values @ values.T / values.shape[1])
    # Independent columns give no eigenvalue above the Marchenko-Pastur edge.
    shared = variances > MIN_EIGENVALUE_RATIO * (1 + np.sqrt(len(values) / values.shape[1])) ** 2
    loadings = scales[:, None] * vectors[:, shared] / np.sqrt(variances[shared])
    return [DenseFamily(lines, loadings.astype(float), FACTORS)] if shared.any() else []


def _build_additive_family(
    dictionary: BasisDictionary, lines: Mapping[int, Factor], sizes: Mapping[int, float], curved: Sequence[int]
) -> DenseFamily:
    """A line of every input, and a smooth function of those that have many values."""
    straight = [j for j in lines if j not in curved]
    blocks = [_build_smooth_block(dictionary, j, ADDITIVE_KNOTS) for j in curved]
    terms = [*((lines[j],) for j in straight), *((ramp,) for ramps, _ in blocks for ramp in ramps)]
    loadings = [
        CURVE_SIZE * dictionary.compute_balance(j) * block_loadings[1:]
        for j, (_, block_loadings) in zip(curved, blocks, strict=True)
    ]
    return DenseFamily(terms, block_diag(np.diag([sizes[j] for j in straight]), *loadings), ADDITIVE)


def build_prognostic_ramps(dictionary: BasisDictionary, prognosis: int) -> list[Factor]:
    """A line with hinges, which can follow a risk that grows ever faster."""
    line = dictionary.get_line(prognosis)
    return [line, *(Factor(prognosis, knot, line.high) for knot in BENDS if line.low < knot < line.high)]


def _build_prognostic_family(dictionary: BasisDictionary, prognosis: int) -> DenseFamily:
    line, *hinges = build_prognostic_ramps(dictionary, prognosis)
    slopes = np.array([factor.high - factor.low for factor in (line, *hinges)])
    # Neighbouring hinges tend to bend the same way.
    indices = np.array([factor.low for factor in hinges])
    bending = np.linalg.cholesky(np.exp(-np.abs(indices[:, None] - indices) / 3) + 1e-9 * np.eye(len(indices)))
    loadings = slopes[:, None] / slopes[0] * block_diag(1.0, bending / 2)
    return DenseFamily([(factor,) for factor in (line, *hinges)], loadings, PROGNOSTIC_CURVE)


def build_local_families(
    dictionary: BasisDictionary, weights: Mapping[int, float], leading: Sequence[int], fine: bool
) -> list[DenseFamily]:
    """Gaussian processes on the one, two and three `leading` inputs. Each prior pays for the choice of its inputs."""
    families, total = [], sum(weights.values())
    for count in range(1, min(len(leading), len(LOCAL)) + 1):
        inputs = leading[:count]
        blocks = [_build_smooth_block(dictionary, j, (FINE_KNOTS if fine else KNOTS)[count - 1]) for j in inputs]
        choices = itertools.product(*([None, *ramps] for ramps, _ in blocks))
        terms = [multiply_factors(*filter(None, factors)) for factors in choices]
        prior = LOCAL[count - 1] * factorial(count) * prod(weights[j] / total for j in inputs)
        if len(terms) > 2:
            families.append(
                DenseFamily(terms[1:], reduce(np.kron, (block_loadings for _, block_loadings in blocks))[1:], prior)
            )
    return families


def _build_smooth_block(dictionary: BasisDictionary, j: int, count: int) -> tuple[list[Factor], Array]:
    """Ramps from knot to knot, and the loadings of a constant and of them under a Gaussian kernel on the ranks."""
    scale = dictionary.scales[j]
    if len(scale.cuts) < 2:
        return [Factor(j, *scale.ends)], np.array([[1.0, -FLAG_SIZE / 2], [0.0, FLAG_SIZE]])
    # The knots lie closer together in the tails, where equal shares of the rows span more.
    grid = 0.5 + (0.5 - 0.12 / count) * np.sin(np.linspace(-1, 1, count)) / np.sin(1)
    indices = np.unique(np.abs(scale.below - grid[:, None]).argmin(axis=1))
    if len(scale.cuts) < len(grid) + 2:
        # With few values, a step between each two does better than ramps from one cut to the next.
        indices = np.arange(len(scale.cuts))
        ramps = [Factor(j, cut, cut) for cut in scale.cuts[indices].tolist()]
        ranks = np.convolve([0, *scale.below[indices], 1], [0.5, 0.5], "valid")
    else:
        knots, ranks = scale.cuts[indices].tolist(), scale.below[indices]
        if ranks[0] > grid[0] + 0.05:  # the rows that pile up at the lowest value need a knot below the first cut
            knots[0] = min(knots[0], scale.knots[0])
        ramps = [*map(Factor, [j] * len(knots), knots, knots[1:], strict=False)]
    distances = (ranks[:, None] - ranks) ** 2 / 2
    # A share of the function is common to all knots, and a little is each one's own.
    kernel = np.exp(-distances / LENGTH**2) + SHORT_SHARE * np.exp(-distances / SHORT_LENGTH**2) + 0.3
    kernel += 0.003 * np.eye(len(ranks))
    root = np.linalg.cholesky(kernel)
    root[1:] -= root[:-1].copy()
    return ramps, root
