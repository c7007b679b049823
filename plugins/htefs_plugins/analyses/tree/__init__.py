"""The subgroups that differ most, found by a shallow tree."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import ClassVar

import pandas as pd
from attrs import frozen

from htefs_core import Finding, InputError, NotApplicable, Picture, Result, hookimpl, wording
from htefs_plugins.shared.diagnostics.bins import find_kept_nodes
from htefs_plugins.shared.diagnostics.rows import require_arms

from .pictures import draw_plane, draw_tree
from .search import MIN_LEAF_ARM_ROW_COUNT, Tree, find_tree

HEADINGS = {"subgroup": "Subgroup", "rows": "Rows", "share": "Weight", "effect": "Effect", "low": "95% interval"}


@frozen
class SubgroupTree:
    """A tree two splits deep on the doubly robust scores of all rows. Its test and intervals allow for the search.

    Args:
        columns: Two kept columns to split on, in place of all that the effect may vary with.
    """

    order: ClassVar = 35

    columns: Sequence[Hashable] | None = None

    def analyse(self, result: Result) -> Finding:
        nodes = self._choose_nodes(result)
        require_arms(result.problem, 2 * MIN_LEAF_ARM_ROW_COUNT, "Finding subgroups")
        # A search may have passed over columns by the same effects that the tree looks for.
        dropped_count = sum(verdict.role == "irrelevant" for verdict in result.selection.verdicts.values())
        column_count = len(nodes) + dropped_count * (self.columns is None)
        tree = find_tree(result, nodes, column_count)

        lowest, *_, highest = sorted(tree.leaves, key=lambda leaf: leaf.effect)
        verdict, brief = "None beyond what chance gives", []
        if tree.leaves_differ:
            verdict = f"Yes, by {wording.columns(result, tree.nodes)}"
            brief.append(
                f"The effect is {wording.effect(result, highest.effect, signed=True)} where {highest.branch.rule}, and "
                f"{wording.effect(result, lowest.effect, signed=True)} where {lowest.branch.rule}."
            )
            if not set(tree.nodes) & set(result.modifier_nodes):
                brief.append("The model itself did not find this, so take it as a lead to follow up.")
        p_value = "= " * (tree.p_value >= 0.001) + wording.p_value(tree.p_value)
        caveat = "These are the subgroups that differ most, and chance could explain their difference."
        caveat += " A gradual variation is easier for the model to find than for a tree." * bool(result.modifier_nodes)
        sentences = [
            *(brief or [caveat]),
            "They are estimated on all rows, and by their weights they average to the overall effect. "
            f"The intervals and the test (p {p_value}) allow for their having been picked from many.",
        ]
        rows = [(leaf.branch.rule, leaf.rows, leaf.share, leaf.effect, leaf.low, leaf.high) for leaf in tree.leaves]
        table = pd.DataFrame(rows, columns=["subgroup", "rows", "share", "effect", "low", "high"])
        caption, height = "Each subgroup's effect, 95% interval and rows.", 3.0 if len(tree.leaves) > 2 else 2.0
        pictures = [Picture(partial(draw_tree, result, tree), caption, height, name="subgroup_tree")]
        if len(pair := tree.nodes[:2] if self.columns is None else nodes) == 2:
            pictures.append(_build_plane_picture(result, tree, pair, column_count))
        return Finding(
            "Do a few simple subgroups stand out?",
            verdict,
            sentences,
            table,
            {"p": tree.p_value},
            pictures,
            value=tree,
            headings=HEADINGS,
            brief=brief,
        )

    def _choose_nodes(self, result: Result) -> list[int]:
        if self.columns is not None:
            if isinstance(self.columns, str) or len(self.columns) != 2 or self.columns[0] == self.columns[1]:
                raise InputError(f"columns must be two different kept columns, but it is {self.columns!r}.")
            return find_kept_nodes(result, self.columns)
        if not result.selection.modifiers:
            raise NotApplicable("No kept column can divide the rows into subgroups.")
        return sorted(result.selection.modifiers, key=lambda node: node not in result.modifier_nodes)


def _build_plane_picture(result: Result, tree: Tree, pair: Sequence[int], column_count: int) -> Picture:
    source = "The same subgroups"
    if not set(tree.nodes) <= set(pair):
        tree, source = find_tree(result, pair, column_count), "The subgroups of a tree on two columns only,"
    caption = f"{source} in the plane of {wording.columns(result, pair)}, each with its effect."
    return Picture(partial(draw_plane, result, tree, pair), caption, name="subgroup_plane")


@hookimpl
def htefs_analysis() -> type[SubgroupTree]:
    return SubgroupTree
