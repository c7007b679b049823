import pickle

import numpy as np
import pytest
from sklearn.base import clone

from htefs_core import HTEFS, PluginError, Recipe, WeightedTarget, build, register
from htefs_core.plugin_api.registry import find_entry
from tests.support import mediated_study

pytestmark = pytest.mark.usefixtures("clean_registry")


def signed_outcome(problem, adjusters, scale=2.0):
    """Right in a fair trial."""
    return WeightedTarget(scale * (2 * problem.treatment - 1) * problem.outcome)


def fit(**settings):
    table, outcome, treatment, _ = mediated_study(1000)
    weights = settings.pop("sample_weight", None)
    return HTEFS("hte-fit", post=["mediator"], **settings).fit(
        table, outcome, treatment=treatment, sample_weight=weights
    )


def test_a_function_becomes_a_plugin_and_stays_a_function():
    assert register("scorer", "signed", version="3")(signed_outcome) is signed_outcome
    model = fit(scorer="Signed")
    assert "modifier" in model.modifiers_
    assert model.estimate_.parts.entry("scorer").version == "3"


def test_a_function_can_be_passed_with_no_name():
    assert fit(scorer=signed_outcome).estimate_.parts.entry("scorer").name == "signed_outcome"


def test_a_model_with_a_registered_function_pickles_and_clones():
    register("scorer", "signed")(signed_outcome)
    model, table = fit(scorer="signed"), mediated_study(20)[0]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))
    assert clone(model).scorer == "signed"


def test_a_target_and_weights_get_the_fast_path_and_the_same_answer():
    calls = []

    class Counted(WeightedTarget):
        def __call__(self, effects, rows=None):
            calls.append(rows)
            return super().__call__(effects, rows)

    register("scorer", "fast")(lambda problem, adjusters: Counted(signed_outcome(problem, adjusters).target))
    register("scorer", "slow")(lambda problem, adjusters: build("scorer", "fast").prepare(problem, adjusters).__call__)
    fast = fit(scorer="fast")
    assert calls == []
    assert fit(scorer="slow").features_ == fast.features_
    assert len(calls) > 4


def test_further_arguments_are_parameters():
    register("search", "first")(lambda candidates, score_subsets, step=1, *, count: candidates[:count:step])
    assert build("search", "first:count=3,step=2").select([5, 6, 7, 8], None) == [5, 7]
    with pytest.raises(PluginError, match=r"search 'first' cannot be set up: missing .*'count'"):
        build("search", "first")
    with pytest.raises(PluginError, match="no parameter 'candidates'"):
        build("search", "first:candidates=1")


def test_attributes_of_the_function_are_the_plugins():
    scorer = register("scorer", "signed")(lambda problem, adjusters: signed_outcome(problem, adjusters))
    weights = np.linspace(1, 2, 1000)
    with pytest.raises(PluginError, match="scorer 'signed' does not support weights"):
        fit(scorer="signed", sample_weight=weights)
    scorer.offers = ("weights",)
    assert "modifier" in fit(scorer="signed", sample_weight=weights).features_


def test_a_class_and_a_recipe_are_registered_and_can_be_replaced():
    for answer in (1, 2):
        register("search", "mine")(type("Mine", (), {"select": lambda self, answer=answer: answer}))
        assert build("search", "mine").select() == answer
    register("recipe", "mine")(lambda: Recipe([], {"estimator": "t-learner"}))
    assert build("recipe", "mine").slots == {"estimator": "t-learner"}


@pytest.mark.parametrize(
    ("kind", "name", "target", "message"),
    [
        ("scorer", "τ-risk", signed_outcome, "htefs already has the scorer 'tau-risk'"),
        ("measure", "mine", signed_outcome, "no kind of plugin called 'measure'"),
        ("scorer", "a:b", signed_outcome, "without a colon"),
        ("scorer", "-", signed_outcome, "some text"),
        ("scorer", "mine", 3, "a class or a function"),
    ],
)
def test_a_mistake_is_refused(kind, name, target, message):
    with pytest.raises(PluginError, match=message):
        register(kind, name)(target)
    assert find_entry("scorer", "tau-risk").distribution == "htefs"
