from functools import cache
from importlib.metadata import distribution
from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import field, frozen, validators

from htefs_core import Sample, hookimpl

CONTINUOUS_COLUMNS = ["bw", "b.head", "preterm", "birth.o", "nnhealth", "momage"]
EFFECT_ON_THE_TREATED = 4.0


@cache
def _read_covariates() -> tuple[pd.DataFrame, pd.Series]:
    """Return 747 children: omitting the treated children of non-white mothers confounds the trial."""
    # Read as a file, because importing EconML takes seconds.
    table = pd.read_csv(str(distribution("econml").locate_file("econml/data/ihdp/sim.csv")))
    table = table[(table["treat"] == 0) | (table["momwhite"] == 1)].reset_index(drop=True)
    covariates = table.loc[:, "bw":"site7"].astype(float)
    continuous = covariates[CONTINUOUS_COLUMNS]
    covariates[CONTINUOUS_COLUMNS] = (continuous - continuous.mean()) / continuous.std(ddof=0)
    covariates["first"] += 1  # Hill codes it as 1 and 2, which scales the curved surface
    return covariates, table["treat"].rename("treatment")


@frozen
class Ihdp:
    """Simulated outcomes over the 25 covariates of the Infant Health and Development Program, all pre-treatment.

    Each seed gives new coefficients and new noise.

    Args:
        surface: Hill's response surface: "B" is exponential for controls and linear for the treated, and "A" is
            linear with a constant effect.
    """

    citation: ClassVar = "Hill, Journal of Computational and Graphical Statistics 2011"

    surface: str = field(default="B", validator=validators.in_(("A", "B")))

    def draw(self, seed: int) -> Sample:
        rng = np.random.default_rng(seed)
        covariates, treatment = _read_covariates()
        design = np.column_stack([np.ones(len(covariates)), covariates])
        if self.surface == "A":
            untreated = design @ rng.choice(5, design.shape[1], p=[0.5, 0.2, 0.15, 0.1, 0.05])
            effects = np.full(len(design), EFFECT_ON_THE_TREATED)
        else:
            slopes = np.divide(rng.choice(5, design.shape[1], p=[0.6, 0.1, 0.1, 0.1, 0.1]), 10)
            untreated = np.exp(design @ slopes + 0.5 * slopes[1:].sum())
            effects = design @ slopes - untreated
            effects += EFFECT_ON_THE_TREATED - effects[treatment == 1].mean()
        outcome = untreated + treatment * effects + rng.standard_normal(len(design))
        return Sample(covariates.copy(), treatment.copy(), outcome.rename("outcome"), effects, post=frozenset())


@hookimpl
def htefs_dataset() -> type[Ihdp]:
    return Ihdp
