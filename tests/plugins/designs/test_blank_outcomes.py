import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError
from tests.plugins.designs.studies import (
    Study,
    draw_columns,
    get_standard_error,
    join_notes,
    make_censored_study,
    make_dropout_study,
)


def make_shop_study():
    """Revenue is NULL for non-buyers. The treatment lowers a buyer's revenue, and raises that per visitor by 1.75."""
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=10_000)
    is_buyer = rng.random(10_000) < 0.1 + 0.05 * t
    revenue = pd.Series(rng.gamma(6, np.where(t, 45, 50) / 6), name="revenue").where(is_buyer)
    return Study(draw_columns(rng, 10_000), revenue, t, 1.75, {}), is_buyer


@pytest.mark.parametrize(
    ("name", "values"),
    [("converted", (False, True)), ("completed", (0, 1)), ("bought", (None, "x")), ("v7", ("no", "yes"))],
)
def test_revenue_that_is_blank_for_non_buyers_stops_fit(name, values):
    study, is_buyer = make_shop_study()
    table = study.table.assign(**{name: [values[int(flag)] for flag in is_buyer]})
    with pytest.raises(InputError, match=f"blank where '{name}' is .*--blank-outcome 0.*--blank-outcome dropout"):
        study.fit(table)


def test_status_with_several_levels_stops_fit():
    study, is_buyer = make_shop_study()
    stage = np.where(is_buyer, "paid", np.array(["browsed", "cart", "bounced"])[np.arange(10_000) % 3])
    with pytest.raises(InputError, match="blank where 'stage' is"):
        study.fit(study.table.assign(stage=stage))


def test_blank_outcome_zero_gives_revenue_per_visitor():
    study, is_buyer = make_shop_study()
    model = study.fit(study.table.assign(converted=is_buyer), blank_outcome=0, randomized=True)
    means = study.outcome.fillna(0).groupby(study.treatment).mean()
    assert model.ate_ == pytest.approx(means[1] - means[0], abs=0.05)
    assert model.ate_ == pytest.approx(study.truth, abs=3 * get_standard_error(model))


def test_ratio_that_is_blank_where_its_denominator_is_zero_stops_fit():
    rng = np.random.default_rng(0)
    x, t = draw_columns(rng, 2000), rng.integers(2, size=2000)
    x["visits"] = rng.poisson(1 + 0.3 * t)
    click_rate = (rng.binomial(x.visits, 0.3) / x.visits).rename("click_rate")
    with pytest.raises(InputError, match=r"blank where 'visits' is '0'.* ratio"):
        Study(x, click_rate, t, 0, {}).fit()


@pytest.mark.parametrize(
    ("name", "options"),
    [("lost_to_follow_up", {}), ("nonresponse", {}), ("completed", {}), ("v7", {"blank_outcome": "dropout"})],
)
def test_flag_of_dropout_keeps_dropout_weights(name, options):
    study = make_dropout_study(0)
    model = study.fit(study.table.assign(**{name: study.outcome.isna()}), **options)
    assert model.ate_ == pytest.approx(study.fit().ate_)
    assert "weighted to stand for" in join_notes(model)


def test_blank_time_in_censored_rows_stops_fit_until_end_of_study_is_given():
    study = make_censored_study(0)
    died = study.design["event"].astype(bool) & (study.outcome < 700)
    blank = study._replace(outcome=study.outcome.where(died), design={"event": died.rename("died")})
    with pytest.raises(InputError, match=r"blank in 100% of the rows that 'died' marks as censored.*--blank-outcome"):
        blank.fit()
    with pytest.raises(InputError, match="blank where 'died' is"):
        blank.fit(study.table.assign(died=died), {})
    filled = blank._replace(outcome=blank.outcome.fillna(700))
    assert blank.fit(blank_outcome="700").ate_ == pytest.approx(filled.fit().ate_)


def test_invalid_blank_outcome_is_refused():
    with pytest.raises(InputError, match="blank_outcome must be a finite number or 'dropout'"):
        make_dropout_study(0).fit(blank_outcome="zero")


def test_blank_outcome_does_not_replace_missing_value_code():
    study, is_buyer = make_shop_study()
    is_coded = is_buyer & (np.arange(10_000) % 20 == 0)
    model = study._replace(outcome=study.outcome.mask(is_coded, -1)).fit(blank_outcome=0, missing={"revenue": [-1]})
    assert model.result_.problem.n_rows == 10_000 - is_coded.sum()


def test_flag_declared_as_pre_stops_fit_too():
    study, is_buyer = make_shop_study()
    with pytest.raises(InputError, match="blank where 'x2' is"):
        study.fit(study.table.assign(x2=is_buyer))
