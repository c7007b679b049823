import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy
import sqlglot

from htefs_core import HTEFS, InputError, load
from htefs_core.model.serialization import SerializedModel
from tests.plugins.tables.postgresql import postgresql_url  # noqa: F401
from tests.plugins.tables.support import run_cli

TABLE = 'my "new" customers\'; --'
REGION = "re\"gion'; --"
REGIONS = ["O'Brien", 'say "hi"', "back\\slash", "New  York", "Zürich", "100%", "'); DROP TABLE x; --"]
ARMS = ["control", 'it\'s a "call"', "mail"]

pytestmark = pytest.mark.filterwarnings("ignore:.*does not know")


def make_customers(seed, row_count):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer": [f"é{number}-{seed}" for number in range(row_count)],
            "age": rng.integers(20, 80, row_count),
            "select": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            REGION: rng.choice([*REGIONS, None], row_count),
            "member": rng.random(row_count) < 0.5,
            "tier": rng.choice([3, 7], row_count),
            "shop": rng.choice([f"shop {number}" for number in range(45)], row_count),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=row_count), "s"),
            "price": rng.uniform(1, 5, row_count).round(2),
        }
    )
    prognosis = table.age / 10 + np.sin(2 * table["select"].fillna(1)) + table.member
    effect = prognosis / 2 + (table[REGION] == REGIONS[0]) + 2 * (table.age > 60) * table.member + (table.tier == 7)
    effect += 2 * (table.shop.str[5:].astype(int) % 3) + 2 * (table.joined > "2021-06-01") + 2 * table[REGION].isna()
    return table, prognosis + 0.5 * rng.normal(size=row_count), effect, prognosis


@pytest.fixture(scope="module")
def three_arm_model():
    table, baseline, effect, prognosis = make_customers(0, 3000)
    arms = np.random.default_rng(1).choice(ARMS, 3000)
    outcome = baseline + (arms == ARMS[1]) * effect + (arms == ARMS[2]) * (prognosis - 2)
    return HTEFS(pre=list(table), control="control").fit(table, outcome, treatment=arms)


@pytest.fixture(scope="module")
def new_customers():
    table = make_customers(1, 300)[0]
    table.loc[:9, REGION] = ["unseen", "", "N/A", " O'Brien\t", "ZÜRICH", "new york", "o'brien", "x", "NA", "null"]
    table.loc[10:12, "shop"] = ["shop 99", None, "Shop 1"]
    table.loc[13, ["age", "tier"]] = [999, 9]
    table.loc[14, "joined"] = pd.NaT
    return table


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def run_query(request):
    """A function of a table, and of a function from a dialect to a query."""

    def run(table, build_query):
        query = build_query(request.param)
        if request.param == "duckdb":
            with duckdb.connect() as connection:
                connection.from_df(table).create_view("source_rows")
                connection.execute(f'CREATE TABLE "{TABLE.replace('"', '""')}" AS FROM source_rows')
                return connection.execute(query).df()
        if request.param == "sqlite":
            with closing(sqlite3.connect(":memory:")) as connection:
                table.to_sql(TABLE, connection, index=False)
                return pd.read_sql(query, connection)
        url = request.getfixturevalue("postgresql_url")
        table.to_sql(
            TABLE, sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool), index=False, if_exists="replace"
        )
        with psycopg.connect(url, options="-c timezone=Asia/Tokyo") as connection:
            cursor = connection.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])

    return run


@pytest.fixture(scope="module")
def saved_predictions(three_arm_model, new_customers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    policy = three_arm_model.policy(cost={ARMS[1]: "price", ARMS[2]: 1}, spend=3000)
    three_arm_model.save(directory / "model.htefs", policy)
    new_customers.to_parquet(directory / "new.parquet")
    run_cli("predict", directory / "model.htefs", directory / "new.parquet", "--out", directory / "scored.parquet")
    return directory / "model.htefs", pd.read_parquet(directory / "scored.parquet")


def test_query_matches_predict(run_query, saved_predictions, new_customers):
    path, expected = saved_predictions
    stored = [predictor.effects.to_data() for predictor in SerializedModel.read(path).scoring.predictors]
    assert any(data["levels"] for data in stored)
    assert any(data["prognosis"] for data in stored)
    actual = run_query(
        new_customers, lambda dialect: run_cli("export", path, "--table", TABLE, "--dialect", dialect).stdout
    )
    effect_names = [f"effect[{arm}]" for arm in load(path).arms_[1:]]
    assert list(actual) == [*new_customers, *effect_names, "recommended"]
    np.testing.assert_allclose(actual[effect_names], expected[effect_names], rtol=0, atol=1e-9)
    assert list(actual.recommended) == list(expected.recommended)
    assert expected.recommended.nunique() == 3


@pytest.fixture(scope="module", params=[[], ["customer"], ["price"]], ids=["index", "text", "number"])
def tied_policy(request):
    table, rng = make_customers(2, 800)[0][["member", *request.param]], np.random.default_rng(0)
    treatment = rng.integers(2, size=800)
    outcome = -treatment * (1 + 3 * table.member) + rng.normal(size=800)
    model = HTEFS(pre=list(table)).fit(table, outcome, treatment=treatment)
    return table, model, model.policy(cost=0.5, budget=0.3, lower_is_better=True)


def test_query_breaks_ties_as_assign_does(run_query, tied_policy):
    table, model, policy = tied_policy
    actual = run_query(table, lambda dialect: model.export_sql(TABLE, dialect, policy))
    np.testing.assert_allclose(actual.effect, model.predict(table), atol=1e-9)
    assert list(actual.recommended) == list(policy.assign(table))


@pytest.mark.parametrize("dialect", ["snowflake", "databricks"])
def test_other_dialects_parse_as_one_select(tied_policy, dialect):
    _, model, policy = tied_policy
    (statement,) = sqlglot.parse(model.export_sql("sales.customers", dialect, policy), dialect)
    assert statement.named_selects[-1] == "recommended"


def test_rejects_other_estimators_and_dialects():
    table, outcome, *_ = make_customers(0, 200)
    model = HTEFS(recipe="all-columns", estimator="t-learner").fit(table[["age"]], outcome, treatment=table.member)
    with pytest.raises(InputError, match="default estimator"):
        model.export_sql("customers")
    with pytest.raises(InputError, match="sqlite"):
        model.export_sql("customers", "sqllite")
