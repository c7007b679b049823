"""The state that the leak checks share."""

from attrs import define, field

from htefs_core import Problem, Verdict

IDENTITY_ROW_COUNT = 2000


@define
class Audit:
    problem: Problem
    remaining: list[int]
    dropped: dict[int, Verdict] = field(factory=dict)
    kept_verdicts: dict[int, Verdict] = field(factory=dict)
    p_post: dict[int, float] = field(factory=dict)
    """Of the dropped columns, and of those shown to be pre-treatment, which must be adjusted for."""
    notes: list[str] = field(factory=list)
    ambiguous_pairs: list[tuple[int, int]] = field(factory=list)
    """Pairs of a dropped and a kept measurement whose order in time may be the reverse."""

    def format_name(self, node: int) -> str:
        return f"`{self.problem.label(node)}`"

    def drop_column(self, node: int, reason: str) -> None:
        """A column that is declared pre-treatment is kept, with a note."""
        note = f"{self.format_name(node)} is declared to come before the treatment, but is {reason}."
        if node not in self.problem.pre:
            self.remaining.remove(node)
            self.dropped[node], self.p_post[node] = Verdict("post-treatment", reason), 1.0
        elif note not in self.notes:
            self.notes.append(note)
