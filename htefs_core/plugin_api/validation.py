"""Validate the type, shape and finiteness of what plugins return; raise `PluginError` naming the plugin."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
from attrs import evolve, frozen

from ..data.capabilities import HasAlternatives, HasGraph, supports
from ..data.graph import Graph
from ..data.problem import Array, Problem
from ..data.selection import Role, Selection, Verdict
from ..errors import PluginError
from .declarations import get_offers
from .design import Recast
from .finding import Finding
from .function_plugins import get_signature
from .guard import Guard, Validator, require_array, require_return
from .hookspecs import DEFAULTS, KINDS, REQUIRED_CALLS
from .inference import Fit, Intervals
from .monitor import Monitor
from .protocols import Adjustment, Direction, Effects, Evidence, Neighbourhood, Sample, WeightedTarget
from .registry import Entry, build, resolve_plugin
from .significance import Differences

ROLES = get_args(Role.__value__)


def guarded(kind: str, spec: Any) -> Any:
    """As `build`, with every return value validated, so that an error names the plugin at fault."""
    return wrap_plugin(*resolve_plugin(kind, spec))


def wrap_plugin(entry: Entry, plugin: Any) -> Any:
    """Put the plugin behind a guard. A recipe is data, which `assemble_parts` validates."""
    method_name = KINDS[entry.kind]
    if method_name is None:
        return plugin
    _check_signature(entry, getattr(plugin, method_name))
    return create_guard(_CompletedFeaturizer(plugin) if entry.kind == "featurizer" else plugin, str(entry), entry.kind)


def create_guard(inner: Any, plugin_name: str, protocol: str) -> Any:
    """`protocol` is a key of `VALIDATORS`."""
    return ProtocolGuard(inner, plugin_name, VALIDATORS[protocol], protocol)


@frozen
class ProtocolGuard(Guard):
    """A pickle of it names the protocol, and not the validators."""

    _protocol: str

    def __reduce__(self) -> tuple[Any, ...]:
        return create_guard, (self.inner, self.plugin_name, self._protocol)


def _check_signature(entry: Entry, method: Any) -> None:
    requirement = f"The {entry} must have `{REQUIRED_CALLS[entry.kind]}`"
    try:
        signature = get_signature(method)
        signature.bind(*REQUIRED_CALLS[entry.kind].split(","))
    except TypeError as error:
        raise PluginError(f"{requirement}, but that call fails: {error}.") from error
    if entry.kind == "estimator" and list(signature.parameters)[:2] == ["X", "y"]:
        raise PluginError(f'{requirement}. To use a regression model, pass {{"name": "t-learner", "base": model}}.')


@frozen
class _CompletedFeaturizer:
    """Takes each method that `plugin` lacks from the default featurizer."""

    plugin: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.plugin if hasattr(self.plugin, name) else build("featurizer", DEFAULTS["featurizer"]), name)


def _expect_condition(description: str, is_valid: Callable[[Any], object], protocol: str | None = None) -> Validator:
    """Build a validator from a predicate. With `protocol`, the value is itself put behind a guard."""

    def validate_value(guard: Guard, value: Any, *_: Any, **__: Any) -> Any:
        require_return(guard, is_valid(value), description, value)
        return create_guard(value, guard.plugin_name, protocol) if protocol else value

    return validate_value


def _expect_type(description: str, expected_type: Any) -> Validator:
    return _expect_condition(description, lambda value: isinstance(value, expected_type))


def _expect_number(name: str, allow_none: bool = False, allow_infinity: bool = False) -> Validator:
    def validate_number(guard: Guard, value: Any, *_: Any, **__: Any) -> float | None:
        return None if allow_none and value is None else float(require_array(guard, value, (), name, allow_infinity))

    return validate_number


def _expect_bounds(allow_infinity: bool, is_per_row: bool) -> Validator:
    def validate_bounds(guard: Guard, bounds: Any, *arguments: Any, **_: Any) -> tuple[Array, Array]:
        shape = (2, len(arguments[0])) if is_per_row else (2,)
        low, high = require_array(guard, bounds, shape, "interval", allow_infinity)
        require_return(guard, (low <= high).all(), "the low end of an interval first", bounds)
        return low, high

    return validate_bounds


def _validate_loss(guard: Guard, loss: Any, problem: Problem, adjusters: Sequence[int]) -> Any:
    require_return(guard, callable(loss), "a WeightedTarget, or a function from effects to a loss", loss)
    if not isinstance(loss, WeightedTarget):
        return create_guard(loss, guard.plugin_name, "loss")
    target = require_array(guard, loss.target, (problem.n_rows,), "target")
    weights = require_array(guard, loss.weights, (problem.n_rows,), "weights")
    require_return(guard, weights.min() >= 0 and weights.any(), "weights that are not negative, nor all 0", weights)
    return evolve(loss, target=target, weights=weights)


def _validate_subset(guard: Guard, subset: Any, candidates: Sequence[int], score_subsets: Any) -> list[int]:
    nodes: list[Any] = list(subset) if np.iterable(subset) else [None]
    require_return(guard, all(isinstance(node, Integral) for node in nodes), "columns", subset)
    if unknown := sorted(set(nodes) - set(candidates)):
        raise PluginError(f"The {guard.plugin_name} returned columns that were not among its candidates: {unknown}.")
    return [int(node) for node in nodes]


def _validate_finder(guard: Guard, finder: Any, problem: Problem, test: Any) -> Guard:
    nodes = frozenset(problem.nodes)
    graphs = [finder.graph] if supports(finder, HasGraph) and finder.graph is not None else []
    require_return(guard, callable(finder) or graphs, "a function from a node to its Neighbourhood", finder)
    for graph in [*graphs, *(finder.alternatives if supports(finder, HasAlternatives) else ())]:
        is_valid = isinstance(graph, Graph) and nodes.issuperset(
            node for edge in graph.arrows | graph.undirected | graph.bidirected for node in edge
        )
        require_return(guard, is_valid, "a Graph of the problem's nodes", graph)

    def validate_neighbourhood(guard: Guard, neighbourhood: Any, node: int) -> Neighbourhood:
        is_valid = isinstance(neighbourhood, Neighbourhood) and neighbourhood.blanket <= nodes - {node}
        require_return(guard, is_valid, "a Neighbourhood of the problem's other nodes", neighbourhood)
        return neighbourhood

    return Guard(finder, guard.plugin_name, {"__call__": validate_neighbourhood})


def _validate_adjustment(guard: Guard, adjustment: Any, graph: Graph, treatment: int, outcome: int) -> Adjustment:
    columns = graph.nodes - {treatment, outcome}
    is_valid = isinstance(adjustment, Adjustment) and adjustment.columns | adjustment.doubtful <= columns
    expected = "an Adjustment of the graph's nodes, without the treatment and the outcome"
    require_return(guard, is_valid, expected, adjustment)
    return adjustment


def _validate_selection(guard: Guard, result: Any, problem: Problem, selection: Selection, parts: Any) -> Selection:
    is_valid = isinstance(result, Selection) and problem.columns.keys() >= {*result.kept, *result.mediators}
    require_return(guard, is_valid, "a Selection of the problem's columns", result)
    for verdict in result.verdicts.values():
        is_valid = isinstance(verdict, Verdict) and verdict.role in ROLES
        require_return(guard, is_valid, f"Verdicts with a role out of {', '.join(ROLES)}", verdict)
    kept, kept_before = set(result.kept), set(selection.kept)
    post_treatment = {node for node, verdict in result.verdicts.items() if verdict.role == "post-treatment"}
    violations = {
        "overruled the declared timing of": (problem.post & kept) | (problem.pre & post_treatment),
        "brought back": kept - kept_before,
        "gave no Verdict for the dropped column": kept_before - kept - result.verdicts.keys(),
    }
    for violation, nodes in violations.items():
        if nodes:
            raise PluginError(f"The {guard.plugin_name} {violation} {problem.label(min(nodes))!r}.")
    return result


def _validate_sample(guard: Guard, sample: Any, seed: int) -> Sample:
    import pandas as pd

    require_return(guard, isinstance(sample, Sample), "a Sample", sample)
    require_return(guard, isinstance(sample.features, pd.DataFrame), "a DataFrame as its features", sample.features)
    row_count = len(sample.features)
    for name, values in (("treatment", sample.treatment), ("outcome", sample.outcome)):
        is_valid = isinstance(values, pd.Series) and len(values) == row_count and values.notna().all()
        require_return(guard, is_valid, f"a Series of {row_count} values without NaN as its {name}", values)
    if sample.effects is not None:
        require_array(guard, sample.effects, (row_count,), "effects")
    is_valid = set(sample.post or ()) <= set(sample.features)
    require_return(guard, is_valid, "labels of its columns as `post`", sample.post)
    return sample


def _validate_evidence(guard: Guard, evidence: Any, context: Any, columns: Sequence[int]) -> Mapping[int, Evidence]:
    is_valid = isinstance(evidence, Mapping) and all(isinstance(value, Evidence) for value in evidence.values())
    expected = "a dict from some of the columns to Evidence"
    require_return(guard, is_valid and evidence.keys() <= set(columns), expected, evidence)
    require_array(guard, [value.log_odds for value in evidence.values()], (len(evidence),), "log-odds")
    return evidence


def _validate_recast(guard: Guard, recast: Any, problem: Problem, context: Any) -> Recast:
    is_valid = isinstance(recast, Recast) and isinstance(recast.problem, Problem)
    require_return(guard, is_valid, "a Recast of a Problem", recast)
    is_valid = recast.problem.columns.keys() == problem.columns.keys() or recast.extend_encoder is not None
    require_return(guard, is_valid, "a Recast with the same columns", recast)
    outcome = problem.outcome if recast.rows is None else problem.outcome[recast.rows]
    require_array(guard, recast.problem.outcome, outcome.shape, "outcome")
    if recast.then is None:
        return recast
    return evolve(recast, then=Guard(recast.then, guard.plugin_name, {"__call__": _validate_recast}))


def _validate_optional_recast(guard: Guard, recast: Any, problem: Problem, parts: Any) -> Recast | None:
    return None if recast is None else _validate_recast(guard, recast, problem, parts)


def _validate_intervals(guard: Guard, intervals: Any, fit: Fit) -> Guard:
    features = {"weights": fit.problem.weights, "groups": fit.problem.groups, "designed": fit.designed}
    for feature, value in features.items():
        if value is not None and feature not in get_offers("inference", guard.inner):
            raise PluginError(f"The {guard.plugin_name} lacks {feature!r} among its `offers`, which this study needs.")
    expected = "an object with `average`, `interval` and `average_interval`"
    require_return(guard, supports(intervals, Intervals), expected, intervals)
    if (average := fit.average) is not None:
        expected = f"the fit's own average, {average:g}, as `average`"
        require_return(guard, intervals.average == average, expected, intervals.average)
    return create_guard(intervals, guard.plugin_name, "intervals")


def _validate_profile(guard: Guard, profile: Any, problem: Problem, kept: Sequence[int]) -> Mapping[str, Any]:
    if not supports(guard.inner, Monitor):
        raise PluginError(f"The {guard.plugin_name} must have `sums` and `warnings` too, so it must be a class.")
    require_return(guard, isinstance(profile, Mapping), "a dict as its profile", profile)
    return profile


def _validate_differences(guard: Guard, differences: Any, ranks: Array) -> Differences:
    require_return(guard, isinstance(differences, Differences), "Differences", differences)
    differ = require_array(guard, differences.differ, (ranks.shape[1],) * 2, "differences")
    require_return(guard, np.isin(differ, (0, 1)).all(), "True or False for each pair", differences.differ)
    is_symmetric = (differ == differ.T).all() and not differ.diagonal().any()
    require_return(guard, is_symmetric, "each pair's answer both ways", differ)
    return evolve(differences, differ=differ == 1)


def _validate_table(guard: Guard, result: Any, path: Any) -> Any:
    import pandas as pd
    import pyarrow as pa

    def validate_part(part: Any) -> Any:
        is_valid = isinstance(part, pd.DataFrame | pa.Table) or callable(part)
        require_return(guard, is_valid, "a DataFrame or an Arrow table, or an iterable of them", part)
        return part

    is_whole = isinstance(result, pd.DataFrame | pa.Table) or not np.iterable(result)
    return validate_part(result) if is_whole else map(validate_part, result)


def _build_interval_validators(allow_infinity: bool) -> dict[str, Validator]:
    return {
        "average": _expect_number("average", allow_infinity=allow_infinity),
        "interval": _expect_bounds(allow_infinity, is_per_row=True),
        "average_interval": _expect_bounds(allow_infinity, is_per_row=False),
    }


VALIDATORS: dict[str, dict[str, Validator]] = {
    "scorer": {"prepare": _validate_loss},
    "loss": {"__call__": _expect_number("loss")},
    "search": {"select": _validate_subset},
    "independence": {"prepare": _expect_condition("a function from (a, b, given) to a p-value", callable, "test")},
    "test": {
        "__call__": _expect_condition("a p-value from 0 to 1", lambda p: isinstance(p, Real) and 0 <= float(p) <= 1)
    },
    "discoverer": {"prepare": _validate_finder},
    "orienter": {"orient": _expect_type("a Direction or None", Direction | None)},
    "adjustment": {"select": _validate_adjustment},
    "estimator": {
        "fit": _expect_condition("an object with `predict`", lambda value: supports(value, Effects), "effects")
    },
    "effects": {
        "predict": lambda guard, values, features: require_array(guard, values, (len(features),), "effects"),
        **_build_interval_validators(allow_infinity=False),
    },
    "inference": {"complete": _validate_intervals},
    # A ratio whose denominator may be 0 has an unbounded interval.
    "intervals": _build_interval_validators(allow_infinity=True),
    "stage": {"run": _validate_selection},
    "dataset": {"draw": _validate_sample},
    "timing": {"weigh": _validate_evidence, "weigh_given": _validate_evidence},
    "metric": {"measure": _expect_number("measure", allow_none=True)},
    "analysis": {"analyse": _expect_type("a Finding", Finding)},
    "design": {"recast": _validate_optional_recast},
    "featurizer": {
        "are_codes": _expect_type("True or False", bool | np.bool_),
        "fill": _expect_number("fill"),
        "pool": lambda guard, values, codes, *_: require_array(guard, values, (int(codes.max()) + 1, 2), "pool"),
        "relevance": _expect_number("relevance"),
    },
    "monitor": {
        "profile": _validate_profile,
        "sums": lambda guard, sums, *_: require_array(guard, sums, np.shape(sums), "sums"),
        "warnings": _expect_condition(
            "a list of sentences",
            lambda value: isinstance(value, list | tuple) and all(isinstance(text, str) for text in value),
        ),
    },
    "significance": {"compare": _validate_differences},
    "reader": {"read": _validate_table},
}
"""By kind of plugin, or of returned object, and then by member."""
