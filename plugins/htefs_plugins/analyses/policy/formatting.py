"""A policy in words, as a table, and as a plot."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from htefs_core import Array, DesignScore, Finding, Picture, Result, drawing, wording
from htefs_plugins.shared.variance import Mean

from .short_rule import ShortRule, Tree
from .valuation import Valuation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINT_COUNT = 21
MIN_REPORTED_EXTRAPOLATION = 0.05
NOBODY = "treating nobody"
HEADINGS = {"over": "The rule against", "gain": "Gain per row", "low": "low", "high": "high"}
CAPTION = "The gain per row over treating nobody under each budget, with its 95% interval."


def build_finding(valuation: Valuation) -> Finding:
    result, estimate_gain = valuation.result, valuation.gains.estimate_gain
    shares, arms = valuation.compute_shares(valuation.fitted_allocation), np.eye(len(result.estimates))

    # One arm for all, or for as many as the budget allows. Targeting must beat every one of them.
    affordable = valuation.affordable_shares * arms
    rivals = {_describe_untargeted(result, rival): rival for rival in (0 * arms[0], *affordable)}
    rival_margins = {name: valuation.estimate_margin(rival) for name, rival in rivals.items()}
    unbeaten = [name for name, margin in rival_margins.items() if not margin.interval()[0] > 0]
    best = int(np.argmax([estimate_gain(rival).value for rival in (affordable if valuation.is_priced else arms)]))
    margins = {
        _describe_untargeted(result, rival): valuation.estimate_margin(rival)
        for rival in (0 * arms[best], arms[best], affordable[best])
    }
    gain, details = margins[NOBODY], []
    gain_text = f"gains {_format_estimate(result, gain, '95% interval ')} per row over {NOBODY}"
    if valuation.is_uniform:
        unbeaten = [_describe_untargeted(result, shares)]
        advice = f"So that is the rule. It {gain_text}." if shares.any() else "The rule treats no row."
    else:
        advice = f"The rule is to {_describe_shares(valuation, shares)}. It {gain_text}."
        if not valuation.is_priced:
            if not np.allclose(shares, affordable[best], atol=0.005):
                margins["treating as many at random"] = valuation.estimate_margin(valuation.random_allocation)
            # Where targeting has not proved itself, a second split would only describe noise.
            if len((short := ShortRule(valuation, 1 if unbeaten else 2)).tree.leaves) > 1:
                margins["the short rule"] = loss = valuation.estimate_margin(short.held_out_allocation)
                details.append(
                    f"A short rule: {_describe_tree(result, short.tree)}. It gains "
                    f"{wording.effect(result, gain.value - loss.value)} per row. What it gives up is "
                    f"{_format_estimate(result, loss)}."
                )
        details.append("Each gain is cross-validated: it is measured on rows that the rule was fitted without.")

    closest = min(unbeaten, key=lambda name: rival_margins.get(name, gain).value, default=None)
    if closest and not valuation.is_uniform and closest != NOBODY:
        advice += (
            f" {closest[0].upper()}{closest[1:]} gains {_format_estimate(result, estimate_gain(rivals[closest]))}."
        )
    terms, is_reversed = _describe_terms(valuation)
    brief = [advice, terms, *_list_assumptions(valuation)]
    numbers = {
        "targeting_helps": not unbeaten,
        "lower_is_better": valuation.rule.lower_is_better,
        "budget": 1.0 if valuation.is_priced else valuation.budget,
        "spend": valuation.budget if valuation.is_priced else None,
        "arms": [
            {"arm": label, "cost": float(cost), "share": float(share)}
            for label, cost, share in zip(result.prepared.arms[1:], _get_mean_costs(valuation), shares, strict=True)
        ],
    }
    return Finding(
        "Whom to treat?",
        f"Targeting does not clearly beat {closest}" if closest else "Targeting beats one arm for all",
        [*brief, *details],
        pd.DataFrame([(name, mean.value, *mean.interval()) for name, mean in margins.items()], columns=list(HEADINGS)),
        numbers,
        [Picture(partial(_draw_curve, valuation, best), CAPTION, name="gain")],
        is_warning=is_reversed,
        value=valuation.build_policy(gain),
        headings=HEADINGS,
        brief=brief,
    )


def _get_mean_costs(valuation: Valuation) -> Array:
    return valuation.compute_shares(valuation.costs) if valuation.rule.cost_columns else valuation.costs[0]


def _format_estimate(result: Result, mean: Mean, prefix: str = "") -> str:
    return f"{wording.effect(result, mean.value)} ({prefix}{wording.interval(result, *mean.interval())})"


def _describe_untargeted(result: Result, shares: Array) -> str:
    """Such as "treating everybody" or "giving `mail` to 30% at random"."""
    if not shares.any():
        return NOBODY
    whom = "everybody" if np.isclose(shares.sum(), 1) else f"{wording.percent(shares.sum())} at random"
    return f"treating {whom}" if len(shares) == 1 else f"giving `{result.prepared.arms[shares.argmax() + 1]}` to {whom}"


def _describe_shares(valuation: Valuation, shares: Array) -> str:
    criterion = "gain most for their cost" if valuation.is_priced or valuation.rule.cost_columns else "gain most"
    if len(shares) == 1:
        return f"treat the {wording.percent(shares[0])} of the rows who {criterion}"
    labels = valuation.result.prepared.arms[1:]
    parts = [f"`{labels[arm]}` to {wording.percent(shares[arm])}" for arm in np.argsort(-shares) if shares[arm]]
    return f"give {wording.names(parts, 20)} of the rows, those who {criterion}"


def _describe_tree(result: Result, tree: Tree) -> str:
    clauses = []
    for leaf, shares in sorted(zip(tree.leaves, tree.allocations, strict=True), key=lambda pair: -pair[1].sum()):
        if shares.any():
            verb = "treat" if len(shares) == 1 else f"give `{result.prepared.arms[shares.argmax() + 1]}` to"
            whom = "those" if shares.sum() == 1 else f"a random {shares.sum():.0%} of those"
            clauses.append(f"{verb} {whom} whose {leaf.rule}")
    return "; ".join(clauses) or "treat nobody"


def _describe_terms(valuation: Valuation) -> tuple[str, bool]:
    """The costs, the budget and the direction; and whether the direction looks like the wrong one."""
    result, rule = valuation.result, valuation.rule
    amounts = [
        f"{cost:,.10g}" if label is None else f"`{label}`"
        for cost, label in zip(rule.costs, rule.cost_columns or [None] * len(rule.costs), strict=True)
    ]
    costs = amounts[0]
    if len(set(amounts)) > 1:
        costs = f"{wording.names(amounts)} for {wording.names(result.prepared.arms[1:], quote='`')}"
    limit = f"a budget of {wording.percent(valuation.budget)} of the rows" if valuation.budget < 1 else "no budget"
    limit = f"{valuation.budget:,.10g} to spend" if valuation.is_priced else limit
    aim = f"{'lower' if rule.lower_is_better else 'raise'} {wording.quantity(result)}"
    terms = f"The aim is to {aim}, at a cost of {costs} per treated row and with {limit}."
    if rule.lower_is_better:
        return terms, False
    is_reversed = all(comparison.ate_interval()[1] < 0 for comparison in result.comparisons)
    warning = " But the treatment lowers it on average." * is_reversed
    hint = "If lower is better, say so with `--lower-is-better` or `lower_is_better=True`."
    return f"{terms}{warning} {hint}", is_reversed


def _list_assumptions(valuation: Valuation) -> Iterator[str]:
    allocation = valuation.fitted_allocation
    if price := valuation.rule.price:
        yield f"The gain is before costs. At the margin, one more unit of money gains {wording.number(price)}."
    elif valuation.is_priced:
        spent = wording.number(valuation.compute_total_cost(allocation))
        yield f"The gain is before costs. Treating every row that is expected to gain costs only {spent}."
    if valuation.result.problem.get_state(DesignScore):
        yield "The gain is that of taking the treatment, if each row responds as compliers like it do."
    if (treated := allocation.sum(axis=1) * valuation.weights).any():
        share = np.average(valuation.gains.extrapolation, weights=treated)
        if share >= MIN_REPORTED_EXTRAPOLATION:
            yield (
                f"For {share:.0%} of the rows that it treats, the data hold too few comparisons, so their gain is the "
                "model's extrapolation."
            )


def _draw_curve(valuation: Valuation, best: int, ax: Axes) -> None:
    result, end = valuation.result, 1.0
    arm = np.eye(len(result.estimates))[best]
    random_end = valuation.compute_total_cost(arm) if valuation.is_priced else 1.0
    if valuation.is_priced:
        end = max(random_end, valuation.budget) or 1.0
    budgets = np.union1d(np.linspace(0, end, CURVE_POINT_COUNT), [valuation.budget])
    curve = valuation.estimate_curve(budgets)
    ax.fill_between(budgets, *np.transpose([mean.interval() for mean in curve]), color=drawing.BLUE, alpha=0.15, lw=0)
    ax.plot(budgets, [mean.value for mean in curve], color=drawing.BLUE, linewidth=2, label="by the rule")
    name = f"{drawing.short(result.prepared.arms[best + 1], 16)} " if len(arm) > 1 else ""
    random_gain = valuation.gains.solve_gain(arm).value
    ax.plot([0, random_end], [0, random_gain], **drawing.REFERENCE_LINE, label=f"{name}at random")
    if valuation.budget < end:
        ax.axvline(valuation.budget, color=drawing.ORANGE, linewidth=1.2, label="your budget")
    ax.axhline(0, color=drawing.GREY, linewidth=0.8, zorder=0)
    if valuation.is_priced:
        ax.set(xlim=(0, end), xlabel="Total spend", ylabel="Gain per row, before costs")
        drawing.plain_numbers(ax.xaxis)
    else:
        ax.set(xlim=(0, end), xlabel="Budget, as a share of the rows", ylabel="Gain per row, after costs")
        drawing.percentages(ax.xaxis)
    drawing.plain_numbers(ax.yaxis)
    drawing.legend_above(ax, ncols=2 if name else 3)
