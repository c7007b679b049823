"""Unpickles a model of any release."""

import io
import pickle
from pathlib import Path
from typing import Any

from htefs_core.errors import InputError

from . import release_0_1, release_0_2


def unpickle(path: Path) -> Any:
    """Return the pickled object, with a model of an earlier release converted to the current classes."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    data = path.read_bytes()
    unpickler = release_0_1.Unpickler if release_0_1.SIGNATURE in data else release_0_2.Unpickler
    try:
        return unpickler(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, EOFError, ImportError, AttributeError) as error:
        raise InputError(f"{path.name} is damaged, or needs a package that is not installed ({error}).") from error
