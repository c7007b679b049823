"""Every shipped plugin passes its conformance check, and a wrong one of each kind fails it."""

from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve, frozen

from htefs_core import (
    Adjustment,
    Differences,
    Direction,
    Evidence,
    Finding,
    Neighbourhood,
    Picture,
    Recipe,
    Verdict,
    WeightedTarget,
    build,
    register,
)
from htefs_core.plugin_api.design import Recast
from htefs_core.plugin_api.hookspecs import KINDS
from htefs_core.plugin_api.registry import list_entries
from htefs_core.testing import ConformanceError, NeedsParametersError, check_plugin
from tests.support import skip_without_extra

pytestmark = pytest.mark.usefixtures("clean_registry")

NEED_FILES = ("ihdp100", "acic2016", "twins")  # checked in tests/plugins/datasets/test_downloaded.py
SHIPPED = [(e.kind, e.name) for e in list_entries() if e.distribution == "htefs" and e.name not in NEED_FILES]
SHORT_TRAINING = {"epochs": 15, "learning_rate": 0.02, "width": 16}
QUICKER = {"bnn": SHORT_TRAINING, "tarnet": SHORT_TRAINING, "uplift-forest": {"trees": 10}, "scm": {"rows": 500}}


@pytest.mark.parametrize(("kind", "name"), SHIPPED)
def test_a_shipped_plugin_conforms(kind, name):
    skip_without_extra(kind, name)
    check_plugin(kind, {"name": name, **QUICKER.get(name, {})})


@frozen
class Flat:
    effect: float

    def predict(self, features):
        return np.full(len(features), self.effect)


def sound_loss(problem, adjusters):
    return build("scorer", "cfcv:nuisance=linear").prepare(problem, adjusters)


def sound_fit(problem, selection):
    return build("estimator", "t-learner").fit(problem, selection)


def unseeded(problem, adjusters):
    return WeightedTarget(sound_loss(problem, adjusters).target + np.random.default_rng().normal(size=problem.n_rows))


def centres_in_place(problem, adjusters):
    problem.outcome[:] -= problem.outcome.mean()
    return sound_loss(problem, adjusters)


def needs_a_column(problem, adjusters):
    return sound_loss(problem, [max(adjusters), *adjusters][1:])


def best_and_first(candidates, score_subsets):
    return {candidates[0], candidates[np.argmin(score_subsets([[column] for column in candidates]))]}


def with_text_for_a_tuple(candidates, score_subsets):
    return candidates


with_text_for_a_tuple.offers = "weights"


def drop_all(problem, selection, parts):
    return selection.drop(dict.fromkeys(selection.kept, Verdict("irrelevant", "no reason")))


def hides_the_mediators(seed):
    return evolve(build("dataset", "scm:rows=200,mediators=1,variables=10").draw(seed), post=frozenset())


def says_earlier_is_later(problem, columns):
    return {node: Evidence(2.0) for node in columns if "baseline" in problem.description(node)}


def agreement(result, test):
    return None if test.effects is None else np.corrcoef(test.predictions, test.effects)[0, 1]


def too_sure(fit):
    return SimpleNamespace(average=fit.average, average_interval=lambda alpha: (3.2, 3.3), interval=None)


def ignores_other_readings(fit):
    return build("inference", "bootstrap").complete(evolve(fit, selection=evolve(fit.selection, readings=())))


class Silent:
    def profile(self, problem, kept):
        return {}

    def sums(self, profile, features):
        return features.sum(axis=0)

    def warnings(self, profile, sums):
        return []


class Hoarding(Silent):
    def profile(self, problem, kept):
        return {"rows": problem.matrix(kept)}


class Averaging(Silent):
    def sums(self, profile, features):
        return features.mean(axis=0)


