"""Real worker processes, killed, out of disk space and crashed. Every address is on loopback."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from htefs_core import InputError, PluginError, build, compare, register
from htefs_plugins.benchmarks import worker_pool
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.benchmarks.jobs import build_jobs
from htefs_plugins.benchmarks.plan import SplitShares
from htefs_plugins.benchmarks.runs import StoredRun
from htefs_plugins.benchmarks.splits import SplitSample
from htefs_plugins.benchmarks.store import find_pending_runs, read_records
from htefs_plugins.commands import main
from tests.plugins.benchmarks.toys import Constant, make_config, make_constant_method, read_fit_log, wait_until
from tests.support import mediated_study

ROOT = Path(__file__).parents[3]
# A script as users write them: its own plugin, and no guard on __main__.
SCRIPT = """
import json, sys
from htefs_core import WeightedTarget, compare, register
from tests.plugins.benchmarks.toys import register_toys

register_toys()

@register("scorer", "outcome-target")
def prepare_outcome_target(problem, adjusters):
    return WeightedTarget(problem.outcome)

compare(json.loads(sys.argv[1]), sys.argv[2], jobs=1)
"""


@contextmanager
def start_process(*arguments, **options):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def start_script(config, out, prelude=""):
    return start_process("-c", prelude + SCRIPT, json.dumps(config), out, cwd=ROOT, stderr=subprocess.PIPE, text=True)


def test_results_depend_neither_on_order_nor_on_the_number_of_workers(tmp_path):
    datasets = [{"name": "scm", "rows": 400, "variables": 10}, {"name": "toy"}]
    methods = [{"recipe": "structure-fit"}, {"recipe": "all-columns"}, make_constant_method(failure="print")]
    one = compare(make_config(*methods, datasets=datasets), tmp_path / "one", jobs=1).runs
    two = compare(make_config(*methods[::-1], datasets=datasets[::-1]), tmp_path / "two", jobs=2).runs
    assert (one["status"] == "ok").all()
    index = ["dataset", "repeat", "method"]
    assert_frame_equal(one.set_index(index), two.set_index(index), check_like=True, check_exact=True)


def test_a_method_that_fails_hangs_or_crashes_is_recorded_and_ranks_last(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text(
        'repeats = 1\ntime-limit = 2\nmetrics = ["mse"]\n[[datasets]]\nname = "toy"\n'
        '[[methods]]\nrecipe = "all-columns"\n'
        'label = "[red]"\nestimator = {name = "constant", failure = ["raise", "hang", "exit", "nan", "none"]}'
    )
    result = CliRunner().invoke(main, ["compare", str(config), "--out", str(tmp_path), "--jobs", "1"])
    assert result.exit_code == 0, result.output
    runs = pd.read_csv(tmp_path / "results.csv")
    assert runs["status"].tolist() == ["failed", "timeout", "failed", "failed", "ok"]
    assert runs["rank"].tolist() == [3.5, 3.5, 3.5, 3.5, 1]
    for error, cause in zip(runs["error"], ["no luck", "time limit of 2 s", "exit status 3", "NaN"], strict=False):
        assert cause in error
    assert "[red] (constant:failure=none) 1.00" in " ".join(result.stdout.split())
    assert "4 of 5 runs have an error" in result.stderr
    assert "4 of 5 runs have an error" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_killed_study_resumes_and_two_commands_share_the_directory(tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    config = make_config(
        make_constant_method(value=[1, 2, 3], seconds=0.1, log=str(log)), repeats=6, metrics=["mse", "outcome-target"]
    )
    with start_script(config, out) as first:
        wait_until(lambda: len(read_records(out)) >= 4)
        first.kill()  # SIGKILL
        first.communicate(timeout=60)  # returns only when the worker, which shares its stderr, has ended too
    stored, started_count = read_records(out), len(read_fit_log(log))
    assert 4 <= len(stored) < 18
    with start_script(config, out) as second, start_script(config, out) as third:
        errors = second.communicate()[1] + third.communicate()[1]
        assert (second.returncode, third.returncode) == (0, 0), errors
    assert len(read_fit_log(log)) - started_count == 18 - len(stored)
    assert stored.items() <= read_records(out).items()
    runs = pd.read_csv(out / "results.csv")
    assert len(runs) == 18
    assert runs[["mse", "outcome-target"]].notna().all(axis=None)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_full_disk_loses_no_stored_run(tmp_path, fitted_methods):
    config = make_config(make_constant_method(value=[1, 2, 3]), repeats=10)
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    with start_script(config, tmp_path, prelude) as process:
        assert "OSError" in process.communicate()[1]
    stored = len(read_records(tmp_path))
    assert 0 < stored < 30
    assert compare(config, tmp_path).runs["mse"].count() == 30
    assert len(fitted_methods) == 30 - stored


@contextmanager
def start_cluster(directory, size):
    """The address of a scheduler, and its workers' processes."""
    distributed = pytest.importorskip("distributed", reason='needs an extra: pip install ".[dask]"')
    scheduler_file = directory / "scheduler.json"

    def start_dask(*arguments):
        loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        return start_process("-m", "dask", *arguments, *loopback, cwd=directory, stderr=subprocess.DEVNULL)

    with ExitStack() as stack:
        stack.enter_context(start_dask("scheduler", "--port", "0", "--scheduler-file", scheduler_file))
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        workers = [
            stack.enter_context(start_dask("worker", address, "--nthreads", "1", "--no-nanny")) for _ in range(size)
        ]
        with distributed.Client(address) as client:
            client.wait_for_workers(size, timeout=300)
        yield address, workers


