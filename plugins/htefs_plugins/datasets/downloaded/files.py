"""Locates a benchmark's files: in the user's directory, or in the cache after a checksummed download."""

from collections.abc import Mapping
from pathlib import Path

from htefs_core import InputError

DOWNLOAD = "download"


def fetch_files(source: Path | str, base_url: str, checksums: Mapping[str, str]) -> list[Path]:
    """Return the path of each file name in `checksums`. Files in the user's directory are never modified."""
    if source == DOWNLOAD:
        return [download_file(base_url + name, checksum) for name, checksum in checksums.items()]
    return [find_file(Path(source), name) for name in checksums]


def find_file(directory: Path, name: str) -> Path:
    if not (directory / name).is_file():
        raise InputError(f'source must be "{DOWNLOAD}" or a directory that contains {name}, but it is {directory}.')
    return directory / name


def download_file(url: str, sha256: str) -> Path:
    """Download to the user's cache directory, unless the file is there with this checksum."""
    import pooch

    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", url.rpartition("/")[2], pooch.os_cache("htefs")))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download {url}. Give a directory with the files as `source`. {error}") from error
