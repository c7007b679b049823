import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from htefs_core import HTEFS, InputError, PluginError
from tests.plugins.estimators.rows import find_per_row_arrays
from tests.support import mediated_study

meta = pytest.importorskip("causalml.inference.meta", reason='needs an extra: pip install ".[causalml]"')
tree = pytest.importorskip("causalml.inference.tree")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

TABLE, Y, T, _ = mediated_study(600)
TABLE = TABLE.drop(columns="mediator")
X, BINARY = TABLE.to_numpy(), (Y > 1).astype(int)


def predict_effects(estimator, outcome=Y, table=TABLE, treatment=T, **rest):
    return HTEFS("all-columns", estimator=estimator).fit(table, outcome, treatment=treatment, **rest).predict(table)


@pytest.mark.parametrize(
    ("library", "outcome"),
    [
        (meta.BaseSRegressor(LinearRegression()), Y),
        (meta.BaseTRegressor(LinearRegression(), control_name="placebo"), Y),
        (meta.BaseTClassifier(LogisticRegression(), control_name=1), BINARY),
        (meta.BaseXRegressor(LinearRegression()), Y),
        (meta.BaseRLearner(LinearRegression(), random_state=0, cv_n_jobs=1), Y),
        (meta.XGBTRegressor(n_estimators=5, max_depth=2, n_jobs=1), Y),
        (tree.CausalTreeRegressor(random_state=0), Y),
        (tree.CausalRandomForestRegressor(3, random_state=0), Y),
        (tree.UpliftTreeClassifier(control_name="control", random_state=0), BINARY),
        (tree.UpliftRandomForestClassifier(control_name="control", random_state=0, n_jobs=1), BINARY),
    ],
    ids=lambda value: type(value).__name__,
)
def test_object_gives_its_own_numbers_whether_or_not_it_was_fitted(library, outcome):
    attributes = set(vars(library))
    predicted = predict_effects(library, outcome)
    assert set(vars(library)) == attributes
    control = library.control_name
    library.fit(X, treatment=np.where(T, "z" if isinstance(control, str) else 7, control), y=outcome.to_numpy())
    answer = library.predict(X).reshape(600, -1)
    np.testing.assert_allclose(predicted, (answer if answer.shape[1] == 1 else np.diff(answer)).ravel(), atol=1e-6)
    np.testing.assert_allclose(predict_effects(library, outcome), predicted)


def test_two_fits_of_an_unseeded_object_agree():
    unseeded = meta.BaseDRRegressor(RandomForestRegressor(3))
    np.testing.assert_array_equal(predict_effects(unseeded), predict_effects(unseeded))


def test_uplift_forest_without_balance_is_causalmls_forest():
    library = tree.UpliftRandomForestClassifier(control_name=0, n_estimators=5, random_state=0, n_jobs=1)
    expected = library.fit(X, treatment=T.to_numpy(), y=BINARY.to_numpy()).predict(X).ravel()
    np.testing.assert_allclose(predict_effects("uplift-forest:trees=5,balance=false", BINARY), expected)


def test_uplift_forest_finds_no_effect_where_there_is_only_confounding():
    table, _, treatment, _ = mediated_study(4000)
    outcome = (table.confounder + table.noise > 0).astype(int)
    data = {"outcome": outcome, "table": table[["confounder"]], "treatment": treatment}
    predicted = predict_effects("uplift-forest:trees=10", **data)
    assert abs(predicted.mean()) < 0.05
    assert predicted.std() < 0.1


def test_unsupported_estimator_is_refused():
    with pytest.raises(InputError, match="needs a 0/1 outcome"):
        predict_effects(tree.UpliftTreeClassifier(control_name="control"))
    with pytest.raises(PluginError, match="must be a CausalML estimator of each row's effect"):
        predict_effects(meta.TMLELearner(LinearRegression()))


def test_object_gets_the_columns_in_the_tables_order_and_keeps_no_propensities():
    rng = np.random.default_rng(0)
    features, treatment = rng.normal(size=(601, 3)), rng.integers(2, size=601)
    outcome = features @ [0.5, 2, -4] + treatment + 0.1 * rng.normal(size=601)
    model = HTEFS("all-columns", estimator=meta.BaseXRegressor(LinearRegression()))
    result = model.fit(features, outcome, treatment=treatment).result_
    assert result.effects.model.models_mu_t[1].coef_ == pytest.approx([0.5, 2, -4], abs=0.05)
    assert not find_per_row_arrays(result.effects, result.problem)
