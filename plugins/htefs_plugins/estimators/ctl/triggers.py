"""Causal Tree Learn for a dose: each leaf has a trigger, and an effect of a dose at or above it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import Array, LinearScore, Problem, Selection, wording
from htefs_plugins.shared.dose.nuisances import fit_dose_nuisances
from htefs_plugins.shared.dose.scores import fit_dose_surface
from htefs_plugins.shared.dose.simple_effects import SurfaceBackedEffects
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.variance import solve_score

# Candidate triggers leave at least this share of all rows on each side, since an extreme one is chosen for its noise.
MIN_TRIGGER_SHARE = 0.1
CUT_COUNT, MAX_DESCRIBED_LEAF_COUNT = 16, 6
# The sums over a node's rows, for each trigger. S is the step at the trigger, and Y the outcome.
COUNT, COUNT_ABOVE, W, WS, WS2, WY, WY2, WSY = range(8)


@frozen
class Leaf:
    conditions: tuple[tuple[int, float, bool], ...]
    """For each split on the path: the feature, the cut, and whether the leaf lies above it."""
    trigger: float
    effect: float
    standard_error: float
    freedom: float
    dose_difference: float
    """The mean dose at or above the trigger, less that below it."""


@frozen(eq=False)
class LeafEffects:
    """A multiple of each leaf's effect."""

    leaves: Sequence[Leaf]
    factors: Array

    def predict(self, features: Array) -> Array:
        return (self.factors * [leaf.effect for leaf in self.leaves])[find_leaves(self.leaves, features)]

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        margins = [compute_student_quantile(leaf.freedom, alpha) * leaf.standard_error for leaf in self.leaves]
        means, margin = self.predict(features), np.abs(self.factors * margins)[find_leaves(self.leaves, features)]
        return means - margin, means + margin


@frozen(eq=False)
class TriggerEffects(SurfaceBackedEffects):
    """`predict` gives a leaf's effect per unit of the difference in mean dose between the two sides of its trigger."""

    leaves: Sequence[Leaf]
    notes: Sequence[str]

    def predict(self, features: Array) -> Array:
        return self._build_slopes().predict(features)

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        return self._build_slopes().interval(features, alpha)

    def select_contrast(self, low_dose: float, high_dose: float) -> LeafEffects:
        steps = [int(high_dose >= leaf.trigger) - int(low_dose >= leaf.trigger) for leaf in self.leaves]
        return LeafEffects(self.leaves, np.array(steps))

    def predict_curves(self, features: Array, doses: Array) -> Array:
        triggers, effects = np.array([(leaf.trigger, leaf.effect) for leaf in self.leaves]).T
        return ((doses[:, None] >= triggers) * effects)[:, find_leaves(self.leaves, features)]

    def _build_slopes(self) -> LeafEffects:
        return LeafEffects(self.leaves, 1 / np.array([leaf.dose_difference for leaf in self.leaves]))


def find_leaves(leaves: Sequence[Leaf], features: Array) -> Array:
    indices = np.zeros(len(features), np.intp)
    for index, leaf in enumerate(leaves):
        tests = [(features[:, feature] > cut) == is_above for feature, cut, is_above in leaf.conditions]
        indices[np.logical_and.reduce([np.ones(len(features), bool), *tests])] = index
    return indices


