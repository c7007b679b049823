"""Whether the ranking of effects holds on rows that had no part in making it."""

from functools import partial
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import Finding, NotApplicable, Picture, Problem, Result, Selection, hookimpl, wording
from htefs_plugins.shared.decisions import compute_effect_scores
from htefs_plugins.shared.decisions.ranking import RankedScore, draw_calibration, draw_qini_curve, rank_rows
from htefs_plugins.shared.diagnostics.rows import require_arms, sample_diagnostic_rows

MIN_ARM_ROW_COUNT = 40
MIN_BIN_ARM_ROW_COUNT = 15
MAX_BIN_COUNT = 5
WARNING = "Fitted to half the rows, the model did not rank the others clearly better than chance."


@frozen
class Ranking:
    """Fits the estimator again on half the rows, and tests its ranking on the others: calibration and Qini curve."""

    order: ClassVar = 45

    def analyse(self, result: Result) -> Finding:
        if not result.modifier_nodes:
            raise NotApplicable("No column was found that the effect varies with, so there is no ranking to test.")
        require_arms(result.problem, MIN_ARM_ROW_COUNT, "Testing a ranking on held-out rows")
        ranked, bin_count = result.problem.memo(("ranking", result.estimate), lambda: rank_held_out_rows(result))
        area, calibration = ranked.estimate_rate("qini"), ranked.tabulate_calibration(bin_count)
        (low, high), rows = area.interval(), wording.count(len(ranked.predicted), "held-out row")
        uses_all_rows = len(sample_diagnostic_rows(result)) == result.problem.n_rows
        part = "half the rows" if uses_all_rows else "half of a random part of the table"
        sentences = [f"The model was fitted again to {part}."]
        if low > 0:
            sentences.append(f"Among {rows}, those ranked higher did have larger effects.")
        else:
            sentences.append(
                f"Among {rows}, its ranking did not clearly beat chance. The full model has more to learn from, "
                "but do not rely on its ranking without a further test."
            )
        value, *ends = (wording.number(number, max(-low, high)) for number in (area.value, low, high))
        sentences.append(
            f"The area under the Qini curve is {value} (95% interval {' to '.join(ends)}); chance gives 0."
        )
        pictures = [
            Picture(
                partial(draw_calibration, calibration),
                "Held-out rows in bins by their predicted effect, with each bin's observed effect and 95% interval. "
                "Points near the dashed line mean that predictions are the right size.",
                name="calibration",
            ),
            Picture(
                partial(draw_qini_curve, ranked),
                "The Qini curve: what treating the top of the ranking adds to the mean outcome, over treating as many "
                "rows at random. A band above zero means that the ranking is real.",
                name="qini",
            ),
        ]
        return Finding(
            "Does the ranking hold on held-out rows?",
            "Yes" if low > 0 else "Not clearly",
            sentences,
            calibration,
            {"qini_area": area.value, "qini_area_interval": [low, high], "held_out_rows": len(ranked.predicted)},
            pictures,
            is_warning=area.value <= 0 and uses_all_rows,
            headings={},
            brief=[] if low > 0 else [WARNING],
        )


def rank_held_out_rows(result: Result) -> tuple[RankedScore, int]:
    """Half the rows, ranked by a fit to the other half; and how many calibration bins they support."""
    rows, (score,) = sample_diagnostic_rows(result), compute_effect_scores(result)
    sample = result.problem if len(rows) == result.problem.n_rows else result.problem.take(rows)
    is_training = sample.folds(2) == 0
    is_test = ~is_training & (score.weights[rows] > 0)
    training, test = sample.take(is_training), sample.take(is_test)
    require_arms(test, MIN_BIN_ARM_ROW_COUNT, "Testing a ranking where the arms overlap")
    if np.ptp(training.outcome) == 0 or np.ptp(test.outcome) == 0:
        raise NotApplicable("The outcome varies too rarely: in one half of the rows it is always the same.")
    try:
        selection = _select_columns(result, training)
        predicted = result.parts.estimator.fit(training, selection).predict(test.matrix(selection.kept))
    except (ValueError, ArithmeticError) as error:
        raise NotApplicable(f"The model could not be fitted again on half the rows: {error}") from error
    if not np.ptp(predicted) > 1e-9 * sample.outcome.std():
        raise NotApplicable("A fit to half the rows gives every row the same effect, so it has no ranking to test.")
    smaller_arm_size = min(test.treatment.sum(), (1 - test.treatment).sum())
    bin_count = int(np.clip(smaller_arm_size / MIN_BIN_ARM_ROW_COUNT, 2, MAX_BIN_COUNT))
    return rank_rows(predicted, score.take_rows(rows[is_test])), bin_count


def _select_columns(result: Result, training: Problem) -> Selection:
    """The fit's own columns, unless a search chose them by their effects: that would bias the test."""
    parts, chosen = result.parts, result.selection
    if parts.search is None or parts.entry("search").name == "none":
        return chosen
    selection = parts.select(training)
    # The scores can judge only a ranking by columns that come before the treatment.
    return evolve(selection.drop({node: chosen.verdicts[node] for node in chosen.dropped_as_later}), readings=())


@hookimpl
def htefs_analysis() -> type[Ranking]:
    return Ranking
