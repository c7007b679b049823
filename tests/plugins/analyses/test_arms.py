import numpy as np
import pytest
from matplotlib.figure import Figure

from htefs_core import NotApplicable, analyse
from tests.plugins.shared.decision_studies import simulate_study


@pytest.fixture(scope="module")
def crossing():
    one = simulate_study(rows=4000, slope=0.6, arms=3, confounded=True)
    return one, one.fit()


def test_each_arm_is_compared_with_the_control_as_the_fit_does_and_with_the_other(crossing):
    _, result = crossing
    table = analyse(result, "arms").table
    assert list(zip(table.arm, table.against, strict=True)) == [(1, 0), (2, 0), (2, 1)]
    assert list(table.effect[:2]) == [one.ate for one in result.comparisons]
    assert table.low[2] < 0 < table.high[2] < 0.3
    assert (table.p_adjusted >= table.p - 1e-12).all()


def test_means_are_free_of_confounding(crossing):
    finding = analyse(crossing[1], "arms")
    assert [arm["mean"] for arm in finding.numbers["arms"]] == pytest.approx([0.15, 0.65, 0.65], abs=0.1)
    assert "but not clearly" in finding.verdict
    finding.pictures[0].draw(ax := Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "1", "2"]


@pytest.mark.parametrize("sign", [1, -1])
def test_share_for_which_each_arm_is_best_is_near_the_true_one(crossing, sign):
    one, result = crossing
    truth = np.bincount((sign * np.column_stack([0 * one.y, one.effects])).argmax(axis=1), minlength=3) / len(one.y)
    finding = analyse(result, {"name": "arms", "lower_is_better": sign < 0})
    assert [arm["best_share"] for arm in finding.numbers["arms"]] == pytest.approx(truth, abs=0.12)


def test_clear_leader_is_named_with_the_direction(crossing):
    assert analyse(crossing[1], {"name": "arms", "lower_is_better": True}).verdict.endswith("is lowest with `0`")


def test_two_arms_need_no_such_table():
    with pytest.raises(NotApplicable, match="only two arms"):
        analyse(simulate_study(rows=200).fit(), "arms")
