"""How alike the two arms are: in their propensities, and in the columns that come before the treatment."""

from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Finding, NotApplicable, Picture, Result, drawing, hookimpl, wording
from htefs_plugins.shared.diagnostics.rows import require_arms, sample_diagnostic_rows
from htefs_plugins.shared.nuisance import Scores, doubly_robust

from .balance import LARGE_SMD, SMALL_SMD, compute_balance_table
from .pictures import draw_balance, draw_propensities

MIN_ROWS_PER_ARM = 10
MAX_SHARE_WITHOUT_OVERLAP = 0.05
MAX_PLOTTED_COLUMNS = 8


class Assessment(NamedTuple):
    verdict: str
    sentence: str
    is_warning: bool = False


@frozen
class Overlap:
    """The propensity scores that the estimate used, and the balance of every pre-treatment column under them."""

    order: ClassVar = 60

    def analyse(self, result: Result) -> Finding:
        problem = result.problem
        require_arms(problem, MIN_ROWS_PER_ARM, "This check")
        scores = doubly_robust(problem, result.selection.kept)
        balance, is_weighted = compute_balance_table(result, scores), bool(np.ptp(scores.propensity) > 1e-9)
        if balance.empty and not is_weighted:
            raise NotApplicable("No column is known to come before the treatment, so none shows how the arms compare.")

        assessments = [Assessment("Yes", "Every row counts as having had the same propensity score.")]
        numbers, pictures = {}, []
        if is_weighted:
            control, treated = _compute_shares_without_overlap(result, scores)
            numbers = {"treated_without_overlap": treated, "control_without_overlap": control}
            assessments = [_assess_overlap(result, scores, treated, control)]
            caption = "The propensity score that the estimate used. Rows in the grey margins have few counterparts."
            pictures.append(Picture(partial(draw_propensities, problem, scores), caption, name="overlap"))
        if not balance.empty:
            if problem.randomized and is_weighted and balance.raw_gap.max() > LARGE_SMD:
                assessments.append(_assess_allocation(result, balance))
            assessments.append(_assess_balance(result, balance, is_weighted))
            pictures.append(_build_balance_picture(result, balance, is_weighted))
        worst = next((item for item in assessments if item.is_warning), assessments[-1])
        table = pd.DataFrame(
            {"column": map(problem.label, balance.index), **balance[["raw_gap", "gap"]].to_dict("list")}
        )
        sentences = [item.sentence for item in assessments]
        question = "Are the arms' covariates comparable?"
        return Finding(question, worst.verdict, sentences, table, numbers, pictures, worst.is_warning, headings={})


def _compute_shares_without_overlap(result: Result, scores: Scores) -> list[float]:
    """Of the control arm, and of the treated."""
    cells = np.uint8(2) * (result.problem.treatment == 1) + (scores.overlap < 1)
    totals = np.bincount(cells, result.problem.weights, 4).reshape(2, 2)
    return (totals[:, 1] / totals.sum(axis=1)).tolist()


def _assess_overlap(result: Result, scores: Scores, treated: float, control: float) -> Assessment:
    if max(treated, control) <= MAX_SHARE_WITHOUT_OVERLAP:
        low, high = map(wording.percent, np.quantile(scores.propensity[sample_diagnostic_rows(result)], [0.025, 0.975]))
        propensities = low if low == high else f"between {low} and {high} for 95% of the rows"
        rows = "every row" if treated == control == 0 else "nearly every row"
        sentence = f"The propensity score is {propensities}, and {rows} has others like it in the other arm."
        return Assessment("Yes, they overlap", sentence)
    larger = f"{treated:.0%} of the treated" if treated > control else f"{control:.0%} of the controls"
    sentence = (
        f"{treated:.0%} of the treated and {control:.0%} of the controls have few like them in the other arm, so their "
        f"own effects rest on extrapolation. The average describes {result.population}."
    )
    return Assessment(f"Only in part: {larger} have few counterparts", sentence, True)


def _assess_allocation(result: Result, balance: pd.DataFrame) -> Assessment:
    """For a trial whose arms differ so much that the estimate weights them."""
    column = wording.columns(result, [balance.raw_gap.idxmax()])
    gap = f"{column} differs by {balance.raw_gap.max():.2f} standard deviations"
    sentence = (
        f"As the arms are, {gap}. That is right if the propensity was set by it. If it was not, check that it "
        "was measured before the treatment."
    )
    return Assessment(f"Less than in a simple trial: {gap}", sentence, True)


def _assess_balance(result: Result, balance: pd.DataFrame, is_weighted: bool) -> Assessment:
    """Each verdict rests on the largest differences, which the picture shows."""
    node, weighting = balance.index[0], " after weighting" * is_weighted
    size = f"{balance.gap[node]:.2f} standard deviations"
    gap = f"{wording.columns(result, [node])} differs by {size}{weighting}"
    if balance.gap[node] <= SMALL_SMD:
        verdict = "Yes, once weighted" if is_weighted and balance.raw_gap.max() > SMALL_SMD else "Yes"
        return Assessment(verdict, f"No pre-treatment column differs by more than {size}{weighting}.")
    if not balance.beyond_chance[node]:
        sentence = f"The column {gap}. With this many rows and columns, chance can do that."
        return Assessment(f"Yes, within chance: the largest difference{weighting} is {size}", sentence)
    is_kept = node in result.selection.kept
    adjusted = f"The model of the outcome {'adjusts' if is_kept else 'does not adjust'} for it."
    if result.problem.randomized:
        advice = "Check that it was measured before the treatment, and how the arms were assigned."
        sentence = f"The column {gap}, which random assignment would hardly give. {adjusted} {advice}"
        return Assessment(f"Less than in a simple trial: {gap}", sentence, True)
    if not is_kept:
        count = np.count_nonzero(balance.gap.drop(list(result.selection.kept), errors="ignore") > SMALL_SMD)
        sentence = (
            f"The column {gap}. It is one of {count} over {SMALL_SMD} among the pre-treatment columns that were "
            "dropped, which bias the effect only if they predict the outcome. To adjust for one, pass it to --adjust "
            "or adjust=."
        )
        return Assessment(f"Only in the kept columns: {gap}", sentence)
    is_large = bool(balance.gap[node] > LARGE_SMD)
    sentence = f"The column {gap}, which is more than chance explains. {adjusted}"
    return Assessment(f"{'Only in part' if is_large else 'Nearly'}: {gap}", sentence, is_large)


def _build_balance_picture(result: Result, balance: pd.DataFrame, is_weighted: bool) -> Picture:
    """The columns that differ most after weighting, and then those that did before."""
    nodes = dict.fromkeys(
        [*balance.index[: MAX_PLOTTED_COLUMNS // 2], *balance.raw_gap.nlargest(MAX_PLOTTED_COLUMNS).index]
    )
    shown = balance.loc[list(nodes)[:MAX_PLOTTED_COLUMNS]].sort_values("raw_gap", ascending=False)
    caption = (
        "The standardized mean difference in the columns that differ most"
        f"{', before and after weighting by the propensity score' * is_weighted}. "
        f"Under {SMALL_SMD}, in grey, is commonly taken as balanced."
    )
    height = drawing.rows_height(len(shown) + is_weighted)
    return Picture(partial(draw_balance, result, shown, is_weighted), caption, height, name="balance")


@hookimpl
def htefs_analysis() -> type[Overlap]:
    return Overlap
