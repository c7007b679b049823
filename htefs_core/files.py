"""Writing a file so that a reader, or a crash, finds either the old one or the whole new one."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as written:
            os.fsync(written.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_output_paths(targets: Iterable[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before any work, files that cannot be written or that would replace an input."""
    for target in targets:
        directory = next(parent for parent in target.absolute().parents if parent.exists())
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            raise InputError(
                f"Cannot write {target}: {directory} is {'read-only' if directory.is_dir() else 'a file'}."
            )
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a directory.")
        for source in (path for path in inputs if path.exists()):
            if target.exists() and target.samefile(source):
                raise InputError(f"Writing {target} would replace the input {source.name}. Choose another --out.")
            if source.resolve() in target.resolve().parents:
                raise InputError(f"{target} would become a part of the input {source.name}. Choose another --out.")
