import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError, load, prepare
from htefs_plugins.tables.missing_codes import find_suspected_codes
from tests.plugins.tables.support import run_cli

ROW_COUNT = 2000
RNG = np.random.default_rng(0)
RATING, AGE = RNG.integers(1, 8, ROW_COUNT), RNG.integers(18, 81, ROW_COUNT)
INCOME, NORMAL = RNG.lognormal(10, 1, ROW_COUNT).round(), RNG.normal(size=ROW_COUNT)
TREATMENT, IS_MISSING = np.arange(ROW_COUNT) % 2, np.arange(ROW_COUNT) % 9 == 0


def find_codes(*parts):
    values = np.concatenate(parts).astype(float)
    return set(find_suspected_codes(values, values.min(), values.max()))


def prepare_study(x, outcome=NORMAL, treatment=TREATMENT, missing=None):
    return prepare({"x": x}, outcome, treatment, options={"missing": missing})


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((RATING, codes) for codes in ([-99], [9] * 3, [-9, 99], [97, 98, 99], [-9, -8, -7], [77, 88, 99], [888] * 9)),
        *((RATING % 2 + 1, codes) for codes in ([9] * 3, [7, 9], [8, 9] * 300)),
        *((AGE, codes) for codes in ([999], [-9], [99] * 40, [-99, 9999], [-1], [-1, -2, -99])),
        *((INCOME, codes) for codes in ([-99], [9_999_999], [9_999_998, 9_999_999], [-1] * 20)),
        *((NORMAL, codes) for codes in ([-99], [-9] * 20, [99.9], [-999, 999])),
        *((scale, [-1] * 100) for scale in (RATING, RATING - 1)),
    ],
)
def test_suspects_isolated_codes(values, codes):
    assert find_codes(values, codes) == set(codes)


@pytest.mark.parametrize(
    "values",
    [
        [*AGE, 99],
        [*AGE[AGE < 66], 99, 99],
        np.minimum(RNG.normal(85, 8, ROW_COUNT).round(), 99),
        np.minimum(INCOME, 99_999),
        *(RNG.integers(low, high, ROW_COUNT) for low, high in ((1, 10), (-9, 10), (-1, 2), (-3, 4))),
        *(
            np.repeat(values, 100)
            for values in ([0, 3, 6, 9], [0, 9, 99], [19, 49, 99], [0, 99], [199, 499, 999], [87, 88, 98, 99])
        ),
        [0] * 900 + [1] * 70 + [2] * 20 + [3, 3, 4, 5, 9],
    ],
)
def test_does_not_suspect_real_values(values):
    assert not find_codes(values)


@pytest.mark.parametrize("row_count", [30, 300, 3000])
def test_false_positive_rate_is_below_one_percent(row_count):
    rng, false_positives = np.random.default_rng(row_count), []
    for scale in np.geomspace(0.5, 300, 200):
        samples = [rng.poisson(scale, row_count), rng.exponential(scale, row_count)]
        samples += [rng.normal(mean, scale, row_count) for mean in (0, 3 * scale)]
        false_positives += [bool(find_codes(sample.round())) for sample in samples]
    assert np.mean(false_positives) < 0.01


@pytest.mark.parametrize(("values", "code"), [(RATING, -99), (AGE, -1), (10 * (RATING > 5), 99)])
def test_outcome_with_suspected_code_requires_declaration(values, code):
    outcome = pd.Series(np.where(IS_MISSING, code, values), name="y")
    for missing in (None, {"*": -12345}):
        with pytest.raises(InputError, match=f"outcome 'y' has {code} in 223 .* 'y={code}' .* 'y=none'"):
            prepare_study(NORMAL, outcome, missing=missing)
    for missing in ({"y": None}, {"y": []}, {"*": None}):
        np.testing.assert_array_equal(prepare_study(NORMAL, outcome, missing=missing).problem.outcome, outcome)
    for missing in ({"y": code}, {"Y": [str(code)]}, {"*": code}):
        study = prepare_study(NORMAL, outcome, missing=missing)
        np.testing.assert_array_equal(study.problem.outcome, values[~IS_MISSING])
    assert (outcome == code).sum() == 223


def test_treatment_with_rare_code_requires_declaration():
    treatment = np.where(np.arange(ROW_COUNT) < 40, 9, TREATMENT)
    with pytest.raises(InputError, match="treatment 'treatment' has 9 in 40"):
        prepare_study(AGE, treatment=treatment)
    assert prepare_study(AGE, treatment=treatment, missing={"treatment": 9}).arms == (0, 1)
    assert prepare_study(AGE, treatment=treatment, missing={"treatment": None}).arms == (0, 1, 9)
    assert prepare_study(AGE, treatment=np.where(RATING < 3, 9, TREATMENT)).arms == (0, 1, 9)


