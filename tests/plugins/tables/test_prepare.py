import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from htefs_core import InputError, prepare
from htefs_plugins.tables import limits

ROWS = 60
OUTCOME, TREATMENT = np.random.default_rng(0).normal(size=ROWS), np.arange(ROWS) % 2


def repeat_values(*values):
    return list(values) * (ROWS // len(values))


def prepare_columns(outcome=OUTCOME, treatment=TREATMENT, **columns):
    return prepare(pd.DataFrame(columns), outcome, treatment)


def encode_table(prepared, table):
    nodes = list(prepared.problem.columns)
    return prepared.encoder.encode(
        prepared.encoder.select_columns(table, [prepared.problem.label(node) for node in nodes]), nodes
    )


@pytest.mark.parametrize(
    ("values", "kind", "names", "features"),
    [
        ([1, 2, 6, None], "continuous", ["x", "x is missing"], [[1, 0], [2, 0], [6, 0], [2, 1]]),
        ([1, 2], "binary", ["x = 2"], [[0], [1]]),
        ([1, 1, 0, None], "binary", ["x", "x is missing"], [[1, 0], [1, 0], [0, 0], [1, 1]]),
        (["male", "female"], "binary", ["x = male"], [[1], [0]]),
        (["m", "m", "f", None], "binary", ["x = m", "x is missing"], [[1, 0], [1, 0], [0, 0], [1, 1]]),
        (["x", None], "binary", ["x = x"], [[1], [0]]),
        ([7, None], "binary", ["x is given"], [[1], [0]]),
        (["b", "b", "c", "a", None], "categorical", ["x = a", "x = c", "x is missing"], np.eye(3)[[1, 0, 2]]),
        (["1970-01-02", "1970-01-11", "1969-12-31"], "continuous", ["x"], [[1], [10], [-1]]),
    ],
)
def test_each_kind_of_column(values, kind, names, features):
    prepared = prepare_columns(x=repeat_values(*values))
    column = prepared.problem.columns[2]
    assert (column.kind, list(column.feature_names)) == (kind, names)
    assert (column.gaps is not None) == (None in values)
    assert (column.codes is not None) == (kind == "categorical")
    np.testing.assert_array_equal(prepared.problem.features[-len(features) :], features)
    np.testing.assert_array_equal(encode_table(prepared, prepared.table), prepared.problem.features)


def test_whole_numbers_are_codes_only_in_category():
    prepared = prepare_columns(plain=repeat_values(1, 2, 3), coded=pd.Categorical(repeat_values(1, 2, 3)))
    assert {c.label: c.kind for c in prepared.problem.columns.values()} == {
        "plain": "continuous",
        "coded": "categorical",
    }
    np.testing.assert_array_equal(encode_table(prepared, prepared.table.astype(float)), prepared.problem.features)


def test_leading_zeros_mark_codes():
    prepared = prepare_columns(zip=repeat_values("01234", "98101", "10001"))
    assert prepared.problem.columns[2].kind == "categorical"
    np.testing.assert_array_equal(encode_table(prepared, prepared.table.astype(int)), prepared.problem.features)


def test_codes_do_not_depend_on_order_of_rows():
    forward, backward = (
        prepare_columns(x=repeat_values("c", "a", "b")[::step]).problem.columns[2].codes for step in (1, -1)
    )
    np.testing.assert_array_equal(forward, backward[::-1])


def test_nodes_do_not_depend_on_positions_or_names_of_columns():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(ROWS, 5))).assign(text=repeat_values("a", "b", "c"))
    other = table.iloc[:, ::-1].set_axis(list("uvwxyz"), axis=1)
    first, second = (prepare(each, OUTCOME, TREATMENT).problem.features for each in (table, other))
    np.testing.assert_array_equal(first, second)
    assert first.flags.f_contiguous


@pytest.mark.parametrize("weighted", [False, True])
def test_adjusting_for_pooled_column_equals_fixed_effects(weighted):
    rng = np.random.default_rng(0)
    shop = np.arange(1500) % 100
    treatment = rng.random(1500) < shop / 100
    outcome = 2 * treatment + np.sin(shop) + shop / 20 + rng.normal(size=1500)
    weights = rng.uniform(1, 3, 1500) if weighted else np.ones(1500)
    problem = prepare({"shop": [f"s{i}" for i in shop]}, outcome, treatment, weights=weights).problem
    assert problem.columns[2].pooled

    def estimate_effect(features):
        design, root = np.column_stack([treatment, np.ones(1500), features]), np.sqrt(weights)
        return np.linalg.lstsq(design * root[:, None], outcome * root)[0][0]

    assert estimate_effect(problem.features) == pytest.approx(estimate_effect(np.eye(100)[shop]), rel=1e-9)


def test_rare_levels_do_not_reveal_their_own_rows():
    shops = [f"s{i % 50}" for i in range(1000)] + [f"once{i}" for i in range(200)]
    prepared = prepare({"shop": shops}, np.random.default_rng(0).normal(size=1200), np.arange(1200) % 3 == 0)
    assert len(np.unique(prepared.problem.features[1000:], axis=0)) == 1
    assert "200 in 'shop'" in prepared.notes[0]


