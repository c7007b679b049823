import bz2
import codecs
import gzip
import io
import os
import signal
import subprocess
import sys
import time
from compression import zstd

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from htefs_core import HTEFS, load
from tests.plugins.tables.support import add_region, make_study, run_cli

MAIN = [sys.executable, "-c", "from htefs_plugins.commands import main; main()"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    table, path = add_region(make_study(1500)), tmp_path_factory.mktemp("model") / "model.htefs"
    model = HTEFS(post="mediator").fit(table, "outcome", treatment="treatment")
    policy = model.policy(cost=2, budget=0.3)
    model.save(path, policy)
    return table, path, policy


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_partitions(table):
    table.assign(row=range(len(table))).to_parquet("new", partition_cols=["region"])


def test_file_matches_python_effects_and_arms(fitted):
    table, path, policy = fitted
    table.to_csv("new.csv", index=False)
    run = run_cli("predict", path, "new.csv", "--out", "scored.csv")
    scored, model = pd.read_csv("scored.csv"), load(path)
    np.testing.assert_allclose(scored.effect, model.predict(table))
    np.testing.assert_allclose(scored[["effect_low", "effect_high"]].T, model.predict_interval(table))
    assert scored.recommended.tolist() == policy.assign(table).tolist() == model.assign(table).tolist()
    assert scored.recommended.mean() == pytest.approx(0.3, abs=0.01)
    assert "1,500 rows" in run.stdout
    assert "treats 30% of the rows" in run.stdout
    assert "drifted" not in run.stdout


def test_preserves_input_cells(fitted):
    table, path, _ = fitted
    numbers = [*map(str, range(len(table) - 3)), "01234", "12345678901234567890", "1.50"]
    table.assign(customer=numbers, town='Zoë, "x"').to_csv("new.csv", index=False)
    run_cli("predict", path, "new.csv", "--out", "scored.csv")
    original = pd.read_csv("new.csv", dtype=str)
    pd.testing.assert_frame_equal(pd.read_csv("scored.csv", dtype=str)[original.columns], original)
    with open("scored.csv", "rb") as file:  # noqa: PTH123
        assert file.read(3) == codecs.BOM_UTF8

    arrow = pa.table(table[:2]).append_column("customer", pa.array([2**62 + 1, None]))
    pyarrow.parquet.write_table(arrow.append_column("token", pa.array([b"\xff\x00", b"a"])), "new.parquet")
    for out, read in (("scored.csv", pa.csv.read_csv), ("scored.parquet", pyarrow.parquet.read_table)):
        run_cli("predict", path, "new.parquet", "--out", out)
        assert read(out)["customer"].to_pylist() == [2**62 + 1, None]


def test_marks_unseen_category_and_reports_drift(fitted):
    table, path, _ = fitted
    new = table.assign(modifier=table.modifier + 1)
    new.loc[[5, 7], "region"] = "overseas"
    new.to_csv("new.csv", index=False)
    output = run_cli("predict", path, "new.csv", "--out", "scored.csv").stdout
    scored = pd.read_csv("scored.csv")
    assert scored.index[scored.fallback == 1].tolist() == [5, 7]
    np.testing.assert_allclose(scored.effect[[5, 7]], load(path).predict(new.loc[[5, 7]].assign(region=None)))
    assert "2 rows (2 in `region`)" in output
    assert "`modifier` is shifted by 1.0 standard deviations" in output


def test_partitioned_directory_scores_equally_on_threads_and_dask(fitted):
    distributed = pytest.importorskip("distributed")
    table, path, _ = fitted
    write_partitions(table)
    run_cli("predict", path, "new", "--out", "here.parquet")
    with distributed.LocalCluster(n_workers=2, processes=False, dashboard_address=None) as cluster:
        run_cli("predict", path, "new", "--out", "there.parquet", "--scheduler", cluster.scheduler_address)
        run_cli("predict", path, "new", "--out", "parts.parquet", "--parts", "--scheduler", cluster.scheduler_address)
    here = pd.read_parquet("here.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("parts.parquet"), here)
    assert len(os.listdir("parts.parquet")) > 1  # noqa: PTH208
    assert "new directory" in run_cli("predict", path, "new", "--out", "here.parquet", "--parts").stderr
    pd.testing.assert_frame_equal(pd.read_parquet("there.parquet"), here)
    np.testing.assert_allclose(here.sort_values("row").effect, load(path).predict(table))


@pytest.mark.parametrize(
    ("name", "magic", "delimiter"),
    [("a.csv.gz", b"\x1f\x8b", ","), ("a.CSV.ZST", b"\x28\xb5", ","), ("a.tsv.bz2", b"BZ", "\t"), ("a.tsv", b"", "\t")],
)
def test_writes_the_format_of_the_suffix(fitted, tmp_path, name, magic, delimiter):
    table = fitted[0][:50].assign(note="Zoë,\t'x'")
    table.to_csv("new.csv", index=False)
    run_cli("predict", fitted[1], "new.csv", "--out", name)
    content = (tmp_path / name).read_bytes()
    assert content.startswith(magic)
    decompress = {"gz": gzip.decompress, "ZST": zstd.decompress, "bz2": bz2.decompress}.get(name.split(".")[-1], bytes)
    scored = pd.read_csv(io.BytesIO(decompress(content)), sep=delimiter)
    assert scored.note.tolist() == table.note.tolist()
    np.testing.assert_allclose(scored.effect, load(fitted[1]).predict(table))


def test_budget_sets_the_threshold_on_the_new_file(fitted):
    table, path, _ = fitted
    table.assign(modifier=table.modifier + 1).to_csv("new.csv", index=False)
    assert "treats 20%" in run_cli("predict", path, "new.csv", "--out", "scored.csv", "--budget", "20%").stdout
    scored = pd.read_csv("scored.csv")
    assert scored.recommended.sum() == 300
    assert scored.effect[scored.recommended == 1].min() >= scored.effect[scored.recommended == 0].max()
    assert "share of the rows" in run_cli("predict", path, "new.csv", "--out", "a.csv", "--budget", "5000").stderr


def test_spend_with_a_cost_column_is_not_exceeded_on_the_new_file(fitted):
    table = fitted[0].assign(price=np.random.default_rng(0).uniform(1, 9, len(fitted[0])))
    table.to_csv("new.csv", index=False)
    run_cli("predict", fitted[1], "new.csv", "--out", "scored.csv", "--cost", "price", "--spend", "900")
    scored = pd.read_csv("scored.csv")
    assert 891 < scored.price @ scored.recommended <= 900
    ratios = (scored.effect / scored.price).groupby(scored.recommended)
    assert ratios.min()[1] >= ratios.max()[0]


def test_reversing_a_file_keeps_the_arms_of_tied_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"customer": [f"c{number}" for number in range(1000)], "plan": rng.choice(["a", "b"], 1000)})
    table["t"] = rng.integers(2, size=1000)
    table["y"] = table.t * (1 + 2 * (table.plan == "b")) + rng.normal(size=1000)
    model = HTEFS(pre=["plan"]).fit(table, "y", treatment="t")
    model.save("model.htefs", model.policy(budget=0.3))
    for flags in ([], ["--budget", "0.2"]):
        arms = []
        for rows in (table, table[::-1]):
            rows[["customer", "plan"]].to_csv("new.csv", index=False)
            run_cli("predict", "model.htefs", "new.csv", "--out", "scored.csv", *flags)
            arms.append(pd.read_csv("scored.csv").set_index("customer").recommended.sort_index())
        assert arms[0].equals(arms[1])
        assert arms[0].sum() == (200 if flags else 300)


