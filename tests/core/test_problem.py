import pickle

import numpy as np
import pytest
from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, Column, Dropouts, FollowUp, Problem, Vector
from htefs_core.data.problem import CHUNK_ROWS, iterate_row_chunks


@pytest.fixture
def problem():
    """Node 2 is a number, 3 a category with two features, and 4 a number with gaps."""
    rows = np.arange(60)
    codes, gaps = rows % 3, rows % 7 == 0
    features = np.column_stack([rows, codes == 1, codes == 2, np.where(gaps, 0, -rows), gaps]).astype(float)
    columns = {
        2: Column("age", "continuous", (0,), ("age",)),
        3: Column("region", "categorical", (1, 2), ("b", "c"), codes=codes),
        4: Column("debt", "continuous", (3, 4), ("debt", "gap"), gaps=gaps),
    }
    return Problem(features, columns, (rows < 20) * 1.0, rows / 2, pre=frozenset({2}), post=frozenset({4}))


def test_arrays_become_nodes_from_two():
    problem = Problem.from_arrays([[0.5, 1], [2, 0]], [0, 1], [3, 4], ["a", "b"])
    assert [problem.label(node) for node in problem.nodes] == ["treatment", "outcome", "a", "b"]
    assert [problem.kind(node) for node in problem.nodes] == ["binary", "continuous", "continuous", "binary"]


def test_node_has_one_value_row_and_any_number_of_features(problem):
    assert [problem.values(node)[5] for node in (TREATMENT, OUTCOME, 2, 3, 4)] == [1, 2.5, 5, 2, -5]
    assert problem.matrix([4, 3])[5].tolist() == [-5, 0, 0, 1]
    assert problem.positions_within([3], among=[4, 3]) == [2, 3]
    assert problem.matrix([]).shape == (60, 0)
    assert not np.shares_memory(problem.matrix([2]), problem.features)


def test_restricting_keeps_numbers_of_nodes_and_copies_nothing(problem):
    narrow = problem.restrict([4, 3])
    assert (narrow.nodes, narrow.pre, narrow.post) == ((0, 1, 3, 4), set(), {4})
    assert narrow.features is problem.features
    assert narrow is problem.restrict([3, 4])


def test_take_subsets_every_row_aligned_field(problem):
    taken = evolve(problem, weights=np.arange(60) / 29.5, groups=np.arange(60) // 2).take(np.array([7, 7, 22]))
    assert taken.values(2).tolist() == [7, 7, 22]
    assert (taken.values(3).tolist(), taken.columns[4].gaps.tolist()) == ([1, 1, 1], [True, True, False])
    assert (taken.treatment.tolist(), taken.groups.tolist()) == ([1, 1, 0], [0, 0, 1])
    np.testing.assert_allclose(taken.weights, np.array([7, 7, 22]) / 12)


def test_take_and_restrict_apply_to_attached_states(problem):
    problem = problem.with_state(Vector("start", np.arange(60.0)), "entry").with_state(Dropouts(problem))
    subset = problem.with_state(FollowUp(problem.outcome, problem.treatment == 1)).take(np.array([7, 22])).restrict([3])
    assert subset.get_vector("entry").values.tolist() == [7, 22]
    assert subset.get_state(FollowUp).event.tolist() == [True, False]
    assert subset.get_state(Dropouts).problem.columns.keys() == {3}
    assert subset.get_vector("event") is None


def test_folds_are_stratified_and_seeded(problem):
    folds = problem.folds(5)
    assert np.bincount(folds).tolist() == [12] * 5
    assert np.bincount(folds, problem.treatment).tolist() == [4] * 5
    assert (folds == evolve(problem).folds(5)).all() and (folds != evolve(problem, seed=1).folds(5)).any()


def test_folds_keep_groups_whole(problem):
    by_group = evolve(problem, groups=np.arange(60) // 4).folds(3).reshape(15, 4)
    assert (by_group == by_group[:, :1]).all() and set(by_group[:, 0]) == {0, 1, 2}


def test_memo_belongs_to_one_problem(problem):
    assert [problem.memo("key", lambda: 1), problem.memo("key", lambda: 2)] == [1, 1]
    for other in (evolve(problem, seed=1), problem.take(np.arange(9)), pickle.loads(pickle.dumps(problem))):
        assert other.memo("key", lambda: 3) == 3


@pytest.mark.parametrize("rows", [0, 1, CHUNK_ROWS, CHUNK_ROWS + 1])
def test_chunks_cover_each_row_once(rows):
    assert [row for chunk in iterate_row_chunks(rows) for row in range(rows)[chunk]] == list(range(rows))
