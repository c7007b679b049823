import pickle

import numpy as np
import pytest

from htefs_core import PluginError, Problem, Selection, build

torch = pytest.importorskip("torch", reason='needs an extra: pip install ".[nets]"')


def make_curved_trial(rows=2000):
    rng = np.random.default_rng(0)
    x, treatment = rng.uniform(-2, 2, size=(rows, 2)), rng.integers(2, size=rows)
    effects = 1000 * x[:, 0] ** 2
    outcome = 1e6 + 1000 * x[:, 1] + treatment * effects + 300 * rng.normal(size=rows)
    return Problem.from_arrays(x * [1e-3, 1e4], treatment, outcome), effects


def fit_estimator(spec, problem):
    return build("estimator", spec).fit(problem, Selection.everything(problem))


@pytest.mark.parametrize("name", ["bnn", "tarnet"])
def test_curved_effect_is_learned_in_any_units_and_needs_no_torch_afterwards(name):
    problem, effects = make_curved_trial()
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    net = fit_estimator(f"{name}:epochs=50", problem)
    assert np.mean((net.predict(problem.features) - effects) ** 2) < 0.05 * effects.var()
    assert b"torch" not in pickle.dumps(net)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_training_stops_early_on_noise():
    rng = np.random.default_rng(0)
    problem = Problem.from_arrays(rng.normal(size=(500, 10)), np.arange(500) % 2, rng.normal(size=500))
    assert fit_estimator("tarnet:patience=3", problem).epochs < 100


def test_balance_penalty_reduces_representation_distance():
    rng = np.random.default_rng(0)
    treatment = np.arange(1000) % 2
    confounder = treatment + rng.normal(size=1000)
    problem = Problem.from_arrays(confounder[:, None], treatment, confounder + 0.1 * rng.normal(size=1000))

    def distance(balance):
        shared = fit_estimator(f"bnn:balance={balance},epochs=40", problem).compute_representation(problem.features)
        return np.linalg.norm(shared[treatment == 1].mean(axis=0) - shared[treatment == 0].mean(axis=0))

    assert distance(1) < distance(0) / 4


@pytest.mark.parametrize("device", ["abacus", "cuda:99"])
def test_unavailable_device_is_named_in_the_error(device):
    with pytest.raises(PluginError, match=f"cannot use the device '{device}'"):
        fit_estimator({"name": "tarnet", "device": device}, make_curved_trial(100)[0])
