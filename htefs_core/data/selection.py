"""What the stages decide about each column."""

from collections.abc import Iterable, Mapping, Set
from typing import Literal

from attrs import evolve, field, frozen

from .graph import Graph
from .problem import Problem

type Role = Literal["confounder", "predictor", "instrument", "irrelevant", "post-treatment", "uncertain", "unusable"]
UNNEEDED_ROLES = ("irrelevant", "instrument")


def _sort_nodes(columns: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({int(column) for column in columns}))


@frozen
class Verdict:
    """A column's role, and the reason for it in words that an analyst can check."""

    role: Role
    reason: str


@frozen
class Reading:
    """Another answer that the data allow: what to adjust for if `columns` have the other timing."""

    columns: tuple[int, ...] = field(converter=_sort_nodes)
    adjusters: tuple[int, ...] = field(converter=_sort_nodes)


@frozen
class Selection:
    """The columns to adjust for (EconML's W), those the effect may vary with (its X), and why."""

    adjusters: tuple[int, ...] = field(converter=_sort_nodes)
    modifiers: tuple[int, ...] = field(converter=_sort_nodes)
    mediators: tuple[int, ...] = field(default=(), converter=_sort_nodes)
    """Columns after the treatment that may carry its effect. An estimator may read them only while it fits."""
    graph: Graph | None = None
    readings: tuple[Reading, ...] = ()
    verdicts: Mapping[int, Verdict] = field(factory=dict)
    notes: tuple[str, ...] = ()
    """Sentences for the user, such as a bound that was reached."""
    bundled: tuple[int, ...] = field(default=(), converter=_sort_nodes)
    """Columns that matter only through factors that they share. An estimator may use those factors in their place."""
    p_post: Mapping[int, float] = field(factory=dict)
    """The probability that each column follows the treatment, where a stage has judged it."""
    questions: tuple[int, ...] = ()
    """The columns whose timing is worth asking the user, the most valuable first."""
    families: tuple[tuple[int, ...], ...] = ()
    """Disjoint sets of columns that probably share one timing, such as the items of one visit."""
    log_odds_by_source: Mapping[str, Mapping[int, float]] = field(factory=dict)
    """For each timing source, by name, its weighted contribution to the log-odds of each column's `p_post`."""

    @classmethod
    def everything(cls, problem: Problem) -> Selection:
        """Where the first stage starts: every column that the user has not placed after the treatment."""
        usable = problem.columns.keys() - problem.post
        declared = Verdict("post-treatment", "declared to come after the treatment")
        return cls(usable, usable, problem.post, verdicts=dict.fromkeys(problem.post, declared))

    @property
    def kept(self) -> tuple[int, ...]:
        return _sort_nodes(self.adjusters + self.modifiers)

    @property
    def dropped_as_later(self) -> list[int]:
        """The columns that were dropped because they follow the treatment, or may."""
        return self._find_dropped(("post-treatment", "uncertain"))

    @property
    def dropped_as_needless(self) -> list[int]:
        """The columns that were dropped because adjusting for them would gain nothing."""
        return self._find_dropped(UNNEEDED_ROLES)

    def get_family(self, node: int) -> tuple[int, ...]:
        """The columns that probably share the timing of `node`, which is among them."""
        return next((family for family in self.families if node in family), (node,))

    def _find_dropped(self, roles: tuple[str, ...]) -> list[int]:
        return sorted({node for node, verdict in self.verdicts.items() if verdict.role in roles} - set(self.kept))

    def drop(self, verdicts: Mapping[int, Verdict]) -> Selection:
        """This selection without the given columns, each with the reason why."""
        return evolve(
            self,
            adjusters=set(self.adjusters) - verdicts.keys(),
            modifiers=set(self.modifiers) - verdicts.keys(),
            mediators=set(self.mediators) - verdicts.keys(),
            verdicts={**self.verdicts, **verdicts},
        )

    def adjusting_for(self, columns: frozenset[int]) -> Selection:
        """This selection and its readings with `columns` among the adjusters, whatever the stages made of them."""
        if not columns:
            return self
        demanded = dict.fromkeys(columns - set(self.kept), Verdict("predictor", "declared to be adjusted for"))
        return evolve(
            self,
            adjusters=columns.union(self.adjusters),
            readings=tuple(evolve(reading, adjusters=columns.union(reading.adjusters)) for reading in self.readings),
            verdicts={**self.verdicts, **demanded},
        )

    def carried_over(self, adjusters: Set[int]) -> list[Reading]:
        """The readings for a later stage's adjusters: each one's columns are swapped into or out of those."""
        swapped = [
            Reading(
                reading.columns, set(adjusters) - set(reading.columns) | set(reading.columns) & set(reading.adjusters)
            )
            for reading in self.readings
        ]
        return [reading for reading in swapped if set(reading.adjusters) != adjusters]

    def under(self, reading: Reading) -> Selection:
        """The selection to estimate with if `reading` is the true one."""
        return Selection(reading.adjusters, set(self.modifiers) & set(reading.adjusters), bundled=self.bundled)