@frozen(eq=False, slots=False)
class TriggerGrower:
    """A node's effect is the slope of the outcome on the step at its trigger, both residualized if `is_adjusted`."""

    problem: Problem
    selection: Selection
    is_adjusted: bool
    gap_price: float
    variance_price: float
    min_arm_rows: int
    max_depth: int | None

    def fit(self, training: Array, validation: Array, estimation: Array) -> TriggerEffects:
        surface = fit_dose_surface(self.problem, self.selection)
        leaves = list(self._grow_node((), training, validation, estimation))
        return TriggerEffects(surface, leaves, [self._describe_triggers(leaves)])

    @cached_property
    def _features(self) -> Array:
        return self.problem.matrix(self.selection.kept)

    @cached_property
    def _data(self) -> tuple[Array, Array, Array, Array, Array]:
        """The triggers, the doses, the weights, the outcome, and the steps as triggers by rows."""
        nuisances = fit_dose_nuisances(self.problem, self.selection.kept)
        doses, knots = nuisances.doses, nuisances.basis.knots[1:]
        shares = np.sort(doses).searchsorted(knots) / len(doses)
        balance = np.minimum(shares, 1 - shares)
        is_candidate = balance >= min(MIN_TRIGGER_SHARE, balance.max())
        steps = (doses >= knots[is_candidate, None]).astype(np.float32)
        if self.is_adjusted:
            steps -= nuisances.basis.evaluate(doses)[is_candidate] - nuisances.basis_residuals[is_candidate]
        outcome = nuisances.outcome_residuals if self.is_adjusted else self.problem.outcome
        return knots[is_candidate], doses, nuisances.weights, outcome - outcome.mean(), steps

    def _grow_node(self, conditions: tuple[tuple[int, float, bool], ...], *parts: Array) -> Iterator[Leaf]:
        """`parts` are the node's training, validation and estimation rows."""
        worths = self._compute_worths(*(self._sum_bins(rows, np.zeros(len(rows), np.intp), 1) for rows in parts))[:, 0]
        best_worth, best_split = worths.max(), None
        can_split = self.max_depth is None or len(conditions) < self.max_depth
        for feature in (
            self.problem.positions_within(self.selection.modifiers, self.selection.kept) if can_split else ()
        ):
            values = self._features[:, feature]
            cuts = np.unique(np.quantile(values[parts[0]], np.arange(1, CUT_COUNT) / CUT_COUNT))
            sums = [self._sum_bins(rows, cuts.searchsorted(values[rows]), len(cuts) + 1).cumsum(-1) for rows in parts]
            lower = self._compute_worths(*(part[..., :-1] for part in sums)).max(axis=0)
            upper = self._compute_worths(*(part[..., -1:] - part[..., :-1] for part in sums)).max(axis=0)
            if (lower + upper).max() > best_worth:
                best_worth, best_split = (lower + upper).max(), (feature, float(cuts[(lower + upper).argmax()]))
        if best_split is None:
            index = worths.argmax() if np.isfinite(worths).any() else len(worths) // 2
            yield self._estimate_leaf(conditions, parts[2], int(index))
            return
        for is_above in (False, True):
            children = (rows[(self._features[rows, best_split[0]] > best_split[1]) == is_above] for rows in parts)
            yield from self._grow_node((*conditions, (*best_split, is_above)), *children)

    def _sum_bins(self, rows: Array, bins: Array, bin_count: int) -> Array:
        """Moments by triggers by bins."""
        triggers, doses, weights, outcome, steps = self._data
        y, s, w = outcome[rows] / outcome.std(), steps[:, rows], weights[rows]
        membership = np.eye(bin_count)[bins]
        moments = (np.ones(len(rows)), doses[rows] >= triggers[:, None], w, w * s, w * s**2, w * y, w * y**2, w * s * y)
        return np.array([np.broadcast_to(moment @ membership, (len(triggers), bin_count)) for moment in moments])

    def _compute_worths(self, training: Array, validation: Array, estimation: Array) -> Array:
        """The measure of each trigger in each bin; minus infinity where a side of it has too few rows."""
        with np.errstate(all="ignore"):
            (effect, variance), (validated, _) = _regress_on_step(training), _regress_on_step(validation)
            worth = (1 - self.gap_price) * effect**2 - self.gap_price * np.abs(effect - validated)
            worth = training[W] * (worth - self.variance_price * variance)
        counts = [
            np.minimum(sums[COUNT_ABOVE], sums[COUNT] - sums[COUNT_ABOVE])
            for sums in (training, validation, estimation)
        ]
        return np.where((np.min(counts, axis=0) >= self.min_arm_rows) & np.isfinite(worth), worth, -np.inf)

    def _estimate_leaf(self, conditions: tuple[tuple[int, float, bool], ...], rows: Array, index: int) -> Leaf:
        triggers, doses, weights, outcome, steps = self._data
        step, y = (values - np.average(values, weights=weights[rows]) for values in (steps[index, rows], outcome[rows]))
        cluster_ids = None if self.problem.groups is None else self.problem.groups[rows]
        mean = solve_score(LinearScore(step * y, step**2, weights[rows], cluster_ids))
        is_above = doses[rows] >= triggers[index]
        difference = doses[rows][is_above].mean() - doses[rows][~is_above].mean()
        return Leaf(
            conditions, float(triggers[index]), mean.value, mean.standard_error, mean.freedom, float(difference)
        )

    def _describe_triggers(self, leaves: Sequence[Leaf]) -> str:
        sizes = np.bincount(find_leaves(leaves, self._features), minlength=len(leaves))
        names = [name for node in self.selection.kept for name in self.problem.columns[node].feature_names]
        texts = []
        for leaf in (leaves[index] for index in np.argsort(-sizes, kind="stable")[:MAX_DESCRIBED_LEAF_COUNT]):
            tests = [f"`{names[j]}` {'>' if is_above else '<='} {cut:.3g}" for j, cut, is_above in leaf.conditions]
            effect = wording.number(leaf.effect, signed=True)
            texts.append(f"{effect} from {leaf.trigger:,g}" + f" where {' and '.join(tests)}" * bool(tests))
        subject = f"{len(texts)} largest of {len(leaves)} leaves" if len(texts) < len(leaves) else "leaves"
        return f"The effects and the trigger doses of the {subject}: {'; '.join(texts)}."


def _regress_on_step(sums: Array) -> tuple[Array, Array]:
    """The slope of the outcome on the step, and its variance."""
    squares, products = sums[WS2] - sums[WS] ** 2 / sums[W], sums[WSY] - sums[WS] * sums[WY] / sums[W]
    residual_squares = sums[WY2] - sums[WY] ** 2 / sums[W] - products**2 / squares
    return products / squares, residual_squares / (sums[COUNT] - 2) / squares
