import numpy as np
import pytest
from scipy.special import expit

from htefs_core import prepare


def infer_kind_of_confounder(values, strength, seed=0):
    """How a column of whole numbers is read when it drives both the treatment and the outcome by `strength`."""
    rng = np.random.default_rng(seed)
    treatment = rng.random(len(values)) < expit(strength)
    prepared = prepare({"x": values}, treatment + strength + rng.normal(size=len(values)), treatment)
    return prepared.problem.columns[2].kind


@pytest.mark.parametrize(("shops", "rows"), [(20, 2000), (100, 2000), (1000, 5000), (1000, 20_000)])
def test_numbered_shops_that_confound_are_codes(shops, rows):
    rng = np.random.default_rng(0)
    shop = rng.integers(shops, size=rows)
    assert infer_kind_of_confounder(shop + 1, rng.normal(size=shops)[shop]) == "categorical"


@pytest.mark.parametrize("rows", [200, 2000, 100_000])
@pytest.mark.parametrize("values", [10, 70, 1000])
def test_measurement_with_any_curve_stays_continuous(rows, values):
    x = np.random.default_rng(1).integers(values, size=rows)
    z = (x - x.mean()) / x.std()
    for seed, strength in enumerate([0 * z, 2 * z, z**2 - 1, np.sin(2 * z), 4 * (z > 0) - 2, 4 * (abs(z) < 1) - 2]):
        assert infer_kind_of_confounder(x, strength, seed) == "continuous"


@pytest.mark.parametrize("seed", range(10))
def test_a_follow_up_time_that_ends_at_visits_is_not_a_code(seed):
    """Lone days are events and crowded ones are not, so the outcome's noise differs along the column."""
    rng = np.random.default_rng(seed)
    treatment = rng.random(2000) < 0.75
    event, end = rng.exponential(np.where(treatment, 4000, 1500)), rng.choice(np.arange(700, 1200, 7), 2000)
    prepared = prepare({"days": np.minimum(event, end).round()}, event < end, treatment)
    assert prepared.problem.columns[2].kind == "continuous"


def test_a_measurement_in_resampled_rows_is_not_a_code():
    rng = np.random.default_rng(0)
    columns = rng.integers(150, 300, 1500), rng.normal(size=1500), rng.random(1500) < 0.3
    cholesterol, outcome, treatment = (column[np.random.default_rng(1).integers(1500, size=1500)] for column in columns)
    assert prepare({"cholesterol": cholesterol}, outcome, treatment).problem.columns[2].kind == "continuous"


def test_a_measurement_repeated_in_a_persons_rows_is_not_a_code():
    rng = np.random.default_rng(0)
    income, treatment, outcome = (
        np.repeat(x, 5) for x in (rng.integers(10**5, size=400), rng.random(400) < 0.5, rng.random(400))
    )
    assert prepare({"income": income}, outcome, treatment).problem.columns[2].kind == "continuous"


def get_column_kind(label, prepared):
    return next(column.kind for column in prepared.problem.columns.values() if column.label == label)


@pytest.mark.parametrize("seed", range(5))
def test_duplicate_rows_do_not_make_measurement_categorical(seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(150, 300, 1500), rng.normal(size=1500), *(rng.random((2, 1500)) < 0.4)
    cholesterol, weight, outcome, treatment = (np.tile(column, 3) for column in columns)
    prepared = prepare({"cholesterol": cholesterol, "weight": weight}, outcome, treatment)
    assert get_column_kind("cholesterol", prepared) == "continuous"


@pytest.mark.parametrize("given", ["as groups", "as a column", "within schools"])
@pytest.mark.parametrize("seed", range(3))
def test_cluster_level_measurement_stays_continuous(given, seed):
    rng, room = np.random.default_rng(seed), np.repeat(np.arange(200), 20)
    table, treatment = {"teacher_age": rng.integers(25, 55, 200)[room]}, (rng.random(200) < 0.5)[room]
    table |= {"as groups": {}, "as a column": {"room": room}, "within schools": {"school": room // 4}}[given]
    outcome = rng.normal(size=200)[room] + rng.normal(size=len(room))
    prepared = prepare(table, outcome, treatment, groups=room if given == "as groups" else None)
    assert get_column_kind("teacher_age", prepared) == "continuous"


def test_detects_codes_beside_dose_region_and_repeated_rows():
    rng, customer = np.random.default_rng(0), np.repeat(np.arange(3000), 4)
    shop, shop_effects = rng.integers(40, size=3000), rng.normal(size=40)
    treatment = (rng.random(3000) < expit(shop_effects[shop]))[customer]
    shop, dose = shop[customer], treatment * rng.integers(1, 20, len(customer))
    outcome = shop_effects[shop] + rng.normal(size=len(shop))
    prepared = prepare({"shop": shop, "dose": dose, "region": shop % 7}, outcome, treatment, groups=customer)
    assert get_column_kind("shop", prepared) == "categorical"
