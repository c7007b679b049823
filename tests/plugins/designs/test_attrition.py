from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from htefs_core import Dropouts, analyse
from tests.plugins.designs.studies import (
    Study,
    draw_bernoulli,
    draw_columns,
    get_standard_error,
    join_notes,
    make_dropout_study,
)


def test_average_is_that_of_regression_imputed_for_all_rows():
    study = make_dropout_study(0, 4000)
    terms, is_observed = np.column_stack([np.ones(4000), study.table]), study.outcome.notna()
    control, treated = (
        terms @ np.linalg.lstsq(terms[rows], study.outcome[rows])[0]
        for rows in (is_observed & (study.treatment == arm) for arm in (0, 1))
    )
    model = study.fit()
    assert model.ate_ == pytest.approx(np.mean(treated - control), abs=get_standard_error(model))
    assert np.mean((treated - control)[is_observed]) < model.ate_ - 5 * get_standard_error(model)
    assert model.population_ == "all rows"


def make_side_effect_study(seed=0, rows=6000):
    rng = np.random.default_rng(seed)
    x, t = draw_columns(rng, rows), rng.integers(2, size=rows)
    x["nausea"] = t + rng.normal(size=rows)
    y = x.x0 + x.nausea + rng.normal(size=rows)
    return Study(x, y.mask(draw_bernoulli(rng, t * x.nausea - 1.5) == 1), t, 1, {})


def test_post_treatment_predictor_of_dropout_is_used():
    model = make_side_effect_study().fit(post=["nausea"])
    assert model.ate_ == pytest.approx(1, abs=0.12)
    assert "nausea" not in model.features_
    assert analyse(model.result_, "dropout").numbers["follows"] == ["nausea"]


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_column_missing_with_outcome_is_not_used(filler):
    study = make_dropout_study(0, 3000)
    satisfied = (study.outcome > 1).astype(float).mask(study.outcome.isna(), filler)
    assert study.fit(study.table.assign(satisfied=satisfied), post=["satisfied"]).ate_ == pytest.approx(
        study.fit().ate_, abs=0.03
    )


def test_dropouts_without_overlap_are_excluded_from_population():
    rng = np.random.default_rng(0)
    x, t = draw_columns(rng, 3000), rng.integers(2, size=3000)
    model = Study(x, (x.x0 + x.x1 + t + rng.normal(size=3000)).mask(x.x1 > 0.5), t, 1, {}).fit()
    assert "rows like those with an outcome, about 7" in model.population_
    assert model.ate_ == pytest.approx(1, abs=0.2)


def test_lee_bounds_cover_effect_under_outcome_dependent_dropout():
    rng = np.random.default_rng(0)
    x, t = draw_columns(rng, 4000), rng.integers(2, size=4000)
    y = pd.Series(t + rng.normal(size=4000))
    model = Study(x, y.mask((t == 0) & (y < -1) & (rng.random(4000) < 0.8)), t, 1, {}).fit()
    finding = analyse(model.result_, "dropout")
    (bounds,) = finding.numbers["bounds"].values()
    assert model.ate_interval()[1] < 0.9 and bounds["low"] < model.ate_ < 0.95 < bounds["high"] < 1.15
    assert finding.is_warning and finding.table.missing.tolist() == [
        model.result_.problem.get_state(Dropouts).problem.n_rows,
        0,
    ]


def test_three_arms_with_text_and_weights():
    rng = np.random.default_rng(0)
    x, arm = draw_columns(rng, 6000).assign(xsite=rng.choice(list("abc"), 6000)), rng.integers(3, size=6000)
    y = (x.x0 + arm * 3 * (x.xsite == "a") + rng.normal(size=6000)).mask(rng.random(6000) < 0.6 * (x.xsite == "a"))
    model = Study(x, y, arm, 0, {"sample_weight": rng.uniform(1, 2, 6000)}).fit()
    assert [item.ate for item in model.result_.comparisons] == pytest.approx([1, 2], abs=0.2)
    assert "weighted to stand for" in join_notes(model)


def test_imbalance_from_dropout_does_not_mark_column_post_treatment():
    study = make_dropout_study(0, 3000)
    model = study.fit(pre=())
    assert model.ate_interval() == pytest.approx(study.fit().ate_interval(), abs=0.03)


def test_estimator_that_takes_no_weights_still_gives_average_of_all_rows():
    def fit_mean_difference(problem, selection):
        assert problem.weights is None
        effect = problem.outcome[problem.treatment == 1].mean() - problem.outcome[problem.treatment == 0].mean()
        return SimpleNamespace(predict=lambda features: np.full(len(features), effect))

    study = make_dropout_study(0, 3000)
    assert study.fit(estimator=fit_mean_difference, recipe="all-columns").ate_ == pytest.approx(
        study.fit().ate_, abs=0.03
    )


def test_site_without_outcomes_is_excluded_from_population():
    study = make_dropout_study(0, 3000)
    site = np.array(list("abcde"))[np.arange(3000) % 5]
    model = study._replace(outcome=study.outcome.mask(site == "e")).fit(study.table.assign(xsite=site))
    assert model.population_ == "rows like those with an outcome, about 80% of all"
    assert model.ate_ == pytest.approx(1, abs=0.2)
