"""The sample ratio check of a trial (Fabijan and others, 2019)."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.special import chdtrc

from htefs_core import Array, Finding, InputError, NotApplicable, Result, hookimpl, wording
from htefs_plugins.shared.levels import get_arm_codes, is_constant_within
from htefs_plugins.shared.nuisance.known_propensities import get_known_propensities

QUESTION = "Do the arms' sizes match the allocation?"
# The usual level of experimentation platforms, since the check runs on every trial.
SIGNIFICANCE_LEVEL = 0.001
# The relative distance from equal shares up to which those are assumed. A planned 60/40 lies at 0.2.
MAX_IMBALANCE = 0.12
MAX_LISTED_ARMS = 3


@frozen
class Allocation:
    """Tests the arms' sizes against the planned shares. A sample ratio mismatch means that rows were lost or added.

    Args:
        shares: The planned shares in any unit: "90/10" or `[9, 1]` with the control first, or by arm as "A=2,B=1,C=1"
            or a dict. By default equal shares, in a declared trial whose arms are near them.
    """

    order: ClassVar = 58
    across_arms: ClassVar = True

    shares: Any = None

    def analyse(self, result: Result) -> Finding:
        problem, arms = result.prepared.problem, result.prepared.arms
        if self.shares is None and not problem.randomized:
            raise NotApplicable("The study is not a declared trial.")
        if self.shares is None and get_known_propensities(problem) is not None:
            raise NotApplicable("The arms' sizes were checked against the known propensity scores.")
        counts, unit = _count_assigned_units(result)
        observed = counts / counts.sum()
        planned = np.full(len(arms), 1 / len(arms)) if self.shares is None else _parse_shares(self.shares, arms)
        p_value = float(chdtrc(len(arms) - 1, counts.sum() * ((observed - planned) ** 2 / planned).sum()))
        is_mismatch = p_value < SIGNIFICANCE_LEVEL
        if self.shares is None and is_mismatch and np.abs(observed / planned - 1).max() > MAX_IMBALANCE:
            verdict = "Not checked: they are far from equal. Give the planned shares with --allocation"
            return Finding(QUESTION, verdict, table=pd.DataFrame({"arm": arms, unit: counts, "share": observed}))

        # Of many arms, those that deviate most.
        listed = np.sort(np.argsort(-np.abs(observed / planned - 1), kind="stable")[:MAX_LISTED_ARMS])
        sizes = wording.names(f"{counts[arm]:,} {unit} with `{arms[arm]}`" for arm in listed)
        plan = "equal shares" if self.shares is None else wording.names(map(wording.percent, planned[listed]))
        evidence = f"{sizes}, against {plan} (p {'= ' * (not is_mismatch)}{wording.p_value(p_value)})"
        sentences = [f"A chi-squared test of the {unit} in each arm, including those without an outcome."]
        if is_mismatch:
            sentences.append("Assignment or logging has lost or added rows, which can bias every effect.")
        if is_mismatch and self.shares is None:
            sentences.append("If unequal shares were planned, give them with --allocation.")
        return Finding(
            QUESTION,
            f"No, a sample ratio mismatch: {evidence}" if is_mismatch else f"Yes: {evidence}",
            sentences,
            pd.DataFrame({"arm": arms, unit: counts, "share": observed, "planned_share": planned}),
            {"p": p_value},
            is_warning=is_mismatch,
            brief=sentences[1:],
        )


def _count_assigned_units(result: Result) -> tuple[Array, str]:
    """The units that were assigned to each arm: the groups if each has one arm, and otherwise the rows."""
    problem = result.prepared.problem
    arm_codes = get_arm_codes(problem)
    if problem.groups is not None and is_constant_within(arm_codes, problem.groups):
        return np.bincount(arm_codes[np.unique(problem.groups, return_index=True)[1]]), "groups"
    return np.array(result.prepared.facts["row flow"].assigned_counts), "rows"


def _parse_shares(shares: Any, arms: Sequence[Any]) -> Array:
    """The shares in the order of `arms`, with a sum of 1."""
    names, values = list(map(str, arms)), shares
    example = ",".join(f"{name}=1" for name in names)
    if isinstance(shares, str) and "=" in shares:
        values = {name.strip(): value for name, value in re.findall(r"(.+?)=([^=,]*)(?:,|$)", shares)}
    elif isinstance(shares, str):
        values = re.split("[/:,]", shares)
    is_named = isinstance(values, Mapping)
    if is_named:
        by_name = {str(arm): value for arm, value in values.items()}
        values = [by_name.get(name) for name in names]
    try:
        numbers = np.array([float(str(value).strip().removesuffix("%")) for value in values])
    except TypeError, ValueError:
        numbers = np.array([])
    if len(numbers) != len(arms) or not all(0 < number < math.inf for number in numbers):
        raise InputError(f"The allocation {shares!r} must give each arm a positive share, as in {example}.")
    if not is_named and np.ptp(numbers[1:]):
        raise InputError(f"The allocation {shares!r} does not say which arm has which share. Write it as {example}.")
    return numbers / numbers.sum()


@hookimpl
def htefs_analysis() -> type[Allocation]:
    return Allocation
