from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve
from sklearn.linear_model import Ridge

from htefs_core import PluginError, Recipe, Verdict
from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.testing import easy_case

ESTIMATOR = {"estimator": "t-learner"}


def test_a_choice_replaces_the_recipes_plugin_and_the_stages_stay():
    parts = assemble_parts("paper", scorer="cfcv", discoverer="cmb:alpha=0.01", search=None)
    names = [entry.name for entry in parts.entries]
    assert names[:3] == ["paper", "hte-fit", "structure-fit"]
    assert (parts.entry("scorer").name, parts.entry("search").name, parts.discoverer.alpha) == ("cfcv", "forward", 0.01)


def test_stages_run_in_order_each_on_the_last_ones_selection():
    def drop_first(problem, selection, parts):
        return selection.drop({selection.kept[0]: Verdict("irrelevant", f"one of {len(selection.kept)}")})

    selection = assemble_parts(Recipe([drop_first, drop_first], ESTIMATOR)).select(easy_case(50).problem)
    assert {node: verdict.reason for node, verdict in selection.verdicts.items()} == {2: "one of 7", 3: "one of 6"}


@pytest.mark.parametrize(
    ("recipe", "choices", "message"),
    [
        ("all-columns", {"scorer": "cfcv"}, "recipe 'all-columns' has no scorer. Its slots are: estimator"),
        ("paper", {"discoverer": "none", "adjustment": "o-set"}, "adjustment 'o-set' needs 'graph'"),
        ("paper", {"scorer": lambda problem: 0}, r"must have `prepare\(problem, adjusters\)`, but .* too many"),
        ("paper", {"estimator": Ridge()}, "estimator 'Ridge' must have .* To use a regression model"),
        (Recipe([], {}), {}, "must name a plugin for the slot 'estimator'"),
        (Recipe(["hte-fit"], ESTIMATOR), {}, "must name a plugin for the slot 'scorer'"),
        (Recipe([], {**ESTIMATOR, "scorrer": "cfcv"}), {}, "unknown slot 'scorrer'. Did you mean 'scorer'"),
        (Recipe([], {**ESTIMATOR, "dataset": "scm"}), {}, "unknown slot 'dataset'"),
        (Recipe("hte-fit", ESTIMATOR), {}, "a list of stages"),
        (lambda: None, {}, "recipe '<lambda>' must have `stages`"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(recipe, choices, message):
    with pytest.raises(PluginError, match=message):
        assemble_parts(recipe, **choices)


@pytest.mark.parametrize("feature", ["weights", "groups"])
def test_weights_and_groups_are_never_ignored(feature):
    problem = evolve(easy_case(50).problem, **{feature: np.ones(50, dtype=int)})
    assemble_parts(
        "all-columns", estimator=SimpleNamespace(fit=lambda problem, selection: None, offers=[feature])
    ).check(problem)
    with pytest.raises(PluginError, match=f"estimator 'SimpleNamespace' does not support {feature}"):
        assemble_parts("all-columns", estimator=SimpleNamespace(fit=lambda problem, selection: None)).check(problem)
