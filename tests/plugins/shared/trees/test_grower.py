"""The compiled grower against a slow version that follows the published formulas."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from htefs_plugins.shared.trees.criteria import (
    EFFECT,
    FIT,
    R_PACKAGE_T_STATISTIC,
    T_STATISTIC,
    VALIDATED_EFFECT,
    Criterion,
    compute_held_out_score,
)
from htefs_plugins.shared.trees.kernels import LEAF
from htefs_plugins.shared.trees.pruning import compute_collapse_penalties, grow_pruned
from htefs_plugins.shared.trees.tree import Grower, to_column_major

SHARE = 0.4
LEAST = 8


def study(seed, n_cells, rows=240, levels=None):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) if levels is None else rng.integers(levels, size=(rows, 3)).astype(float)
    arm = (rng.random(rows) < SHARE).astype(int)
    cells = {1: 0 * arm, 2: arm, 4: arm + 2 * (np.arange(rows) % 2)}[n_cells]
    return x, cells, x[:, 1] + arm * (2 * x[:, 0] - x[:, 2]) + rng.normal(size=rows)


def prepare(x, cells, y, least=LEAST, max_depth=None, weights=None):
    mass = np.ones(len(y)) if weights is None else weights
    weight = mass / np.where(cells % 2, SHARE, 1 - SHARE) if cells.any() else mass
    limits = {"min_cell_rows": least, "max_depth": max_depth}
    return Grower.prepare(
        to_column_major(x), np.arange(len(y)), cells=cells, outcome=y, weight=weight, mass=mass, **limits
    )


def slow_worth(parts, criterion):
    """`parts` holds the outcomes of each cell."""
    if criterion.kind == FIT:
        return sum(len(y) * y.mean() ** 2 - criterion.variance_price * y.var(ddof=1) for y in parts)
    control, treated = parts[:2]
    size, effect = len(control) + len(treated), treated.mean() - control.mean()
    penalty = criterion.variance_price * (treated.var(ddof=1) / SHARE + control.var(ddof=1) / (1 - SHARE))
    if criterion.kind == VALIDATED_EFFECT:
        gap = abs(effect - (parts[3].mean() - parts[2].mean()))
        return size * ((1 - criterion.gap_price) * effect**2 - criterion.gap_price * gap) - penalty
    return size * effect**2 - penalty


def slow_scores(left, right, criterion):
    whole = [np.r_[a, b] for a, b in zip(left, right, strict=True)]
    gain = slow_worth(left, criterion) + slow_worth(right, criterion) - slow_worth(whole, criterion)
    if criterion.kind not in (T_STATISTIC, R_PACKAGE_T_STATISTIC):
        return gain, gain
    difference = (left[1].mean() - left[0].mean()) - (right[1].mean() - right[0].mean())
    variances = [sum(y.var(ddof=1) / len(y) for y in side) for side in (left, right)]
    if criterion.kind == T_STATISTIC:
        return (difference**2 / sum(variances),) * 2
    return difference**2 / (variances[0] / sum(map(len, left)) + variances[1] / sum(map(len, right))), gain


def cuts_by_value(values, parts):
    distinct = np.unique(values)
    for cut in (distinct[1:] + distinct[:-1]) / 2:
        yield cut, [part[values[part] <= cut] for part in parts], [part[values[part] > cut] for part in parts]


def cuts_by_bucket(values, parts):
    parts = [part[np.argsort(values[part])] for part in parts]
    count = max(LEAST, min(map(len, parts)) // 4)
    for buckets in range(1, count):
        sizes = [int(buckets * len(part) / count + 0.5001) for part in parts]
        left = [part[:size] for part, size in zip(parts, sizes, strict=True)]
        cut = np.mean([values[part].max(initial=-np.inf) for part in left])
        if all(LEAST <= np.sum(values[part] <= cut) <= len(part) - LEAST for part in parts):
            yield cut, left, [part[size:] for part, size in zip(parts, sizes, strict=True)]


def slow_tree(x, cells, y, rows, criterion, cuts):
    parts = [rows[cells[rows] == cell] for cell in range(cells.max() + 1)]
    best_gain, best = 1e-9, None
    for feature in range(x.shape[1]):
        scored = [
            (*slow_scores([y[part] for part in left], [y[part] for part in right], criterion), cut)
            for cut, left, right in cuts(x[:, feature], parts)
            if min(map(len, left + right)) >= LEAST
        ]
        _, gain, cut = max(scored, key=lambda entry: entry[0], default=(0, 0, 0))
        if gain > best_gain:
            best_gain, best = gain, x[rows, feature] <= cut
    if best is None:
        return [rows.tolist()]
    return [leaf for side in (best, ~best) for leaf in slow_tree(x, cells, y, rows[side], criterion, cuts)]


def partition(leaves):
    return sorted(np.flatnonzero(leaves == leaf).tolist() for leaf in np.unique(leaves))


TWO_ARMS = [Criterion(kind, price) for kind in (EFFECT, FIT) for price in (0.0, 2.0)]
TWO_ARMS += [Criterion(T_STATISTIC), Criterion(R_PACKAGE_T_STATISTIC, 2.0)]
CASES = [(criterion, 2, levels) for criterion in TWO_ARMS for levels in (None, 6)]
CASES += [(Criterion(FIT, 2.0), 1, 20)]
CASES += [(Criterion(VALIDATED_EFFECT, price, 0.3), 4, 12) for price in (0.0, 2.0)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("criterion", "n_cells", "levels"), CASES)
def test_grows_the_tree_of_the_published_formulas(criterion, n_cells, levels, seed):
    x, cells, y = study(seed, n_cells, levels=levels)
    rows, grower = np.arange(len(y)), prepare(x, cells, y)
    expected = slow_tree(x, cells, y, rows, criterion, cuts_by_value if levels else cuts_by_bucket)
    assert len(expected) > 1
    assert partition(grower.grow_tree(rows, criterion).assign_leaves(grower.columns)) == sorted(expected)


@pytest.mark.parametrize("max_depth", [2, None])
def test_an_adaptive_regression_tree_is_scikit_learns(max_depth):
    x, cells, y = study(0, 1, rows=600)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    grower = prepare(x, cells, y, max_depth=max_depth, weights=weights)
    library = DecisionTreeRegressor(min_samples_leaf=LEAST, max_depth=max_depth).fit(x, y, weights)
    tree = grower.grow_tree(np.arange(len(y)), Criterion(FIT))
    assert partition(tree.assign_leaves(grower.columns)) == partition(library.apply(x))


def test_collapse_penalties_give_scikit_learns_pruned_trees():
    x, cells, y = study(3, 1, rows=600)
    rows, grower = np.arange(len(y)), prepare(x, cells, y)
    tree = grower.grow_tree(rows, Criterion(FIT))
    sums = grower.sums(tree, rows)
    penalties = compute_collapse_penalties(
        tree, tree.compute_gains(compute_held_out_score(sums, sums, Criterion(FIT))) / len(y)
    )
    path = DecisionTreeRegressor(min_samples_leaf=LEAST).cost_complexity_pruning_path(x, y).ccp_alphas
    assert np.unique(penalties) == pytest.approx(path[1:])
    for penalty in path[::4] * 1.0001:
        library = DecisionTreeRegressor(min_samples_leaf=LEAST, ccp_alpha=penalty).fit(x, y)
        assert partition(tree.keep_splits(penalties > penalty).assign_leaves(grower.columns)) == partition(
            library.apply(x)
        )


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_picks_the_tree_that_scikit_learn_would(seed):
    x, cells, y = study(seed, 1, rows=800)
    y = y + np.random.default_rng(seed + 100).normal(scale=2, size=len(y))
    least = 30  # Enough for every leaf to get held-out rows.
    rows, folds, grower = np.arange(len(y)), np.arange(len(y)) % 4, prepare(x, cells, y, least)

    def fitted(penalty, chosen):
        return DecisionTreeRegressor(min_samples_leaf=least, ccp_alpha=penalty, random_state=seed).fit(
            x[chosen], y[chosen]
        )

    def error(penalty):
        squares = sum(np.sum((fitted(penalty, folds != k).predict(x) - y)[folds == k] ** 2) for k in range(4))
        return round(squares, 6)  # Penalties that give the same trees must tie, so that the larger one wins.

    path = fitted(0, rows).cost_complexity_pruning_path(x, y).ccp_alphas
    best = min([1e9, *np.sqrt(path[1:] * path[:-1])[::-1]], key=error)
    tree = grow_pruned(grower, rows, folds, Criterion(FIT), None)
    assert fitted(best, rows).get_n_leaves() > 1
    assert partition(tree.assign_leaves(grower.columns)) == partition(fitted(best, rows).apply(x))


@pytest.mark.parametrize("criterion", [Criterion(EFFECT), Criterion(EFFECT, 1.2), Criterion(FIT, 1.2)])
def test_held_out_criteria_are_the_published_ones(criterion):
    x, arm, y = study(0, 2, rows=600)
    training, held_out, grower = np.arange(300), np.arange(300, 600), prepare(x, arm, y, least=20, max_depth=2)
    tree = grower.grow_tree(training, criterion)
    worths = compute_held_out_score(grower.sums(tree, held_out), grower.sums(tree, training), criterion)
    leaves = tree.assign_leaves(grower.columns)
    for leaf in np.flatnonzero(tree.left == LEAF):
        seen, fitted = ([y[r][(leaves[r] == leaf) & (arm[r] == t)] for t in (0, 1)] for r in (held_out, training))
        effect, predicted = (part[1].mean() - part[0].mean() for part in (seen, fitted))
        adaptive = sum(map(len, seen)) * (2 * effect * predicted - predicted**2)
        assert worths[leaf] == pytest.approx(slow_worth(seen, criterion) if criterion.variance_price else adaptive)


@pytest.mark.parametrize("seed", range(20))
def test_every_leaf_has_enough_of_each_arm_whatever_the_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    x, arm, y = study(seed, 2, rows=400)
    x = np.column_stack([np.round(x[:, 0], seed % 4), np.maximum(x[:, 1], 0), x[:, 2], np.ones(400)])
    grower = prepare(x, arm, y, least=3, weights=rng.lognormal(sigma=2, size=400))
    leaves = grower.grow_tree(np.arange(400), Criterion(EFFECT)).assign_leaves(grower.columns)
    assert min(np.sum((leaves == leaf) & (arm == t)) for leaf in np.unique(leaves) for t in (0, 1)) >= 3


def test_neighbouring_floats_can_be_split():
    x = np.repeat([1 + 2**-52, 1 + 2**-51], 10)[:, None]
    grower = prepare(x, np.zeros(20, int), np.repeat([0.0, 1.0], 10))
    leaves = grower.grow_tree(np.arange(20), Criterion(FIT)).assign_leaves(grower.columns)
    assert partition(leaves) == [list(range(10)), list(range(10, 20))]
