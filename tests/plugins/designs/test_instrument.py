import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.sandbox.regression.gmm import IV2SLS

from htefs_core import HTEFS, Average, DesignScore, InputError, analyse
from htefs_plugins.shared.intervals import compute_fieller_interval
from htefs_plugins.shared.variance import solve_score
from tests.plugins.designs.studies import Study, draw_columns, get_standard_error, make_offer_study


def test_average_is_that_of_two_stage_least_squares():
    study = make_offer_study(0, 5000)
    fitted = IV2SLS(
        study.outcome, *(study.table.assign(item=1, t=t) for t in (study.treatment, study.design["assigned"]))
    ).fit()
    model = study.fit()
    assert model.ate_ == pytest.approx(fitted.params["t"], abs=0.6 * fitted.bse["t"])
    assert get_standard_error(model) == pytest.approx(fitted.bse["t"], rel=0.2)
    assert model.population_.startswith("compliers")


def test_finding_gives_effect_of_offer():
    numbers = analyse(make_offer_study(0, 5000).fit().result_, "take-up").numbers
    # The share of a normal variable that lies between -0.5 and 1.
    for name in ("offer", "compliers"):
        assert numbers[name]["low"] < 0.533 < numbers[name]["high"]


def test_interval_inverts_anderson_rubin_test():
    rng = np.random.default_rng(0)
    below = 0.2 + rng.normal(size=400)
    above = 2 * below + 0.1 + rng.normal(size=400)
    value = above.mean() / below.mean()
    residuals = above - value * below
    errors = (item.std() / 20 / below.mean() for item in (residuals, below))
    ends = compute_fieller_interval(
        Average(value, next(errors), 1e9, next(errors), np.corrcoef(residuals, below)[0, 1])
    )
    assert [20 * np.mean(above - end * below) / np.std(above - end * below) for end in ends] == pytest.approx(
        [1.96, -1.96], abs=1e-3
    )


def make_varying_compliance_study(slope):
    """Rows with a high x1 comply more."""
    rng = np.random.default_rng(0)
    x, offer, motivation = draw_columns(rng, 8000), rng.integers(2, size=8000), rng.normal(size=8000)
    complies, effect = motivation + x.x1 > 0, 2 + slope * x.x1
    y = x.x0 + motivation + offer * complies * effect + rng.normal(size=8000)
    return Study(x, y, offer * complies, effect[complies].mean(), {"assigned": offer}), effect, complies


@pytest.mark.parametrize("slope", [0, 1])
def test_cate_is_effect_of_treatment_and_not_of_offer(slope):
    study, effect, complies = make_varying_compliance_study(slope)
    model = study.fit()
    assert model.ate_ == pytest.approx(study.truth, abs=0.15)
    assert np.sqrt(np.mean((model.predict(study.table) - effect)[complies] ** 2)) < 0.25
    assert model.modifiers_ == ["x1"] * slope


def test_irrelevant_instrument_gives_unbounded_interval():
    study = make_offer_study(1, offer_strength=0)
    model = study.fit()
    assert model.ate_interval() == (-np.inf, np.inf)
    assert np.isinf(model.predict_interval(study.table)).all()
    assert analyse(model.result_, "take-up").is_warning
    assert "nan" not in model.summary().split()


def test_full_compliance_is_ordinary_study():
    study = make_offer_study(0)
    study = study._replace(treatment=study.design["assigned"])
    assert study.fit().ate_ == pytest.approx(study.fit(design={}).ate_)


def test_three_treatments_are_refused():
    with pytest.raises(InputError, match="must be taken or not"):
        make_offer_study(0)._replace(treatment=np.arange(1000) % 3).fit()


def test_401k_interval_covers_published_effect(shared_data):
    name = "real/pension_401k.csv.gz"
    rows, roles = (
        pd.read_csv(shared_data / name),
        json.loads((shared_data / "catalog.json").read_text())["files"][name]["roles"],
    )
    model = HTEFS().fit(rows[roles["pre_treatment"]], rows.net_tfa, treatment=rows.p401, assigned=rows.e401)
    low, high = model.ate_interval()
    assert 0 < low < 11_000 < high < 20_000


def test_design_score_gives_complier_effect_of_subgroup():
    study, effect, complies = make_varying_compliance_study(1)
    state, is_high = study.fit().result_.problem.get_state(DesignScore), (study.table.x1 > 0).to_numpy()
    low, high = solve_score(state.score.scale_weights(is_high)).interval()
    assert low < effect[complies & is_high].mean() < high < low + 0.5
    assert state.expected_denominator[is_high].mean() == pytest.approx(complies[is_high].mean(), abs=0.03)
