"""What an analysis returns. The terminal, result.json and the report are three renderings of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd
from attrs import Attribute, field, frozen
from attrs.validators import instance_of, optional

from .. import services
from ..data.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@frozen
class Picture:
    """A drawing that is made only if it is shown."""

    draw: Callable[[Axes], object]
    caption: str
    height: float | None = None
    """In inches, if not the usual."""
    width: float | None = None
    """In inches, if not the usual. On a phone, a wider picture scrolls."""
    name: str = ""
    """What `Finding.picture` knows it by."""


def _to_sentence_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(map(str, texts))


def _validate_column_names(_: object, attribute: Attribute, table: pd.DataFrame) -> None:
    if table.columns.nlevels > 1 or not table.columns.is_unique:
        raise ValueError(f"The columns of a finding's {attribute.name} need one name each, and no two the same.")


def _validate_pictures(_: object, attribute: Attribute, pictures: Any) -> None:
    if not isinstance(pictures, list | tuple) or not all(isinstance(picture, Picture) for picture in pictures):
        raise TypeError("A finding's pictures must be a list of Picture(draw, caption).")


# The fields are checked here, so that a mistake fails its own analysis and not the report that shows it.
@frozen(eq=False)
class Finding:
    """A question, its answer, and what bears the answer out. All text is plain text."""

    question: str = field(converter=str)
    verdict: str = field(converter=str)
    """The answer in a few words."""
    sentences: Sequence[str] = field(default=(), converter=_to_sentence_list)
    table: pd.DataFrame | None = field(
        default=None, validator=optional([instance_of(pd.DataFrame), _validate_column_names])
    )
    """Readers see `low` and `high` as one interval, `p` and `p_*` as p-values, and `share` and `*_share` in percent."""
    numbers: Mapping[str, Any] = field(factory=dict, validator=instance_of(dict))
    """Figures that do not fit in the table, as result.json can hold them."""
    pictures: Sequence[Picture] = field(default=(), validator=_validate_pictures)
    is_warning: bool = False
    value: Any = None
    """An object for use in Python, such as a policy. It is not stored."""
    headings: Mapping[str, str] | None = field(default=None, validator=optional(instance_of(dict)))
    """The columns of `table` that readers see, each with its heading. By default all, under their own names."""
    brief: Sequence[str] = field(default=(), converter=_to_sentence_list)
    """Sentences that the terminal prints after the verdict. The top of the report repeats them."""

    def _repr_html_(self) -> str:
        return services.reports.render_finding(self)


class Analysis(Protocol):
    """It may have:

    - `order`: its place in the report, lower first. Under 20 it speaks of the average effect, under 50 of whom the
      treatment helps, and under 100 of how far to trust the result. The default is 100. The verdicts at 0 and at
      20 open the report, as the average effect and as the decision.
    - `across_arms`: True to get the result of all arms once, and not each of its `comparisons` in turn.
    """

    def analyse(self, result: Result) -> Finding:
        """Raise NotApplicable, with the reason, where there is nothing to say."""
