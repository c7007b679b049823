"""Turns the effect of an offer into the effect of the treatment among compliers."""

import math
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, DesignScore, InputError, LinearScore, Parts, Problem, Recast, Selection, hookimpl, wording
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.nuisance import Nuisances, doubly_robust
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.variance import solve_score

from .state import TakeUp

# Compliance counts as varying between rows once its prediction holds up by so many standard errors.
Z_THRESHOLD = 3
# No row's compliance is taken as less than this share of the average, since its outcome is divided by it.
MIN_RELATIVE_COMPLIANCE = 0.25
POPULATION_SUFFIXES = {
    "all": "",
    "treated": " with an offer",
    "control": " without an offer",
    "overlap": " where both arms occur",
}


@frozen
class Instrument:
    """Uses a random offer as an instrument for the treatment, with Anderson-Rubin intervals for the average.

    The offer must act only through the treatment, and must put nobody off it.
    """

    order: ClassVar = 70
    offers: ClassVar = ("assigned",)
    citation: ClassVar = "Imbens and Angrist (1994); Syrgkanis et al. (2019)"

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        offer, received = problem.get_vector("assigned"), problem.get_vector("received")
        if offer is None or received is None:
            return None
        return Recast(problem.with_state(TakeUp(received.values, offer.label)), then=_estimate_complier_effect)


def _estimate_complier_effect(problem: Problem, selection: Selection) -> Recast:
    take_up = problem.get_state(TakeUp)
    assert take_up
    received, offer, kept = take_up.taken, take_up.offer_label, selection.kept
    if np.array_equal(received, problem.treatment):
        return Recast(problem, (f"Every row did as {offer!r} assigned it, so all rows are compliers.",))
    first_stage = evolve(problem, outcome=received, recorded_kind=None, offset=None)
    offer_score = doubly_robust(problem, kept).build_score()
    score = evolve(offer_score, denominator=doubly_robust(first_stage, kept).effects)
    compliance_score = evolve(offer_score, numerator=score.denominator)
    compliers = solve_score(compliance_score)
    if abs(compliers.value) < 1e-9:
        raise InputError(f"The offer {offer!r} does not change how many rows take {problem.treatment_label!r}.")
    average = evolve(solve_score(score), limit=get_effect_limit(problem))
    if abs(average.value) > average.limit:
        # No effect can be so large, so the interval is the whole range.
        average = evolve(average, value=math.copysign(average.limit, average.value), denominator_error=1, correlation=0)

    relative_compliance = _predict_relative_compliance(Nuisances(first_stage, kept), compliance_score)
    compliance = np.broadcast_to(compliers.value * relative_compliance, problem.n_rows)
    untreated = problem.outcome - average.value * received
    baseline = Nuisances(problem.with_outcome(untreated), kept).outcome
    # The offer moves `untreated` by a row's compliance times the distance of its effect from the average.
    floored = np.maximum(relative_compliance, MIN_RELATIVE_COMPLIANCE)
    outcome = baseline + average.value * problem.treatment + (untreated - baseline) / (compliers.value * floored)
    weights = get_row_weights(problem) * floored if np.ndim(floored) else problem.weights
    problem = evolve(problem.with_outcome(outcome), weights=None if weights is None else weights / weights.mean())
    note = (
        f"The effect is that among compliers, who take the treatment only if {offer!r} offers it. It rests on "
        "the offer being random given the columns, acting only through the treatment, and putting nobody off it."
    )
    share = wording.percent(round(abs(compliers.value), 2))
    return Recast(
        problem.with_state(DesignScore(score, compliance)),
        (note,),
        population=f"compliers{POPULATION_SUFFIXES[problem.population]}, about {share} of "
        f"{'all' if problem.population == 'all' else 'those'} rows",
        averages=(average,),
        facts={"take-up": {"offer": solve_score(offer_score), "compliers": compliers}},
    )


def _predict_relative_compliance(first_stage: Nuisances, score: LinearScore) -> Array | float:
    """Each row's probability of being a complier, divided by the average. It is 1 unless the columns predict it."""
    predicted = first_stage.arm_outcome(1) - first_stage.arm_outcome(0)
    predicted, average = predicted - np.average(predicted, weights=score.weights), solve_score(score).value
    covariance = solve_score(evolve(score, numerator=predicted * (score.numerator - average)))
    if not covariance.value > Z_THRESHOLD * covariance.standard_error + 1e-12:
        return 1.0
    slope = covariance.value / np.average(predicted**2, weights=score.weights)
    return np.maximum(1 + predicted * slope / average, 0)


@hookimpl
def htefs_design() -> type[Instrument]:
    return Instrument
