import copy
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError, load
from htefs_core.model.archive import read_archive, write_archive
from tests.plugins.tables.support import add_region, make_study

ROWS = 1500


@pytest.fixture(scope="module")
def table():
    table = add_region(make_study(ROWS))
    table.loc[:2, "region"] = "Smallville"
    return table.assign(email=[f"person{row}@example.org" for row in range(ROWS)])


@pytest.fixture(scope="module")
def model(table):
    return HTEFS().fit(table, "outcome", treatment="treatment")


def assert_same(model, other, new):
    for call in (
        lambda one: one.predict(new),
        lambda one: one.predict_interval(new, 0.1),
        lambda one: [one.ate_, *one.ate_interval(0.037)],
    ):
        np.testing.assert_allclose(call(other), call(model), rtol=0, atol=1e-12)
    pd.testing.assert_frame_equal(other.roles_, model.roles_)
    for name in ("features_", "modifiers_", "notes_", "questions_", "readings_", "population_", "arms_"):
        assert getattr(other, name) == getattr(model, name)
    assert other.summary() == model.summary()


@pytest.mark.parametrize("name", ["model.htefs", "model.pkl"])
def test_a_loaded_model_gives_the_same_answers_and_can_be_saved_again(model, table, tmp_path, name):
    model.save(tmp_path / name)
    load(tmp_path / name).save(tmp_path / "again.htefs")
    assert_same(model, load(tmp_path / "again.htefs"), table[3:])


def test_a_model_of_three_arms(table, tmp_path):
    arms = np.array(["placebo", "low", "high"])[np.arange(ROWS) % 3]
    outcome = table.confounder + (arms == "low") + 3 * (arms == "high") * np.sign(table.modifier) + table.noise
    model = HTEFS(pre="*").fit(table[["confounder", "modifier"]], outcome, treatment=arms)
    assert model.ate_.to_dict() == pytest.approx({"high": 0, "low": 1}, abs=0.3)
    assert list(model.predict(table).columns) == ["high", "low"]
    assert np.mean(model.best_arm(table) == np.where(table.modifier > 0, "high", "low")) > 0.9
    model.save(tmp_path / "model.htefs")
    assert_same(model, load(tmp_path / "model.htefs"), table)


def test_no_row_and_no_rare_label_is_stored(model, table, tmp_path):
    model.save(tmp_path / "model.htefs")
    with zipfile.ZipFile(tmp_path / "model.htefs") as archive:
        unpacked = b"".join(map(archive.read, archive.namelist()))
    cells = table[["confounder", "modifier", "cause", "outcome"]].to_numpy().ravel()
    for stored in (unpacked, pickle.dumps(model)):
        assert b"example.org" not in stored
        assert b"smallville" not in stored.lower()
        assert not [cell for cell in cells if cell.tobytes() in stored or repr(float(cell)).encode() in stored]


def test_the_bootstrap_is_drawn_before_pickling(table, tmp_path):
    features = table[["confounder", "modifier"]][:300]
    model = HTEFS(recipe="all-columns", estimator={"name": "s-learner", "base": "linear"})
    model.fit(features, table.outcome[:300], treatment=table.treatment[:300])
    with pytest.raises(InputError, match=r"ends in \.pkl"):
        model.save(tmp_path / "model.htefs")
    assert_same(model, pickle.loads(pickle.dumps(model)), features)


def test_what_needs_the_rows_takes_them_after_loading(model, table):
    loaded = pickle.loads(pickle.dumps(model))
    with pytest.raises(InputError, match="holds no rows"):
        loaded.subgroups("region")
    with pytest.raises(InputError, match="fitted on others"):
        loaded.subgroups("region", X=table[:900], y="outcome", treatment="treatment")
    again = loaded.subgroups("region", X=table, y="outcome", treatment="treatment")
    pd.testing.assert_frame_equal(again, model.subgroups("region"))
    pd.testing.assert_frame_equal(copy.deepcopy(model).subgroups("region"), again)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_model_file_is_never_unpickled(tmp_path):
    (tmp_path / "model.htefs").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with zipfile.ZipFile(tmp_path / "inner.htefs", "w") as archive:
        archive.writestr("model.json", json.dumps({"$array": "0.npy"}))
        with archive.open("0.npy", "w") as file:
            np.save(file, np.array([Trap(tmp_path / "ran")]))
    for name in ("model.htefs", "inner.htefs"):
        with pytest.raises(InputError, match="is not a model"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_damage_is_refused_or_harmless(model, table, tmp_path):
    path = tmp_path / "model.htefs"
    model.save(path)
    whole, expected, refused = path.read_bytes(), model.predict(table[3:9]), 0
    for place in np.random.default_rng(0).integers(len(whole), size=60):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_allclose(load(path).predict(table[3:9]), expected)
            except InputError as error:
                refused += "is damaged" in str(error)
    assert refused > 90


def test_a_file_of_a_later_release_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.htefs")
    write_archive(path, read_archive(path) | {"format_version": 99, "htefs_version": "9.0"})
    with pytest.raises(InputError, match=r"saved by htefs 9\.0.*Upgrade"):
        load(path)


def test_an_archive_keeps_keys_and_tuples(tmp_path):
    data = {("a", 1): [None, 1.5, np.inf], 3: {"$array": "text"}, "plain": ("x", np.int64(2))}
    write_archive(tmp_path / "data", data)
    assert read_archive(tmp_path / "data") == data


def test_a_model_file_of_version_1_gives_what_it_gave():
    """It has three arms, a policy, gaps, a category and a pooled column. Never write it anew."""
    model = load(Path(__file__).with_name("version-1.htefs"))
    new = pd.DataFrame(
        {"age": [25, 70, 40], "income": [60, np.nan, 35], "site": ["s3", "s41", "s7"], "plan": ["a", "b", "c"]}
    )
    effects = [[2.952094, 1.037802], [1.089488, 2.988288], [-0.403916, 1.021453]]
    low_ends = [[2.398816, 0.881882], [0.504503, 2.819486], [-0.946919, 0.862804]]
    np.testing.assert_allclose([model.predict(new), model.predict_interval(new)[0]], [effects, low_ends], atol=1e-6)
    assert list(model.assign(new)) == ["call", "mail", "none"]
