import json

import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError, prepare
from htefs_plugins.tables.encoding.encoder import Encoder
from tests.plugins.tables.support import read_chunks

ROWS = 300


def prepare_columns(**columns):
    table = pd.DataFrame({name: (list(values) * ROWS)[:ROWS] for name, values in columns.items()})
    return prepare(table, np.random.default_rng(0).normal(size=ROWS), np.arange(ROWS) // (ROWS // 2))


def round_trip_encoder(prepared):
    """Through JSON, with the arrays apart."""
    arrays = []
    data = prepared.encoder.to_data(list(prepared.problem.columns))
    text = json.dumps(data, allow_nan=False, default=lambda array: arrays.append(array) or {"array": len(arrays) - 1})
    assert all(isinstance(array, np.ndarray) for array in arrays)
    return text, Encoder.from_data(json.loads(text, object_hook=lambda d: arrays[d["array"]] if "array" in d else d))


@pytest.mark.parametrize(
    ("values", "invalid_value", "message"),
    [
        ([0, 1, 1], 9, "has the value 9, but at fitting it had only 0 and 1"),
        (range(1, 8), 9, "has the value 9, but at fitting it had nothing near that"),
        (range(18, 81), -99, "has the value -99"),
        (range(18, 81), np.inf, "has the value inf"),
        (range(18, 81), "old", "must hold numbers or dates, but it has 'old'"),
        ("abc", "d", "has the value 'd', which was never seen"),
    ],
)
def test_invalid_value_is_rejected_or_marked_and_imputed(values, invalid_value, message):
    encoder = prepare_columns(x=values).encoder
    new, with_missing = (pd.DataFrame({"x": [values[0], value]}) for value in (invalid_value, None))
    with pytest.raises(InputError, match=message):
        encoder.encode(new, [2])
    features, marked = encoder.encode_marked(new, [2])
    np.testing.assert_array_equal(features, encoder.encode(with_missing, [2]))
    assert marked["x"].tolist() == [False, True]
    assert encoder.encode_marked(with_missing, [2])[1] == {}


def test_accepts_real_values_outside_fitted_range():
    assert prepare_columns(age=range(18, 81)).encoder.encode(pd.DataFrame({"age": [99, 0]}), [2]).ravel().tolist() == [
        99,
        0,
    ]


def test_code_imputed_at_fitting_is_imputed_at_prediction():
    prepared = prepare_columns(x=[*range(1, 8), -99])
    np.testing.assert_array_equal(prepared.encoder.encode(prepared.table, [2]), prepared.problem.features)


def test_new_dates_keep_the_order_of_the_fit():
    iso, day_first = (
        prepare_columns(x=pd.date_range("2021", periods=40).strftime(date_format))
        for date_format in ("%Y-%m-%d", "%d/%m/%Y")
    )
    with pytest.raises(InputError, match="could have the day first or the month first"):
        iso.encoder.encode(pd.DataFrame({"x": ["03/04/2021"]}), [2])
    with pytest.raises(InputError, match="had the day first at fitting"):
        day_first.encoder.encode(pd.DataFrame({"x": ["03/04/2021", "03/25/2021"]}), [2])
    new = pd.DataFrame({"x": ["02/01/2021", "2021-01-03"]})
    np.testing.assert_array_equal(day_first.encoder.encode(new, [2]), iso.problem.features[1:3])


def test_chunk_is_parsed_with_fitted_types(tmp_path):
    prepared = prepare_columns(x=["1", "unknown", "2.50", "3+"])
    (tmp_path / "new.csv").write_text("other,X\na,1\nb,unknown\nc,2.50\n")
    new = prepared.encoder.read(next(read_chunks(tmp_path / "new.csv")), [2])
    np.testing.assert_array_equal(prepared.encoder.encode(new, [2]), prepared.problem.features[:3])
    (tmp_path / "new.csv").write_text("other,more\na,1\n")
    with pytest.raises(InputError, match="needs the column 'x'"):
        prepared.encoder.read(next(read_chunks(tmp_path / "new.csv")), [2])


def test_serialized_encoder_gives_same_features():
    dates = pd.date_range("2021", periods=40).strftime("%d.%m.%Y")
    prepared = prepare_columns(a=[1.5, None, 2.5, 4, -99], b=["x", "y", None, "z"], c=["no", "yes"], d=dates, e=[3, 8])
    np.testing.assert_array_equal(
        round_trip_encoder(prepared)[1].encode(prepared.table, list(range(2, 7))), prepared.problem.features
    )


def test_serialized_encoder_omits_rare_values():
    income = np.random.default_rng(0).lognormal(10, 1, ROWS - 1).round(2)
    prepared = prepare_columns(
        income=[*income, "ask Mrs Zeller"],
        job=["nurse", "clerk"] * 148 + ["nurse", "astronaut", "archbishop", "archbishop"],
        gift=[0] * (ROWS - 1) + [73512.5],
    )
    (text, encoder), nodes = round_trip_encoder(prepared), list(prepared.problem.columns)
    assert not [
        cell
        for cell in ("Zeller", "astronaut", "archbishop", 73512, *income)
        if str(cell) in text + str(prepared.notes)
    ]
    with pytest.warns(UserWarning, match="few fitted rows"):
        np.testing.assert_array_equal(
            encoder.encode(prepared.table, nodes), prepared.encoder.encode(prepared.table, nodes)
        )
