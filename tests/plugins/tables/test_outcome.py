import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError
from htefs_plugins.tables.encoding.outcome import read_outcome


def build_outcome(*values, event=None):
    return read_outcome(pd.Series(values, name="y"), event)


@pytest.mark.parametrize(
    ("values", "event", "numbers"),
    [
        (["1_yes", "0_no"], None, [1, 0]),
        (["1. Employed", "0. Out of work"], None, [1, 0]),
        (["Yes", "No", "Don't know", "Refused"], None, [1, 0, np.nan, np.nan]),
        (["red", "blue"], "Blue", [0, 1]),
        (["red", "blue", "Prefer not to say"], "red", [1, 0, np.nan]),
        (["Approved", "Refused", "Pending"], "Approved", [1, 0, 0]),
        (["yes", "no"], "no", [0, 1]),
        ([1, 2, None], "1", [1, 0, np.nan]),
        ([1, 2, 3, "not done"], None, [1, 2, 3, np.nan]),
        (["2.5", "2.50", "3"], None, [2.5, 2.5, 3]),
    ],
)
def test_converts_labels_to_numbers(values, event, numbers):
    np.testing.assert_array_equal(build_outcome(*values, event=event).values, numbers)


@pytest.mark.parametrize(
    ("values", "event", "message"),
    [
        (["red", "blue"], None, "Name the one that counts as 1, with --event"),
        (["red", "blue"], "bleu", "no column of the table, and no value of the outcome 'y'. Did you mean 'blue'"),
        (range(50), "status", "'status' is no column of the table"),
        ([*range(50), "died"], None, "holds numbers, but also 'died'"),
    ],
)
def test_rejects_ambiguous_outcome(values, event, message):
    with pytest.raises(InputError, match=message):
        build_outcome(*values, event=event)
