import numpy as np
import pandas as pd
import pytest

from htefs_core import wording
from tests.plugins.reports.studies import fit_all_columns


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((3.4449,), "3.44"),
        ((8136.5,), "8,136"),
        ((0.012345,), "0.0123"),
        ((-0.0001, 4.0), "0.00"),
        ((0.5, 120.0, True), "0"),
        ((0.5, 4.0, True), "+0.50"),
        ((0.0,), "0"),
        ((1.5e-9,), "1.50e-09"),
    ],
)
def test_numbers(arguments, text):
    assert wording.number(*arguments) == text


def test_a_percentage_is_told_from_none_and_from_all():
    assert list(map(wording.percent, (0, 0.0004, 0.063, 0.3, 0.9996, 1))) == [
        "0%",
        "0.040%",
        "6.3%",
        "30%",
        "99.960%",
        "100%",
    ]


def test_names():
    texts = [wording.names("abcde"[:count], most=3) for count in (0, 1, 3, 5)]
    assert texts == ["", "a", "a, b and c", "a, b and 3 more"]


def test_a_description_stands_in_only_for_a_name_that_says_nothing():
    descriptions = {"v1": "Age in years", "Q12_a": "WEEKLY PAY", "x1": "Item", "x2": "Item", "smokes": "Smokes daily"}
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)), columns=[*descriptions, "v9"])
    result = fit_all_columns(
        table, table.sum(axis=1), np.arange(60) % 2, descriptions=descriptions, estimator="t-learner"
    )
    called = {column.label: wording.column(result, node) for node, column in result.problem.columns.items()}
    expected = ["Age in years", "weekly pay", "Item (x1)", "Item (x2)", "smokes", "v9"]
    assert [called[label] for label in table] == expected
