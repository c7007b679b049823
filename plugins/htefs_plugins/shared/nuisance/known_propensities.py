"""The argument `propensity` of `fit`: assignment probabilities that are known by design."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Array, Dropouts, InputError, LinearScore, Problem
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.variance import solve_score

ROLE = "propensity"
# Probabilities that were rounded to two decimals, such as 0.33 for each of three arms, sum to 1 within this.
SUM_TOLERANCE = 0.02
# Below this p-value, an arm's share of the rows contradicts its propensities.
MISMATCH_P_VALUE = 1e-6


@frozen(eq=False)
class KnownPropensities:
    """A row state of a problem."""

    values: Array
    """Rows by arms."""
    arm_codes: Array

    def take(self, rows: Array) -> KnownPropensities:
        return KnownPropensities(self.values[rows], self.arm_codes[rows])


def get_known_propensities(problem: Problem) -> Array | None:
    """Arms by rows. None if none were given, or if a plugin has replaced the treatment that they describe."""
    known = problem.get_state(KnownPropensities)
    if known is None or not np.array_equal(known.arm_codes > 0, problem.treatment):
        return None
    values = known.values.T
    if problem.arms is None:
        treated_arms = np.flatnonzero(np.bincount(known.arm_codes))[1:]
        values = np.array([values[0], values[treated_arms].sum(axis=0)])
    return values / values.sum(axis=0)


def broadcast_propensities(vectors: Mapping[str, Any], row_count: int) -> dict[str, Any]:
    """The vectors with the role "propensity" or "propensity of ARM", with each number repeated for every row."""
    return {
        role: np.full(row_count, values) if isinstance(values, Real) else values
        for role, values in vectors.items()
        if role.startswith(ROLE)
    }


def attach_known_propensities(
    problem: Problem, vectors: Mapping[str, pd.Series], rows: Array, arm_values: Sequence[Any]
) -> Problem:
    """Validate the propensities among `vectors`, if any, at the table positions `rows`, and attach them."""
    given = {role: _read_probabilities(series, rows) for role, series in vectors.items() if role.startswith(ROLE)}
    if not given:
        return problem
    if problem.options.get("propensity_model") is not None:
        raise InputError("Give either known propensities (propensity) or a propensity_model, not both.")
    if ROLE in given and len(arm_values) == 2:
        values = np.column_stack([1 - given[ROLE], given[ROLE]])
    elif missing := [arm for arm in arm_values if f"{ROLE} of {arm}" not in given]:
        raise InputError(
            f"propensity has no value for the arm {missing[0]!r}. Give one for each of {list(arm_values)!r}: "
            "as a dict or a DataFrame keyed by arm, or as --propensity ARM=COLUMN once for each."
        )
    elif (excess := np.sum([*given.values()], axis=0) - 1).max() > SUM_TOLERANCE:
        raise InputError(f"The arms' propensities sum to {1 + excess.max():.3g} in row {rows[excess.argmax()] + 1:,}.")
    else:
        values = np.column_stack([given[f"{ROLE} of {arm}"] for arm in arm_values])
    arm_codes = get_arm_codes(problem)
    if (is_impossible := values[np.arange(len(rows)), arm_codes] == 0).any():
        index = is_impossible.argmax()
        raise InputError(f"Row {rows[index] + 1:,} is in the arm {arm_values[arm_codes[index]]!r} at propensity 0.")
    values /= values.sum(axis=1, keepdims=True)
    if problem.get_state(Dropouts) is None:
        _check_calibration(problem, values, arm_values)
    return problem.with_state(KnownPropensities(values, arm_codes.astype(np.int8)))


def _read_probabilities(series: pd.Series, rows: Array) -> Array:
    values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)[rows]
    if not (is_valid := (values >= 0) & (values <= 1)).all():
        row = rows[is_valid.argmin()]
        raise InputError(
            f"The propensity {series.name!r} must be a probability from 0 to 1, but it is {series.iloc[row]} in row "
            f"{row + 1:,}."
        )
    return values


def _check_calibration(problem: Problem, values: Array, arm_values: Sequence[Any]) -> None:
    """Refuse the probability of the wrong arm, or of the arm that each row received, which logs often hold.

    Selective missing outcomes would fail this test too, so the caller skips it if there are any.
    """
    arm_codes = get_arm_codes(problem)
    for arm in range(len(arm_values) - 1, 0, -1):
        residuals = (arm_codes == arm) - values[:, arm]
        for instrument in (1.0, values[:, arm] - values[:, arm].mean()):
            score = LinearScore.from_values((residuals * instrument).round(12), problem.weights, problem.groups)
            if (mean := solve_score(score)).value and mean.p_value < MISMATCH_P_VALUE:
                raise InputError(
                    f"The rows contradict the propensities of the arm {arm_values[arm]!r} (p = {mean.p_value:.0e}). "
                    "propensity must be each row's probability of that arm, whichever arm the row received. "
                    "If whole clusters were assigned, declare them with groups= or --groups."
                )
