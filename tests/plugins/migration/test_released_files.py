"""Each sample was written by the release that its directory names. Never write one again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from htefs_core import load

SAMPLES = Path(__file__).with_name("samples")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def predict_with_bounds(model, rows):
    return np.column_stack([model.predict(rows), *model.predict_interval(rows)])


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_pickle_gives_stored_effects_before_and_after_saving_again(path, tmp_path):
    rows = pd.read_csv(SAMPLES / "rows.csv")
    expected = pd.read_csv(path.with_name("expected.csv"), index_col=["sample", "row"]).loc[path.stem]
    model = load(path)
    np.testing.assert_allclose(model.predict(rows), expected.effect, rtol=1e-9)
    if expected.low.notna().all():
        model.save(tmp_path / "again.pkl")
        for opened in (model, load(tmp_path / "again.pkl")):
            np.testing.assert_allclose(predict_with_bounds(opened, rows), expected, rtol=1e-9)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_public_pickle_of_0_1_gives_stored_effects(shared_data, tmp_path, recipe):
    directory = shared_data.parent / "released" / "0.1.0"
    model, expected = load(directory / f"{recipe}.pickle"), pd.read_csv(directory / "pickled_effects.csv")
    stored_columns = [recipe, f"{recipe}_low", f"{recipe}_high"]
    np.testing.assert_allclose(predict_with_bounds(model, expected), expected[stored_columns], rtol=1e-10)
    if recipe == "auto":
        stored = json.loads((directory / "result.json").read_text())
        assert [model.ate_, *model.ate_interval()] == pytest.approx([stored["ate"], *stored["ate_interval"]])
    model.report(tmp_path / "report.html")
    assert "Failed" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["auto.htefs", "auto.pickle", "paper.pickle", "arms.htefs", "survival.htefs"])
def test_public_model_of_0_2_gives_stored_effects(shared_data, name):
    directory = shared_data.parent / "released" / "0.2.0"
    model, expected = load(directory / name), pd.read_csv(directory / "stored_effects.csv")
    effects, lower_bounds = model.predict(expected), model.predict_interval(expected)[0]
    for actual, column in ((effects, name), (lower_bounds, f"{name} low")):
        last_arm = np.asarray(actual).reshape(len(expected), -1)[:, -1]
        np.testing.assert_allclose(last_arm, expected[column], rtol=1e-9)
    if name == "auto.htefs":
        assert list(model.assign(expected)) == list(expected.assigned)
