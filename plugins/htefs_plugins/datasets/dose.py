"""A simulated observational study of a continuous treatment."""

from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from attrs import field, frozen, validators
from scipy.special import expit

from htefs_core import Array, Sample, hookimpl
from htefs_plugins.shared.parameters import require_integer

# Functions of the standardized dose.
CURVES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda dose: dose,
    "saturating": lambda dose: -np.exp(-0.7 * dose),
    "peaked": lambda dose: dose - 0.5 * dose**2,
    "threshold": lambda dose: 2 * expit(4 * dose),
}
DOSE_MEAN, DOSE_SCALE = 50.0, 10.0
COVARIATE_COUNT, QUADRATURE_POINT_COUNT = 8, 41


@frozen
class DoseStudy:
    """A dose with two confounders, a modifier, a mediator and an effect of the outcome. Effects are the rows' slopes.

    Args:
        curve: The shape of the effect: "linear", "saturating", "peaked" or "threshold".
        confounding: The share of the dose's variance that the covariates explain, from 0 to under 1.
        rows: The rows to draw.
        test_rows: Further rows, on which a study measures the methods. With none, it holds out a share of `rows`.
    """

    curve: str = field(default="saturating", validator=validators.in_(tuple(CURVES)))
    confounding: float = field(
        default=0.3, validator=[validators.instance_of((int, float)), validators.ge(0), validators.lt(1)]
    )
    rows: int = field(default=2000, validator=require_integer(1))
    test_rows: int = field(default=0, validator=require_integer(0))

    def draw(self, seed: int) -> Sample:
        rng, row_count, curve = np.random.default_rng(seed), self.rows + self.test_rows, CURVES[self.curve]
        x = rng.normal(size=(COVARIATE_COUNT, row_count))
        location, spread = np.sqrt(self.confounding / 2) * (x[0] + x[1]), np.sqrt(1 - self.confounding)
        dose, scale = location + spread * rng.normal(size=row_count), 0.5 + 0.5 * (x[2] > 0)
        mediator = dose + rng.normal(size=row_count)
        # The mediator carries a slope of 0.3, which the total effect includes.
        outcome = x[0] + np.abs(x[1]) + x[3] + scale * curve(dose) + 0.3 * mediator + rng.normal(size=row_count)

        # By Stein's lemma, the mean derivative over normal doses is a covariance.
        points, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINT_COUNT)
        slopes = curve(location[:, None] + spread * points) @ (weights * points) / (weights.sum() * spread)
        features = pd.DataFrame(x.T, columns=[f"x{number}" for number in range(1, COVARIATE_COUNT + 1)])
        features = features.assign(followup_marker=mediator, followup_rating=outcome + 2 * rng.normal(size=row_count))
        graph = nx.DiGraph([("dose", "followup_marker"), ("outcome", "followup_rating")])
        graph.add_edges_from((cause, "outcome") for cause in ("dose", "followup_marker", "x1", "x2", "x3", "x4"))
        graph.add_edges_from((cause, "dose") for cause in ("x1", "x2") if self.confounding)
        graph.add_nodes_from(features)
        return Sample(
            features,
            pd.Series(DOSE_MEAN + DOSE_SCALE * dose, name="dose"),
            pd.Series(outcome, name="outcome"),
            effects=(scale * slopes + 0.3) / DOSE_SCALE,
            post=frozenset({"followup_marker", "followup_rating"}),
            graph=graph,
            test_rows=self.test_rows or None,
        )


@hookimpl
def htefs_dataset() -> type[DoseStudy]:
    return DoseStudy
