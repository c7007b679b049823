import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError
from htefs_plugins.tables.encoding.arms import Arms
from htefs_plugins.tables.encoding.identifiers import are_integers, is_numeric_identifier
from htefs_plugins.tables.values import Labels, interpret_column

nan = np.nan
MARCH_4, MARCH_25 = 18690, 18711


def interpret_values(values):
    return interpret_column(pd.Series(values, name="x"))


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        ([" 1.5", "-2", "3e2", ".5", "+4."], [1.5, -2, 300, 0.5, 4]),
        (["1,5", "1.234,5", "7"], [1.5, 1234.5, 7]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1,200", "950"], [1200, 950]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1 234,5", "12\u00a0000"], [1234.5, 12000]),
        (["$1,200.00", "($3.50)", "−2", "-$4"], [1200, -3.5, -2, -4]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1", "NA", ".", "", "n/a", "?", "#DIV/0!", ".a", None, "2"], [1, *[nan] * 8, 2]),
        ([1, "2", 3.5, Decimal("4.25"), pd.NA], [1, 2, 3.5, 4.25, nan]),
        (["Yes", "no", " YES", None], [1, 0, 1, nan]),
        ([True, False, None], [1, 0, nan]),
        (["2021-03-04", "2021-03-04T12:00:00", "2021-03-04 14:00+02:00"], [MARCH_4, MARCH_4 + 0.5, MARCH_4 + 0.5]),
        (["04/03/2021", "25/03/2021"], [MARCH_4, MARCH_25]),
        (["3/4/21", "3/25/21 6:00 PM"], [MARCH_4, MARCH_25 + 0.75]),
        (["04.03.2021", "25.03.2021", "NaT"], [MARCH_4, MARCH_25, nan]),
        (["4 Mar 2021", "March 25, 2021", "04mar2021", "2021/03/04"], [MARCH_4, MARCH_25, MARCH_4, MARCH_4]),
        ([datetime.date(2021, 3, 4), None], [MARCH_4, nan]),
        (pd.to_datetime(["2021-03-04 01:00"]).tz_localize("Europe/Paris"), [MARCH_4]),
        (pd.PeriodIndex(["2021-03-04"], freq="D"), [MARCH_4]),
        (pd.to_timedelta(["36h", None]), [1.5, nan]),
        (["06:00", "18:00:00"], [0.25, 0.75]),
    ],
)
def test_parses_common_number_and_date_notations(texts, numbers):
    np.testing.assert_array_equal(interpret_values(texts).values, numbers)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,200", "3,400"], "'1,200' could have a decimal point or a decimal comma"),
        (["01/12/2024", "11/04/2024", "06/06/2024"], "'01/12/2024' could have the day first or the month first"),
        ([*map(str, range(50)), *["<5", ">50"] * 4], "holds numbers, but 8 rows have values such as '<5' and '>50'"),
        ([f"{weight} kg" for weight in range(50)], "numbers with a unit, such as '0 kg'"),
        ([1j, 2j], "complex"),
        ([[1], [2]], "lists"),
    ],
)
def test_rejects_ambiguous_or_malformed_values(texts, message):
    with pytest.raises(InputError, match=message):
        interpret_values(texts)


@pytest.mark.parametrize(
    ("texts", "levels", "codes"),
    [
        (["south ", "North", "north", "NORTH", "", "NA"], ["north", "south"], [1, 0, 0, 0, -1, -1]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], [0, 1, 2]),
        (["NA", "EU", "APAC", None], ["APAC", "EU", "NA"], [2, 1, 0, -1]),
        (["None", "Mild", "unknown"], ["Mild", "None", "unknown"], [1, 0, 2]),
        ([0, 1.0, "2", "3+"], ["0", "1", "2", "3+"], [0, 1, 2, 3]),
        (["none", "10", "20"], ["10", "20", "none"], [2, 0, 1]),
        (["F", "M"], ["F", "M"], [0, 1]),
        (["18-24", "25-34"], ["18-24", "25-34"], [0, 1]),
    ],
)
def test_normalizes_labels(texts, levels, codes):
    result = interpret_values(texts)
    assert isinstance(result, Labels)
    assert (result.texts, result.codes.tolist()) == (levels, codes)


@pytest.mark.parametrize(
    ("control", "treated"),
    [
        ("Control group", "Aspirin"),
        ("untreated", "treated"),
        ("nonsmoker", "smoker"),
        ("Non-smoker", "Daily"),
        ("placebo", "standard dose"),
        ("0_control", "1_drug"),
        ("0_tablet", "1_injection"),
        ("No E-Mail", "Mens E-Mail"),
        ("None", "Drug"),
        ("usual_care", "app"),
        ("standard", "Intervention group"),
        ("N", "Y"),
        (0, 5),
        (-0.5, 0.5),
    ],
)
def test_infers_control_from_labels(control, treated):
    arms = Arms.from_series(pd.Series([treated, control]))
    assert [arms.values[arm] for arm in arms.select_compared(None, None)] == [control, treated]


