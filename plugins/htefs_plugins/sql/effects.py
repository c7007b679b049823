"""The default estimator's effect model, from its stored form."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from operator import mul
from typing import Any

import numpy as np
from sqlglot import exp

from htefs_core import Effects, HasDoseResponse, InputError, supports
from htefs_core.data.capabilities import Serializable

from .expressions import Expression, Layers, build_case, build_clip, build_number, build_sum
from .features import build_lookup

STORED_KEYS = {"effect", "prognosis", "levels", "bounds"}
# Relative. A value that equals a step's location stays below it, though an engine may parse either a digit off.
STEP_TOLERANCE = 1e-13


def define_effect(layers: Layers, effects: Effects, features: Sequence[Expression]) -> Expression:
    data = effects.to_data() if supports(effects, Serializable) else {}
    if not data.keys() >= STORED_KEYS or supports(effects, HasDoseResponse):
        raise InputError("Only the effects of arms under the default estimator, 'adaptive', can be exported as SQL.")
    prognosis = _build_expansion(layers, data["prognosis"], features) if data["prognosis"] else build_number(0)
    terms = [_build_expansion(layers, data["effect"], [*features, layers.define_value("prognosis", prognosis)])]
    for level_effects in data["levels"]:
        # The fallback row of a pooled column holds the average level number, which the model truncates.
        number = layers.define_value("level", exp.Floor(this=features[level_effects["input"]].copy()))
        terms.append(build_lookup(number, np.asarray(level_effects["means"])))
    return layers.define_value("effect", exp.cast(build_clip(build_sum(terms), *data["bounds"]), "DOUBLE"))


def _build_expansion(layers: Layers, data: Mapping[str, Any], inputs: Sequence[Expression]) -> Expression:
    """A weighted sum of products of ramps."""

    @cache
    def define_factor(index: int) -> Expression:
        value, (low, high, offset) = inputs[data["inputs"][index]], data["ramps"][index]
        if high > low:
            ramp = build_clip((value - build_number(low)) * build_number(1 / (high - low)), 0, 1)
        else:
            is_above = value > build_number(low + STEP_TOLERANCE * abs(low))
            ramp = exp.cast(build_case([(is_above, build_number(1))], build_number(0)), "DOUBLE")
        return layers.define_value("factor", ramp - build_number(offset) if offset else ramp)

    terms = [
        reduce(mul, (define_factor(int(index)) for index in members if index >= 0), build_number(coefficient))
        for coefficient, members in zip(data["coefficients"], data["members"], strict=True)
        if coefficient
    ]
    return build_sum(terms or [build_number(0)])
