import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from attrs import evolve
from scipy import stats
from scipy.special import expit

from htefs_core import HTEFS, InputError, PluginError, Problem, Selection, build
from tests.support import as_problem, mediated_study

CRITERIA = ["ct", "tot", "fit", "ts"]
TREES = [f"causal-tree:criterion={name},honest={honest}" for name in [*CRITERIA, "ts-r"] for honest in (True, False)]
TREES += [f"ctl:variant={variant}" for variant in ("l", "hl", "hv")]


def fit_estimator(problem, spec="causal-tree", selection=None):
    return build("estimator", spec).fit(problem, selection or Selection.everything(problem))


def make_step_study(rows=2000, seed=0, **rest):
    """A randomized study whose effect is 1, or 4 where the first column is positive."""
    rng = np.random.default_rng(seed)
    x, treatment = rng.normal(size=(rows, 3)), rng.random(rows) < 0.4
    effects = 1 + 3.0 * (x[:, 0] > 0)
    outcome = 0.5 * x[:, 1] + treatment * effects + rng.normal(size=rows)
    return Problem.from_arrays(x, treatment, outcome, randomized=True, seed=seed, **rest), effects


def measure_leaf_coverage(effects, features, truth, alpha=0.1):
    _, first, leaf = np.unique(effects.predict(features), return_index=True, return_inverse=True)
    means = np.bincount(leaf, truth) / np.bincount(leaf)
    low, high = effects.interval(features[first], alpha)
    return np.mean((low <= means) & (means <= high))


@pytest.mark.parametrize("spec", TREES)
def test_finds_a_step_inside_a_whole_fit(spec):
    problem, effects = make_step_study(4000)
    model = HTEFS(recipe="all-columns", estimator=spec, randomized=True)
    model = pickle.loads(pickle.dumps(model.fit(problem.features, problem.outcome, treatment=problem.treatment)))
    predicted, (low, high) = model.predict(problem.features), model.predict_interval(problem.features)
    assert np.mean((predicted - effects) ** 2) < 0.2 * effects.var()
    assert ((low < predicted) & (predicted < high)).all()
    assert model.ate_ == pytest.approx(2.5, abs=0.15)
    assert 0 in model.modifiers_
    assert any("too narrow" in note for note in model.notes_) != spec.endswith(("True", "hl"))


def test_leaves_are_welchs_intervals():
    problem, _ = make_step_study()
    effects = fit_estimator(problem, "causal-tree:honest=false,prune=false,max_depth=2")
    predicted = effects.predict(problem.features)
    assert len(effects.leaves) == 4
    for leaf in effects.leaves.itertuples():
        control, treated = (problem.outcome[(predicted == leaf.effect) & (problem.treatment == t)] for t in (0, 1))
        assert (leaf.treated, leaf.control) == (len(treated), len(control))
        assert (leaf.low, leaf.high) == pytest.approx(
            stats.ttest_ind(treated, control, equal_var=False).confidence_interval(),
            abs=0.01,  # its freedom goes by kurtosis
        )


def test_transformed_outcome_leaves_are_its_means():
    problem, _ = make_step_study()
    effects = fit_estimator(problem, "causal-tree:criterion=tot,honest=false")
    share, predicted = problem.treatment.mean(), effects.predict(problem.features)
    transformed = (problem.outcome - problem.outcome.mean()) * (problem.treatment - share) / (share * (1 - share))
    for leaf in effects.leaves.itertuples():
        expected = stats.ttest_1samp(transformed[predicted == leaf.effect], 0).confidence_interval()
        assert (leaf.low, leaf.high) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("spec", [*(f"causal-tree:criterion={name}" for name in CRITERIA), "ctl:variant=hl"])
def test_no_row_both_chooses_and_estimates(spec):
    problem, _ = make_step_study(600)
    before = fit_estimator(problem, spec)
    kinds = set()
    for row in range(12):
        after = fit_estimator(evolve(problem, outcome=problem.outcome + 300.0 * (np.arange(600) == row)), spec)
        if abs(after.root.effect - before.root.effect) > 0.5 and after.root.left:
            assert list(after.leaves.rule) == list(before.leaves.rule)
            kinds.add("estimates")
        else:
            kinds.add("chooses")
    assert kinds == {"estimates", "chooses"}


@pytest.mark.parametrize("share", [0.2, 0.5, 0.75])
def test_estimation_share_holds_in_each_arm(share):
    problem, _ = make_step_study()
    root = fit_estimator(problem, {"name": "causal-tree", "estimation_share": share}).root
    treated = problem.treatment.sum()
    assert (root.treated, root.control) == pytest.approx((share * treated, share * (2000 - treated)), abs=1)


