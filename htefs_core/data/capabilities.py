"""The optional members of the plugin protocols, each as a protocol of its own. Test for one with `supports`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeIs, get_protocol_members

if TYPE_CHECKING:
    from .graph import Graph
    from .problem import Array

_get_members: Callable[[Any], frozenset[str]] = cache(get_protocol_members)


def supports[P](value: object, protocol: type[P]) -> TypeIs[P]:
    """Whether `value` has every member of `protocol`. Unlike `isinstance`, this also works on a guarded plugin."""
    return all(hasattr(value, member) for member in _get_members(protocol))


class HasNotes(Protocol):
    """For effects, a finder or an independence test."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the user, read after the last call."""


class Serializable(Protocol):
    """For effects that a model file can hold. The estimator's class then has `from_data`."""

    def to_data(self) -> Mapping[str, Any]:
        """The object as JSON values and arrays."""


class HasRowIntervals(Protocol):
    """For effects. Without it, the inference plugin supplies the intervals."""

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        """The lower and upper bounds of each row's CATE."""


class HasAverage(Protocol):
    """For effects. Without it, the default inference takes the mean over the rows."""

    @property
    def average(self) -> float:
        """The ATE."""


class HasAverageInterval(Protocol):
    """For effects. Without it, the default inference bootstraps the average."""

    def average_interval(self, alpha: float) -> tuple[float, float]:
        """The lower and upper bounds of the ATE."""


class HasPopulation(Protocol):
    """For effects whose average does not describe all rows."""

    @property
    def population(self) -> str:
        """The rows that the average describes, in words."""


class HasModifiers(Protocol):
    """For effects whose estimator selects the effect modifiers."""

    @property
    def modifiers(self) -> Iterable[int]:
        """The kept columns that the fitted effect varies with."""


class HasContributions(Protocol):
    """For effects. `HTEFS.explain` requires it."""

    def contributions(self, features: Array) -> Mapping[int, Array]:
        """For each node, its contribution to each row's effect."""


class HasVariation(Protocol):
    """For effects."""

    @property
    def variation(self) -> Any:
        """An object with the `probability` that the effect varies, and the `sd` and `sd_high` of the rows' effects."""


class HasDoseResponse(Protocol):
    """For the effects of a continuous treatment, whose `predict` gives each row's slope."""

    @property
    def response(self) -> Any:
        """The average dose-response curve, as `htefs_plugins.shared.dose.response.DoseResponse`."""


class CoversReadings(Protocol):
    """For intervals. Without it, row intervals are widened by the shifts of the ATE under the fit's `others`."""

    @property
    def covers_readings(self) -> bool:
        """True if each row's interval already covers its effect under the fit's `others`."""


class Detachable(Protocol):
    """For intervals that keep the rows in order to compute on demand."""

    def detached(self) -> Any:
        """Equivalent intervals that hold no rows."""


class HasBootstrapDraws(Protocol):
    """For an estimator."""

    @property
    def bootstrap_draws(self) -> int:
        """The number of refits for intervals that it lacks; 100 by default."""


class HasSetSearch(Protocol):
    """For an independence test: a whole search for separating sets in one call, in place of a call for each set."""

    def weakest(
        self, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
    ) -> tuple[list[float], Array]:
        """Test `a` against each of `others`, given `fixed` and each subset of `pool` without that node.

        Subsets have a size in `sizes`, smallest first; stop once the log p-value reaches `enough`. Returns the largest
        log p-values, and a row for each with its subset, padded with -1 to `sizes.stop` entries.
        """


class HasGraph(Protocol):
    """For a finder."""

    @property
    def graph(self) -> Graph | None:
        """The whole graph, if it learns one."""


class HasAlternatives(Protocol):
    """For a finder."""

    @property
    def alternatives(self) -> Sequence[Graph]:
        """Other whole graphs that fit about as well and give some column another timing."""


class HasReasons(Protocol):
    """For a finder."""

    @property
    def reasons(self) -> Mapping[int, str]:
        """For some columns, the evidence for their position in the graph, in words."""


class HasBundledColumns(Protocol):
    """For a finder."""

    @property
    def bundled(self) -> Iterable[int]:
        """Columns that matter only through shared factors, for `Selection.bundled`."""


class HasAmbiguousTriples(Protocol):
    """For a finder."""

    @property
    def unsure(self) -> Iterable[tuple[int, int, int]]:
        """The triples (a, b, c) in which a collider at b was neither found nor ruled out."""


class HasInstanceCount(Protocol):
    """For a dataset that is a fixed list of samples. A study uses each one once."""

    @property
    def instance_count(self) -> int:
        """Their number. `draw(seed)` returns the sample with the index `seed % instance_count`."""
