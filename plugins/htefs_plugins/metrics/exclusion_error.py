from typing import ClassVar

from attrs import frozen

from htefs_core import HeldOut, Result, hookimpl


@frozen
class ExclusionError:
    """The share of the pre-treatment columns that were dropped as post-treatment."""

    secondary: ClassVar = True
    unitless: ClassVar = True

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.post is None:
            return None
        pre_treatment_columns = {
            node for node, column in result.problem.columns.items() if column.label not in test.post
        }
        dropped = pre_treatment_columns.intersection(result.selection.dropped_as_later)
        return len(dropped) / len(pre_treatment_columns) if pre_treatment_columns else None


@hookimpl
def htefs_metric() -> type[ExclusionError]:
    return ExclusionError