def test_honest_intervals_cover_on_the_three_designs_and_adaptive_ones_do_not():
    coverage = {True: [], False: []}
    for design in (1, 2, 3):
        for seed in range(40):
            sample = build("dataset", {"name": "athey-imbens", "design": design, "rows": 5000}).draw(seed)
            problem = as_problem(sample.features, sample.outcome, sample.treatment, randomized=True, seed=seed)
            for honest, found in coverage.items():
                part = problem.take(np.arange(1000 if honest else 500))
                for criterion in CRITERIA:
                    effects = fit_estimator(part, {"name": "causal-tree", "criterion": criterion, "honest": honest})
                    found.append(measure_leaf_coverage(effects, problem.features[1000:], sample.effects[1000:]))
    assert 0.87 < np.mean(coverage[True]) < 0.93
    assert np.mean(coverage[False]) < 0.85


@pytest.mark.parametrize("spec", ["causal-tree", "causal-tree:adjust=weights", "causal-tree:criterion=tot", "ctl"])
def test_confounding_is_removed_by_default(spec):
    table, outcome, treatment, effects = mediated_study(6000)
    problem = as_problem(table, outcome, treatment)
    selection = Selection(adjusters=[2], modifiers=[3])
    fitted = fit_estimator(problem, spec, selection)
    assert fitted.average == pytest.approx(2, abs=0.15)
    assert np.mean(fitted.predict(problem.matrix(selection.kept)) - effects) == pytest.approx(0, abs=0.25)
    assert (fitted.root.feature, fitted.root.feature_name, fitted.modifiers) == (1, "modifier", (3,))
    assert fit_estimator(problem, "causal-tree:adjust=none", selection).average > 2.5
    assert fit_estimator(evolve(problem, randomized=True), spec, selection).average > 2.5


def test_intervals_cover_under_confounding():
    leaves, averages = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(4000, 3))
        treatment, effects = rng.random(4000) < expit(0.7 * x[:, 0]), 1 + x[:, 0]
        outcome = 2 * x[:, 0] + x[:, 1] + treatment * effects + rng.normal(size=4000)
        fitted = fit_estimator(Problem.from_arrays(x[:800], treatment[:800], outcome[:800], seed=seed))
        low, high = fitted.average_interval(0.1)
        leaves.append(measure_leaf_coverage(fitted, x[800:], effects[800:]))
        averages.append(low < 1 < high)
    assert 0.85 < np.mean(leaves) < 0.95
    assert 0.82 < np.mean(averages) < 0.97


def test_rows_without_overlap_are_left_out_and_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    treatment = rng.random(4000) < expit(3 * x[:, 0])
    fitted = fit_estimator(Problem.from_arrays(x, treatment, 2 * x[:, 0] + treatment + rng.normal(size=4000)))
    assert "where both arms occur" in fitted.population
    assert fitted.average == pytest.approx(1, abs=0.2)


def test_column_that_determines_the_treatment_is_refused():
    treatment = np.arange(1000) % 2
    with pytest.raises(InputError, match="no overlap"):
        fit_estimator(Problem.from_arrays(treatment[:, None], treatment, np.arange(1000.0)))


@pytest.mark.parametrize("spec", ["causal-tree", "causal-tree:criterion=tot", "ctl"])
def test_sampling_weights_set_the_population(spec):
    problem, effects = make_step_study(6000)
    weights = np.where(effects > 1, 1.8, 0.2)
    fitted = fit_estimator(evolve(problem, weights=weights / weights.mean()), spec, Selection([], [3]))
    assert fitted.average == pytest.approx(3.7, abs=0.15)
    assert fitted.root.effect == pytest.approx(3.7, abs=0.25)


@pytest.mark.parametrize("criterion", ["ct", "tot"])
def test_duplicates_within_a_group_do_not_narrow_intervals(criterion):
    problem, _ = make_step_study(400)
    copies = evolve(problem, groups=np.arange(400)).take(np.repeat(np.arange(400), 5))
    spec = f"causal-tree:criterion={criterion},max_depth=0"
    assert fit_estimator(copies, spec).leaves[["low", "high"]].values == pytest.approx(
        fit_estimator(problem, spec).leaves[["low", "high"]].values
    )
    leaves = fit_estimator(copies, f"causal-tree:criterion={criterion}").leaves
    assert len(leaves) > 1
    assert (leaves[["treated", "control"]] % 5 == 0).all(axis=None)


