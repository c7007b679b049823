import numpy as np

from htefs_core import build
from htefs_core.testing import check_plugin, easy_case


def test_it_conforms():
    check_plugin("scorer", "overlap-dr")


def test_the_target_is_centred_on_the_true_effects_and_the_weights_are_the_overlap():
    case = easy_case(rows=20_000).before_treatment()
    loss = build("scorer", "overlap-dr").prepare(case.problem, list(case.problem.columns))
    np.testing.assert_allclose(np.polyfit(case.effects, loss.target, 1), [1, 0], atol=0.05)
    np.testing.assert_allclose(loss.weights, case.propensity * (1 - case.propensity), atol=0.05)
