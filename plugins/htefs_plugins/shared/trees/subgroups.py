"""A fitted tree of effects: its predictions and intervals, its nodes, and its table of leaves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.special import chdtrc

from htefs_core import Array, Problem, Selection
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.rounding import find_roundest_number

from .arms import Arms, Difference
from .kernels import LEAF
from .tree import Tree, to_column_major

ALPHA = 0.05
NOT_HONEST = "The rows that chose the tree's splits also estimate its leaves, so the leaves' intervals are too narrow."
NO_DIFFERENCE = "The tree's leaves differ no more than chance allows, so they are no evidence that the effect varies."


@frozen
class Node:
    """A subgroup, with its average effect, the 95% interval of that, and the rows of each arm that estimate it."""

    effect: float
    low: float
    high: float
    treated: int
    control: int
    feature: int | None = None
    """An index into `problem.matrix(selection.kept)`, and None at a leaf."""
    feature_name: str | None = None
    threshold: float | None = None
    left: Node | None = None
    """The rows at or below the threshold."""
    right: Node | None = None


@frozen(eq=False)
class TreeEffects:
    """Each row gets the average effect of its leaf, and the interval of that average."""

    tree: Tree
    by_node: Any
    """A `Difference` whose fields are arrays over the nodes."""
    overall: Difference
    feature_names: list[str]
    indicators: Mapping[int, tuple[str, str]]
    """For each feature that is 0 or 1, what those two values mean."""
    modifiers: tuple[int, ...]
    population: str
    notes: tuple[str, ...]

    def predict(self, features: Array) -> Array:
        return self.by_node.effect[self.tree.assign_leaves(to_column_major(features))]

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        leaves = self.tree.assign_leaves(to_column_major(features))
        low, high = _compute_interval(self.by_node, alpha)
        return low[leaves], high[leaves]

    @property
    def average(self) -> float:
        return self.overall.effect

    def average_interval(self, alpha: float) -> tuple[float, float]:
        return _compute_interval(self.overall, alpha)

    @property
    def root(self) -> Node:
        nodes: dict[int, Node] = {}
        for node, estimates in reversed(list(enumerate(self._tabulate_estimates().to_dict("records")))):
            feature, left = int(self.tree.feature[node]), self.tree.left[node]
            if left != LEAF:
                estimates.update(feature=feature, feature_name=self.feature_names[feature])
                estimates.update(threshold=float(self.tree.threshold[node]), left=nodes[left], right=nodes[left + 1])
            nodes[node] = Node(**estimates)
        return nodes[0]

    @property
    def leaves(self) -> pd.DataFrame:
        """A row per leaf, from left to right: rule, effect, the 95% interval (low, high), treated and control."""
        rules: dict[int, str] = {}
        stack: list[tuple[int, dict[int, tuple[float, float]]]] = [(0, {})]
        while stack:
            node, ranges = stack.pop()
            feature, threshold, left = self.tree.feature[node], self.tree.threshold[node], self.tree.left[node]
            if left == LEAF:
                rules[node] = self._format_rule(ranges)
                continue
            low, high = ranges.get(feature, (-np.inf, np.inf))
            stack.append((left + 1, ranges | {feature: (threshold, high)}))
            stack.append((left, ranges | {feature: (low, threshold)}))
        table = self._tabulate_estimates().iloc[list(rules)].reset_index(drop=True)
        table.insert(0, "rule", list(rules.values()))
        return table

    def _tabulate_estimates(self) -> pd.DataFrame:
        low, high = _compute_interval(self.by_node, ALPHA)
        sizes = {"treated": self.by_node.treated, "control": self.by_node.control}
        return pd.DataFrame({"effect": self.by_node.effect, "low": low, "high": high, **sizes})

    def _format_rule(self, ranges: Mapping[int, tuple[float, float]]) -> str:
        return " and ".join(self._format_condition(feature, *ends) for feature, ends in ranges.items()) or "all rows"

    def _format_condition(self, feature: int, low: float, high: float) -> str:
        name = self.feature_names[feature]
        if feature in self.indicators:
            zero, one = self.indicators[feature]
            return zero if low == -np.inf else one
        if low == -np.inf:
            return f"{name} <= {high:.15g}"
        return f"{name} > {low:.15g}" if high == np.inf else f"{low:.15g} < {name} <= {high:.15g}"


def _describe_indicator(label: str, name: str) -> tuple[str, str]:
    """In words, 0 and 1 in the feature `name` of the column `label`."""
    for holds, fails in ((" = ", " != "), (" is ", " is not ")):
        if name.startswith(label + holds):
            return label + fails + name.removeprefix(label + holds), name
    return f"{name} = 0", f"{name} = 1"


def _compute_interval(estimate: Difference, alpha: float) -> tuple[Any, Any]:
    margin = compute_student_quantile(estimate.freedom, alpha) * estimate.error
    return estimate.effect - margin, estimate.effect + margin


def _could_be_equal(effects: Array, errors: Array) -> bool:
    """Cochran's test that independent estimates have one true value."""
    if not errors.all():
        return False
    common = np.average(effects, weights=(errors.min() / errors) ** 2)
    return chdtrc(len(effects) - 1, np.sum(((effects - common) / errors) ** 2)) > ALPHA


