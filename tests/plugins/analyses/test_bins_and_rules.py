from itertools import product

import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS
from htefs_plugins.shared.diagnostics.bins import bin_column
from htefs_plugins.shared.diagnostics.rules import Branch, find_best_tree, list_splits


def bin_table(table, max_bin_count=4):
    rng = np.random.default_rng(0)
    model = HTEFS("all-columns", pre=list(table))
    result = model.fit(table, rng.normal(size=len(table)), treatment=rng.integers(2, size=len(table))).result_
    return {column.label: bin_column(result, node, max_bin_count) for node, column in result.problem.columns.items()}


def test_bins_each_column_kind():
    rng, rows = np.random.default_rng(0), np.arange(1200)
    table = pd.DataFrame(
        {
            "age": 20 + rows % 80,
            "dose": pd.Series(rng.uniform(0, 2, 1200)).mask(rows < 100),
            "earnings": np.where(rows < 900, 0, rng.uniform(130, 900, 1200)),
            "joined": pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(4 * 365, size=1200), "D"),
            "town": np.where(rows < 9, "Tiny", np.where(rows % 3, "Leeds", "York")),
            "sex": 1 + rows % 2,
        }
    )
    found = bin_table(table)
    assert {label: bins.names for label, bins in found.items()} == {
        "age": ["under 40", "40 to 59", "60 to 79", "80 or more"],
        "dose": ["under 0.5", "0.5 to under 1", "1 to under 1.5", "1.5 or more", "missing"],
        "earnings": ["0", "100 to under 200", "200 or more"],
        "joined": ["before 2019-01-01", "2019-01-01 to 2019-12-31", "2020-01-01 to 2020-12-31", "2021-01-01 or later"],
        "town": ["Leeds", "York", "other"],
        "sex": ["1", "2"],
    }
    assert (found["age"].codes == (table.age - 20) // 20).all()
    assert (found["dose"].codes == (table.dose // 0.5).fillna(4)).all()
    assert found["dose"].describe_selection(np.array([1, 1, 0, 0, 1], bool)) == "under 1 or missing"
    assert found["town"].describe_selection(np.array([0, 1, 1], bool)) == "not Leeds"


@pytest.mark.parametrize("seed", range(5))
def test_intervals_have_enough_rows_and_cuts_disclose_no_value(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(0, 3, rng.integers(40, 400)) * 10.0 ** rng.integers(-6, 7) * rng.choice([-1, 1])
    bins = bin_table(pd.DataFrame({"x": values}), max_bin_count=16)["x"]
    assert np.bincount(bins.codes).min() >= 10
    assert (bins.codes == np.searchsorted(bins.cuts, values, "right")).all()
    assert len(bins.cuts) and not np.isin(bins.cuts, values).any()


def test_merges_conditions_on_one_column():
    age = bin_table(pd.DataFrame({"age": 20 + np.arange(800) % 80}))["age"]
    older = Branch().split_branch(age, list_splits(age)[0])[1]
    assert [half.rule for half in older.split_branch(age, list_splits(age)[2])] == [
        "age is 40 to 79",
        "age is 80 or more",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_tree_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=300), "z": rng.choice(list("abc"), 300), "w": rng.integers(2, size=300)})
    columns, rewards = list(bin_table(table).values()), rng.normal(size=(300, 3))
    masks = [mask[bins.codes] for bins in columns for mask in list_splits(bins)]

    def score_rows(rows):
        return rewards[rows].sum(axis=0).max()

    best = max(
        score_rows(first & left) + score_rows(first & ~left) + score_rows(~first & right) + score_rows(~first & ~right)
        for first, left, right in product(masks, repeat=3)
    )
    leaves = find_best_tree(columns, rewards, lambda sums: sums.max(axis=-1)).list_leaves()
    assert (sum(leaf.match_rows() for leaf in leaves) == 1).all()
    assert sum(score_rows(leaf.match_rows()) for leaf in leaves) == pytest.approx(best)


def test_makes_no_split_without_gain():
    columns = list(bin_table(pd.DataFrame({"x": np.arange(100) / 7})).values())
    assert find_best_tree(columns, np.tile([0.1, 0.3], (100, 1)), lambda sums: sums.max(axis=-1)).rule == "all rows"
