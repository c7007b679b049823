import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression

from htefs_core import (
    HTEFS,
    InputError,
    PluginError,
    Problem,
    Recipe,
    Selection,
    Verdict,
    WeightedTarget,
    build,
    prepare,
)
from htefs_core.pipeline.assembly import assemble_parts
from htefs_plugins.shared.regression import moments
from htefs_plugins.stages.hte_fit import subset_grams
from tests.support import as_problem, mediated_study

CONFOUNDER, MODIFIER, CAUSE, NOISE = 2, 3, 4, 5
SCORER = "tau-risk:nuisance=linear"


def baseline_problem(rows=1000, seed=0, **rest):
    table, outcome, treatment, _ = mediated_study(rows, seed)
    return as_problem(table.drop(columns="mediator"), outcome, treatment, **rest)


def run(problem, selection=None, search="forward", scorer=SCORER, **parameters):
    slots = {"search": search, "scorer": scorer, "estimator": "t-learner"}
    parts = assemble_parts(Recipe([{"name": "hte-fit", **parameters}], slots))
    return parts.stages[0].run(problem, selection or Selection.everything(problem), parts)


class Spy:
    """A search that keeps its SubsetScorer."""

    def select(self, candidates, score_subsets):
        self.score = score_subsets
        return candidates


def subset_scorer(problem, **parameters):
    spy = Spy()
    run(problem, search=spy, **parameters)
    return spy.score


def assert_paths_agree(problem, rtol=1e-8, **parameters):
    """On every step of both searches, and on lists that are no step."""
    fast, generic = (subset_scorer(problem, learner=learner, **parameters) for learner in (None, "t-learner"))

    def both(subsets):
        scores = fast(subsets)
        np.testing.assert_allclose(scores, generic(subsets), rtol=rtol)
        return scores

    columns = list(problem.columns)
    for search in ("forward", "backward"):
        build("search", f"{search}:allow_empty=true").select(columns, both)
    both([[], columns[:2], columns[1:], columns[::-1]])
    both([columns[:2], columns[:2]])
    both([columns[:1], columns[:2], [columns[0], columns[2]]])


@pytest.mark.parametrize("scorer", [SCORER, "nn-pehe", "plug-in", "cfcv"])
def test_the_fast_path_equals_the_generic_loop(scorer):
    assert_paths_agree(baseline_problem(), scorer=scorer)