def _round_threshold(threshold: float, values: Array) -> float:
    """A threshold with few digits that divides `values` in the same way, so that a printed rule is exact."""
    goes_left = values <= threshold
    below, above = values[goes_left].max(), values[~goes_left].min()
    return find_roundest_number(below, np.nextafter(above, below))


def _prune_unsupported_splits(tree: Tree, arms: Arms, rows: Array) -> Tree:
    """The tree with round thresholds, and without the splits that leave a side which `rows` cannot estimate."""
    is_used = np.zeros(len(arms.arm), bool)
    is_used[rows] = True
    threshold, is_supported, members = tree.threshold.copy(), [], {0: arms.rows}
    for node in tree.splits:
        inside = members.pop(node)
        values = arms.columns[tree.feature[node], inside]
        sides = inside[values <= threshold[node]], inside[values > threshold[node]]
        threshold[node] = _round_threshold(threshold[node], values)
        is_supported.append(all(arms.can_compare(side[is_used[side]]) for side in sides))
        members.update(enumerate(sides, tree.left[node]))
    return Tree(tree.feature, threshold, tree.left).keep_splits(np.array(is_supported, bool))


def _estimate_nodes(tree: Tree, columns: Array, rows: Array, estimate: Callable[[Array], Difference]) -> Any:
    estimates, members = [], {0: rows}
    for node, left in enumerate(tree.left):
        inside = members.pop(node)
        estimates.append(estimate(inside))
        if left != LEAF:
            goes_left = columns[tree.feature[node], inside] <= tree.threshold[node]
            members[left], members[left + 1] = inside[goes_left], inside[~goes_left]
    return Difference._make(map(np.array, zip(*estimates, strict=True)))


def estimate_leaves(
    problem: Problem,
    selection: Selection,
    arms: Arms,
    tree: Tree,
    rows: Array,
    estimate: Callable[[Array], Difference],
    honest: bool,
) -> TreeEffects:
    """Apply `estimate` to the `rows` in each node of a tree that was grown on `arms`."""
    tree = _prune_unsupported_splits(tree, arms, rows)
    # A tree without splits has chosen nothing, so it may use every row.
    by_node = _estimate_nodes(tree, arms.columns, rows if len(tree.splits) else arms.rows, estimate)

    indices = np.array([*problem.positions_within(arms.modifiers, selection.kept), LEAF])
    used = set(tree.feature[tree.splits])
    owners = [node for node in arms.modifiers for _ in problem.columns[node].positions]
    names = [name for node in selection.kept for name in problem.columns[node].feature_names]
    indicators = {
        indices[feature]: _describe_indicator(str(problem.label(owners[feature])), names[indices[feature]])
        for feature in used
        if np.isin(arms.columns[feature], (0, 1)).all()
    }
    skipped = (problem.label(node) for node in selection.modifiers if node not in arms.modifiers)
    notes = [f"The tree does not split on {label!r}, which has too many levels." for label in skipped]
    if used and not honest:
        notes.append(NOT_HONEST)
    elif used and _could_be_equal(by_node.effect[tree.left == LEAF], by_node.error[tree.left == LEAF]):
        notes.append(NO_DIFFERENCE)
    return TreeEffects(
        tree=Tree(indices[tree.feature], tree.threshold, tree.left),
        by_node=by_node,
        overall=arms.estimate_difference(arms.rows),
        feature_names=names,
        indicators=indicators,
        modifiers=tuple(sorted({owners[feature] for feature in used})),
        population=arms.population,
        notes=tuple(notes),
    )
