"""An outcome that follows one index of the columns along a curve for each arm, as risks and amounts often do."""

import numpy as np
from attrs import frozen

from htefs_core import Array
from htefs_plugins.shared.basis_regression.model import Kind
from htefs_plugins.shared.basis_regression.shrinkage import fit_adaptive_ridge
from htefs_plugins.shared.chunking import compute_weighted_gram

# Where the curves bend, in standard deviations of the index.
BENDS = np.array([[-1.0], [0.0], [1.0], [2.0], [3.0]])
SOFTNESS = 0.5


@frozen(eq=False)
class Link:
    centre: float
    spread: float
    coefficients: Array
    """For each arm: a level, a slope, and a soft hinge at each of the bends."""
    freedom: float

    @classmethod
    def fit(cls, index: Array, outcome: Array, treatment: Array, weights: Array, n_rows: float) -> Link:
        """`n_rows` is the effective sample size."""
        centre, spread = float(index.mean()), float(index.std()) or 1.0
        shapes = _evaluate_link_basis((index - centre) / spread)
        design = np.vstack([shapes * (1 - treatment), shapes * treatment, outcome])
        design[0] = 1
        kinds = np.array(
            [Kind.FREE, Kind.FREE, *[Kind.CURVE] * len(BENDS), Kind.FREE, Kind.FREE, *[Kind.CARRIED] * len(BENDS)]
        )
        ridge = fit_adaptive_ridge(compute_weighted_gram(design, weights), kinds, n_rows)
        coefficients = ridge.coefficients.reshape(2, -1).copy()
        coefficients[1, 0] += coefficients[0, 0]
        return cls(centre, spread, coefficients, float(ridge.freedom.sum()) - 3)

    def __call__(self, index: Array) -> Array:
        """A row of expected outcomes for each arm."""
        return self.coefficients @ _evaluate_link_basis((index - self.centre) / self.spread)

    def compute_tangent(self, index: Array, treatment: Array) -> tuple[Array, Array]:
        """Each row's expected outcome under its own arm, and its slope along the index."""
        beyond = (index - self.centre) / self.spread - BENDS
        slopes = self.coefficients[:, 1:2] + self.coefficients[:, 2:] @ (1 + beyond / np.sqrt(beyond**2 + SOFTNESS)) / 2
        return select_received_arm(self(index), treatment), select_received_arm(slopes, treatment) / self.spread


def select_received_arm(by_arm: Array, treatment: Array) -> Array:
    """Each row's value under the arm that it received; `by_arm` is arms by rows."""
    return np.where(treatment, by_arm[1], by_arm[0])


def has_nonlinear_link(index: Array, residuals: Array, treatment: Array, weights: Array) -> bool:
    """Tukey's test of additivity within each arm: whether the residuals follow the square of the index."""
    line = np.clip((index - index.mean()) / (index.std() or 1.0), -3, 3)
    chi_square = 0.0
    for arm in (weights * treatment, weights * (1 - treatment)):
        straight = np.vstack([np.ones(len(line)), line])
        bend = line**2 - np.linalg.lstsq((straight * arm) @ straight.T, straight @ (arm * line**2))[0] @ straight
        contributions = arm * bend * residuals
        chi_square += contributions.sum() ** 2 / (contributions @ contributions + 1e-300)
    return chi_square > 6


def _evaluate_link_basis(line: Array) -> Array:
    beyond = line - BENDS
    return np.vstack([np.ones(len(line)), line, (beyond + np.sqrt(beyond**2 + SOFTNESS)) / 2])
