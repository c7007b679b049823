import numpy as np

from htefs_core import Problem, Reading, Selection, Verdict


def test_columns_are_sorted_plain_integers_whatever_came():
    selection = Selection(np.array([5, 2, 5]), {3, 2})
    assert (selection.adjusters, selection.modifiers, selection.kept) == ((2, 5), (2, 3), (2, 3, 5))
    assert {type(node) for node in selection.kept} == {int}


def test_the_first_selection_leaves_out_what_was_declared_later():
    problem = Problem.from_arrays(np.eye(3), [0, 1, 0], [1, 2, 3], post=frozenset({3}))
    selection = Selection.everything(problem)
    assert (selection.adjusters, selection.modifiers, selection.mediators) == ((2, 4), (2, 4), (3,))
    assert {node: verdict.role for node, verdict in selection.verdicts.items()} == {3: "post-treatment"}


def test_dropping_removes_a_column_from_every_use_and_keeps_the_other_verdicts():
    earlier, leak = Verdict("confounder", "a cause of both"), Verdict("post-treatment", "a leak")
    selection = Selection([2, 3], [3], [4], verdicts={2: earlier, 3: earlier}, notes=("a note",))
    expected = Selection([2], [], [], verdicts={2: earlier, 3: leak, 4: leak}, notes=("a note",))
    assert selection.drop({3: leak, 4: leak}) == expected


def test_another_reading_has_its_own_adjusters_and_no_new_modifier():
    selection = Selection([2, 3], [2, 3], [5], readings=(Reading([3, 4], [2, 4]),))
    assert selection.under(selection.readings[0]) == Selection([2, 4], [2])