def test_scores_dask_frame_lazily(fitted):
    frames = pytest.importorskip("dask.dataframe")
    table, path, _ = fitted
    model, lazy = load(path), frames.from_pandas(table, npartitions=3)
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(table))
    np.testing.assert_allclose([end.compute() for end in model.predict_interval(lazy)], model.predict_interval(table))


@pytest.mark.parametrize(
    ("new", "out", "message"),
    [
        ("new.csv", "out.csv", "needs the column 'modifier'"),
        ("new.csv", "new.csv", "would replace the input"),
        *(("new.csv", name, "must end in .csv") for name in ("out.xlsx", "out.json", "out.csv.zip", "out.parquet.gz")),
    ],
)
def test_input_error_prints_one_message_and_leaves_no_file(fitted, tmp_path, new, out, message):
    fitted[0].drop(columns="modifier").to_csv("new.csv", index=False)
    run = run_cli("predict", fitted[1], new, "--out", out)
    assert (run.exit_code, message in run.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


def test_scoring_imports_no_heavy_library(fitted):
    fitted[0][:5].to_csv("new.csv", index=False)
    blocked = "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'numba', 'matplotlib', 'scipy.stats']))"
    command = [*MAIN[:2], f"{blocked}; {MAIN[2]}", "predict", fitted[1], "new.csv", "--out", "scored.csv"]
    subprocess.run(command, check=True)
    assert len(pd.read_csv("scored.csv")) == 5


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_sigterm_leaves_no_temporary_file(fitted, tmp_path):
    fitted[0][:5].to_csv("new.csv", index=False)
    stall = "import time, htefs_plugins.tables.writers.predictions as s; s.encode_csv = lambda *a: time.sleep(3)"
    command = [*MAIN[:2], f"{stall}; {MAIN[2]}", "predict", fitted[1], "new.csv", "--out", "scored.csv"]
    with subprocess.Popen(command) as process:
        while not list(tmp_path.glob(".*scored.csv")) and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]