def test_discrete_covariate_keeps_each_suspected_code_as_a_level():
    x = np.random.default_rng(1).choice([1, 2, 3, 7, 9], ROW_COUNT, p=[0.15, 0.15, 0.15, 0.4, 0.15])
    assert prepare_study(x).encoder.codecs[2].levels == ("1", "2", "3", "7", "9")


@pytest.mark.parametrize(("values", "code"), [(RATING, -99), (AGE, -1), (AGE, 999)])
def test_implausible_code_in_covariate_is_imputed_unless_declared_real(values, code):
    x = np.where(IS_MISSING, code, values)
    study, expected = prepare_study(x), prepare_study(np.where(IS_MISSING, np.nan, values))
    np.testing.assert_array_equal(study.problem.features, expected.problem.features)
    np.testing.assert_array_equal(study.encoder.encode(study.table, [2]), expected.problem.features)
    assert f"{code} in 'x'. For real values, pass --missing" in str(study.notes)
    real = prepare_study(x, missing={"x": None})
    np.testing.assert_array_equal(real.problem.features.ravel(), x)
    assert real.encoder.encode(pd.DataFrame({"x": [code, 99_999]}), [2]).ravel().tolist() == [code, 99_999]


def test_plausible_code_in_continuous_covariate_requires_declaration():
    with pytest.raises(InputError, match="column 'x' has 99 in 223"):
        prepare_study(np.where(IS_MISSING, 99, AGE))


DATES = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(AGE, "D"))


@pytest.mark.parametrize("is_in_fit", [True, False])
@pytest.mark.parametrize(
    ("values", "code", "declared"),
    [
        (AGE, 0, 0),
        (AGE.astype(str), "0.0", 0),
        (NORMAL.astype("float32"), np.float32(1.1), 1.1),
        (np.array(["a", "b", "c"])[RATING % 3], "Other", "other"),
        (np.array(["yes", "no"])[RATING % 2], "Maybe", "maybe"),
        (DATES, pd.Timestamp("1900"), "1900-01-01"),
        (DATES.dt.strftime("%m/%d/%Y"), "01/01/1900", "01/01/1900"),
    ],
)
def test_declared_code_is_missing_at_fitting_and_prediction(values, code, declared, is_in_fit):
    coded, expected = (pd.DataFrame({"x": pd.Series(values).mask(IS_MISSING, value)}) for value in (code, None))
    study = prepare_study(coded.x if is_in_fit else values, missing={"x": declared})
    reference = prepare_study(expected.x if is_in_fit else values)
    np.testing.assert_array_equal(study.problem.features, reference.problem.features)
    restored = study.encoder.from_data(study.encoder.to_data([2]))
    np.testing.assert_array_equal(restored.encode(coded, [2]), reference.encoder.encode(expected, [2]))


@pytest.mark.parametrize(("missing", "message"), [(-1, "must be a dict"), ({"z": -1}, "no column called 'z'")])
def test_rejects_invalid_declaration(missing, message):
    with pytest.raises(InputError, match=message):
        prepare_study(AGE, missing=missing)


def test_flag_equals_parameter_and_holds_in_saved_model(tmp_path):
    outcome = 70 + TREATMENT * AGE / 16 + NORMAL
    table = pd.DataFrame({"age": AGE, "t": TREATMENT, "score": np.where(IS_MISSING, -1, outcome), "unused": 1})
    table.loc[::7, "age"] = 0
    table.to_csv(tmp_path / "study.csv", index=False)
    flags = "--missing", "score=-1", "--missing", "age,unused=0,1", "--ignore", "unused", "--out", tmp_path / "out"
    assert run_cli("fit", tmp_path / "study.csv", "-t", "t", "-y", "score", *flags).exit_code == 0
    saved = load(tmp_path / "out" / "model.htefs")
    model = HTEFS(missing={"score": -1, "age": 0}).fit(table[["age"]], table.score, treatment=table.t)
    assert saved.ate_ == pytest.approx(model.ate_) == pytest.approx(AGE.mean() / 16, abs=0.15)
    coded, empty, real = saved.predict(pd.DataFrame({"age": [0, None, 20]}))
    assert coded == empty != real
