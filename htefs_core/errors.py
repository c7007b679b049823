"""The errors that a user can mend, and the hint that goes with a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


class HtefsError(ValueError):
    """A mistake that the user can mend. The command line prints it without a traceback."""


class InputError(HtefsError):
    """The table, a file or an option cannot be used as it is."""


class PluginError(HtefsError):
    """A plugin is unknown, cannot load, does not fit with the others, or broke its contract."""


class NotApplicable(HtefsError):
    """An analysis has nothing to say of this result. The message says why, as a sentence for the reader."""


def suggest_choices(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choices nearest to `name`, or lists them when none is near."""
    known = {str(choice).casefold(): str(choice) for choice in choices}
    if near := get_close_matches(str(name).casefold(), known):
        return f"Did you mean {' or '.join(repr(known[key]) for key in near)}?"
    listed = ", ".join(list(known.values())[:20]) + (", ..." if len(known) > 20 else "")
    return f"The choices are: {listed}." if known else "There is none to choose."


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, HtefsError) else f"{type(error).__name__}: {error}"
