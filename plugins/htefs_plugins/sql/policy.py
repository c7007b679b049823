"""`Rule.assign` in SQL."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from htefs_core import Rule
from htefs_core.data.rule import CHARACTER_WEIGHTS, GOLDEN_RATIO, TIE_TOLERANCE

from .expressions import Expression, Layers, build_case, build_greatest, build_least, build_number, build_sum
from .features import SOURCE, read_number, read_text

ROW_NUMBER = "htefs_row_number"


def uses_row_number(rule: Rule) -> bool:
    return 0 < rule.tied_share < 1 and rule.ties_use_index


def build_recommendation(layers: Layers, rule: Rule, effects: Sequence[Expression], arms: Sequence[Any]) -> Expression:
    """Each row's arm; NULL where its cost is missing or invalid."""
    define, (control, *treated) = layers.define_value, _convert_arms(arms)
    costs = [
        define("cost", exp.cast(build_number(cost), "DOUBLE") if label is None else read_number(label) + cost)
        for cost, label in zip(rule.costs, rule.cost_columns or [None] * len(effects), strict=True)
    ]
    price, threshold = build_number(1 if rule.price is None else rule.price), build_number(rule.threshold)
    nets = [
        define("net", (-effect if rule.lower_is_better else effect) - price * cost)
        for effect, cost in zip(effects, costs, strict=True)
    ]
    scale = threshold + price * build_greatest(*(exp.Abs(this=cost.copy()) for cost in costs))
    best, tolerance = define("best", build_greatest(*nets)), define("tolerance", build_number(TIE_TOLERANCE) * scale)
    wins_tie = define("wins_tie", _build_hash(layers, rule) < build_number(rule.tied_share))
    is_treated = exp.or_(best - threshold > tolerance, exp.and_(wins_tie, threshold - best <= tolerance))
    conditions: list[Expression] = [net >= best - tolerance for net in nets]
    if rule.price is not None and len(nets) > 1:
        # Of the arms that tie, a winner gets the costliest and a loser the cheapest.
        pairs = list(zip(conditions, costs, strict=True))
        highest = build_greatest(*(build_case([pair], build_least(*costs)) for pair in pairs))
        lowest = build_least(*(build_case([pair], build_greatest(*costs)) for pair in pairs))
        chosen_cost = define("cost", build_case([(wins_tie, highest)], lowest))
        conditions = [exp.and_(condition, cost.eq(chosen_cost)) for condition, cost in pairs]
    invalid = [cost.is_(exp.null()) for cost in costs] + [cost < 0 for cost in costs if rule.price is not None]
    branches = [(exp.or_(*invalid), exp.null())] * bool(rule.cost_columns) + [(exp.not_(is_treated), control)]
    return build_case([*branches, *zip(conditions[:-1], treated, strict=False)], treated[-1])


def _build_hash(layers: Layers, rule: Rule) -> Expression:
    """`Rule.hash_rows`, with the row's number in place of its index."""
    terms = [build_number(0)]
    for label, multiplier, is_text in rule.tie_columns:
        value = _build_text_hash(layers.define_value("text", read_text(label))) if is_text else read_number(label)
        terms.append(build_number(multiplier) * exp.Coalesce(this=value, expressions=[exp.convert(0)]))
    if uses_row_number(rule):
        terms.append(exp.cast(exp.column(ROW_NUMBER, SOURCE), "DOUBLE") * build_number(GOLDEN_RATIO))
    total = layers.define_value("hash", build_sum(terms))
    return total - exp.Floor(this=total.copy()) if len(terms) > 1 else build_number(0)


def _build_text_hash(text: Expression) -> Expression:
    terms = []
    for position, weight in enumerate(CHARACTER_WEIGHTS, 1):
        character = exp.Substring(this=text.copy(), start=exp.convert(position), length=exp.convert(1))
        code = exp.Unicode(this=exp.Nullif(this=character, expression=exp.convert("")))
        terms.append(build_number(weight) * exp.Coalesce(this=code, expressions=[exp.convert(0)]))
    return build_sum(terms)


def _convert_arms(arms: Sequence[Any]) -> list[Expression]:
    """Numbers or booleans if all the labels are, and otherwise text."""
    labels = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    is_numeric = all(isinstance(label, int | float) for label in labels)
    return [exp.convert(label if is_numeric else str(label)) for label in labels]
