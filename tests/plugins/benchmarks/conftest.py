import pytest

from htefs_core.pipeline import estimation
from htefs_core.plugin_api import registry
from htefs_plugins.benchmarks import jobs, runner
from htefs_plugins.benchmarks.runs import execute_run
from htefs_plugins.benchmarks.splits import SplitSample
from tests.plugins.benchmarks.toys import register_toys


@pytest.fixture(autouse=True)
def toys():
    previous = dict(registry.registered)
    register_toys()
    yield
    registry.registered.clear()
    registry.registered.update(previous)


@pytest.fixture
def fitted_methods(monkeypatch):
    """Run `compare` without worker processes, pickling or a report. The value lists the method of every fit."""
    labels, fit_prepared = [], estimation.fit_prepared

    def run_in_process(pending_jobs, _):
        for job in pending_jobs:
            split = SplitSample.from_dataset(job.dataset, job.seed, job.shares)
            for key, (method, stored) in job.runs.items():

                def fit_and_record(*arguments, label=method.label):
                    labels.append(label)
                    return fit_prepared(*arguments)

                with monkeypatch.context() as patch:
                    patch.setattr(estimation, "fit_prepared", fit_and_record)
                    record = execute_run(split, method, job.common[-1], stored)
                yield {"key": key, "settings": dict(split.sample.settings), **record}

    monkeypatch.setattr(jobs, "_pickle_for_workers", lambda _, value: value)
    monkeypatch.setattr(runner, "run_locally", run_in_process)
    monkeypatch.setattr(runner, "write_outputs", lambda *_: None)
    return labels
