"""The terms and regressions that the order search scores, built from a problem's columns."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Problem
from htefs_plugins.shared.regression.balance import MAX_IGNORED_MISSING_COUNT, has_point_mass
from htefs_plugins.shared.regression.curves import Curves
from htefs_plugins.shared.regression.moments import standardize_values
from htefs_plugins.shared.regression.screening import compute_entry_threshold
from htefs_plugins.timing.evidence.winsorized import compute_clipping_bounds

from .imputation import impute_values
from .moves import BINARY, COARSE, FORBIDDEN, GAUSSIAN, SMOOTH, Equations
from .ordinal import bin_levels, compute_normal_scores

LINEAR_COST = 1.3
CURVED_COST = 2.0
# An arrow out of the treatment or the outcome costs more, so that a column is called their effect on evidence only.
CHILD_PENALTY = 3.0
MAX_LEVEL_COUNT = 12
# In spans of the middle 98% of a column's values.
OUTLIER_DISTANCE = 4.0
# Past the first, a logarithm is tried. Past the second, which skewed noise alone seldom gives, so is a shifted one.
SKEWED, VERY_SKEWED = 1.0, 1.6


@frozen(eq=False)
class Feature:
    """One target of a node. `counted` marks the rows in which the node's earlier features leave it open."""

    values: Array
    counted: Array
    kind: int
    raw: Array | None = None
    """The values before their logarithm or their normal scores were taken, for its children to follow."""
    levels: Array | None = None


def iterate_features(problem: Problem, node: int, values: Array | None) -> Iterator[Feature]:
    """A node's targets. `values` are those of a numeric node, with none missing."""
    every_row = open_rows = np.ones(problem.n_rows, bool)
    if values is not None:
        missing_mask = problem.gaps(node)
        if missing_mask.sum() > MAX_IGNORED_MISSING_COUNT:
            yield Feature(missing_mask.astype(float), every_row, BINARY)
        if problem.kind(node) == "binary":
            yield Feature(values, every_row, BINARY)
        else:
            bounds = _compute_inlier_range(observed := problem.values(node)[~missing_mask])
            yield _build_numeric_feature(np.clip(values, *bounds), np.clip(observed, *bounds), every_row)
    elif problem.columns[node].pooled:
        yield from (Feature(average, every_row, GAUSSIAN) for average in problem.matrix([node]).T)
    else:
        levels = problem.matrix([node]).T
        for level in levels[np.argsort(-levels.sum(axis=1), kind="stable")[:MAX_LEVEL_COUNT]]:
            yield Feature(level, open_rows, BINARY)
            open_rows = open_rows & (level == 0)


def _compute_inlier_range(observed: Array) -> tuple[float, float]:
    """A cell far beyond all but a few of the others is clipped, or it would be the column's whole variance."""
    if not len(observed):
        return -np.inf, np.inf
    low, _, high = (float(bound[0, 0]) for bound in compute_clipping_bounds(observed[None]))
    low, high = max(low, observed.min()), min(high, observed.max())
    reach = OUTLIER_DISTANCE * (high - low)
    inliers = observed[(low - reach <= observed) & (observed <= high + reach)]
    return inliers.min(), inliers.max()


def _build_numeric_feature(values: Array, observed: Array, counted: Array) -> Feature:
    """A number on the scale on which its causes are likeliest to add up."""
    if has_point_mass(observed):
        levels = bin_levels(values)
        return Feature(compute_normal_scores(levels), counted, COARSE, values, levels)
    # An amount that is made symmetric by its logarithm has causes that multiply.
    if len(observed) and (skew := _compute_skewness(observed)) > SKEWED:
        for origin in (0.0, _estimate_lognormal_origin(observed)) if skew > VERY_SKEWED else (0.0,):
            if origin < observed.min() and abs(_compute_skewness(np.log(observed - origin))) < skew / 3:
                return Feature(np.log(np.maximum(values, observed.min()) - origin), counted, SMOOTH, raw=values)
    return Feature(values, counted, SMOOTH)


