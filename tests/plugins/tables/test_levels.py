"""Levels that few rows share are adjusted for, but never named or stored."""

import numpy as np
import pandas as pd
import pytest

from htefs_core import prepare


def prepare_shops(sizes, treatment=None):
    shop = np.repeat([f"shop {number} of {size}" for number, size in enumerate(sizes)], sizes)
    outcome = np.random.default_rng(0).normal(size=len(shop))
    treatment = np.arange(len(shop)) % 2 if treatment is None else treatment
    return prepare(pd.DataFrame({"shop": shop, "x": outcome[::-1]}), outcome, treatment)


def get_shop_column(prepared):
    node = next(node for node, label in prepared.encoder.labels.items() if label == "shop")
    return node, prepared.problem.columns[node], prepared.encoder.codecs[node]


@pytest.mark.parametrize("sizes", [[100, 9], [60, 60, 60, 9, 9], [30] * 50 + [9] * 20, [9] * 100])
def test_no_small_level_is_named_and_all_are_predicted_alike(sizes):
    study = prepare_shops(sizes)
    node, column, codec = get_shop_column(study)
    assert "of 9" not in repr([column.feature_names, codec.levels, study.encoder.to_data([node])])
    small = study.table[study.table.shop.str.endswith("of 9")]
    assert len(np.unique(study.encoder.encode(small, [node]), axis=0)) == 1


def test_pooled_column_separates_small_levels_only_at_fitting():
    study = prepare_shops([12] * 45 + [3] * 30 + [1] * 4)
    node, column, codec = get_shop_column(study)
    assert column.pooled and len(codec.levels) == 46
    assert len(set(column.fine_codes)) == 45 + 30 + 1
    share, _, number = study.problem.matrix([node]).T
    expected = pd.Series(study.problem.treatment).groupby(column.fine_codes).transform("mean")
    np.testing.assert_allclose(share, expected)
    assert set(number[:540]) == set(range(1, 46)) and not number[540:].any()
    np.testing.assert_array_equal(study.encoder.encode(study.table, [node])[:, 2], number)


def test_tiny_levels_that_never_hold_both_arms_are_an_identifier():
    assert "identifier" in prepare_shops([2] * 200, np.arange(400) // 2 % 2).unusable["shop"]
    assert not prepare_shops([2] * 200).unusable
