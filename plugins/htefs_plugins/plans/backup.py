"""Keeps a person's edits when a plan is replaced. A plan ends in a checksum of its text, which shows an edit."""

import hashlib
import logging
from pathlib import Path

CHECKSUM_PREFIX = "# Checksum of the text above: "

log = logging.getLogger("htefs")


def append_checksum(text: str) -> str:
    return f"{text}{CHECKSUM_PREFIX}{_hash_text(text)}\n"


def back_up_edited_plan(path: Path) -> None:
    """Copy the file at `path` aside, unless it is a plan exactly as htefs wrote it."""
    if not path.is_file():
        return
    text = path.read_text("utf-8", "replace")
    if text != append_checksum(text.rpartition(CHECKSUM_PREFIX)[0]):
        backup_path = path.copy(path.with_stem(f"{path.stem}.edited-{_hash_text(text)}"))
        log.warning("%s had edits, which only --plan applies. A copy of it is kept as %s.", path, backup_path.name)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
