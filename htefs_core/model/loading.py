"""Opens a saved model."""

from pathlib import Path

from .. import services
from ..errors import InputError
from .estimator import HTEFS
from .serialization import PICKLE_SUFFIXES, SerializedModel


def load(path: str | Path) -> HTEFS:
    """Open a model that `HTEFS.save` or `htefs fit --out` wrote, or that any release pickled.

    Only a file whose name ends in .pkl or .pickle is unpickled. That runs code, so open only pickles that you trust.

    Args:
        path: The file.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in PICKLE_SUFFIXES:
        return HTEFS._from_serialized(SerializedModel.read(path))
    model = services.unpickle(path)
    if not isinstance(model, HTEFS):
        raise InputError(f"{path.name} holds a {type(model).__name__}, not a model of htefs.")
    return model
