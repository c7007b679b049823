"""The checks that are the same for every kind."""

import pickle
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import networkx as nx
import numpy as np

from ..data.selection import Selection
from ..errors import PluginError
from ..pipeline.assembly import assemble_parts
from ..plugin_api.function_plugins import get_signature
from ..plugin_api.registry import Entry, find_entry, resolve_plugin
from ..plugin_api.specs import split_spec
from ..plugin_api.validation import wrap_plugin
from . import contract_checks, result_checks, support_checks
from .case import ARROWS, Case, easy_case
from .contract_checks import Answers, require_true
from .reader_checks import check_reader
from .spelling import require_correct_spelling

EQUAL_TOLERANCE = 1e-6
SIMILAR_TOLERANCE = 0.3
"""A forest or a net draws its random numbers column by column, so another order is as another seed."""
CHECKS = vars(contract_checks) | vars(result_checks) | vars(support_checks)
ORDER_DEPENDENT_KINDS = ("dataset", "timing", "analysis")


class ConformanceError(AssertionError):
    """A plugin failed a check. The message names the plugin, the check and what was wrong."""


class NeedsParametersError(PluginError):
    """A plugin cannot be checked until its required parameters are given."""


def check_plugin(kind: str, spec: Any) -> None:
    """Run a plugin on an easy case, and raise ConformanceError at the first check that it fails.

    The checks are: it meets its kind's contract, gets the case right, copes with no columns, leaves its input
    unchanged, gives the same answer for the same seed, survives pickling, and ignores the order of the columns.

    Parameters called `graph`, `path`, `treatment` and `outcome` that have no default, or None, get those of the case.
    Any other required parameter must be given.

    Args:
        kind: The kind of plugin, such as "scorer".
        spec: A name, a name with parameters, a function, or an object that meets the contract.
    """
    if kind == "command":
        return _check_command(find_entry(kind, split_spec(spec)[0]))
    with tempfile.TemporaryDirectory() as directory:
        entry, plugin = _build_plugin(kind, spec, Path(directory))
        with _report_failure(entry, "contract"):
            _check_declarations(plugin)
            require_correct_spelling(plugin)
            if kind == "reader":
                return check_reader(plugin, Path(directory, f"sample.{entry.name}"))
        run_check, case = CHECKS[f"check_{kind}"], easy_case()
        with _report_failure(entry, "easy case"):
            first = run_check(plugin, case)
        with _report_failure(entry, "no columns"):
            _check_without_columns(kind, plugin, case)
        with _report_failure(entry, "input"):
            changed = [label for label, values in easy_case().table.items() if not values.equals(case.table[label])]
            require_true(
                not changed, f"It changed the problem's {changed}. Work on a copy, such as `problem.matrix` gives."
            )
        with _report_failure(entry, "seed"):
            advice = "in a second run. Take all randomness from the seed given, and keep no state."
            _require_alike(first, run_check(plugin, easy_case()), EQUAL_TOLERANCE, advice)
        with _report_failure(entry, "pickling"):
            _require_alike(
                first, run_check(pickle.loads(pickle.dumps(plugin)), easy_case()), EQUAL_TOLERANCE, "after pickling."
            )
        if kind not in ORDER_DEPENDENT_KINDS:
            with _report_failure(entry, "column order"):
                _require_alike(
                    first, run_check(plugin, easy_case(reverse=True)), SIMILAR_TOLERANCE, "with the columns reversed."
                )
    return None


def _check_command(entry: Entry) -> None:
    command = entry.factory()
    with _report_failure(entry, "contract"):
        assert isinstance(command, click.Command), f"Its hook must return a click command, not {command!r}."
        require_true(command.help, "It needs a docstring, which `htefs --help` shows.")
        command.get_help(click.Context(command))


def _check_without_columns(kind: str, plugin: Any, case: Case) -> None:
    """The stages may leave no column at all."""
    if kind == "scorer":
        plugin.prepare(case.problem, [])(case.effects)
    elif kind == "estimator":
        plugin.fit(case.problem, Selection((), ())).predict(case.problem.matrix([]))
    elif kind == "timing":
        plugin.weigh(case.problem, ())
    elif kind == "monitor":
        profile = plugin.profile(case.problem, [])
        plugin.warnings(profile, plugin.sums(profile, case.problem.matrix([])))
    elif kind == "analysis":
        result_checks.check_analysis_without_columns(plugin, case)


def _build_plugin(kind: str, spec: Any, directory: Path) -> tuple[Entry, Any]:
    entry, plugin = resolve_plugin(kind, _complete_spec(kind, spec, directory))
    if kind != "recipe":
        return entry, wrap_plugin(entry, plugin)
    with _report_failure(entry, "contract"):
        return entry, assemble_parts(
            spec, **{slot: _complete_spec(slot, one, directory) for slot, one in plugin.slots.items()}
        )


def _complete_spec(kind: str, spec: Any, directory: Path) -> Any:
    """The spec with the parameters that only the case can supply."""
    if not isinstance(spec, str | Mapping):
        return spec
    name, parameters = split_spec(spec)
    entry = find_entry(kind, name)
    for key, parameter in get_signature(entry.factory()).parameters.items():
        if key in parameters or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        is_required = parameter.default is parameter.empty
        if key in ("graph", "path", "treatment", "outcome") and (is_required or parameter.default is None):
            parameters[key] = _supply_parameter(key, easy_case(), directory)
        elif is_required:
            raise NeedsParametersError(f"To check the {entry}, give its parameters, as in {entry.name}:{key}=VALUE.")
    return {"name": name, **parameters}


def _supply_parameter(parameter: str, case: Case, directory: Path) -> Any:
    if parameter == "graph":
        return nx.compose(nx.DiGraph(ARROWS), nx.empty_graph(case.table.columns, nx.DiGraph))
    if parameter == "path":
        case.table.to_csv(directory / "case.csv", index=False)
        return directory / "case.csv"
    return parameter


@contextmanager
def _report_failure(entry: Entry, check: str) -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise ConformanceError(f"The {entry} fails the contract check. {error}") from error
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, AssertionError) and error.args else f"It raised {error!r}."
        raise ConformanceError(f"The {entry} fails the {check} check. {reason}") from error


def _check_declarations(plugin: object) -> None:
    for attribute in ("offers", "needs", "slots", "extra"):
        words = getattr(plugin, attribute, None) or ()
        is_valid = not isinstance(words, str) and all(isinstance(word, str) for word in words)
        require_true(is_valid, f"`{attribute}` must be a tuple of words, but it is {words!r}.")


def _require_alike(first: Answers, second: Answers, tolerance: float, when: str) -> None:
    for what, expected in first.items():
        if isinstance(expected, np.ndarray):
            is_alike = bool(np.linalg.norm(second[what] - expected) <= tolerance * np.linalg.norm(expected))
        else:
            is_alike = second[what] == expected
        require_true(is_alike, f"It gives other {what} {when}")
