import numpy as np
import pytest

from htefs_core import Direction, PluginError, Problem, build
from tests.support import skip_without_extra

NAMES = ["reci", "igci", "cds", "cdt"]


def orienter(name):
    skip_without_extra("orienter", name)
    return build("orienter", name)


def pair_problem(a, b):
    return Problem.from_arrays(np.column_stack([a, b]), np.arange(len(a)) % 2, np.arange(len(a)))


def pairs():
    rng = np.random.default_rng(0)
    for curve in (np.tanh, np.exp, np.square, np.negative):
        for cause in (rng.normal(size=600), rng.uniform(size=600), rng.exponential(size=600) / 3):
            effect = curve(cause) + 0.2 * rng.normal(size=600)
            yield from [(cause, effect), (cause.round(1), effect), (effect, (3 * cause).round().clip(-4, 4))]


@pytest.mark.parametrize("name", ["reci", "igci", "cds"])
def test_scores_are_cdts(name):
    ours, theirs = orienter(name), type(orienter("cdt"))(name)
    for a, b in pairs():
        assert ours.score(a, b) == pytest.approx(theirs.model.predict_proba((a, b)), abs=1e-9)
        assert ours.orient(pair_problem(a, b), 2, 3) == theirs.orient(pair_problem(a, b), 2, 3)


@pytest.mark.parametrize("name", NAMES)
def test_an_easy_pair_both_ways_round(name):
    rng = np.random.default_rng(0)
    cause = rng.uniform(size=3000)
    problem = pair_problem(cause, cause**3 + 0.05 * rng.normal(size=3000))
    assert orienter(name).orient(problem, 2, 3) is Direction.FORWARD
    assert orienter(name).orient(problem, 3, 2) is Direction.BACKWARD


@pytest.mark.parametrize("name", [*NAMES, "none"])
def test_they_abstain_on_two_values_a_constant_and_a_copy(name):
    values = np.random.default_rng(0).normal(size=500)
    for other in (values > 0, 1 + (values > 0), np.full(500, 3), 2 * values):
        problem = pair_problem(values, other)
        assert [orienter(name).orient(problem, *pair) for pair in [(2, 3), (3, 2), (0, 2)]] == [None] * 3


def test_a_cdt_object_is_taken_as_it_is():
    skip_without_extra("orienter", "cdt")
    from cdt.causality.pairwise import IGCI, NCC

    model = IGCI()
    assert build("orienter", model).model is model
    with pytest.raises(PluginError, match="model must be one of"):
        build("orienter", "cdt:model=nothing")
    with pytest.raises(PluginError, match="pass it fitted"):
        build("orienter", NCC()).orient(pair_problem(*next(pairs())), 2, 3)
