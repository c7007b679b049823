"""Detects a misspelt optional member, which the core would silently ignore."""

import inspect
from difflib import get_close_matches
from typing import get_protocol_members, is_protocol

from attrs import fields_dict

from ..data import capabilities
from ..plugin_api.declarations import Declarations
from ..plugin_api.featurizer import Featurizer
from ..plugin_api.guard import Guard

OPTIONAL_MEMBERS = {*fields_dict(Declarations), "from_data", "higher_is_better", "weigh_given"}.union(
    *(get_protocol_members(value) for value in [Featurizer, *vars(capabilities).values()] if is_protocol(value))
)
MIN_SIMILARITY = 0.88
"""One inserted, dropped or doubled letter in a name of five or more."""


def require_correct_spelling(plugin: object) -> None:
    """Raise AssertionError if a public member of the plugin's class is close to an optional member that it lacks."""
    plugin = plugin.inner if isinstance(plugin, Guard) else plugin
    absent = [member for member in OPTIONAL_MEMBERS if not hasattr(plugin, member)]
    # Instance fields are parameters and state, which may have any name.
    for name in dir(type(plugin)):
        is_field = inspect.ismemberdescriptor(inspect.getattr_static(plugin, name, None))
        if not name.startswith("_") and name not in OPTIONAL_MEMBERS and not is_field:
            for member in get_close_matches(name, absent, 1, MIN_SIMILARITY):
                raise AssertionError(f"It has `{name}`, which htefs does not use. Did you mean `{member}`?")
