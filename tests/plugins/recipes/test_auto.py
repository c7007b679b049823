"""The default recipe on studies whose graph and effect are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS, InputError
from tests.support import mediated_study


def fit(table, outcome, treatment, **settings):
    given = {key: settings.pop(key) for key in ("sample_weight", "groups") if key in settings}
    return HTEFS(**settings).fit(table, outcome, treatment=treatment, **given)


def coin(rng, odds):
    return 1 * (rng.random(len(odds)) < expit(odds))


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def constant_study(seed, rows=1000):
    """An effect of 1, with curved confounding, skewed noise and a mediator. Some outcomes follow a risk score."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.normal(size=(4, rows))
    sex, income = rng.integers(2, size=rows), rng.lognormal(0, 0.5, rows)
    treatment = coin(rng, 0.7 * a - 0.6 * b + 0.5 * sex)
    mediator = treatment + 0.7 * c + rng.uniform(-1.5, 1.5, rows)
    base = np.tanh(a) + 0.3 * b**2 + income if seed % 2 else np.exp(0.4 * (a + b + d + sex))
    outcome = base + 0.5 * (treatment + mediator) + rng.gamma(3, 0.5, rows)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "sex": sex, "income": income, "mediator": mediator})
    return table, outcome, treatment


@pytest.fixture(scope="module")
def constant_fits():
    return [fit(*constant_study(seed)) for seed in range(60)]


def test_a_constant_effect_has_a_modifier_in_at_most_a_tenth_of_studies(constant_fits):
    assert np.mean([bool(model.modifiers_) for model in constant_fits]) <= 0.1


def test_the_interval_of_a_constant_effect_covers_in_nine_tenths_of_studies(constant_fits):
    assert np.mean([holds(model.ate_interval(), 1) for model in constant_fits]) >= 0.9
    assert np.median([np.diff(model.ate_interval()) for model in constant_fits]) < 0.4


def test_with_no_modifier_every_row_gets_about_the_average(constant_fits):
    seed, model = next((seed, model) for seed, model in enumerate(constant_fits) if not model.modifiers_)
    low, high = model.ate_interval()
    assert low < model.predict(constant_study(seed)[0]).mean() < high
    assert model.predict(constant_study(seed)[0]).std() < (high - low) / 2


def test_roles_follow_the_graph_through_curves_text_and_skew():
    rng, rows = np.random.default_rng(0), 5000
    table = pd.DataFrame({name: rng.normal(size=rows) for name in ("confounder", "instrument", "modifier", "noise")})
    table["region"] = rng.choice(["north", "south", "west"], rows)
    treatment = coin(rng, table.confounder + table.instrument + (table.region == "west"))
    table["mediator"] = rng.lognormal(0.8 * treatment + 0.3 * table.confounder, 0.5)
    effect = 1 + np.tanh(2 * table.modifier)
    outcome = table.confounder**2 + (table.region == "west") + effect * treatment + np.log(table.mediator)
    outcome += rng.laplace(size=rows)
    table["complained"] = coin(rng, 0.8 * (outcome - outcome.mean()))
    model = fit(table, outcome, treatment)
    assert model.roles_.role.to_dict() == {
        "confounder": "confounder",
        "instrument": "instrument",
        "modifier": "predictor",
        "noise": "irrelevant",
        "region": "confounder",
        "mediator": "post-treatment",
        "complained": "post-treatment",
    }
    assert model.modifiers_ == ["modifier"]
    low, high = model.predict_interval(table[model.features_])
    assert np.mean((low <= effect + 0.8) & (effect + 0.8 <= high)) > 0.9
    assert np.mean((model.predict(table) - effect - 0.8) ** 2) < 0.03


def tied_study(rows=2000):
    """`link` and the treatment go together in a way that either could have caused."""
    rng = np.random.default_rng(1)
    treatment = rng.integers(2, size=rows)
    link = 0.6 * treatment + rng.normal(size=rows)
    return pd.DataFrame({"link": link}), treatment + link + rng.normal(size=rows), treatment


def test_a_tie_is_uncertain_and_the_intervals_cover_both_readings():
    table, outcome, treatment = tied_study()
    model = fit(table, outcome, treatment)
    assert model.roles_.role["link"] == "uncertain"
    assert model.features_ == ["link"]
    assert model.readings_ == [{"columns": ["link"], "timing": "after", "ate": pytest.approx(1.6, abs=0.2)}]
    low, high = model.predict_interval(table)
    for effect in (1, 1.6):
        assert holds(model.ate_interval(), effect)
        assert np.mean((low <= effect) & (effect <= high)) > 0.9
    assert "Was `link` measured before the treatment?" in model.summary()


