"""What a test of significance does: it says which methods of a study differ."""

from typing import Protocol

from attrs import frozen

from ..data.problem import Array


@frozen(eq=False)
class Differences:
    """Which pairs of methods a study tells apart."""

    differ: Array
    """Methods by methods, and symmetric: True where the two differ significantly."""
    test: str
    """For the report's caption, as in "the sign test at 5%"."""


class Significance(Protocol):
    def compare(self, ranks: Array) -> Differences:
        """`ranks` has a row for each table and a column for each of two or more methods; 1 is best."""