@pytest.mark.parametrize(
    "values",
    [
        *[("north", "south"), ("placebo", "control"), (10, 20), ("drug", "surgery"), ("C", "D"), (-1, 0), (-5, 0)],
        *[("no fee", "standard fee"), ("none", "usual reminder"), ("current page", "without banner")],
        ("treatment as usual (TAU)", "CBT"),
    ],
)
def test_requires_control_for_ambiguous_labels(values):
    with pytest.raises(InputError, match="which is the control"):
        Arms.from_series(pd.Series(values)).select_compared(None, None)


@pytest.mark.parametrize(("values", "typed"), [([True, False], "true"), ([2.0, 1.0], "2"), (["Ab c", "d"], " ab C")])
def test_the_control_can_be_typed_as_text(values, typed):
    arms = Arms.from_series(pd.Series(values))
    assert arms.values[arms.select_compared(typed, None)[0]] == values[0]


@pytest.mark.parametrize(
    ("texts", "unparsed_counts"),
    [
        ([*pd.date_range("2018-08-13", periods=60).strftime("%d.%m.%Y"), "20"], {"20": 1}),
        ([*pd.date_range("2021", periods=50).astype(str), "2021-02-30"], {"2021-02-30": 1}),
        ([*map(str, range(50)), *["<5"] * 20], {"<5": 20}),
        ([*(f"{i}.5" for i in range(22)), "not done", "haemolysed"], {"not done": 1, "haemolysed": 1}),
        ([*"12345" * 20, *["Don't know"] * 30], {"Don't know": 30}),
    ],
)
def test_rare_text_in_numeric_column_is_missing(texts, unparsed_counts):
    result = interpret_values(texts)
    assert result.unparsed_counts == unparsed_counts
    assert np.isnan(result.values).tolist() == [text in unparsed_counts for text in texts]


def test_a_word_among_a_few_common_numbers_is_a_level():
    assert isinstance(interpret_values(["K", *map(str, range(1, 13))] * 20), Labels)


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%m/%d/%Y"])
def test_dates_that_fit_both_orders_are_read_where_it_changes_nothing(layout):
    for dates in (
        *(pd.date_range("2020", periods=months, freq="MS") for months in (14, 30)),
        pd.date_range("2020-03-01", periods=12),
    ):
        result = interpret_values(dates.strftime(layout))
        assert result.is_order_assumed
        np.testing.assert_array_equal(result.values, interpret_values(dates).values)
    assert isinstance(interpret_values(["01/12/2024", "11/04/2024", "06/06/2024"] * 10), Labels)


@pytest.mark.parametrize(
    "texts", [["May", "June", "July"], ["1-5", "6-10"], ["1990-1999", "2000-2009", "2010-2019"], ["1.2.3", "1.2.4"]]
)
def test_date_like_labels_stay_labels(texts):
    assert isinstance(interpret_values(texts), Labels)


def test_nonresponse_label_is_not_an_arm():
    arms = Arms.from_series(pd.Series(["no", "yes"] * 50 + ["Don't know"] * 3))
    assert arms.codes.tolist() == [0, 1] * 50 + [-1] * 3


def test_distinguishes_identifiers_from_measurements():
    rng = np.random.default_rng(0)
    scattered = rng.choice(10**9, 2000, replace=False).astype(float)
    identifiers = {
        "shuffled": rng.permutation(2000),
        "filtered": np.sort(rng.choice(20_000, 2000, replace=False)),
        "tens": np.arange(2000) * 10,
        "entered twice": np.r_[np.arange(2000), 5, 900],
        "customer_id": scattered,
        "customerID": scattered,
    }
    measurements = {
        "sorted": np.sort(rng.normal(size=2000)),
        "cents paid": np.sort(scattered),
        "income": rng.lognormal(11, 1, 2000).round(),
        "age": np.sort(rng.integers(18, 90, 2000)),
        "grid": np.linspace(0, 1, 2000),
        "shop_id": rng.integers(100, size=2000),
    }
    whole = {name: 1.0 * values for name, values in (identifiers | measurements).items() if are_integers(values)}
    result = [name for name, values in whole.items() if is_numeric_identifier(name, values)]
    assert result == list(identifiers)


@pytest.mark.parametrize("rows", [25, 100, 500, 5000])
def test_integer_measurements_are_not_identifiers(rows):
    rng = np.random.default_rng(rows)
    for spread in np.geomspace(3, 1e8, 200):
        assert not is_numeric_identifier("x", np.sort(rng.normal(0, spread, rows).round()))
