"""A plugin of any kind that returns a wrong type, a wrong shape or NaN is named in the error."""

from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve

from htefs_core import (
    HTEFS,
    Adjustment,
    Graph,
    Neighbourhood,
    PluginError,
    Recipe,
    Selection,
    Verdict,
    WeightedTarget,
    build,
    register,
)
from htefs_core.plugin_api.registry import resolve_plugin
from htefs_core.plugin_api.validation import wrap_plugin
from tests.support import mediated_study

pytestmark = pytest.mark.usefixtures("clean_registry")

ROWS = 300
ONES = np.ones(ROWS)


def always(value):
    return lambda *arguments: value


def effects(**rest):
    return SimpleNamespace(**{"predict": lambda features: np.ones(len(features)), **rest})


def all_undirected(problem, test):
    return lambda node: Neighbourhood(undirected=set(problem.nodes) - {node})


WRONG = [
    ("scorer", always((ONES, ONES)), "must return a WeightedTarget, or a function"),
    ("scorer", always(WeightedTarget(ONES[:5])), r"returned shape \(5,\) as its target, where \(300,\)"),
    ("scorer", always(WeightedTarget(ONES * np.nan)), "NaN or infinity in its target"),
    ("scorer", always(WeightedTarget(ONES, ONES[:, None])), r"shape \(300, 1\) as its weights"),
    ("scorer", always(WeightedTarget(ONES, -ONES)), "not negative"),
    ("scorer", always(always(np.nan)), "NaN or infinity in its loss"),
    ("scorer", always(always(ONES)), r"shape \(300,\) as its loss"),
    ("scorer", always(always(None)), "numbers as its loss, but it returned None"),
    ("search", always(None), "must return columns"),
    ("search", always(["modifier"]), "must return columns"),
    ("search", always([np.nan]), "must return columns"),
    ("search", always(np.array([[2, 3]])), "must return columns"),
    ("search", always([99]), r"not among its candidates: \[99\]"),
    ("independence", always(0.5), "must return a function"),
    *(("independence", always(always(p)), "a p-value from 0 to 1") for p in (np.nan, 1.5, (2.1, 0.03), ONES)),
    ("discoverer", always(None), "a function from a node"),
    ("discoverer", always(always([2, 3])), "a Neighbourhood"),
    ("discoverer", always(always(Neighbourhood([np.nan]))), "a Neighbourhood"),
    ("discoverer", always(SimpleNamespace(graph=np.eye(7))), "a Graph"),
    ("discoverer", always(SimpleNamespace(graph=Graph([0, 1], [(0, 99)]))), "a Graph"),
    ("orienter", always(np.nan), "a Direction or None, but it returned nan"),
    ("adjustment", always([2]), "an Adjustment"),
    ("adjustment", always(Adjustment([1, 2])), "without the treatment and the outcome"),
    ("estimator", always(None), "an object with `predict`"),
    ("estimator", always(effects(predict=always(1.0))), r"shape \(\) as its effects"),
    ("estimator", always(effects(predict=always(ONES[:, None]))), r"shape \(300, 1\)"),
    ("estimator", always(effects(predict=always(ONES * np.inf))), "NaN or infinity"),
    ("estimator", always(effects(predict=always("large"))), "numbers as its effects"),
    ("estimator", always(effects(average=np.nan)), "NaN or infinity in its average"),
    ("estimator", always(effects(average_interval=always((2, 1)))), "low end of an interval first"),
    ("estimator", always(effects(interval=always(np.ones((ROWS, 2))))), r"shape \(300, 2\) as its interval"),
    ("stage", always([2, 3]), "must return a Selection"),
    ("stage", always(Selection([99], [])), "must return a Selection"),
    ("stage", always(Selection([], [])), "gave no Verdict for the dropped column"),
    ("stage", always(Selection([], [], verdicts={2: Verdict("bad", "")})), "a role out of"),
    ("stage", lambda problem, *_: Selection(problem.columns, []), "overruled the declared timing of 'mediator'"),
    ("recipe", always(["hte-fit"]), "must have `stages`"),
]


@pytest.mark.parametrize(("kind", "plugin", "message"), WRONG)
def test_in_a_fit(kind, plugin, message):
    register(kind, "wrong")(plugin)
    stages = {"scorer": ["hte-fit"], "search": ["hte-fit"], "stage": ["wrong"], "estimator": []}
    slots = {**build("recipe", "paper").slots, **({"discoverer": all_undirected} if kind == "orienter" else {})}
    settings = {"recipe": Recipe(stages.get(kind, ["structure-fit"]), slots)}
    model = HTEFS(**settings | ({} if kind == "stage" else {kind: "wrong"}), post=["mediator"])
    table, outcome, treatment, _ = mediated_study(ROWS)
    with pytest.raises(PluginError, match=f"The {kind} 'wrong' .*{message}"):
        model.fit(table, outcome, treatment=treatment).predict_interval(table)
        model.ate_interval()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sample: sample.features, "must return a Sample"),
        (lambda sample: evolve(sample, features=sample.features.to_numpy()), "a DataFrame"),
        (lambda sample: evolve(sample, outcome=sample.outcome[:5]), "as its outcome"),
        (lambda sample: evolve(sample, treatment=sample.treatment * np.nan), "without NaN as its treatment"),
        (lambda sample: evolve(sample, effects=sample.effects * np.nan), "NaN or infinity in its effects"),
        (lambda sample: evolve(sample, post=frozenset({"absent"})), "labels of its columns"),
    ],
)
def test_a_dataset(spoil, message):
    register("dataset", "wrong")(lambda seed: spoil(build("dataset", "scm:rows=50").draw(seed)))
    with pytest.raises(PluginError, match=f"The dataset 'wrong' .*{message}"):
        wrap_plugin(*resolve_plugin("dataset", "wrong")).draw(0)


def test_a_guard_has_what_the_plugin_has_and_no_more():
    fitted = wrap_plugin(*resolve_plugin("estimator", always(effects(notes=["a note"])))).fit(None, None)
    assert fitted.notes == ["a note"]
    assert not any(hasattr(fitted, name) for name in ("interval", "average", "average_interval"))


def test_exception_inside_plugin_names_innermost_plugin():
    def divide_by_zero(candidates, score_subsets):
        return 1 / 0

    table, outcome, treatment, _ = mediated_study(ROWS)
    with pytest.raises(ZeroDivisionError) as raised:
        HTEFS("hte-fit", search=divide_by_zero).fit(table, outcome, treatment=treatment)
    assert raised.value.__notes__ == ["Raised inside the search 'divide_by_zero'."]
