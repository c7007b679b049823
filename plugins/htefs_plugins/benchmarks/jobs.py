"""A draw's pending runs as a self-contained job for a worker process."""

import inspect
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import EntryPoint

import cloudpickle
from attrs import frozen

from htefs_core.errors import PluginError
from htefs_core.plugin_api import registry
from htefs_core.plugin_api.registry import Entry

from .plan import Draw, Method, SplitShares, Study
from .runs import StoredRun


@frozen
class Job:
    """All that a worker needs for one draw. The plugins are pickled, so it reads none of the study's files."""

    common: bytes
    dataset: bytes
    runs: Mapping[str, tuple[bytes, StoredRun]]
    """By run key: the pickled method, and what is already stored of the run."""
    seed: int
    shares: SplitShares
    time_limit: float


def build_jobs(
    study: Study, pending: Iterable[tuple[Draw, Sequence[Method]]], load_stored_run: Callable[[str], StoredRun]
) -> Iterator[Job]:
    """Return the jobs lazily, so that only the stored predictions of running jobs are in memory."""
    packaged = (entry for entry in study.entries if isinstance(entry, Entry) and isinstance(entry.source, EntryPoint))
    versions = {(entry.kind, entry.name): entry.version for entry in packaged}
    common = _pickle_for_workers("the registered plugins and the metrics", (study.registered, versions, study.measures))
    datasets = {item: _pickle_for_workers(f"the dataset {item.label!r}", item.dataset) for item in study.datasets}
    pickled_methods = {method: _pickle_for_workers(f"the method {method.label!r}", method) for method in study.methods}

    def build_job(draw: Draw, methods: Sequence[Method]) -> Job:
        run_keys = {draw.get_run_key(method): method for method in methods}
        runs = {key: (pickled_methods[method], load_stored_run(key)) for key, method in run_keys.items()}
        return Job(common, datasets[draw.setting], runs, draw.seed, study.shares, study.time_limit)

    return (build_job(draw, methods) for draw, methods in pending)


def _pickle_for_workers(description: str, value: object) -> bytes:
    """Pickle with the code of registered plugins, since a worker may be unable to import their modules."""
    modules = {inspect.getmodule(entry.source) for entry in registry.registered.values()}
    by_value = [m for m in modules if m and m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise PluginError(f"Cannot send {description} to the workers: {error}") from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
