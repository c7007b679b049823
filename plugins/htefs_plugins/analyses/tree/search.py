"""The subgroups whose doubly robust scores differ most, with a test and intervals that allow for the search.

All rows both choose the splits and estimate the leaves. The test is Bonferroni's over every tree that could have been
chosen. An interval is Bonferroni's over the splits that could well have won in its place: hardly wider than usual
under a split that stands out, and simultaneous over all splits under one that does not.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import evolve, frozen
from scipy.special import ndtr, ndtri

from htefs_core import Array, LinearScore, NotApplicable, Result
from htefs_plugins.shared.decisions import Strata, compute_effect_scores, compute_interval_widening
from htefs_plugins.shared.diagnostics.bins import Bins, bin_column
from htefs_plugins.shared.diagnostics.rules import Branch, assign_leaves, find_best_tree, list_splits, sum_by_code
from htefs_plugins.shared.variance import solve_score

SIGNIFICANCE = 0.05
MIN_LEAF_ARM_ROW_COUNT = 15
MIN_LEAF_SHARE = 0.05
BIN_COUNT = 10
MAX_SCREENED_COUNT, MAX_SEARCHED_COUNT, MIN_SEARCHED_COUNT = 100, 6, 3
MAX_CELL_COUNT = 20_000_000
# Two z statistics that lie nearer than this could have come out in the other order: 1.96 × √2.
Z_TIE_DISTANCE = 2.77


@frozen(eq=False)
class Leaf:
    branch: Branch
    effect: float
    low: float
    high: float
    share: float
    """Of the population that the average describes."""
    rows: int


@frozen(eq=False)
class Tree:
    root: Branch
    leaves: list[Leaf]
    p_value: float
    """Of one effect in all leaves, allowing for the search."""

    @property
    def leaves_differ(self) -> bool:
        return self.p_value < SIGNIFICANCE

    @property
    def nodes(self) -> list[int]:
        """The columns that it splits on, from the top."""
        firsts = [branch.sides[0] for branch in (self.root, *self.root.sides) if branch.sides]
        return list(dict.fromkeys(side.conditions[-1].bins.node for side in firsts))


def find_tree(result: Result, nodes: Sequence[int], column_count: int) -> Tree:
    """The splits on `nodes` that stand out, two deep at most; if there is none, the best single one.

    Args:
        result: A fit of two arms.
        nodes: The columns to split on, the likeliest first, since a large table is searched on the first few only.
        column_count: How many columns `nodes` may have been picked from by their effects, themselves included.
    """
    problem, (score,) = result.problem, compute_effect_scores(result)
    screened_count = int(np.clip(MAX_CELL_COUNT // problem.n_rows, MIN_SEARCHED_COUNT, MAX_SCREENED_COUNT))
    screened = [bin_column(result, node, BIN_COUNT) for node in nodes[:screened_count]]
    candidates = sum(len(list_splits(bins)) for bins in screened) * column_count / len(screened)
    if not candidates:
        raise NotApplicable("No kept column divides the rows into parts of ten or more.")
    statistics = _build_statistics(score, problem.treatment)
    searched = _screen_columns(screened, statistics)
    penalty = ndtri(SIGNIFICANCE / (2 * candidates) / 2) ** 2
    deep = find_best_tree(searched, statistics, lambda sums: _score_leaves(sums) - penalty)
    single = find_best_tree(searched, statistics, _score_leaves, depth=1)
    del statistics
    # The search takes the noise to be the same in all rows. The test does not, and decides.
    if len(deep.list_leaves()) > 2 and (tree := _estimate_leaves(result, score, deep, candidates)).leaves_differ:
        return tree
    if not single.sides:
        raise NotApplicable("No split leaves enough rows of both arms, and different effects, on its two sides.")
    return _estimate_leaves(result, score, single, candidates)


def _build_statistics(score: LinearScore, treatment: Array) -> Array:
    """For each row: its share of the weight, its score contribution in standard errors, and its arm indicators."""
    mean, statistics = solve_score(score), np.empty((len(treatment), 4), order="F")
    residuals = (score.numerator - mean.value * score.denominator) / (mean.standard_error or 1)
    statistics[:, 0] = score.weights / score.weights.sum()
    statistics[:, 1] = score.weights * residuals / (score.weights @ score.denominator)
    statistics[:, 2] = (treatment == 0) & (score.weights > 0)
    statistics[:, 3] = (treatment == 1) & (score.weights > 0)
    return statistics


def _score_leaves(sums: Array) -> Array:
    """A leaf's term of the chi-squared statistic between the leaves."""
    share, contribution = sums[..., 0], sums[..., 1]
    is_allowed = (share >= MIN_LEAF_SHARE) & (sums[..., 2:].min(axis=-1) >= MIN_LEAF_ARM_ROW_COUNT)
    return np.where(is_allowed, contribution**2 / np.maximum(share, MIN_LEAF_SHARE), -np.inf)


