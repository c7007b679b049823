"""The subgroups as a tree, and as a partition of the plane of two columns."""

import textwrap
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from htefs_core import Array, Result, drawing, wording
from htefs_plugins.shared.diagnostics.bins import find_true_runs
from htefs_plugins.shared.diagnostics.rules import Branch

from .search import Leaf, Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAF_HEIGHT = 0.85
"""As a share of the distance between two levels."""


def draw_tree(result: Result, tree: Tree, ax: Axes) -> None:
    from matplotlib.patches import Rectangle

    count, depth = len(tree.leaves), 1 + (len(tree.leaves) > 2)
    ax.set_axis_off()
    ax.axis((0, count, depth + LEAF_HEIGHT + 0.03, -0.2))

    def draw_leaf(index: int) -> float:
        leaf, x, y = tree.leaves[index], index + 0.5, depth + LEAF_HEIGHT / 2
        fill = _choose_fill(tree, leaf)
        ax.add_artist(Rectangle((x - 0.48, depth), 0.96, LEAF_HEIGHT, facecolor=fill, edgecolor=drawing.FAINT))
        effect, bounds = wording.effect(result, leaf.effect, signed=True), wording.interval(result, leaf.low, leaf.high)
        drawing.write(ax, effect, (x, y), (0, 15), fontsize=12, fontweight="bold")
        drawing.write(ax, bounds, (x, y), (0, -1), fontsize=min(10, 600 / count / len(bounds)))
        drawing.write(ax, wording.count(leaf.rows, "row"), (x, y), (0, -15), fontsize=9, color=drawing.MUTED)
        return x

    def draw_branch(branch: Branch, level: int) -> float:
        if not branch.sides:
            return draw_leaf(tree.root.list_leaves().index(branch))
        ends = [draw_branch(side, level + 1) for side in branch.sides]
        x = (ends[0] + ends[1]) / 2
        for end, side in zip(ends, branch.sides, strict=True):
            bottom, last = level + 1 if side.sides else depth, side.conditions[-1]
            ax.plot([x, end, end], [level, level, bottom], color=drawing.GREY, linewidth=1.2, zorder=0)
            label = _wrap_text(last.bins.describe_selection(last.chosen), 52 // count if level else 16)
            drawing.write(ax, label, (end, level + 0.52), bbox={"facecolor": "white", "edgecolor": "none", "pad": 1.5})
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": drawing.INK}
        drawing.write(ax, drawing.column_label(result, last.bins.node, 20), (x, level), bbox=box)
        return x

    draw_branch(tree.root, 0)


def draw_plane(result: Result, tree: Tree, pair: Sequence[int], ax: Axes) -> None:
    """A cell for each interval or set of levels that no split divides."""
    from matplotlib.patches import Rectangle

    (x_cells, x_names), (y_cells, y_names) = (_partition_axis(tree, node) for node in pair)
    for leaf, in_x, in_y in zip(tree.leaves, x_cells, y_cells, strict=True):
        for (left, right), (bottom, top) in product(find_true_runs(in_x), find_true_runs(in_y)):
            size, middle = (right - left, top - bottom), ((left + right) / 2, (bottom + top) / 2)
            ax.add_artist(Rectangle((left, bottom), *size, facecolor=_choose_fill(tree, leaf), edgecolor=drawing.INK))
            drawing.write(ax, wording.effect(result, leaf.effect, signed=True), middle, fontweight="bold")
    for axis, node, names in zip((ax.xaxis, ax.yaxis), pair, (x_names, y_names), strict=True):
        axis.set_ticks(np.arange(len(names)) + 0.5, [_wrap_text(name, 12) for name in names], fontsize=drawing.SMALL)
        axis.set_label_text(drawing.column_label(result, node, 28))
    ax.tick_params(length=0)
    ax.axis((0, len(x_names), 0, len(y_names)))


def _partition_axis(tree: Tree, node: int) -> tuple[Array, list[str]]:
    """Whether each leaf covers each cell along a column, and the cells' names."""
    conditions = [leaf.branch.get_condition(node) for leaf in tree.leaves]
    bins = next((condition.bins for condition in conditions if condition), None)
    if bins is None:
        return np.ones((len(conditions), 1), bool), ["any"]
    covers = np.array([condition.chosen if condition else np.ones(len(bins.names), bool) for condition in conditions])
    _, firsts, cells = np.unique(covers, return_index=True, return_inverse=True, axis=1)
    order = np.argsort(firsts)
    return covers[:, firsts[order]], [bins.describe_selection(cells == cell) for cell in order]


def _wrap_text(text: str, width: int) -> str:
    return textwrap.fill(drawing.short(text, 3 * width), width, max_lines=3, placeholder="…")


def _choose_fill(tree: Tree, leaf: Leaf) -> tuple[str, float]:
    """Blue for a positive effect and orange for a negative one, deeper the larger it is.

    Leaves that chance could explain stay white, so that the picture claims no more than the test.
    """
    if not tree.leaves_differ:
        return "white", 1.0
    largest = max(abs(other.effect) for other in tree.leaves) or 1.0
    return drawing.BLUE if leaf.effect > 0 else drawing.ORANGE, 0.05 + 0.35 * abs(leaf.effect) / largest