def test_rows_that_are_left_out_can_still_be_encoded():
    treatment = np.r_[TREATMENT[:-3], 2, 0, 1]
    table = pd.DataFrame({"x": [*repeat_values("a", "b", "c")[:-3], "only here", None, "a"]})
    prepared = prepare(table, OUTCOME, treatment, weights=np.r_[np.ones(ROWS - 2), 0, 1], control=0, treated=1)
    assert prepared.rows.tolist() == [*range(ROWS - 3), ROWS - 1]
    assert prepared.notes == ("Left out 1 row of other arms.", "Left out 1 row with a weight of zero.")
    np.testing.assert_allclose(encode_table(prepared, table)[-3:-1], [prepared.problem.features.mean(axis=0)] * 2)


def test_new_rows_are_read_as_fitted_ones_were():
    prepared = prepare_columns(
        day=repeat_values("25/03/2021", "04/03/2021", "05/03/2021"), code=repeat_values("01", "02", "2b")
    )
    new = pd.DataFrame({"Day ": ["04/03/2021"], "code": [2]})
    np.testing.assert_array_equal(encode_table(prepared, new), prepared.problem.features[[1]])
    with pytest.raises(InputError, match="'day' held dates at fitting, but here it holds numbers"):
        encode_table(prepared, new.assign(day=3))
    with pytest.raises(InputError, match="'day' must hold numbers or dates, but it has 'soon'"):
        encode_table(prepared, new.assign(day="soon"))


@pytest.mark.parametrize("levels", [("NA", "EU", "Asia"), ("NA", "EU", "APAC")])
def test_na_means_for_one_new_row_what_it_meant_at_fitting(levels):
    prepared = prepare_columns(x=repeat_values(*levels))
    np.testing.assert_array_equal(encode_table(prepared, pd.DataFrame({"x": ["NA"]})), prepared.problem.features[[0]])


def test_array_must_have_fitted_width():
    table = np.random.default_rng(1).normal(size=(ROWS, 3))
    prepared = prepare(scipy.sparse.csr_array(table), OUTCOME, TREATMENT)
    np.testing.assert_array_equal(prepared.encoder.select_columns(table, [2]), table[:, [2]])
    with pytest.raises(InputError, match="3 are needed, as at fitting, but there are 2"):
        prepared.encoder.select_columns(table[:, 1:], [0])


def test_filtered_table_finds_its_rows_unless_it_was_renumbered():
    table = pd.DataFrame({"x": OUTCOME**2})[10:]
    outcome, treatment = pd.Series(OUTCOME), pd.Series(TREATMENT)
    np.testing.assert_array_equal(prepare(table, outcome, treatment).problem.outcome, OUTCOME[10:])
    with pytest.raises(InputError, match="index that does not match"):
        prepare(table.reset_index(drop=True), outcome, treatment)


def test_pre_makes_running_number_measurement():
    table = pd.DataFrame({"week": range(ROWS)})
    assert "week" in prepare(table, OUTCOME, TREATMENT).unusable
    assert prepare(table, OUTCOME, TREATMENT, pre="Week").problem.pre == {2}


def test_labelled_outcome():
    prepared = prepare_columns(outcome=repeat_values("dead", "alive", "alive"), x=OUTCOME)
    assert (prepared.event, prepared.problem.outcome[:3].tolist()) == ("dead", [1, 0, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pre": ["agee"]}, r"no column called 'agee' \(in pre\). Did you mean 'age'"),
        ({"pre": "age", "post": ["age"]}, "'age' is in both pre and post"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"randomized": "no"}, "True or False"),
        ({"control": 7}, "control 7 is not a value of 'treatment'"),
        ({"control": 1, "treated": 1}, "both 1"),
        ({"treatment": np.ones(ROWS)}, "only the value 1"),
        ({"treatment": OUTCOME, "control": 0}, "60 different values"),
        ({"treatment": None}, "one value per row"),
        ({"outcome": np.ones(ROWS)}, "same in every row"),
        ({"outcome": np.ones((ROWS, 2))}, "one column"),
        ({"outcome": repeat_values("red", "blue")}, "must be numbers, or yes and no, but it has 'blue', 'red'"),
        ({"outcome": OUTCOME * 1e300}, "above the limit"),
        ({"groups": TREATMENT}, "only 1 of the groups"),
        ({"groups": repeat_values("a", None)}, "missing in row 2"),
        ({"table": "study.csv"}, "read_table"),
        ({"table": np.ones((ROWS, 2, 2))}, "rows and columns"),
        ({"table": pd.DataFrame(np.ones((ROWS, 2)), columns=["a", "a"])}, "More than one column is called 'a'"),
        ({"table": np.ones((ROWS, limits.MAX_COLUMNS + 1))}, "60 rows and 5,001 columns"),
        ({"table": np.broadcast_to(1.0, (limits.MAX_ROWS + 1, 1))}, "20,000,001 rows"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        prepare(**{"table": pd.DataFrame({"age": OUTCOME**2}), "outcome": OUTCOME, "treatment": TREATMENT} | change)


def test_no_seed_means_fresh_one():
    assert len({prepare({"x": OUTCOME**2}, OUTCOME, TREATMENT, seed=None).problem.seed for _ in range(3)}) > 1


def test_features_are_only_copy_and_later_edits_do_not_reach_model():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20_000, 50))).join(
        pd.DataFrame(rng.integers(9, size=(20_000, 50))).add_prefix("n")
    )
    outcome, treatment = rng.normal(size=20_000), rng.integers(2, size=20_000)
    tracemalloc.start()
    prepared = prepare(table, outcome, treatment)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * table.memory_usage().sum()
    table.loc[0, 0] = outcome[0] = 99.0
    assert 99 not in (prepared.table.loc[0, 0], prepared.problem.outcome[0])
