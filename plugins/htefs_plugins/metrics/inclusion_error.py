from typing import ClassVar

from attrs import frozen

from htefs_core import HeldOut, Result, hookimpl


@frozen
class InclusionError:
    """The share of the post-treatment columns that were kept."""

    citation: ClassVar = "Tran and Zheleva, KDD 2022"
    secondary: ClassVar = True
    unitless: ClassVar = True

    def measure(self, result: Result, test: HeldOut) -> float | None:
        return len(test.post & set(result.features)) / len(test.post) if test.post else None


@hookimpl
def htefs_metric() -> type[InclusionError]:
    return InclusionError
