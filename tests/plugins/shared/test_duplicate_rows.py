import numpy as np
import pytest

from htefs_core import Problem
from htefs_plugins.shared.duplicate_rows import find_duplicate_rows


def make_people(rng, columns, outcome):
    x = rng.normal(size=(1000, 3)) if columns == "fine" else rng.integers(3, size=(1000, 3))
    y = x[:, 0] + rng.normal(size=1000)
    y = {"fine": y, "scores": np.rint(10 * y), "two values": y > 0}[outcome]
    return Problem.from_arrays(x, rng.random(1000) < 0.5, y)


@pytest.mark.parametrize(("columns", "outcome"), [("fine", "fine"), ("fine", "two values"), ("coarse", "fine")])
def test_each_row_and_its_copies_share_a_code(columns, outcome):
    rng = np.random.default_rng(0)
    drawn = rng.integers(1000, size=1500)
    codes = find_duplicate_rows(make_people(rng, columns, outcome).take(drawn))
    assert len(set(zip(codes, drawn, strict=True))) == len(set(drawn)) == codes.max() + 1


@pytest.mark.parametrize("outcome", ["fine", "scores", "two values"])
def test_equal_rows_by_chance_are_not_duplicates(outcome):
    assert all(
        find_duplicate_rows(make_people(np.random.default_rng(seed), "coarse", outcome)) is None for seed in range(10)
    )
