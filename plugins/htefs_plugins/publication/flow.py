"""The flow of rows from the table to the estimate, as CONSORT and STROBE ask for it."""

import numpy as np
import pandas as pd

from htefs_core import Finding, Result, wording
from htefs_plugins.shared.decisions import compute_arm_scores
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.levels import get_arm_codes


def name_arms(result: Result) -> list[str]:
    """Such as "qsmk = 0". Where the treatment was only offered, the arms are those of the offer."""
    if offer := result.problem.get_vector("assigned"):
        return [f"{offer.label} = {code}" for code in (0, 1)]
    return [wording.arm(result, index) for index in range(len(result.prepared.arms))]


def is_fully_expanded(result: Result) -> bool:
    """False if the counts were too large to expand, so that each fitted row stands for several."""
    return bool(result.problem.options.get("expansion_factor", 1) == 1)


def count_analysed_rows(result: Result) -> list[int]:
    """By arm."""
    if is_fully_expanded(result):
        return np.bincount(get_arm_codes(result.problem)).tolist()
    return list(result.prepared.facts["row flow"].usable_counts)


def build_row_flow(result: Result) -> Finding:
    flow, counts = result.prepared.facts["row flow"], count_analysed_rows(result)
    total = sum(flow.usable_counts) + sum(flow.excluded_counts.values())
    steps = [("In the table", total)]
    steps += [(f"Excluded: rows {reason}", count) for reason, count in flow.excluded_counts.items()]
    if design_count := sum(flow.usable_counts) - sum(counts):
        steps.append(("Excluded by the study design", design_count))
    steps.append(("Analysed", sum(counts)))
    if not has_dose(result.problem):
        steps += [(f"Analysed, {name}", count) for name, count in zip(name_arms(result), counts, strict=True)]
        if is_fully_expanded(result) and (count := np.count_nonzero(compute_arm_scores(result).weights == 0)):
            steps.append(("Analysed, with weight 0 in AIPW (no overlap, or a missing confounder)", count))
    verdict = f"{sum(counts):,} of {wording.count(total, 'row')} were analysed"
    return Finding("Flow of rows", verdict, table=pd.DataFrame(steps, columns=["step", "rows"]))
