"""The effect of the offer, and how many it moved."""

from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Finding, NotApplicable, Result, hookimpl, wording

from .state import TakeUp

# Stock and Yogo's rule of thumb for the first stage's F statistic.
MIN_F_STATISTIC = 10


@frozen
class OfferEffect:
    """The effect of the offer itself (intention to treat), the share of compliers, and the offer's strength."""

    order: ClassVar = 12

    def analyse(self, result: Result) -> Finding:
        facts, problem = result.prepared.facts.get("take-up"), result.problem
        take_up = problem.get_state(TakeUp)
        if facts is None or take_up is None:
            raise NotApplicable("No offer was named that differs from the treatment.")
        offer, compliers, name = facts["offer"], facts["compliers"], f"`{take_up.offer_label}`"
        without, given = (float(np.mean(take_up.taken[problem.treatment == arm])) for arm in (0, 1))
        f_statistic = (compliers.value / compliers.standard_error) ** 2
        scale = max(map(abs, offer.interval()))
        size, low, high = (wording.number(value, scale) for value in (offer.value, *offer.interval()))
        sentences = [
            f"{wording.percent(given)} of the rows with an offer took the treatment, and {wording.percent(without)} of "
            "those without. The effect among compliers is that of the offer, divided by the share whom it moved."
        ]
        if f_statistic < MIN_F_STATISTIC:
            sentences.append(
                "The offer moves take-up so little that the data say little of the effect among compliers."
            )
        estimates = {
            "offer": ("Effect of the offer", offer.value, *offer.interval()),
            "compliers": ("Share of compliers", compliers.value, *compliers.interval()),
            "complier_effect": ("Effect among compliers", result.ate, *result.ate_interval()),
        }
        numbers = {key: dict(zip(("value", "low", "high"), row[1:], strict=True)) for key, row in estimates.items()}
        return Finding(
            "What does the offer do?",
            f"The offer {name} itself changes {wording.quantity(result)} by {size} (95% interval {low} to {high})",
            sentences,
            pd.DataFrame(list(estimates.values()), columns=["figure", "value", "low", "high"]),
            {**numbers, "taken_with_offer": given, "taken_without_offer": without, "first_stage_f": f_statistic},
            is_warning=f_statistic < MIN_F_STATISTIC,
            brief=sentences[1:],
        )


@hookimpl
def htefs_analysis() -> type[OfferEffect]:
    return OfferEffect
