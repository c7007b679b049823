"""Writes a dataset's sample to a file, and its ground truth to a second file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from htefs_core.errors import InputError
from htefs_core.files import check_output_paths, replace_atomically
from htefs_core.plugin_api.protocols import Sample
from htefs_core.plugin_api.registry import resolve_plugin
from htefs_core.plugin_api.validation import wrap_plugin

from .grid import locate_files

SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
PARQUET = ".parquet"


def export_sample(spec: Mapping[str, Any], seed: int, out: Path) -> tuple[Sample, Path]:
    """Write one draw to `out`. Returns the sample, and the path of its ground truth."""
    suffixes = [*SEPARATORS, PARQUET]
    suffix = next((suffix for suffix in suffixes if out.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"Cannot tell the format of {out}. End its name with one of: {', '.join(suffixes)}.")
    truth_path = out.with_name(f"{out.name[: -len(suffix)]}.truth.json")
    located = locate_files("dataset", spec, Path.cwd())
    check_output_paths([out, truth_path], [value for value in located.values() if isinstance(value, Path)])
    entry, dataset = resolve_plugin("dataset", located)
    sample = wrap_plugin(entry, dataset).draw(seed)
    table = pd.concat([sample.features, sample.treatment, sample.outcome], axis=1)
    with replace_atomically(out) as temporary_path:
        if suffix == PARQUET:
            table.to_parquet(temporary_path, index=False)
        else:
            table.to_csv(temporary_path, sep=SEPARATORS[suffix], index=False)
    header = {"format": "htefs-truth", "version": 1, "dataset": spec, "dataset_version": entry.version, "seed": seed}
    with replace_atomically(truth_path) as temporary_path:
        temporary_path.write_text(
            json.dumps(header | _get_ground_truth(sample), indent=1, default=str), encoding="utf-8"
        )
    return sample, truth_path


def _get_ground_truth(sample: Sample) -> dict[str, Any]:
    return {
        "settings": dict(sample.settings),
        "treatment": sample.treatment.name,
        "outcome": sample.outcome.name,
        "test_rows": sample.test_rows,
        "post": None if sample.post is None else [label for label in sample.features if label in sample.post],
        "graph": None if sample.graph is None else list(sample.graph.edges),
        "effects": None if sample.effects is None else np.asarray(sample.effects).tolist(),
    }
