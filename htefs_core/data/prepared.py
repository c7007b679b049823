"""A problem with its tie to the user's table."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from attrs import evolve, field, frozen

from .problem import Array, Problem

if TYPE_CHECKING:
    from ..services import Encoder
    from .estimand import LinearScore


@frozen(eq=False)
class Dropouts:
    """The state that holds the rows whose outcome is missing. They are not among the rows of the problem."""

    problem: Problem
    """It has the same columns and vectors."""

    def take(self, rows: Array) -> Dropouts:
        return self

    def restrict(self, columns: Iterable[int]) -> Dropouts:
        return Dropouts(self.problem.restrict(self.problem.columns.keys() & set(columns)))


@frozen(eq=False)
class Identifiers:
    """The state that holds the columns that may identify units, including those that are not usable as features."""

    columns: Mapping[Hashable, tuple[Array, pd.Index]]
    """By label: each row's code, or -1 if it is missing, and the value of each code."""

    def take(self, rows: Array) -> Identifiers:
        return Identifiers({label: (codes[rows], values) for label, (codes, values) in self.columns.items()})


@frozen(eq=False)
class DesignScore:
    """The state that holds a design's own score of the effect, such as an instrument's ratio of two AIPW scores."""

    score: LinearScore
    expected_denominator: Array
    """The denominator's prediction from the columns: for an instrument, the probability of being a complier."""

    def take(self, rows: Array) -> DesignScore:
        return DesignScore(self.score.take_rows(rows), self.expected_denominator[rows])


@frozen(eq=False)
class Prepared:
    """A problem, and what it takes to speak of it in the user's terms."""

    problem: Problem
    encoder: Encoder
    labels: list[Hashable]
    """Every input column, in the user's order, and then any that a design derived."""
    unusable: dict[Hashable, str]
    """Why each column that is not in the problem was left out."""
    arms: tuple[Any, ...]
    """The treatment's values: the control, and then the treated arms."""
    rows: Array
    """The positions of the input rows that are in the problem."""
    table: pd.DataFrame
    """The input columns, every row, with their values as given."""
    notes: tuple[str, ...] = ()
    event: str | None = None
    """The label that counts as 1, if the outcome came as two labels other than yes and no."""
    quantity: str | None = None
    """What the effect is an effect on, in words, where a design has made it other than the outcome itself."""
    population: str | None = None
    """The rows that the average describes, in words, where a design has narrowed them."""
    facts: Mapping[str, Any] = field(factory=dict)
    """What the designs found, for analyses."""

    @property
    def control(self) -> Any:
        return self.arms[0]

    @property
    def treated(self) -> Any:
        return self.arms[1]

    def comparison(self, arm: int) -> Prepared:
        """The rows of one arm and of the control."""
        rows = self.rows[self.problem.rows_of(arm)]
        return evolve(self, problem=self.problem.comparison(arm), arms=(self.control, self.arms[arm]), rows=rows)
