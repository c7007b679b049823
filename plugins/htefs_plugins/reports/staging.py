"""An output directory whose files are replaced together, and which keeps none from an earlier run."""

import hashlib
import logging
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from htefs_core.files import replace_atomically

MANIFEST = ".htefs-files"
"""The checksum and name of each file that the last run wrote, so that the next one deletes no other."""
OUTCOME_DIRECTORY = re.compile(r"outcome-\d+(?:-\w+)?/")

log = logging.getLogger("htefs")


class StagedDirectory(ExitStack):
    """No file is replaced until the `with` block succeeds, so a failure or Ctrl-C leaves no mix of two results.

    `names` are the relative paths that a run may write, in `path` and in the subdirectory of each outcome.
    """

    def __init__(self, path: Path, names: Collection[str]) -> None:
        super().__init__()
        self.path, self._names = path, names
        self.written_names: list[str] = []

    def stage_file(self, name: str) -> Path:
        """The temporary path to write the file `name` to."""
        log.info("Writing %s", name)
        self.written_names.append(name)
        return self.enter_context(replace_atomically(self.path / name))

    def list_replaceable_paths(self) -> list[Path]:
        """The files that a run may replace or delete."""
        prefixes = [f"{path.name}/" for path in self.path.glob("outcome-*")]
        prefixes = ["", *filter(OUTCOME_DIRECTORY.fullmatch, prefixes)]
        return [self.path / f"{prefix}{name}" for prefix in prefixes for name in self._names]

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if exception[0] is None:
            self._delete_stale_files()

    def _delete_stale_files(self) -> None:
        manifest, written = self.path / MANIFEST, [self.path / name for name in self.written_names]
        previous_entries = manifest.read_text("utf-8", "replace").splitlines() if manifest.is_file() else []
        for path in self.list_replaceable_paths():
            if path in written or not path.is_file():
                continue
            if self._format_manifest_entry(path) not in previous_entries:
                log.warning("%s is not a result of this fit. It was kept, because it may hold your own work.", path)
                continue
            path.unlink()
            for parent in path.relative_to(self.path).parents[:-1]:
                with suppress(OSError):  # It is not empty.
                    (self.path / parent).rmdir()
        with replace_atomically(manifest) as temporary_path:
            temporary_path.write_text("".join(f"{self._format_manifest_entry(path)}\n" for path in written), "utf-8")

    def _format_manifest_entry(self, path: Path) -> str:
        """A line in the format of `sha256sum`."""
        with path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.relative_to(self.path).as_posix()}"
