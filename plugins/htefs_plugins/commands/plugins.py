"""`htefs plugins`: what is installed, and whether it works."""

import json
import logging
import sys
import warnings
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from htefs_core import hookimpl

from .fit import print_text
from .progress import progress

if TYPE_CHECKING:
    from .authoring.catalogue import Description

log = logging.getLogger("htefs")


@click.command("plugins")
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a list with one JSON object per plugin.")
@click.option("--check", is_flag=True, help="Run the conformance checks. The exit status is 1 if a plugin fails.")
def command(name: str | None, as_json: bool, check: bool) -> None:
    """List the installed methods, or describe one.

    NAME is a plugin (cmb, or search.none), a kind or a distribution. A plugin is shown with its parameters and its
    citation. To check one with parameters, write them as in cmb:alpha=0.01.
    """
    from attrs import asdict

    from htefs_core.plugin_api.specs import split_spec

    from .authoring import catalogue, listing

    expected, parameters = (None, {}) if name is None else split_spec(name)
    chosen, by_own_name = catalogue.find_matching_entries(expected)
    # What a plugin prints must stay out of the JSON.
    with progress(), redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        matches = [catalogue.describe_plugin(entry) for entry in chosen]
        checks = [_run_checks(item, parameters) if check else {} for item in matches]
    if as_json:
        print_text(json.dumps([asdict(one) | result for one, result in zip(matches, checks, strict=True)], indent=2))
    elif check:
        print_text(listing.format_table(matches, [": ".join(filter(None, result.values())) for result in checks]))
    else:
        print_text("\n\n".join(map(listing.format_details, matches)) if by_own_name else listing.format_table(matches))
    if any(result.get("check") == "failed" for result in checks):
        raise SystemExit(1)


def _run_checks(plugin: Description, parameters: dict[str, Any]) -> dict[str, str | None]:
    from htefs_core.errors import PluginError
    from htefs_core.testing import ConformanceError, NeedsParametersError, check_plugin

    if plugin.status != "ready":
        return {"check": "failed" if plugin.status == "broken" else "skipped", "reason": plugin.obstacle}
    log.info("Checking the %s %s", plugin.kind, plugin.name)
    try:
        check_plugin(plugin.kind, {"name": plugin.name, **parameters})
    except (ConformanceError, PluginError) as error:
        return {"check": "skipped" if isinstance(error, NeedsParametersError) else "failed", "reason": str(error)}
    return {"check": "passed", "reason": None}


@hookimpl
def htefs_command() -> click.Command:
    return command
