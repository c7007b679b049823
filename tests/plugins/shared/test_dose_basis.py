import numpy as np
import pytest

from htefs_plugins.shared.dose.basis import DoseBasis
from htefs_plugins.shared.dose.response import Curve, DoseResponse
from htefs_plugins.shared.dose.shapes import ShapePrior

RNG = np.random.default_rng(0)
DOSES = {
    "normal": RNG.normal(1e6, 1, 2000),
    "skewed": RNG.lognormal(0, 2, 2000),
    "discrete": RNG.choice([4.99, 5.49, 9.99], 2000),
    "point mass": RNG.exponential(10, 2000) * (RNG.random(2000) < 0.4),
}


@pytest.mark.parametrize("name", DOSES)
def test_basis_spans_the_line(name):
    doses = DOSES[name]
    basis = DoseBasis.from_doses(doses)
    assert basis.has_point_mass == (name == "point mass")
    assert basis.widths @ basis.evaluate(doses) == pytest.approx(doses - basis.knots[0], abs=1e-6)
    assert basis.widths @ basis.evaluate_derivatives(doses) == pytest.approx(1)
    increments = np.sin(np.arange(basis.size))
    assert basis.interpolate(increments, doses) == pytest.approx(increments @ basis.evaluate(doses), abs=1e-6)


def test_knots_hold_no_exact_dose():
    assert not np.isin(DoseBasis.from_doses(DOSES["skewed"]).knots, DOSES["skewed"]).any()


@pytest.mark.parametrize("curve", [np.positive, np.square, np.tanh, lambda dose: 1.0 * (dose > 0.5)])
def test_averaging_over_shapes_beats_least_squares(curve):
    doses, noise = np.random.default_rng(1).normal(size=(2, 1000))
    basis = DoseBasis.from_doses(doses)
    ramps = basis.evaluate(doses)
    ramps -= ramps.mean(axis=1, keepdims=True)
    expected = curve(doses) - curve(doses).mean()
    gram, links = ramps @ ramps.T, ramps @ (expected + noise)
    estimates = ShapePrior.from_doses(basis, doses).compute_posterior(gram, links).mean, np.linalg.solve(gram, links)
    averaged_error, least_squares_error = (np.mean((increments @ ramps - expected) ** 2) for increments in estimates)
    assert averaged_error < least_squares_error / 2


def test_band_of_independent_errors_has_sidaks_critical_value():
    basis = DoseBasis(np.arange(7.0), has_point_mass=False, is_discrete=True)
    # Independent unit errors at the knots 1 to 6, as errors of the increments.
    curve = Curve(np.zeros(6), np.eye(6) - np.eye(6, k=1), np.zeros(6))
    response = DoseResponse(basis, curve, np.zeros(6), 0.0, 0.0, 1e6, (1.0, 6.0), np.empty((0, 2)), None)
    assert response.compute_band(np.array([3.0]), 0.05)[1] == pytest.approx(2.631, abs=0.05)
