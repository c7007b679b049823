"""Compares rows within units: groups that hold both arms, and units that are seen before and after."""

from typing import ClassVar

from attrs import frozen

from htefs_core import InputError, Parts, Problem, Recast, hookimpl

from .before_after import check_pooled_periods, treat_after_only
from .layout import find_layout
from .one_way import compare_within_groups
from .two_way import recast_as_difference_in_differences


@frozen
class Panel:
    """Takes out fixed effects: of groups that hold both arms, or of a difference in differences."""

    order: ClassVar = 50
    offers: ClassVar = ("after",)
    citation: ClassVar = "Mundlak (1978); Borusyak, Jaravel and Spiess (2024)"

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        after_label, after_node = problem.options.get("after"), None
        if after_label is not None:
            problem, after_node = treat_after_only(problem, after_label)
        if layout := find_layout(problem, after_node):
            return recast_as_difference_in_differences(problem, layout)
        if after_label is not None:
            raise InputError(f"With after={after_label!r}, every arm needs rows both before and after.")
        check_pooled_periods(problem)
        return None if problem.groups is None else compare_within_groups(problem)


@hookimpl
def htefs_design() -> type[Panel]:
    return Panel
