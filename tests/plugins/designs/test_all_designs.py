import numpy as np
import pytest

from htefs_core import HTEFS, PluginError, analyse, load
from tests.plugins.designs import studies
from tests.plugins.designs.studies import DESIGNS


@pytest.mark.parametrize("name", DESIGNS)
def test_saved_model_gives_same_intervals(name, tmp_path):
    draw, options = DESIGNS[name]
    study = draw(0)
    model = study.fit(**options)
    model.save(tmp_path / "model.htefs")
    loaded = load(tmp_path / "model.htefs")
    assert loaded.ate_interval() == pytest.approx(model.ate_interval())
    # A saved model cannot derive the time since adoption of small units, which `transform` gives.
    np.testing.assert_allclose(
        loaded.predict_interval(model.transform(study.table)), model.predict_interval(study.table)
    )


@pytest.mark.parametrize("name", ["dropout", "censored", "offered", "shops", "staggered", "treated"])
def test_other_estimator_supports_design(name):
    draw, options = DESIGNS[name]
    study = draw(0)
    default, other = study.fit(**options), study.fit(estimator="t-learner", **options)
    assert other.ate_ == pytest.approx(default.ate_, abs=1.5 * studies.get_standard_error(default))
    assert other.population_ == default.population_


@pytest.mark.parametrize("name", ["dropout", "censored", "offered", "shops", "staggered"])
def test_subgroups_support_design(name):
    draw, options = DESIGNS[name]
    model = draw(0).fit(**options)
    table = analyse(model.result_, {"name": "subgroups", "by": ["x1"]}).table
    assert table.effect.min() < model.ate_ < table.effect.max()


def test_ordinary_study_is_not_recast():
    model = studies.make_confounded_study(0).fit()
    problem = model.result_.problem
    assert (problem.weights, problem.groups, problem.recorded_kind) == (None, None, None)
    assert not {"dropout", "survival", "take-up", "trends"} & model.result_.prepared.facts.keys()


def test_declaration_is_never_ignored(monkeypatch):
    monkeypatch.setenv("HTEFS_BLOCK", "design.survival")
    with pytest.raises(PluginError, match="supports `event`"):
        studies.make_censored_study(0).fit()


@pytest.mark.parametrize("population", ["treated", "control", "overlap"])
@pytest.mark.parametrize("estimator", [None, "t-learner"])
def test_each_population_has_its_own_average(population, estimator):
    study = studies.make_confounded_study(0, 8000)
    propensity = 1 / (1 + np.exp(-study.table.x0))
    weights = {"treated": propensity, "control": 1 - propensity, "overlap": propensity * (1 - propensity)}[population]
    model = study.fit(population=population, estimator=estimator)
    assert model.ate_ == pytest.approx(np.average(1 + study.table.x0, weights=weights), abs=0.1)
    assert population in model.population_


def test_unknown_population_is_refused():
    study = studies.make_confounded_study(0)
    with pytest.raises(ValueError, match="Did you mean 'treated'"):
        HTEFS(population="treat").fit(study.table, study.outcome, treatment=study.treatment)
