"""The size limits, which are checked before any fitting."""

from htefs_core.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 1_000_000_000
MAX_FILE_BYTES = 10_000_000_000
MAX_ARMS = 20
MAX_MAGNITUDE = 1e30
"""Tree learners work in float32, which ends a little above this."""

MIN_ARM_ROWS = 10
MIN_ARM_GROUPS = 5
MIN_NAMED_ROWS = 10
"""A label or a cell that fewer rows share is neither quoted in a note nor stored."""


def check_shape(row_count: int, column_count: int, subject: str = "The table") -> None:
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{subject} has {row_count:,} rows and {column_count:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use a random sample of the rows, or fewer columns."
        )


def check_file_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} holds more than the limit of {MAX_FILE_BYTES / 1e9:g} GB. "
            "Use a random sample of the rows, or fewer columns."
        )
