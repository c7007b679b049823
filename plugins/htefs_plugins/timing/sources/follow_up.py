"""Timing of the column that holds the time until the outcome."""

from typing import ClassVar

from attrs import frozen

from htefs_core import hookimpl

from ..evidence.beliefs import Beliefs
from ..evidence.fitted import FittedSource, Signal
from ..evidence.follow_up import score_follow_up_times

REASON = "it starts near 0 and is smaller for one value of the outcome, as a follow-up time is"


@frozen
class FollowUpTime(FittedSource):
    """For a binary outcome, looks for the time until the event or until the end of follow-up.

    Args:
        weights: The log-odds of each signal. By default, those fitted on real and simulated studies.
    """

    name: ClassVar = "follow-up"

    def compute_signals(self, beliefs: Beliefs) -> dict[str, Signal]:
        return {"early events": Signal(score_follow_up_times(beliefs.problem), lambda _: REASON)}


@hookimpl
def htefs_timing() -> type[FollowUpTime]:
    return FollowUpTime
