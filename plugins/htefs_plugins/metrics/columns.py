from typing import ClassVar

from attrs import frozen

from htefs_core import HeldOut, Result, hookimpl


@frozen
class Columns:
    """The number of columns kept."""

    higher_is_better: ClassVar = None
    unitless: ClassVar = True

    def measure(self, result: Result, test: HeldOut) -> float:
        return len(result.features)


@hookimpl
def htefs_metric() -> type[Columns]:
    return Columns
