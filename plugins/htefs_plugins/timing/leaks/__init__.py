"""The stage that drops columns computed from the outcome or the treatment."""

from typing import ClassVar

from attrs import evolve, frozen

from htefs_core import Parts, Problem, Reading, Selection, hookimpl
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.sampling import subsample_problem

from .arms import check_constants_within_arms, check_duplicates_within_arms
from .audit import Audit
from .outcome import check_outcome

MAX_ROW_COUNT = 20_000


@frozen
class Leaks:
    """Drops the columns that are computed from the outcome or the treatment, and keeps their baselines."""

    slots: ClassVar = ()

    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        audit = Audit(subsample_problem(problem, MAX_ROW_COUNT), [*selection.kept, *selection.mediators])
        checks = (check_constants_within_arms, check_outcome, check_duplicates_within_arms)
        # The arms of a dose are only a coarsening; its design has dropped the columns that are part of it.
        for check in (check_outcome,) if has_dose(problem) else checks:
            check(audit)
        narrowed = selection.drop(audit.dropped)
        swaps = [Reading(pair, {*narrowed.adjusters, *pair} - {pair[1]}) for pair in audit.ambiguous_pairs]
        return evolve(
            narrowed,
            verdicts={**selection.verdicts, **audit.kept_verdicts, **audit.dropped},
            notes=(*selection.notes, *audit.notes),
            readings=(*selection.readings, *swaps),
            p_post={**selection.p_post, **audit.p_post},
            questions=(*selection.questions, *(dropped for dropped, _ in audit.ambiguous_pairs)),
        )


@hookimpl
def htefs_stage() -> type[Leaks]:
    return Leaks
