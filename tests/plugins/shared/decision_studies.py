"""Small studies with known effects, for the analyses that support a decision."""

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.special import expit, ndtr

from htefs_core import HTEFS

SITES = {"north": 0.55, "south": 0.3, "east": 0.1, "west": 0.05}


@frozen
class Study:
    x: pd.DataFrame
    t: np.ndarray
    y: np.ndarray
    effects: np.ndarray
    """A column for each arm but the control."""
    groups: np.ndarray | None
    assigned: np.ndarray | None = None
    compliance: np.ndarray | None = None

    @property
    def arguments(self):
        return {"treatment": self.t, "groups": self.groups, "assigned": self.assigned}

    def fit_model(self, **options):
        return HTEFS(**{"pre": list(self.x), **options}).fit(self.x, self.y, **self.arguments)

    def fit(self, **options):
        return self.fit_model(**options).result_


def simulate_study(
    seed=0, rows=1000, *, slope=0.0, outcome="normal", confounded=False, arms=2, clusters=0, targeted=0.0, offered=False
):
    """The average effect is 0.5, or 0.05 on rare outcomes. Arm 1's rises with age, and arm 2's falls.

    `targeted` is the slope of the propensity's log-odds in standardized age. With `offered`, compliance falls with age.
    """
    rng = np.random.default_rng(seed)
    age, score, noise = rng.integers(20, 80, rows), rng.normal(size=rows), rng.normal(size=rows)
    site = rng.choice(list(SITES), rows, p=list(SITES.values()))
    x = pd.DataFrame({"age": age, "sex": rng.choice(["F", "M"], rows), "site": site, "score": score, "noise": noise})
    standard_age = (age - 49.5) / 17.3
    effects = 0.5 + slope * np.outer(standard_age, [1, -1][: arms - 1])
    t = rng.integers(arms, size=rows)
    if confounded or targeted:
        propensity = expit(0.8 * confounded * score + targeted * standard_age)
        t = np.where(rng.random(rows) < propensity, rng.integers(1, arms, rows), 0)
    groups, assigned, compliance, shared_noise = None, None, None, 0
    if clusters:
        groups = rng.integers(clusters, size=rows)
        t, shared_noise = rng.permutation(np.arange(clusters) % arms)[groups], 0.5 * rng.normal(size=clusters)[groups]
    if offered:
        assigned, compliance, shared_noise = t, 0.6 - 0.2 * standard_age, rng.normal(size=rows)
        t = assigned * (ndtr(shared_noise) < compliance)
    realized = np.column_stack([np.zeros(rows), effects])[np.arange(rows), t]
    if outcome == "normal":
        y = score + 0.5 * (site == "south") + realized + shared_noise + rng.normal(size=rows)
        return Study(x, t, y, effects, groups, assigned, compliance)
    has_event = rng.random(rows) < 0.06 * expit(score) + realized / 10
    size = rng.exponential(size=rows) if outcome == "purchase" else 1.0
    return Study(x, t, has_event * size, effects / 10, groups)
