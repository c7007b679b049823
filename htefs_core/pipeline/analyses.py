"""Runs analyses on a Result: one by name, or all that are installed."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Literal

from attrs import frozen

from ..data.result import Result
from ..errors import HtefsError, InputError, NotApplicable
from ..plugin_api.declarations import get_declarations, get_offers
from ..plugin_api.finding import Finding
from ..plugin_api.registry import find_entry, installed
from ..plugin_api.validation import guarded

type Part = Literal["effect", "whom", "trust", "more"]
PARTS: dict[Part, float] = {"effect": 0, "whom": 20, "trust": 50, "more": 100}
"""The parts of a report, each with the `order` at which it starts."""
DEFAULT_ORDER = 100

log = logging.getLogger("htefs")


@frozen(eq=False)
class Section:
    """What came of one analysis, for one arm or for all.

    If it did not apply or failed, the finding says so, with the reason as its sentence.
    """

    analysis: str
    finding: Finding
    status: Literal["ok", "not applicable", "failed"] = "ok"
    order: float = DEFAULT_ORDER
    arm: Any = None
    """The arm that is compared with the control, where there are several."""
    was_asked: bool = False
    """Whether the user gave it parameters."""

    @property
    def part(self) -> Part:
        return next((part for part, start in reversed(PARTS.items()) if self.order >= start), "effect")

    @property
    def opens_part(self) -> bool:
        """Whether this is the very answer of its part: the average effect, or the decision on whom to treat."""
        return self.status == "ok" and self.order == PARTS[self.part] and self.part in ("effect", "whom")

    @property
    def is_shown(self) -> bool:
        return self.status != "not applicable" or self.was_asked


def get_result(model: Any) -> Result:
    """The `Result` of a fitted model, or `model` itself if it is one."""
    if isinstance(model, Result):
        return model
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if model.result_ is None:
        raise InputError("An analysis or a picture needs the rows, and a saved model holds none. Fit the model again.")
    return model.result_


def analyse(result: Any, analysis: Any) -> Finding:
    """The finding of one analysis of `result`, which is a fitted model or a `Result`.

    `analysis` is a name, a name with parameters, or an object that meets the contract.
    """
    result, plugin = get_result(result), guarded("analysis", analysis)
    _check_treatment_type(result, plugin)
    return plugin.analyse(result)


def _check_treatment_type(result: Result, analysis: Any) -> None:
    """An analysis that does not offer "dose" would describe the dose's 0/1 coarsening."""
    if "dose" in result.problem.states and "dose" not in get_offers("analysis", analysis):
        raise NotApplicable("It compares arms, and the treatment is a dose.")


def analyse_all(result: Any, parameters: Mapping[str, Mapping[str, Any]] | None = None) -> list[Section]:
    """Run every installed analysis, and give the sections in the order of the report.

    An analysis that fails does not stop the others. Only a mistake in `parameters` is raised.

    Args:
        result: A fitted model, or a `Result`.
        parameters: For some analyses by name, such as `{"subgroups": {"by": ["sex"]}}`.
    """
    result = get_result(result)
    asked = {find_entry("analysis", name).name: given for name, given in (parameters or {}).items() if given}
    # Those that can be refused come first, so that the user does not wait for the others.
    names = dict.fromkeys([*asked, *installed("analysis")])
    sections = [section for name in names for section in _run_analysis(result, name, asked.get(name))]
    return sorted(sections, key=lambda section: (section.order, section.analysis))


def get_section_arm(result: Result, comparison: Result) -> Any:
    """The `arm` of the sections on one of a result's comparisons."""
    return None if comparison is result else comparison.prepared.treated


def _run_analysis(result: Result, name: str, parameters: Mapping[str, Any] | None) -> Iterator[Section]:
    log.info("Analysing: %s", name)
    was_asked = bool(parameters)
    try:
        analysis = guarded("analysis", {**(parameters or {}), "name": name})
        declarations = get_declarations(analysis)
        order = float(declarations.order)
    except Exception as error:
        if was_asked:
            raise
        yield Section(name, _describe_failure(name, error), "failed")
        return
    for one in [result] if declarations.across_arms else result.comparisons:
        section = partial(Section, name, order=order, arm=get_section_arm(result, one), was_asked=was_asked)
        try:
            _check_treatment_type(one, analysis)
            yield section(analysis.analyse(one))
        except (NotApplicable, InputError) as reason:
            if was_asked and isinstance(reason, InputError):
                raise
            yield section(Finding(_format_title(name), "Does not apply", [str(reason)]), "not applicable")
        except (Exception, SystemExit) as error:
            yield section(_describe_failure(name, error), "failed")


def _describe_failure(name: str, error: BaseException) -> Finding:
    """The error's own words may quote a cell, so they go to the log and not into the report."""
    log.warning("The analysis %r failed: %s", name, error if isinstance(error, HtefsError) else repr(error))
    sentence = f"It raised {type(error).__name__}. To see where, call `analyse(model.result_, {name!r})` in Python."
    return Finding(_format_title(name), "Failed", [sentence], is_warning=True)


def _format_title(name: str) -> str:
    return f"The analysis `{name}`"