@pytest.mark.parametrize(
    ("known", "effect"), [({"pre": ["link"]}, 1), ({"post": ["link"]}, 1.6), ({"randomized": True}, 1.6)]
)
def test_what_the_user_knows_settles_a_tie(known, effect):
    model = fit(*tied_study(), **known)
    assert not model.readings_
    assert model.ate_ == pytest.approx(effect, abs=0.2)
    assert not any("disagree" in note for note in model.notes_)


def test_a_declared_timing_stands_against_the_data():
    table, outcome, treatment, _ = mediated_study()
    model = fit(table, outcome, treatment, pre=["mediator"], post=["cause"])
    assert "mediator" in model.features_
    assert model.roles_.role["cause"] == "post-treatment"


def test_the_result_says_when_the_data_disagree_with_a_declared_trial():
    model = fit(*constant_study(1, 5000), randomized=True)
    assert any("declared randomized, but the data disagree" in note for note in model.notes_)


def chain_study(seed, hidden=0.0, rows=3000):
    """A weak effect of 0.25 that runs wholly through two mediators, the second of which may share a hidden cause."""
    rng = np.random.default_rng(seed)
    a, b, c, secret = rng.normal(size=(4, rows))
    treatment = coin(rng, a - b)
    first = treatment + 0.6 * c + rng.uniform(-1, 1, rows)
    second = 0.5 * first + hidden * secret + rng.uniform(-1, 1, rows)
    outcome = 0.5 * second + a + b + 2 * hidden * secret + 1.5 * rng.laplace(size=rows)
    return pd.DataFrame({"a": a, "b": b, "c": c, "first": first, "second": second}), outcome, treatment


def path_errors(hidden):
    errors = []
    for seed in range(12):
        table, outcome, treatment = chain_study(seed, hidden)
        models = [fit(table, outcome, treatment, estimator={"name": "adaptive", "paths": on}) for on in (True, False)]
        errors.append([np.mean((model.predict(table[model.features_]) - 0.25) ** 2) for model in models])
    return np.mean(errors, axis=0)


def test_following_the_paths_at_least_halves_the_error():
    with_paths, without = path_errors(hidden=0)
    assert with_paths < without / 2


def test_a_hidden_cause_of_mediator_and_outcome_is_caught():
    with_paths, without = path_errors(hidden=1)
    assert with_paths < 1.5 * without


def survey(rng, rows=4000):
    """Baseline columns as surveys have them: coarse, skewed, piled at zero, and tied by hidden causes."""
    hidden = rng.normal(size=(rows, 3))
    latent = hidden @ rng.normal(0, 0.4, (3, 15)) + rng.normal(size=(rows, 15))
    forms = [lambda v: np.maximum(v, 0) ** 2, lambda v: np.clip(v + 3, 1, 5).round(), lambda v: 1 * (v > 0.4)]
    return pd.DataFrame({f"q{j}": forms[j % 3](latent[:, j]) for j in range(15)}), hidden


@pytest.mark.parametrize("seed", range(4))
def test_in_an_observational_survey_the_baseline_stays_and_a_regular_effect_goes(seed):
    rng = np.random.default_rng(seed)
    table, hidden = survey(rng)
    scaled = (table - table.mean()) / table.std()
    treatment = coin(rng, scaled @ rng.normal(0, 0.25, 15))
    table["mediator"] = treatment + 0.5 * scaled.q0 + rng.normal(size=len(table))
    outcome = scaled @ rng.normal(0, 0.3, 15) + hidden[:, 0] + treatment + table.mediator + rng.normal(size=len(table))
    model = fit(table, outcome, treatment)
    assert list(model.roles_.query("role == 'post-treatment'").index) == ["mediator"]
    assert model.ate_ == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_in_an_undeclared_trial_follow_ups_go_and_the_outcomes_baseline_stays(seed):
    rng = np.random.default_rng(seed)
    table, hidden = survey(rng)
    treatment, level = rng.integers(2, size=len(table)), hidden[:, 0] + rng.normal(size=len(table))
    before, midway, outcome, later = (
        np.maximum(level + share * treatment + rng.normal(size=len(table)), 0) for share in (0, 0.4, 0.5, 0.5)
    )
    model = fit(table.assign(before=before, midway=midway, later=later), outcome, treatment)
    assert {"before", "midway", "later"} & set(model.features_) == {"before"}


def test_a_date_that_gives_the_outcome_away_beside_another_goes():
    rng = np.random.default_rng(0)
    table, _ = survey(rng)
    treatment = coin(rng, table.q1 - table.q4 + table.q2 - 0.5)
    days = np.minimum(rng.exponential(60 - 20 * treatment), 120)
    admitted = rng.uniform(0, 1000, len(table))
    model = fit(table.assign(admitted=admitted, last_seen=admitted + days), 1 * (days < 30), treatment)
    assert "last_seen" not in model.features_
    assert model.ate_ == pytest.approx(np.exp(-30 / 60) - np.exp(-30 / 40), abs=0.05)


