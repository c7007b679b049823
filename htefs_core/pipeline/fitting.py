"""From the user's table and options to a Result. `HTEFS` and the command line both come through here."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from .. import services
from ..data.prepared import Prepared
from ..data.result import Result
from ..plugin_api.hookspecs import SLOTS
from ..plugin_api.parts import Parts
from ..services import prepare
from .assembly import assemble_parts
from .estimation import fit_prepared

KNOWLEDGE = ("pre", "post", "adjust", "descriptions", "randomized", "control", "treated", "population", "horizon")


def assemble_from_options(options: Mapping[str, Any]) -> Parts:
    timing = services.language_model.list_timing_sources(options) if _configures_timing(options) else None
    return assemble_parts(options["recipe"], timing, **{slot: options[slot] for slot in SLOTS})


def _configures_timing(options: Mapping[str, Any]) -> bool:
    return options["timing"] is not None or options["language_model"] is not None


def prepare_table(
    table: Any, outcome: Any, treatment: Any, options: Mapping[str, Any], parts: Parts, **vectors: Any
) -> Prepared:
    known: dict[str, Any] = {name: options[name] for name in KNOWLEDGE}
    known["options"] = {name: value for name, value in options.items() if name not in ("recipe", *SLOTS)}
    prepared = prepare(
        table, outcome, treatment, seed=options["random_state"], featurizer=parts.featurizer, **known, **vectors
    )
    given = {"outcome": outcome, "treatment": treatment, **vectors}.items()
    labels = {name: x if isinstance(x, str) else getattr(x, "name", None) for name, x in given if x is not None}
    return evolve(prepared, facts={**prepared.facts, "arguments": labels})


def fit_table(table: Any, outcome: Any, treatment: Any, options: Mapping[str, Any], **vectors: Any) -> Result:
    """`options` are the parameters of `HTEFS`, and `vectors` the weights, the groups and the like."""
    parts = assemble_from_options(options)
    return fit_with_options(prepare_table(table, outcome, treatment, options, parts, **vectors), parts, options)


def fit_with_options(prepared: Prepared, parts: Parts, options: Mapping[str, Any]) -> Result:
    """A language model is asked once, here, and its reply joins the options that the Result keeps."""
    if _configures_timing(options):
        options = services.language_model.record_reply(prepared.problem, options)
        parts = assemble_from_options(options)
    return fit_prepared(prepared, parts, options)
