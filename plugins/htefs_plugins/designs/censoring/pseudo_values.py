"""Each row's survival curve as if it were fully observed, by augmented inverse probability weighting."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.regression.moments import get_row_weights, split_row_chunks

from .grid import Grid
from .hazards import CountingProcess, fit_relative_risks
from .horizon import MIN_OBSERVED_SHARE


@frozen(eq=False)
class PseudoValues:
    """Given the arm and the columns, their means are right if the model of the event or that of observation is."""

    restricted_mean: Array
    survival_at_horizon: Array
    curves: Array
    """Steps by sampled rows."""


def compute_pseudo_values(problem: Problem, columns: Sequence[int], grid: Grid, sampled_rows: Array) -> PseudoValues:
    """`problem.outcome` is the observed time. Whole curves are kept only for `sampled_rows`."""
    step_count, weights, arm_codes = len(grid.ends), get_row_weights(problem), get_arm_codes(problem)
    first, last, horizon = grid.first_step, grid.last_step, grid.ends[-1]
    processes = [
        CountingProcess(first, last + grid.has_event, grid.has_event, weights, step_count),
        CountingProcess(first, np.minimum(last + 1, step_count), grid.is_censored, weights, step_count),
    ]
    if first.any():
        processes.append(
            CountingProcess(0 * first, np.minimum(first + 1, step_count), first < step_count, weights, step_count)
        )
    risks = [fit_relative_risks(problem, columns, process) for process in processes]
    restricted_mean, survival_at_horizon = np.empty((2, problem.n_rows))
    curves = np.empty((step_count, len(sampled_rows)), np.float32)
    for arm in range(arm_codes.max() + 1):
        arm_rows = np.flatnonzero(arm_codes == arm)
        models = [
            (process.take(arm_rows).estimate_baseline_hazards(risk[arm_rows]), risk)
            for process, risk in zip(processes, risks, strict=True)
        ]
        events = processes[0].take(arm_rows)
        event_times = events.sum_failures(problem.outcome[arm_rows]) / np.maximum(events.sum_failures(), 1e-300)
        # With delayed entry, only some of the rows are ever at risk at the same time.
        peak_share = processes[1].take(arm_rows).sum_at_risk(np.ones(len(arm_rows))).max() / events.weights.sum()
        for chunk in split_row_chunks(len(arm_rows), len(models) * step_count):
            rows = arm_rows[chunk]
            hazards = [np.outer(baseline, risk[rows]).clip(max=1) for baseline, risk in models]
            observed = _compute_observation_probabilities(*hazards).clip(min=MIN_OBSERVED_SHARE * peak_share)
            survival = _augment_survival(processes[0].take(rows), hazards[0], observed)
            restricted_mean[rows] = horizon + (horizon - event_times) @ np.diff(survival, axis=0, prepend=1)
            survival_at_horizon[rows] = survival[-1]
            _, targets, sources = np.intersect1d(sampled_rows, rows, assume_unique=True, return_indices=True)
            curves[:, targets] = survival[:, sources]
    return PseudoValues(restricted_mean, survival_at_horizon, curves)


def _compute_observation_probabilities(event: Array, censoring: Array, entry: Array | None = None) -> Array:
    """From hazards, steps by rows: the probability of being at risk, divided by that of surviving until the step."""
    if entry is None:
        return np.cumprod(1 - censoring, axis=0)
    probabilities, observed, not_entered, survival = np.empty_like(event), 0.0, 1.0, 1.0
    for step in range(len(event)):
        # A row that enters late is in the table only because it has survived until then.
        observed = (observed + not_entered * entry[step] / np.maximum(survival, 1e-12)) * (1 - censoring[step])
        probabilities[step] = observed
        not_entered, survival = not_entered * (1 - entry[step]), survival * (1 - event[step])
    return probabilities


def _augment_survival(events: CountingProcess, hazards: Array, observed: Array) -> Array:
    """The model's survival curves, corrected by each row's martingale residuals over `observed`."""
    curves, survival = np.empty_like(hazards), np.ones(len(events.fails))
    for step, hazard in enumerate(hazards):
        is_at_risk = (events.start <= step) & (step < events.stop)
        residual = (events.fails & (events.stop == step + 1)) - hazard * is_at_risk
        curves[step] = survival = survival * (1 - hazard) - residual / observed[step]
    return curves
