from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import HeldOut, Result, hookimpl


@frozen
class Leaves:
    """The number of distinct effects that are predicted for the test rows."""

    higher_is_better: ClassVar = None
    unitless: ClassVar = True

    def measure(self, result: Result, test: HeldOut) -> float:
        return len(np.unique(test.predictions))


@hookimpl
def htefs_metric() -> type[Leaves]:
    return Leaves