def _screen_columns(columns: list[Bins], statistics: Array) -> list[Bins]:
    """The first few are kept whatever their own gain, since two columns may matter only together."""
    if len(columns) <= MAX_SEARCHED_COUNT:
        return columns
    others = sorted(columns[MIN_SEARCHED_COUNT:], key=lambda bins: -_compute_best_gain(bins, statistics))
    return [*columns[:MIN_SEARCHED_COUNT], *others][:MAX_SEARCHED_COUNT]


def _compute_best_gain(bins: Bins, statistics: Array) -> float:
    splits, sums = list_splits(bins), sum_by_code(bins.codes, len(bins.names), statistics)
    return float(np.max(_score_leaves(splits @ sums) + _score_leaves(~splits @ sums), initial=-np.inf))


def _estimate_leaves(result: Result, score: LinearScore, root: Branch, candidates: float) -> Tree:
    branches = root.list_leaves()
    codes = assign_leaves(branches, range(result.problem.n_rows))
    strata = Strata(result.problem, result.selection.kept, codes, len(branches))
    means, shares = strata.effects, np.bincount(codes, score.weights * score.denominator)
    shares /= shares.sum()
    estimates = np.array([(mean.value, mean.standard_error, share) for mean, share in zip(means, shares, strict=True)])
    if not np.isfinite(estimates).all():
        raise NotApplicable(
            "The best subgroups have too few clusters of one arm, or too few compliers, to be estimated."
        )
    # The scores say how the leaves differ, and the fit's own average sets their level.
    shift = result.ate - shares @ estimates[:, 0]
    min_z_statistics = _iterate_min_z_statistics(root, dict(zip(branches, estimates, strict=True)), np.inf)
    leaves, (below, above) = [], compute_interval_widening(result)
    for branch, mean, z, share, rows in zip(branches, means, min_z_statistics, shares, np.bincount(codes), strict=True):
        # Even a clear split competes with the adjacent cut.
        comparison_count = 2 + candidates * min(2 * ndtr(Z_TIE_DISTANCE - z), 1)
        low, high = evolve(mean, value=mean.value + shift).interval(SIGNIFICANCE / comparison_count)
        leaves.append(Leaf(branch, mean.value + shift, low - below, high + above, float(share), int(rows)))
    # A further split may go under either side, and deeper trees get a smaller part of the error rate.
    trees = candidates * (4 * candidates) ** (len(leaves) - 2)
    return Tree(root, leaves, float(min(strata.test_interaction() * trees, 1)))


def _iterate_min_z_statistics(branch: Branch, estimates: Mapping[Branch, Array], above: float) -> Iterator[float]:
    """For each leaf, the least z statistic of the splits on the way to it."""
    if not branch.sides:
        yield above
        return
    difference = variance = 0.0
    for sign, side in zip((1, -1), branch.sides, strict=True):
        values, errors, shares = np.transpose([estimates[leaf] for leaf in side.list_leaves()])
        difference += sign * shares @ values / shares.sum()
        variance += shares**2 @ errors**2 / shares.sum() ** 2
    z = abs(difference) / np.sqrt(variance) if variance else np.inf
    for side in branch.sides:
        yield from _iterate_min_z_statistics(side, estimates, min(above, z))
