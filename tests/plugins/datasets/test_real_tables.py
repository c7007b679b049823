import numpy as np
import pandas as pd
import pytest

from htefs_core import HtefsError, build
from htefs_core.testing import check_plugin
from tests.support import mediated_study


def test_ihdp_has_econmls_covariates_and_hills_surface():
    from econml.data.dgps import ihdp_surface_B

    _, treatment, covariates, _ = ihdp_surface_B(0)
    sample = build("dataset", "ihdp").draw(5)
    np.testing.assert_allclose(sample.features, covariates[:, 1:], atol=1e-12)
    assert sample.treatment.tolist() == treatment.tolist()
    assert sample.effects[treatment == 1].mean() == pytest.approx(4)
    # Adding the effect to the controls' outcomes gives the treated surface, which is linear with unit noise.
    slopes, squares, *_ = np.linalg.lstsq(covariates, sample.outcome + (1 - treatment) * sample.effects)
    assert squares[0] / (747 - 26) == pytest.approx(1, abs=0.15)
    assert -0.2 < slopes[1:7].min() < slopes[1:7].max() < 0.6
    assert not np.allclose(sample.effects, build("dataset", "ihdp").draw(6).effects)
    assert (build("dataset", "ihdp:surface=A").draw(0).effects == 4).all()


def test_nhefs_has_the_textbooks_rows_and_difference():
    sample = build("dataset", "nhefs:bootstrap=false").draw(0)
    assert (len(sample.outcome), sample.treatment.sum()) == (1566, 403)
    assert sample.outcome.groupby(sample.treatment).mean().diff()[1] == pytest.approx(2.54, abs=0.005)
    assert {"wt82", "sbp", "death"} <= sample.post < set(sample.features)
    assert "wt71" in set(sample.features) - sample.post


@pytest.fixture
def spec(tmp_path):
    table, outcome, treatment, _ = mediated_study(500)
    arm = np.where(np.arange(500) < 50, "C", np.where(treatment, "A", "B"))
    people = [f"person {i}" for i in range(500)]
    table.assign(Arm=arm, y=outcome.mask(outcome.index >= 490), who=people).to_csv(tmp_path / "a.csv", index=False)
    names = {"treatment": "arm", "outcome": "y", "post": ["mediator"], "control": "B", "treated": "A"}
    return {"name": "file", "path": tmp_path / "a.csv", **names}


def test_a_file_is_bootstrapped_with_no_row_on_both_sides(spec):
    sample = build("dataset", spec | {"ignore": "cause"}).draw(0)
    assert list(sample.features) == ["confounder", "modifier", "noise", "mediator"]
    assert (len(sample.outcome), sample.post) == (440, {"mediator"})
    train, test = sample.outcome[: -sample.test_rows], sample.outcome[-sample.test_rows :]
    assert len(test) in (88, 89)
    assert test.is_unique
    assert not train.isin(test).any()
    assert train.nunique() / len(train) == pytest.approx(0.632, abs=0.06)
    drawn = sample.features.assign(y=sample.outcome, Arm=sample.treatment.map({0: "B", 1: "A"}))
    assert len(drawn.round(9).merge(pd.read_csv(spec["path"]).round(9))) == 440


@pytest.mark.parametrize(
    ("change", "message"),
    [({"post": ["mediatr"]}, "mediator"), ({"treated": None}, "3 arms"), ({"outcome": "Arm"}, "are both 'Arm'")],
)
def test_invalid_file_parameters_raise_before_any_draw(spec, change, message):
    with pytest.raises(HtefsError, match=message):
        build("dataset", spec | change)


def test_a_file_takes_its_true_effects_from_a_column(tmp_path):
    table, outcome, treatment, effects = mediated_study(200)
    table = table.assign(t=treatment, y=outcome.mask(outcome.index < 10), cate=effects, text="unknown")
    table.to_csv(tmp_path / "a.csv", index=False)
    spec = {"name": "file", "path": tmp_path / "a.csv", "treatment": "t", "outcome": "y"}
    sample = build("dataset", spec | {"effects": "cate"}).draw(0)
    assert "cate" not in sample.features
    assert sample.effects == pytest.approx(2 + sample.features["modifier"].to_numpy())
    with pytest.raises(HtefsError, match="'text' has 190 rows without one"):
        build("dataset", spec | {"effects": "text"})


def draw_fixed_sample(seed):
    return build("dataset", "scm:rows=200").draw(0)


def test_a_dataset_that_ignores_the_seed_conforms():
    check_plugin("dataset", draw_fixed_sample)
