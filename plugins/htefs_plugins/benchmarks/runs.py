"""Executes one run in a worker: fits a method unless its predictions are stored, and computes the metrics."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from htefs_core.data.problem import Problem
from htefs_core.data.result import Result
from htefs_core.data.selection import Selection
from htefs_core.errors import InputError, describe_error
from htefs_core.pipeline import estimation
from htefs_core.plugin_api.parts import Parts, Stage
from htefs_core.plugin_api.registry import build

from .measures import Measure
from .metering import measure_cpu_time
from .plan import Method
from .predictions import Predictions
from .splits import SplitSample

type Record = dict[str, Any]


@frozen
class StoredRun:
    """A finished run that lacks some metrics."""

    predictions: bytes = b""
    metrics: Mapping[str, float | None] = field(factory=dict)


@frozen
class CachedStage:
    """Runs a stage, unless another method has run it on this problem with the same parts."""

    stage: Stage
    key: str

    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        return problem.memo(("stage", self.key), lambda: self.stage.run(problem, selection, parts))


def execute_run(split: SplitSample, method: Method, measures: Sequence[Measure], stored: StoredRun) -> Record:
    """Return the record of a run. It has `time` and `predictions` only if the method was fitted for them."""
    record: Record = {"status": "ok"}
    prepared = split.prepare_training_rows(method)
    if predictions := Predictions.from_bytes(stored.predictions):
        result = predictions.build_result_proxy(prepared, cache(lambda: _fit_method(split, method)))
        values = dict(stored.metrics)
    else:
        test_features = split.take_features(split.test, prepared.problem)
        with measure_cpu_time() as work:
            result = _fit_method(split, method)
            test = result.predict(test_features)
        record["time"] = work.compute_total_seconds()
        validation_features = split.take_features(split.validation, prepared.problem)
        validation = result.predict(validation_features) if len(split.validation) else np.empty(0)
        predictions, values = Predictions.from_result(result, prepared, test, validation), {}
        record["predictions"] = base64.b64encode(predictions.to_bytes()).decode()

    kept_labels = predictions.get_labels("features", prepared)
    held_out = {
        is_validation: split.build_held_out(is_validation, prepared.problem, effects, kept_labels)
        for is_validation, effects in ((False, predictions.test), (True, predictions.validation))
    }
    errors = []
    for measure in measures:
        if measure.metric is not None and values.get(measure.key) is None:
            rows = held_out[measure.uses_validation_rows]
            # Each metric gets copies, so that one which modifies them in place affects no other.
            rows = evolve(rows, features=rows.features.copy(deep=False), predictions=rows.predictions.copy())
            try:
                values[measure.key] = measure.metric.measure(result, rows)
            except (Exception, SystemExit) as error:
                values[measure.key] = None
                errors.append(f"The metric {measure.name!r} failed: {describe_error(error)}")
    if split.inferred_post is not None:
        record["inferred_post"] = list(map(str, split.inferred_post))
    return record | {"error": " ".join(errors), "metrics": values}


def _fit_method(split: SplitSample, method: Method) -> Result:
    parts = evolve(method.parts, stages=tuple(map(CachedStage, method.parts.stages, method.stage_keys, strict=True)))
    if method.uses_true_graph:
        if split.sample.graph is None:
            raise InputError("This method needs the true graph, and the dataset has none.")
        parts = evolve(parts, discoverer=build("discoverer", {"name": "known", "graph": split.sample.graph}))
    return estimation.fit_prepared(split.prepare_training_rows(method), parts)