def test_on_dask_nothing_of_a_study_outlives_it(tmp_path):
    psutil, log = pytest.importorskip("psutil"), tmp_path / "log"
    valid_config = make_config(make_constant_method(value=[1, 10, 100], log=str(log)), repeats=1)
    broken = make_config(
        make_constant_method(failure="disk"),
        make_constant_method(value=[3, 4]),
        make_constant_method(seconds=600),
        repeats=3,
    )
    with start_cluster(tmp_path, 1) as (address, (worker,)):
        with pytest.raises(PluginError, match="No space left"):
            compare(broken, tmp_path / "broken", scheduler=address)
        runs = compare(valid_config, tmp_path / "valid_config", scheduler=address).runs
        assert not psutil.pid_exists(int(read_fit_log(log)[0][3]))
        assert not any("serve_jobs()" in child.cmdline()[-1] for child in psutil.Process(worker.pid).children())
    table = SplitSample.from_dataset(build("dataset", "toy"), runs["seed"][0], SplitShares(0.2))
    truth = table.sample.effects[table.test]
    assert runs["mse"].tolist() == pytest.approx([((truth - value) ** 2).mean() for value in (1, 10, 100)])


def test_the_process_of_a_study_that_was_killed_ends_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_pool, "IDLE_TIMEOUT_SECONDS", 0.01)
    plan = read_study(make_config(make_constant_method(), repeats=1))
    (job,) = build_jobs(plan, find_pending_runs(plan, {}), lambda key: StoredRun())
    with worker_pool.acquire_supervisor("a study") as supervisor:
        assert [record["key"] for record in supervisor.run_job(job)] == list(job.runs)
        process = supervisor._process
    wait_until(lambda: process.returncode is not None, 30)


def test_dask_gives_the_same_results_with_a_worker_killed_and_no_shared_disk(tmp_path):
    log, data = tmp_path / "log", tmp_path / "data.csv"
    table, outcome, treatment, _ = mediated_study(300)
    table.assign(t=treatment, y=outcome).to_csv(data, index=False)
    datasets = [{"name": "toy"}, {"name": "file", "path": data, "treatment": "t", "outcome": "y"}]
    methods = make_constant_method(value=[1, 2], seconds=0.1, log=str(log)), {"recipe": "all-columns"}
    config = make_config(*methods, datasets=datasets, repeats=5, metrics=["mse", "columns"])
    local = compare(config, tmp_path / "local", jobs=1).runs
    log.unlink()
    with start_cluster(tmp_path, 2) as (address, workers):

        def kill_worker_during_study():
            wait_until(lambda: len(read_fit_log(log)) >= 6)
            parents = {int(line[2]) for line in read_fit_log(log)}
            next((worker for worker in workers if worker.pid in parents), workers[0]).kill()
            killed_at.append(len(read_fit_log(log)))

        killed_at, killer = [], threading.Thread(target=kill_worker_during_study, daemon=True)
        killer.start()
        remote = compare(config, tmp_path / "dask", scheduler=address, progress=lambda *_: data.unlink(missing_ok=True))
    assert killed_at[0] < 20
    assert_frame_equal(remote.runs, local, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"), [({"jobs": 0}, "jobs must be at least 1"), ({"jobs": 2, "scheduler": "x"}, "not both")]
)
def test_invalid_worker_options_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare(make_config(make_constant_method()), tmp_path, **options)


def test_importing_and_compiling_count_neither_for_the_limit_nor_for_the_time(tmp_path, monkeypatch):
    use_cpu = (
        "import time\ndef use_cpu():\n    end = time.process_time() + 1.2\n    while time.process_time() < end: pass\n"
    )
    (tmp_path / "slow_library.py").write_text(use_cpu + "use_cpu()\nimport numba")
    monkeypatch.syspath_prepend(tmp_path)

    @register("estimator", "slow-start")
    def fit_after_slow_import(problem, selection):
        import slow_library
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            slow_library.use_cpu()
        return Constant(2.0)

    config = make_config(
        {"recipe": "all-columns", "estimator": "slow-start"}, metrics=["time"], time_limit=1, repeats=1
    )
    run = compare(config, tmp_path / "out", jobs=1).runs.iloc[0]
    assert run["status"] == "ok"
    assert run["time"] < 0.3
