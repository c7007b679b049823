import numpy as np
import pytest

from htefs_core import build


def sum_positive_parts(x, count, power=1):
    return (np.maximum(x[:, :count], 0) ** power).sum(axis=1)


@pytest.mark.parametrize(
    ("design", "power", "slopes", "effect"),
    [
        (1, 1, [0.5, 1], lambda x: x[:, 0] / 2),
        (2, 1, [0.5] * 2 + [1] * 4 + [0] * 4, lambda x: sum_positive_parts(x, 2)),
        (3, 1, [0.5] * 4 + [1] * 4 + [0] * 12, lambda x: sum_positive_parts(x, 4)),
        (3, 2, [0.5] * 4 + [1] * 4 + [0] * 12, lambda x: sum_positive_parts(x, 4, 2)),
    ],
)
def test_draws_the_published_design(design, power, slopes, effect):
    sample = build("dataset", {"name": "athey-imbens", "design": design, "power": power, "rows": 8000}).draw(0)
    x = sample.features.to_numpy()
    assert sample.effects == pytest.approx(effect(x))
    noise = sample.outcome - x @ slopes - (sample.treatment - 0.5) * effect(x)
    assert np.mean(noise**2) == pytest.approx(0.01, rel=0.05)
    assert sample.treatment.mean() == pytest.approx(0.5, abs=0.02)
    assert np.cov(x.T) == pytest.approx(np.eye(len(slopes)), abs=0.06)
    causes = {"treatment", *sample.features.columns[np.flatnonzero(slopes)]}
    assert set(sample.graph.edges) == {(cause, "outcome") for cause in causes}
    assert set(sample.graph) == {"treatment", "outcome", *sample.features}


def test_the_seed_decides_the_draw_and_test_rows_are_extra():
    dataset = build("dataset", "athey-imbens:rows=50,test_rows=30")
    assert (len(dataset.draw(1).outcome), dataset.draw(1).test_rows) == (80, 30)
    assert dataset.draw(1).outcome.equals(dataset.draw(1).outcome)
    assert not dataset.draw(1).outcome.equals(dataset.draw(2).outcome)
