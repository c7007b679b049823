"""How the stage combines its sources, and what it selects from their probabilities."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from attrs import frozen
from scipy.special import expit, logit

from htefs_core import HTEFS, Evidence, InputError, PluginError, Recipe, build, prepare
from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.plugin_api.registry import BLOCK_VARIABLE
from htefs_plugins.timing.stage.least_squares import LinearAdjustment
from tests.support import as_problem, mediated_study
from tests.training.timing.studies import read_studies

ROW_COUNT = 3000
OFFLINE_SOURCES = ["words", "balance", "outcome", "kin", "shape", "follow-up"]
PRE_NAMES = ["age", "sex", "race", "site", "bmi_baseline", "sbp_baseline", "region", "prior_visits"]
POST_NAMES = ["ldl_followup", "death_after_6m", "post_score", "pain_week12"]


def draw_ratings(confounding=0.5):
    """Five-point ratings. x0, x1 and x2 have the coefficients 1, 0.4 and 0.15 in the outcome."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 6, size=(ROW_COUNT, 6))).add_prefix("x")
    treatment = 1 * (rng.random(ROW_COUNT) < expit(confounding * (table.iloc[:, :5] - 3).sum(axis=1)))
    return table, treatment + table.x0 + 0.4 * table.x1 + 0.15 * table.x2 + rng.normal(size=ROW_COUNT), treatment


def draw_named_study(names):
    table, outcome, treatment = draw_ratings()
    noise = np.random.default_rng(1).integers(1, 6, size=(ROW_COUNT, len(names)))
    return pd.DataFrame(np.hstack([table, noise])[:, : len(names)], columns=names), outcome, treatment


@frozen(eq=False)
class Oracle:
    """A third party's source with the given probabilities, and `default` for other columns."""

    probabilities: dict
    default: float = 0.01
    p_randomized: float | None = None

    def weigh(self, problem, columns):
        p_post = {node: self.probabilities.get(problem.label(node), self.default) for node in columns}
        return {node: Evidence(logit(p) - logit(0.2), "the oracle says so") for node, p in p_post.items()}

    def estimate_randomization(self, problem):
        return self.p_randomized


def fit_model(study, **options):
    return HTEFS(**options).fit(*study[:2], treatment=study[2])


def select_columns(study, timing=None, **declarations):
    """The selection, and the probabilities by label."""
    problem = prepare(*study, **declarations).problem
    selection = assemble_parts("auto", timing=timing).select(problem)
    return selection, pd.Series({problem.label(node): p for node, p in selection.p_post.items()})


def get_node(study, label):
    problem = prepare(*study).problem
    return next(node for node in problem.columns if problem.label(node) == label)


def test_external_source_has_weight_one_and_gives_the_reason():
    model = fit_model(draw_ratings(), timing=[Oracle({"x0": 0.99})])
    assert model.roles_.log_odds_Oracle["x0"] == pytest.approx(logit(0.99) - logit(0.2))
    assert model.roles_.loc["x0", ["role", "reason"]].tolist() == ["post-treatment", "the oracle says so"]


def test_log_odds_by_source_sum_to_the_probability():
    study = draw_named_study(["age", "bmi_6m", "sbp_6m", "died", "zzz", "site"])
    selection, _ = select_columns(study, [*OFFLINE_SOURCES, Oracle({"died": 0.9})])
    for node, p_post in selection.p_post.items():
        assert expit(sum(terms[node] for terms in selection.log_odds_by_source.values())) == pytest.approx(p_post)


def test_external_source_overrules_names_but_not_a_leak():
    table, outcome, treatment = draw_named_study([*PRE_NAMES, "income", "side_effects", *POST_NAMES])
    study = table.assign(log_outcome=np.exp(outcome / 10)), outcome, treatment
    _, offline = select_columns(study, OFFLINE_SOURCES)
    _, combined = select_columns(study, [*OFFLINE_SOURCES, Oracle(dict.fromkeys(["income", *POST_NAMES], 0.9), 0.03)])
    assert offline["income"] < 0.5 < combined["income"]
    assert combined["side_effects"] < offline["side_effects"] / 3
    assert combined["log_outcome"] == 1


@pytest.mark.parametrize(
    "oracle",
    [Oracle({}, default=0.01), Oracle({}, default=0.99), Oracle(dict.fromkeys(PRE_NAMES[:4], 0.95))],
    ids=["all pre", "all post", "shuffled"],
)
def test_uninformative_source_changes_no_decision(oracle):
    study = draw_named_study(PRE_NAMES + POST_NAMES)
    _, offline = select_columns(study, OFFLINE_SOURCES, post=POST_NAMES[:2])
    _, combined = select_columns(study, [*OFFLINE_SOURCES, oracle], post=POST_NAMES[:2])
    assert (combined >= 0.5).equals(offline >= 0.5)