WRONG = [
    ("reader", lambda path: [], "contract", "file that does not exist"),
    ("command", print, "contract", "must return a click command"),
    ("featurizer", lambda problem, node: True, "easy case", "took 'confounder' for codes"),
    ("featurizer", lambda problem, node: [node], "contract", "True or False"),
    ("inference", too_sure, "easy case", "but it gave 3.20 to 3.30"),
    ("inference", ignores_other_readings, "easy case", "under the fit's other reading"),
    ("inference", lambda fit: (0, 1), "contract", "an object with `average`"),
    ("monitor", Silent, "easy case", "no warning for rows"),
    ("monitor", Hoarding, "easy case", "grows with the rows"),
    ("significance", lambda ranks: Differences(np.full((3, 3), 0.7), ""), "contract", "True or False"),
    ("metric", lambda result, test: test.true_effects, "easy case", "It raised AttributeError"),
    ("monitor", Averaging, "easy case", "do not add up"),
    ("monitor", lambda problem, kept: {}, "contract", "must be a class"),
    ("significance", lambda ranks: Differences(~np.eye(3, dtype=bool), ""), "easy case", "each win on half"),
    ("significance", lambda ranks: Differences(np.tri(3, k=-1), ""), "contract", "both ways"),
    (
        "scorer",
        lambda problem, adjusters: WeightedTarget(0 * problem.outcome - 3),
        "easy case",
        "true effects have loss",
    ),
    ("scorer", lambda problem, adjusters: WeightedTarget(np.ones(3)), "contract", r"shape \(3,\)"),
    ("scorer", unseeded, "seed", "other losses in a second run"),
    ("scorer", centres_in_place, "input", r"changed the problem's \['outcome'\]"),
    ("scorer", needs_a_column, "no columns", "It raised ValueError"),
    ("search", lambda candidates, score_subsets: [], "easy case", "varies strongly with 'modifier'"),
    ("search", best_and_first, "column order", "other chosen columns with the columns reversed"),
    ("search", lambda candidates, score_subsets: candidates, "pickling", "pickle"),
    ("search", with_text_for_a_tuple, "contract", "`offers` must be a tuple"),
    (
        "discoverer",
        lambda problem, test: lambda node: Neighbourhood(),
        "easy case",
        "missed the treatment's neighbours",
    ),
    ("discoverer", lambda problem, test: lambda node: Neighbourhood([1, 2, 3, 6]), "easy case", "reversed .*mediator"),
    ("orienter", lambda problem, a, b: Direction.FORWARD, "easy case", r"FORWARD for \(curve, root\)"),
    ("adjustment", lambda graph, t, y: Adjustment(graph.parents(y) - {t}), "easy case", "lacks 'mediator'"),
    ("estimator", lambda problem, selection: Flat(2.0), "easy case", "average effect is .* but it found 2.00"),
    ("estimator", lambda problem, selection: Flat(3.0), "easy case", "100% of a constant's"),
    (
        "estimator",
        lambda *given: SimpleNamespace(predict=lambda features, fitted=sound_fit(*given): fitted.predict(features)),  # noqa: B008
        "easy case",
        "fitted model cannot be pickled",
    ),
    ("independence", lambda problem: lambda a, b, given: 0.0, "easy case", "'noise' and 'outcome' are independent"),
    ("stage", drop_all, "easy case", r"It kept \[\]"),
    ("dataset", hides_the_mediators, "easy case", "which its `post` lacks"),
    ("timing", says_earlier_is_later, "easy case", "Positive log-odds say that a column follows"),
    ("timing", lambda problem, columns: {1: Evidence(1.0)}, "contract", "a dict from some of the columns"),
    ("design", lambda problem, parts: Recast(evolve(problem, outcome=-problem.outcome)), "easy case", "ordinary study"),
    ("metric", agreement, "easy case", "Set `higher_is_better` to True"),
    ("metric", lambda result, test: np.mean(test.effects - test.predictions), "easy case", "None where the truth is"),
    ("metric", lambda result, test: None, "easy case", "although the whole truth is known"),
    ("metric", lambda result, test: test.predictions, "contract", r"shape \(1500,\)"),
    ("analysis", lambda result: "fine", "contract", "a Finding"),
    ("analysis", lambda result: Finding("Why?", "So", numbers={"fit": result}), "easy case", "cannot hold"),
    ("analysis", lambda result: Finding("Why?", "So", pictures=[Picture(len, "")]), "easy case", "TypeError"),
    ("analysis", lambda result: Finding("Which?", result.features[0]), "no columns", "IndexError"),
    ("recipe", lambda: Recipe([drop_all], {"estimator": "t-learner"}), "easy case", "The average effect is"),
    ("recipe", lambda: Recipe(["hte-fit"], {"estimator": "t-learner"}), "contract", "must name a plugin for the slot"),
]


@pytest.mark.parametrize(("kind", "plugin", "check", "message"), WRONG)
def test_a_wrong_plugin_fails(kind, plugin, check, message):
    register(kind, "wrong")(plugin)
    with pytest.raises(ConformanceError, match=f"The {kind} 'wrong' fails the {check} check. (?s:.)*{message}"):
        check_plugin(kind, "wrong")


def test_every_kind_has_a_wrong_plugin():
    assert {kind for kind, *_ in WRONG} == set(KINDS)


def first_few(candidates, score_subsets, *, count):
    return candidates[:count]


def test_a_required_parameter_is_asked_for():
    register("search", "first")(first_few)
    with pytest.raises(NeedsParametersError, match="first:count=VALUE"):
        check_plugin("search", "first")
    check_plugin("search", "first:count=9")


def test_misspelt_optional_method_fails():
    class Effects:
        def predict(self, features):
            return np.zeros(len(features))

        def average_intervall(self, alpha):
            return 0, 1

    with pytest.raises(ConformanceError, match=r"`average_intervall`.*Did you mean `average_interval`"):
        check_plugin("estimator", lambda problem, selection: Effects())