def test_a_wide_table_is_screened_and_a_modifier_with_no_main_effect_survives():
    rng = np.random.default_rng(0)
    table, outcome, treatment = constant_study(1, 3000)
    table = table.join(pd.DataFrame(rng.normal(size=(3000, 300))).add_prefix("x"))
    model = fit(table, outcome + (treatment - treatment.mean()) * table.x7, treatment)
    assert {"a", "b"} <= set(model.features_)
    assert model.roles_.role["mediator"] == "post-treatment"
    assert model.modifiers_ == ["x7"]
    assert any("columns nearest to the treatment and the outcome, out of 307" in note for note in model.notes_)


def test_many_weak_modifiers_are_found_together_through_a_risk_score():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(800, 12))).add_prefix("x")
    risk, treatment = table @ np.r_[np.full(8, 0.25), np.zeros(4)], rng.integers(2, size=800)
    outcome, effect = np.where(treatment, risk, np.exp(risk + 1)) + rng.normal(size=800), risk - np.exp(risk + 1)
    ours, linear = (fit(table, outcome, treatment, recipe=name).predict(table) for name in ("auto", "all-columns"))
    assert np.mean((ours - effect) ** 2) < np.mean((linear - effect) ** 2) / 4


def test_weights_change_the_population_of_the_average():
    table, outcome, treatment, effects = mediated_study(6000)
    weights = np.where(table.modifier > 0, 5.0, 1.0)
    model = fit(table, outcome, treatment, sample_weight=weights, pre=["confounder"])
    assert model.ate_ == pytest.approx(np.average(effects, weights=weights), abs=0.12)


def test_intervals_hold_when_whole_groups_are_treated():
    covered = []
    for seed in range(40):
        rng, groups = np.random.default_rng(seed), np.arange(1200) // 20
        treatment, x = rng.permutation(np.arange(60) % 2)[groups], rng.normal(size=1200)
        outcome = treatment + x + rng.normal(size=60)[groups] + rng.normal(size=1200)
        covered.append(holds(fit(pd.DataFrame({"x": x}), outcome, treatment, groups=groups).ate_interval(), 1))
    assert np.mean(covered) >= 0.85


def test_columns_that_together_decide_the_treatment_are_refused():
    table, outcome, _, _ = mediated_study(300)
    table = table.assign(a=1 * (table.cause > 0), b=1 * (table.noise > 0))[["a", "b"]]
    treatment = table.a & table.b
    with pytest.raises(InputError, match="no overlap"):
        fit(table, outcome + 3 * table.a + 3 * table.b, treatment, pre=["a", "b"])


def test_a_long_table_is_used_whole():
    table, outcome, treatment, effects = mediated_study(120_000)
    model = fit(table, outcome, treatment, pre=["confounder"])
    assert np.diff(model.ate_interval())[0] < 0.045
    assert np.mean((model.predict(table) - effects) ** 2) < 1e-3


def test_a_named_scorer_is_used_and_an_idle_plugin_is_reported():
    table, outcome, treatment, _ = mediated_study()

    class Flat:
        def prepare(self, problem, adjusters):
            return lambda effects, rows=None: 1.0

    assert fit(table, outcome, treatment, scorer="cfcv").modifiers_ == ["modifier"]
    assert fit(table, outcome, treatment, scorer=Flat()).modifiers_ == []
    assert "'kci' had no effect" in fit(table, outcome, treatment, independence="kci").notes_[0]


def test_an_outcome_without_noise_is_fitted_exactly():
    table, _, treatment, _ = mediated_study(400)
    assert fit(table.drop(columns="mediator"), 2.0 * treatment, treatment).ate_ == pytest.approx(2, abs=1e-3)


def test_a_flag_or_an_event_too_rare_for_the_sample_does_no_harm():
    table, outcome, treatment, _ = mediated_study(3000)
    table = table.assign(**{f"flag{row}": table.index == row for row in range(4)})
    settings = {"discoverer": "order-search:max_rows=1000", "pre": ["confounder"]}
    assert fit(table, outcome, treatment, **settings).ate_ == pytest.approx(2, abs=0.2)
    assert fit(table, 1 * (table.index == 7), treatment, **settings).ate_ == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_confounder_whose_link_cancels_given_the_mediator_is_in_doubt(seed):
    rng = np.random.default_rng(seed)
    confounder = rng.normal(size=2000)
    treatment = coin(rng, confounder)
    mediator = 2 * treatment + 0.5 * confounder + rng.normal(size=2000)
    outcome = confounder + treatment + mediator + rng.normal(size=2000)
    model = fit(pd.DataFrame({"confounder": confounder, "mediator": mediator}), outcome, treatment)
    assert model.roles_.role["confounder"] in ("uncertain", "confounder")
    assert holds(model.ate_interval(alpha=0.01), 3)