def _estimate_lognormal_origin(values: Array) -> float:
    """The point from which the median is as many times a low quantile as a high one is of the median."""
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    return float((low * high - middle**2) / (low + high - 2 * middle)) if low + high > 2 * middle else np.inf


def _compute_skewness(values: Array) -> float:
    scaled = standardize_values(values)
    return float(np.mean(scaled * scaled * scaled))


def build_equations(problem: Problem, nodes: Sequence[int], cost_unit: float) -> Equations:
    """The equations of `nodes`, which begin with the treatment and the outcome.

    Each may use the others' curves, and their products with the treatment.
    """
    arm, completed = standardize_values(problem.treatment), impute_values(problem, list(nodes))
    terms: list[tuple[Array, int, float]] = []
    first, targets, features = [0], [], []
    for position, node in enumerate(nodes):
        for feature in iterate_features(problem, node, completed.get(node)):
            if np.ptp(feature.values):
                targets.append(len(terms))
                features.append(feature)
                terms += _iterate_terms(feature, 1 << position, arm)
        first.append(len(targets))
    values, node_masks, costs = zip(*terms, strict=True)
    matrix, scaled_costs = np.array(values, np.float32), np.array(costs) * cost_unit
    scaled_costs[np.isin(node_masks, [1 << TREATMENT, 1 << OUTCOME]) & (np.array(costs) == LINEAR_COST)] += (
        CHILD_PENALTY
    )
    return Equations(
        terms=matrix,
        gram=_compute_gram(matrix, matrix),
        node_masks=np.array(node_masks, np.int64),
        costs=scaled_costs,
        thresholds=compute_entry_threshold(scaled_costs, problem.n_rows),
        keys=_draw_keys(len(terms)),
        first=np.array(first),
        targets=np.array(targets),
        kinds=np.array([feature.kind for feature in features]),
        counted=np.array([feature.counted for feature in features], np.float32),
        levels=np.array([f.counted & (f.values == 1) if f.levels is None else f.levels for f in features], np.float32),
        curved_cost=CURVED_COST * cost_unit,
        roots=problem.randomized << TREATMENT,
    )


def _iterate_terms(feature: Feature, node_mask: int, arm: Array) -> Iterator[tuple[Array, int, float]]:
    """Each term's values, the nodes that it is made from, and its cost. The feature itself comes first."""
    basis = feature.values
    if feature.kind == COARSE and feature.raw is not None:
        # Least squares would pick normal scores for a 0/1 child, whose log odds more often follow the values.
        yield standardize_values(feature.values), node_mask, FORBIDDEN
        basis = feature.raw
    linear, *curved = Curves.fit(basis)(basis)
    yield linear, node_mask, LINEAR_COST
    yield from ((curve, node_mask, CURVED_COST) for curve in curved)
    if feature.raw is not None and basis is not feature.raw:
        yield standardize_values(feature.raw), node_mask, LINEAR_COST
    if node_mask != 1 << TREATMENT:
        yield standardize_values(arm * linear), node_mask | 1 << TREATMENT, CURVED_COST


def append_terms(data: Equations, result: Mapping[tuple[int, int], Array], cost: float) -> Equations:
    """The same equations, which may also use new terms, each made from a pair of the old ones."""
    new = np.array([standardize_values(values) for values in result.values()], np.float32)
    terms = np.concatenate([data.terms, new])
    edge = _compute_gram(new, terms)
    costs = np.append(data.costs, [cost] * len(result))
    return data._replace(
        terms=terms,
        gram=np.block([[data.gram, edge[:, : len(data.gram)].T], [edge]]),
        node_masks=np.append(data.node_masks, [data.node_masks[a] | data.node_masks[b] for a, b in result]),
        costs=costs,
        thresholds=compute_entry_threshold(costs, terms.shape[1]),
        keys=_draw_keys(len(terms)),
    )


def _compute_gram(left: Array, right: Array) -> Array:
    wide = left.astype(float)
    return wide @ (wide if right is left else right.astype(float)).T / left.shape[1]


def _draw_keys(count: int) -> Array:
    return np.random.default_rng(0).integers(1, 2**63, count)