def test_probability_of_randomization_raises_the_weight_of_imbalance():
    table, outcome, treatment = draw_ratings(confounding=0)
    study = table.assign(x5=table.x5 + treatment), outcome, treatment
    low, high = (select_columns(study, ["balance", Oracle({}, 0.2, p)])[1]["x5"] for p in (0.02, 0.98))
    assert low < 0.2 < 0.5 < high


def test_fitted_sources_alone_are_never_certain():
    _, p_post = select_columns(draw_named_study(["age", "death_after_12m_followup"]), randomized=True)
    assert 0.9 < p_post.max() < 0.95


def test_questions_are_ordered_by_expected_shift_and_readings_bracket_the_estimate():
    model = fit_model(draw_ratings(), timing=[Oracle(dict.fromkeys(["x0", "x1", "x2", "x5"], 0.5))])
    assert model.questions_ == ["x0", "x1", "x2"]
    for column in model.questions_:
        low, high = model.ate_interval()
        assert low < fit_model(draw_ratings(), post=[column]).ate_ < high


def test_doubtful_column_that_is_kept_may_be_a_modifier():
    selection, p_post = select_columns(draw_ratings(), [Oracle({"x0": 0.55})])
    assert 0.25 < p_post["x0"] < 0.5
    assert get_node(draw_ratings(), "x0") in selection.modifiers


def test_items_of_one_visit_share_a_role_a_question_and_an_answer():
    study = draw_named_study(["aaa_w2", "bbb_w2", "ccc_w2", "region", "sex"])
    selection, p_post = select_columns(study, OFFLINE_SOURCES)
    family = tuple(sorted(get_node(study, label) for label in study[0].columns[:3]))
    assert selection.families == (family,) == (selection.get_family(family[0]),)
    assert p_post["aaa_w2"] == pytest.approx(p_post["ccc_w2"])
    assert len(set(family).intersection(selection.questions)) == 1
    assert select_columns(study, OFFLINE_SOURCES, pre=["aaa_w2"])[1]["ccc_w2"] < 0.1
    answered, p_post = select_columns(study, OFFLINE_SOURCES, post=["aaa_w2"])
    assert p_post["ccc_w2"] > 0.9
    assert "it is recorded with `aaa_w2`, which comes after" in answered.verdicts[get_node(study, "ccc_w2")].reason


def test_numbered_columns_are_a_family_only_if_they_correlate():
    table, outcome, treatment = draw_named_study([f"metric{index}" for index in range(1, 7)])
    assert select_columns((table, outcome, treatment))[0].families == ()
    assert len(select_columns((table.add(table.metric1, axis=0), outcome, treatment))[0].families[0]) == 6


@pytest.mark.parametrize("blocked", ["words", "balance", "graph", "kin"])
def test_blocked_source_is_skipped(monkeypatch, blocked):
    monkeypatch.setenv(BLOCK_VARIABLE, f"timing.{blocked}")
    selection, p_post = select_columns(mediated_study(4000)[:3])
    assert (selection.graph is None) == (blocked == "graph")
    assert blocked not in selection.log_odds_by_source
    assert p_post["mediator"] > 0.5 > p_post["modifier"]


def test_recipe_without_the_stage_refuses_timing_sources():
    with pytest.raises(PluginError, match="no stage that uses timing="):
        assemble_parts("all-columns", timing=["words"])


def test_stage_parameter_selects_sources():
    recipe = Recipe(["leaks", {"name": "timing", "sources": []}], build("recipe", "auto").slots)
    assert [*fit_model(draw_ratings(), recipe=recipe).result_.selection.log_odds_by_source] == ["base rate"]


def test_without_graph_no_reason_claims_a_cause():
    model = fit_model(draw_ratings(), timing=OFFLINE_SOURCES)
    assert model.result_.selection.graph is None
    assert model.roles_.role[["x1", "x4", "x5"]].tolist() == ["confounder", "instrument", "irrelevant"]
    assert not model.roles_.reason.str.contains("causes|->").any()


@pytest.mark.parametrize(("rule", "kept_count"), [("parents", 5), ("valid", 6)])
def test_adjustment_rule_selects_among_pre_treatment_columns(rule, kept_count):
    selection = assemble_parts("auto", adjustment=rule).select(prepare(*draw_ratings()).problem)
    assert set(selection.kept) == {get_node(draw_ratings(), f"x{index}") for index in range(kept_count)}


@pytest.mark.parametrize("options", [{"discoverer": "none", "adjustment": "valid"}, {"discoverer": "pc"}])
def test_other_discoverers_use_the_timing_evidence(options):
    table, outcome, treatment, _ = mediated_study()
    model = fit_model((table.rename(columns={"cause": "sbp_after_6m"}), outcome, treatment), **options)
    assert set(model.features_) >= {"confounder", "modifier"}
    assert {"mediator", "sbp_after_6m"}.isdisjoint(model.features_)