@pytest.mark.parametrize("narrow", ["both", "modifiers"])
def test_the_paths_agree_with_weights_groups_text_gaps_and_small_chunks(narrow, monkeypatch):
    monkeypatch.setattr(moments, "CHUNK_CELLS", 1000)
    monkeypatch.setattr(subset_grams, "MAX_STRAY", 2)
    rng = np.random.default_rng(0)
    table, outcome, treatment, _ = mediated_study(600)
    table["region"] = rng.choice(list("abcd"), 600)
    table["noise"] = table.noise.mask(rng.random(600) < 0.2)
    table["timestamp"] = 1.7e9 + 1e3 * rng.normal(size=600)
    outcome = 1e6 + outcome + 2 * treatment * (table.region == "b")
    problem = prepare(table, outcome, treatment, weights=rng.uniform(0.2, 3, 600), groups=np.arange(600) // 3).problem
    assert_paths_agree(problem, narrow=narrow)


def test_the_paths_agree_on_copies_full_dummies_and_a_column_that_is_constant_in_an_arm():
    plain = baseline_problem(400)
    features = np.c_[
        plain.features, plain.features[:, 1], np.eye(3)[np.arange(400) % 3], plain.treatment * np.arange(400)
    ]
    assert_paths_agree(Problem.from_arrays(features, plain.treatment, plain.outcome), rtol=1e-4)


def test_the_fast_path_equals_a_loop_over_econml():
    problem = baseline_problem()
    score, folds = subset_scorer(problem), problem.folds(5)
    subsets = [[MODIFIER, other] for other in (CONFOUNDER, CAUSE, NOISE)]
    for subset, fast in zip(subsets, score(subsets), strict=True):
        features, effects = problem.matrix(subset), np.empty(problem.n_rows)
        for fold in range(5):
            model, held = TLearner(models=LinearRegression()), folds == fold
            model.fit(problem.outcome[~held], problem.treatment[~held], X=features[~held])
            effects[held] = model.effect(features[held])
        assert fast == pytest.approx(score.loss(effects), rel=1e-8)


def test_a_loss_that_is_no_weighted_target_takes_the_generic_loop():
    class Opaque:
        def prepare(self, problem, adjusters):
            return build("scorer", SCORER).prepare(problem, adjusters).__call__

    problem, subsets = baseline_problem(), [[], [MODIFIER], [MODIFIER, CONFOUNDER]]
    np.testing.assert_allclose(subset_scorer(problem, scorer=Opaque())(subsets), subset_scorer(problem)(subsets), 1e-8)


def test_another_learner_finds_a_modifier_that_a_line_cannot_see():
    rng = np.random.default_rng(0)
    features, treatment = rng.normal(size=(1000, 3)), rng.integers(2, size=1000)
    problem = Problem.from_arrays(features, treatment, 3 * treatment * np.abs(features[:, 2]) + rng.normal(size=1000))
    assert run(problem, learner="t-learner:base=boosted", folds=2).kept == (4,)


def test_both_keeps_the_confounder_and_the_modifier_and_explains_the_rest():
    selection = run(baseline_problem(4000))
    assert {CONFOUNDER, MODIFIER} <= set(selection.kept)
    assert selection.adjusters == selection.modifiers
    assert set(selection.verdicts) == {2, 3, 4, 5} - set(selection.kept) != set()
    assert all("search" in verdict.reason for verdict in selection.verdicts.values())


def test_modifiers_leaves_the_adjusters_and_does_not_take_confounders_for_modifiers():
    chosen = [run(baseline_problem(2000, seed), narrow="modifiers") for seed in range(20)]
    assert all(selection.adjusters == (2, 3, 4, 5) and not selection.verdicts for selection in chosen)
    assert all(MODIFIER in selection.modifiers for selection in chosen)
    assert sum(CONFOUNDER in selection.modifiers for selection in chosen) <= 8


def test_earlier_verdicts_stand():
    class OnlyModifier:
        def select(self, candidates, score_subsets):
            return [MODIFIER]

    earlier = {MODIFIER: Verdict("predictor", "a parent of the outcome"), CONFOUNDER: Verdict("confounder", "of both")}
    after = run(baseline_problem(), Selection([2, 3], [2, 3], [NOISE], verdicts=earlier), OnlyModifier())
    assert (after.kept, after.mediators, after.verdicts[MODIFIER]) == ((MODIFIER,), (NOISE,), earlier[MODIFIER])
    assert after.verdicts[CONFOUNDER].role == "confounder"
    assert after.verdicts[CONFOUNDER].reason.startswith("of both; but the search")


def test_nuisances_see_only_the_incoming_adjusters_and_only_on_demand():
    class Recorder:
        calls = ()

        def prepare(self, problem, adjusters):
            self.calls += (tuple(adjusters),)
            return WeightedTarget(problem.outcome)

    problem, scorer = baseline_problem(), Recorder()
    run(problem, search="none", scorer=scorer)
    assert run(problem, Selection([], []), scorer=scorer).kept == ()
    assert scorer.calls == ()
    run(problem, Selection([CONFOUNDER], [MODIFIER, NOISE]), scorer=scorer)
    assert scorer.calls == ((CONFOUNDER,),)


def test_a_text_column_moves_as_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"region": rng.choice(list("abcd"), 2000), "noise": rng.normal(size=2000)})
    treatment, effects = rng.integers(2, size=2000), table.region.map({"a": 0, "b": 1, "c": 2, "d": 3})
    model = HTEFS("hte-fit").fit(table, treatment * effects + 0.3 * rng.normal(size=2000), treatment=treatment)
    assert "region" in model.features_
    np.testing.assert_allclose(model.predict(table), effects, atol=0.2)


def test_mistakes_are_named():
    class Stray:
        def select(self, candidates, score_subsets):
            return [99]

    problem = baseline_problem()
    with pytest.raises(PluginError, match="not among its candidates"):
        run(problem, search=Stray())
    with pytest.raises(PluginError, match="'narrow' must be in"):
        run(problem, narrow="neither")
    with pytest.raises(PluginError, match="does not support weights"):
        run(evolve(problem, weights=np.ones(1000)), learner=TLearner(models=LinearRegression()))
    with pytest.raises(InputError, match="too few treated groups"):
        run(evolve(problem, groups=np.where(problem.treatment == 1, 0, 1 + np.arange(1000) % 9)))