def test_groups_that_hold_both_arms_get_the_cluster_robust_error():
    problem, _ = make_step_study(2000)
    groups = np.arange(2000) // 10
    problem = evolve(problem, groups=groups, outcome=problem.outcome + 5 * np.sin(groups))
    line = sm.OLS(problem.outcome, sm.add_constant(problem.treatment)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert fit_estimator(problem, "causal-tree:max_depth=0").overall.error == pytest.approx(line.bse[1], rel=0.01)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_tree_does_not_depend_on_the_outcomes_units(criterion):
    problem, _ = make_step_study()
    spec = f"causal-tree:criterion={criterion}"
    before, after = (
        fit_estimator(problem, spec),
        fit_estimator(evolve(problem, outcome=1e-8 * problem.outcome + 0.01), spec),
    )
    assert list(after.leaves.rule) == list(before.leaves.rule)
    assert after.leaves.low.values * 1e8 == pytest.approx(before.leaves.low.values, abs=1e-5)


def test_tree_does_not_depend_on_the_size_of_the_average_effect():
    problem, _ = make_step_study()
    shifted = evolve(problem, outcome=problem.outcome + 100 * problem.treatment)
    assert list(fit_estimator(shifted).leaves.rule) == list(fit_estimator(problem).leaves.rule)


def test_rules_and_nodes_give_the_predictions():
    problem, _ = make_step_study()
    table = pd.DataFrame(problem.features * [1e4, 1e-3, 1], columns=["income", "dose", "age"])
    effects = fit_estimator(
        as_problem(table, problem.outcome, problem.treatment, randomized=True), "causal-tree:prune=false"
    )
    predicted = effects.predict(table.to_numpy())
    assert sum(len(table.query(rule)) for rule in effects.leaves.rule) == len(table)
    for leaf in effects.leaves.itertuples():
        assert (predicted[table.eval(leaf.rule)] == leaf.effect).all()
    root = effects.root
    for row, expected in zip(table.to_numpy()[:50], predicted, strict=False):
        node = root
        while node.feature is not None:
            node = node.left if row[node.feature] <= node.threshold else node.right
        assert node.effect == expected


@pytest.mark.parametrize(
    ("low", "high", "rules"),
    [
        (0, 1, ["c = 0", "c = 1"]),
        ("east", "west", ["c != west", "c = west"]),
    ],
)
def test_rules_use_the_users_words(low, high, rules):
    problem, effects = make_step_study()
    table = pd.DataFrame({"c": np.where(effects > 1, high, low)})
    model = HTEFS(recipe="all-columns", estimator="causal-tree").fit(
        table, problem.outcome, treatment=problem.treatment
    )
    assert list(model.estimate_.effects.leaves.rule) == rules


def test_pooled_column_is_not_split_on():
    problem, _ = make_step_study()
    fitted = fit_estimator(evolve(problem, columns={**problem.columns, 2: evolve(problem.columns[2], pooled=True)}))
    assert 2 not in fitted.modifiers
    assert "too many levels" in fitted.notes[0]


@pytest.mark.parametrize("spec", TREES)
@pytest.mark.parametrize(("rows", "n_columns"), [(4, 2), (9, 2), (30, 2), (500, 0)])
def test_too_little_to_split_gives_the_difference_of_means(spec, rows, n_columns):
    rng = np.random.default_rng(0)
    treatment, outcome = np.arange(rows) % 2, rng.normal(size=rows)
    problem = Problem.from_arrays(rng.normal(size=(rows, n_columns)), treatment, outcome, randomized=True)
    fitted = fit_estimator(problem, spec)
    assert list(fitted.leaves.rule) == ["all rows"]
    assert np.isfinite(fitted.interval(problem.features, 0.05)).all()
    assert fitted.predict(problem.features) == pytest.approx(outcome[1::2].mean() - outcome[::2].mean(), abs=0.02)


@pytest.mark.parametrize("spec", TREES)
def test_outcome_without_noise_gives_the_exact_effect(spec):
    problem, _ = make_step_study(600)
    fitted = fit_estimator(evolve(problem, outcome=0.1 + 0.7 * problem.treatment), spec)
    assert fitted.average_interval(0.05) == pytest.approx((0.7, 0.7))
    assert "tot" in spec or list(fitted.leaves.rule) == ["all rows"]


def test_insignificant_leaf_differences_get_a_note():
    flagged = []
    for seed in range(60):
        problem, effects = make_step_study(1000, seed)
        constant = evolve(problem, outcome=problem.outcome - effects * problem.treatment)
        flagged.append(any("chance" in note for note in fit_estimator(constant, "causal-tree:prune=false").notes))
    assert 0.85 <= np.mean(flagged) < 1
    assert not fit_estimator(problem).notes


def test_ctl_cost_term_reduces_the_leaf_count():
    problem, _ = make_step_study()
    sizes = [len(fit_estimator(problem, {"name": "ctl", "gap_price": price}).leaves) for price in (0, 1)]
    assert sizes[0] > 2 * sizes[1]


@pytest.mark.parametrize(
    "spec",
    [
        "causal-tree:criterion=gini",
        "causal-tree:honest=maybe",
        "causal-tree:estimation_share=1",
        "causal-tree:min_arm_rows=1",
        "causal-tree:max_depth=2.5",
        "causal-tree:folds=1",
        "causal-tree:adjust=matching",
        "ctl:variant=h",
        "ctl:gap_price=2",
    ],
)
def test_bad_parameter_is_named(spec):
    with pytest.raises(PluginError, match=spec.partition(":")[2].partition("=")[0]):
        build("estimator", spec)
