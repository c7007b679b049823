"""What a design does: it recasts a study, as it was run, as a problem that any stage and estimator can take."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from attrs import field, frozen

from ..data.problem import Array, Problem
from ..data.selection import Selection
from .inference import Average
from .parts import Parts

if TYPE_CHECKING:
    from ..services import Encoder


@frozen(eq=False)
class Recast:
    """A problem in place of another, and what the user should know of the change."""

    problem: Problem
    notes: tuple[str, ...] = ()
    then: Callable[[Problem, Selection], Recast] | None = None
    """A second step, for once the columns are chosen. It may change the outcome and the weights."""
    rows: Array | None = None
    """Which rows of the former problem remain, if not all. Only the first step may leave rows out."""
    unusable: Mapping[int, str] = field(factory=dict)
    """Columns that the first step takes from the stages, each with the reason."""
    quantity: str | None = None
    """What the effect is an effect on, in words, if not on the outcome itself."""
    population: str | None = None
    """The rows that the average describes, in words, if not all."""
    averages: tuple[Average, ...] = ()
    """One for each arm but the control, to stand in place of the estimator's."""
    selection: Selection | None = None
    """From the second step: a revision of the stages' selection."""
    facts: Mapping[str, Any] = field(factory=dict)
    """Figures for analyses, which find them in `result.prepared.facts`."""
    extend_encoder: Callable[[Encoder], Encoder] | None = None
    """With it, a second step may add columns to the problem and to `selection`. It derives them for new rows."""


class Design(Protocol):
    """It may have:

    - `order`: its turn among the designs, lower first; 100 by default.
    - `offers`: the declarations that it honours, out of "event", "entry", "assigned", "after" and "population".
    """

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        """None, and quickly, if the study has not this design. Raise InputError where no answer would be safe.

        The problem has the rows of all arms.
        """