def test_known_graph_overrules_names():
    table, outcome, treatment, _ = mediated_study()
    graph = nx.DiGraph([("sbp_after_6m", "treatment"), ("sbp_after_6m", "outcome"), ("treatment", "outcome")])
    study = table[["confounder"]].set_axis(["sbp_after_6m"], axis=1), outcome, treatment
    assert fit_model(study, discoverer={"name": "known", "graph": graph}).features_ == ["sbp_after_6m"]


def test_words_decide_what_the_graph_cannot_see_but_clear_data_beat_a_name():
    table, outcome, treatment, _ = mediated_study(10_000)
    table = table.rename(columns={"mediator": "baseline_score", "cause": "x1"})
    table["baseline_score"] += 2 * treatment
    descriptions = {"noise": "Blood pressure at the 12-month follow-up visit"}
    _, p_post = select_columns((table, outcome, treatment), descriptions=descriptions)
    assert (p_post[["noise", "baseline_score"]] > 0.5).all()


def test_pooled_column_stays_out_of_the_graph():
    table, outcome, treatment, _ = mediated_study(3000)
    study = table.assign(shop=[f"s{row // 5}" for row in range(3000)]), outcome, treatment
    selection, _ = select_columns(study)
    assert get_node(study, "shop") in set(selection.kept) - selection.graph.nodes


@pytest.mark.parametrize(("column", "treatment_name"), [("educ", "college"), ("price", "price_band"), ("arm", "drug")])
def test_column_that_the_treatment_was_cut_from_is_dropped(column, treatment_name):
    table, outcome, _ = draw_ratings()
    study = table.rename(columns={"x5": column}), outcome, (table.x5 > 3).rename(treatment_name)
    selection, _ = select_columns(study)
    assert (
        selection.verdicts[get_node(study, column)].reason == "part of the treatment, which is derived from its values"
    )
    assert get_node(study, column) not in {*selection.kept, *select_columns(study, pre=["*"])[0].kept}


@pytest.mark.parametrize(("column", "treatment_name"), [("age", "pension"), ("site", "site_treated"), ("x5", "t")])
def test_other_column_that_determines_the_treatment_is_refused(column, treatment_name):
    table, outcome, _ = draw_ratings()
    study = table.rename(columns={"x5": column}), outcome, (table.x5 > 3).rename(treatment_name)
    with pytest.raises(
        InputError, match=f"`{column}` wholly decides the treatment.*--post {column}.*--groups {column}"
    ):
        select_columns(study)
    assert get_node(study, column) not in select_columns(study, post=[column])[0].kept


def test_covariate_that_separates_few_randomized_groups_is_dropped():
    table, outcome, _ = draw_ratings()
    groups = np.arange(ROW_COUNT) % 12
    study = table.assign(x5=groups / 10), outcome, groups >= 6
    selection, _ = select_columns(study, groups=groups, randomized=True)
    assert [verdict.role for verdict in selection.verdicts.values()].count("unusable") == 1


def test_strong_effect_that_separates_the_arms_is_not_refused():
    table, outcome, treatment = draw_ratings(confounding=0)
    level = treatment + np.random.default_rng(0).normal(0, 0.05, ROW_COUNT)
    assert select_columns((table.assign(x5=level), outcome, treatment))[1]["x5"] > 0.5


def test_linear_effects_match_least_squares():
    table, outcome, treatment = draw_ratings()
    outcome = outcome.clip(*outcome.quantile([0.02, 0.98]))
    linear = LinearAdjustment.from_problem(as_problem(table, outcome, treatment))
    expected = sm.OLS(outcome, sm.add_constant(table[["x0", "x1"]].assign(t=treatment))).fit()
    effect, standard_error = np.array(linear.estimate_effect({2, 3})) * outcome.std() / treatment.std()
    assert (effect, standard_error) == pytest.approx((expected.params.t, expected.bse.t), rel=0.005)
    effects = linear.estimate_effects_adding({2}, {"one": [3], "two": [3, 4]})
    assert [*effects.values()] == pytest.approx([linear.estimate_effect(nodes)[0] for nodes in ({2, 3}, {2, 3, 4})])


@pytest.fixture(scope="module")
def real_studies(shared_data):
    return {study.name: study for study in read_studies(shared_data / "catalog.json")}


def test_job_corps_keeps_its_baseline_and_no_post_treatment_modifier(real_studies):
    study = real_studies["job_corps"]
    model = fit_model((study.table, study.outcome, study.treatment))
    assert set(model.roles_.index[model.roles_.p_post >= 0.5]) <= study.post
    assert study.post.isdisjoint(model.modifiers_)


def test_actg_175_is_not_adjusted_for_its_follow_up_time(real_studies):
    study = real_studies["actg175"]
    table = study.table.assign(cd420=study.outcome)
    event = table.pop("cens")
    assert select_columns((table, event, study.treatment), randomized=True)[1]["days"] > 0.5
