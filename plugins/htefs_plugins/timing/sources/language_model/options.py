"""Turns the options `language_model`, `study` and `timing` of a fit into a configured source, and records its reply."""

from collections.abc import Mapping
from typing import Any

from attrs import asdict

from htefs_core import InputError, Problem, build, installed, wording

from . import LanguageModel

NAME = "language-model"


def list_timing_sources(options: Mapping[str, Any]) -> list[Any]:
    """The specs in `timing`, or of all installed sources, with this one configured by the other options."""
    other_specs, source = _resolve_source(options)
    return other_specs if source.model is None else [*other_specs, {"name": NAME, **asdict(source)}]


def record_reply(problem: Problem, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options with the model's reply in `language_model`, so that arms, refits and plans need no request."""
    _, source = _resolve_source(options)
    if source.model is None:
        return options
    reply = source.get_reply(problem)
    undeclared = sorted(problem.columns.keys() - problem.pre - problem.post)
    if missing := [label for node in undeclared if (label := str(problem.label(node))) not in reply["columns"]]:
        raise InputError(
            f"The recorded reply of the language model has no answer for {wording.names(map(repr, missing))}. Declare "
            f"their timing, or ask again with --language-model or language_model={source.model!r}."
        )
    return {**options, "language_model": {**_get_parameters(options), "model": source.model, "reply": reply}}


def format_prompts(problem: Problem, options: Mapping[str, Any]) -> str:
    """All the text that a fit with a language model would send."""
    _, source = _resolve_source(options)
    return "\n\n".join(map(str, source.build_prompts(problem)))


def _resolve_source(options: Mapping[str, Any]) -> tuple[list[Any], LanguageModel]:
    """The specs of the other sources, and this one, whose `model` is None if it is off."""
    specs = installed("timing") if options["timing"] is None else options["timing"]
    other_specs, parameters = [], {}
    for spec in specs if isinstance(specs, list | tuple) else [specs]:
        if isinstance(source := build("timing", spec), LanguageModel):
            parameters = asdict(source)
        else:
            other_specs.append(spec)
    is_requested = options["language_model"] is not None or (options["timing"] is not None and bool(parameters))
    parameters["study"] = parameters.get("study") or options["study"]
    source = build("timing", parameters | _get_parameters(options) | {"name": NAME})
    if is_requested and source.model is None:
        raise InputError(f"The timing source {NAME!r} needs a model's name. Pass --language-model or language_model=.")
    return other_specs, source


def _get_parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """A string is a model's name and no plugin spec, because names such as llama3.2:3b contain colons."""
    value = options["language_model"]
    return {} if value is None else dict(value) if isinstance(value, Mapping) else {"model": value}
