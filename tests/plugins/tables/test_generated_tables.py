"""Whatever the table, a fit ends in finite effects or in our own error."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from htefs_core import HTEFS, InputError, prepare, read_table
from htefs_plugins.tables.encoding.encoder import Encoder
from tests.plugins.tables.support import run_cli

WORDS = ["a", "B", " b ", "", "NA", "None", "=1+1", "<b>", "[red]", "é", "1", "2,5", "x\ny", '"', "yes", "2020-01-31"]
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "huge": lambda rng, n: 1e18 * rng.lognormal(size=n),
    "tiny": lambda rng, n: 1e-18 * rng.normal(size=n),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "half": lambda rng, n: rng.normal(size=n).astype("float16"),
    "count": lambda rng, n: rng.poisson(2, n).astype("uint8"),
    "nullable": lambda rng, n: pd.array(rng.integers(5, size=n), "Int64"),
    "arrow": lambda rng, n: pd.array(rng.normal(size=n), "double[pyarrow]"),
    "sparse": lambda rng, n: pd.arrays.SparseArray(rng.poisson(0.3, n) * 1.0),
    "flag": lambda rng, n: rng.random(n) < 0.5,
    "one of a kind": lambda rng, n: np.arange(n) == 0,
    "constant": lambda rng, n: np.ones(n),
    "running": lambda rng, n: np.arange(n),
    "words": lambda rng, n: rng.choice(rng.choice(WORDS, 3), n),
    "many levels": lambda rng, n: [f"v{i}" for i in rng.integers(n // 5 + 1, size=n)],
    "category": lambda rng, n: pd.Categorical(rng.integers(4, size=n)),
    "bins": lambda rng, n: pd.cut(rng.normal(size=n), [-9, 0, 1, 9]),
    "mixed": lambda rng, n: rng.choice(np.array([1, "1", 2.5, None, True, b"x"], dtype=object), n),
    "date": lambda rng, n: pd.to_datetime(rng.integers(20_000, size=n), unit="D", utc=True),
    "two dates": lambda rng, n: pd.to_datetime(rng.integers(2, size=n) + 9000, unit="D"),
    "span": lambda rng, n: pd.to_timedelta(rng.integers(99, size=n), unit="h"),
}
LABELS = st.sampled_from([*WORDS, "treatment", "effect", "column", "\x1b[31m", "$x$", 0, 1, -1, 2.5, ("a", 1), None])


@st.composite
def generate_studies(draw, labels=LABELS):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    rows = draw(st.sampled_from([60, 24, 300, 20, 300, 3, 0]))

    def generate_column(kinds):
        values = pd.Series(KINDS[draw(st.sampled_from(kinds))](rng, rows))
        missing_mask = rng.random(rows) < draw(st.sampled_from([0, 0, 0, 0.1, 0.1, 0.9]))
        return values[~missing_mask].reindex(values.index) if missing_mask.any() else values

    names = draw(st.lists(labels, max_size=5, unique=True))
    table = pd.DataFrame({i: generate_column(list(KINDS)) for i in range(len(names))}, index=range(rows))
    table.columns = pd.Index(names, dtype=object, tupleize_cols=False)
    return (
        table,
        generate_column(["normal", "flag", "count", "huge", "tiny", "offset", "words"]),
        pd.Series(rng.permutation(rows) % 2),
    )


def limit_examples(count):
    return settings(
        max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
    )


@limit_examples(300)
@given(generate_studies())
def test_prepare_gives_clean_numbers_and_encodes_them_again(study):
    try:
        prepared = prepare(*study)
    except InputError:
        return
    problem, encoder = prepared.problem, prepared.encoder
    assert np.isfinite(problem.features).all()
    assert all(np.ptp(problem.matrix([node]), axis=0).any() for node in problem.columns)
    assert len(problem.columns) + len(prepared.unusable) == study[0].shape[1]
    picked, nodes = encoder.select_columns(study[0], list(encoder.labels.values())), list(problem.columns)
    features = encoder.encode(picked, nodes)
    # Small levels have features of their own only in the fit.
    exact = [node for node in nodes if problem.columns[node].fine_codes is None]
    np.testing.assert_array_equal(encoder.encode(picked, exact)[prepared.rows], problem.matrix(exact))
    stored, _ = Encoder.from_data(encoder.to_data(nodes)).encode_marked(picked, nodes)
    np.testing.assert_array_equal(stored[prepared.rows], features[prepared.rows])


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@limit_examples(50)
@given(generate_studies())
def test_a_fit_ends_in_finite_effects(recipe, study):
    table, outcome, treatment = study
    try:
        model = HTEFS(recipe).fit(table, outcome, treatment=treatment)
    except InputError:
        return
    numbers = [model.ate_, *model.ate_interval(), *model.predict(table), *np.ravel(model.predict_interval(table))]
    assert np.isfinite(numbers).all()
    assert len(numbers) == 3 + 3 * len(table)
    assert model.summary().replace("\n", "").isprintable()


@limit_examples(30)
@given(generate_studies(st.sampled_from(WORDS)), st.sampled_from(",;\t"))
def test_the_command_ends_in_a_result_or_one_message(tmp_path, study, separator):
    table, outcome, treatment = study
    table.assign(y=outcome, t=treatment).to_csv(tmp_path / "table.csv", sep=separator, index=False)
    run = run_cli("fit", tmp_path / "table.csv", "-t", "t", "-y", "y", "--json")
    if run.exit_code == 0:
        assert json.loads(run.stdout)["rows"]["input"] == len(table)
    else:
        assert (run.exit_code, run.stderr.count("Error: ")) == (2, 1)


@limit_examples(200)
@given(st.text('ab1,;\t"\n\r .é#', max_size=60) | st.binary(max_size=30))
def test_any_bytes_are_read_or_refused(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    try:
        table = read_table(tmp_path / "table.csv")
    except InputError as error:
        assert "table.csv" in str(error)
        assert not isinstance(error.__cause__, LookupError | TypeError | AttributeError)
    else:
        assert table.columns.is_unique
