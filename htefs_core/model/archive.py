"""Plain data in one file that runs no code when it is opened: a zip of one JSON text and NumPy's .npy arrays."""

import json
import zipfile
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

INDEX = "model.json"
MAX_BYTES = 2**30
"""Unpacked. A model of the widest table that can be fitted has far less."""


def write_archive(path: Path, data: Any) -> None:
    """`data` is made of JSON's values, tuples, arrays, and dicts with keys of any of those kinds."""
    with zipfile.ZipFile(path, "w") as archive:

        def create_member(name: str) -> zipfile.ZipInfo:
            """With no date, so that the same model is the same bytes."""
            info = zipfile.ZipInfo(name)
            info.compress_type = zipfile.ZIP_DEFLATED
            return info

        def encode_value(value: Any) -> Any:
            if isinstance(value, np.ndarray) and value.dtype != object:
                name = f"{len(archive.filelist)}.npy"
                with archive.open(create_member(name), "w") as file:
                    np.save(file, value, allow_pickle=False)
                return {"$array": name}
            if isinstance(value, Mapping):
                if all(isinstance(key, str) and not key.startswith("$") for key in value):
                    return {key: encode_value(item) for key, item in value.items()}
                return {"$pairs": [[encode_value(key), encode_value(item)] for key, item in value.items()]}
            if isinstance(value, tuple):
                return {"$tuple": [encode_value(item) for item in value]}
            if isinstance(value, list | Set | pd.Index | np.ndarray):
                return [encode_value(item) for item in value]
            return value.item() if isinstance(value, np.generic) else value

        # A label of another kind, such as a date, is found again by its text.
        text = json.dumps(encode_value(data), default=str)
        archive.writestr(create_member(INDEX), text)


def read_archive(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.filelist) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        if damaged := archive.testzip():
            raise ValueError(f"its part {damaged} fails its checksum")

        def decode_object(entry: dict[str, Any]) -> Any:
            if "$array" in entry:
                with archive.open(entry["$array"]) as file:
                    return np.load(file, allow_pickle=False)
            if "$pairs" in entry:
                return dict(entry["$pairs"])
            return tuple(entry["$tuple"]) if "$tuple" in entry else entry

        return json.loads(archive.read(INDEX), object_hook=decode_object)
