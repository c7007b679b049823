"""Timing with recorded replies, served by a mock: `python -m tests.benchmarks.language_model ../shared`.

Counts the validation studies whose selected columns come within one standard error of the codebook's.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from htefs_core import HTEFS, InputError
from tests.mock_language_model import run_mock_server

SHUFFLE_SEEDS = (0, 1, 2)
UNLISTED_PROBABILITY = 0.03


def measure_miss(table, **options):
    try:
        return table.miss(HTEFS(**options).fit(table.x, table.y, treatment=table.t).features_)
    except InputError as error:
        print(f"{table.name} is refused: {error}")
        return np.nan


def measure_study(table, metadata, server):
    reply = metadata["language_model_reply"]
    probabilities = [reply["post"].get(column, UNLISTED_PROBABILITY) for column in table.x]
    shuffled = {f"shuffled {seed}": np.random.default_rng(seed).permutation(probabilities) for seed in SHUFFLE_SEEDS}
    misses = {"no reply": measure_miss(table)}
    for name, values in {"with reply": probabilities, **shuffled, "all zero": np.zeros(len(probabilities))}.items():
        server.probabilities, server.randomized = dict(zip(table.x, values, strict=True)), reply["randomized"]
        misses[name] = measure_miss(table, study=metadata["study"], language_model={"model": "mock", "cache": False})
    return misses


def main(shared_directory):
    sys.path.insert(0, str(shared_directory / "yardstick"))
    from tables import studies

    directory, rows = shared_directory / "data" / "validation", {}
    with run_mock_server() as server:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="mock")
        for table in studies(directory):
            rows[table.name] = measure_study(table, json.loads((directory / f"{table.name}.json").read_text()), server)
    misses = pd.DataFrame(rows).T
    print(misses.round(2).to_string(), f"Within 1 SE, of {len(misses)}:", sep="\n")
    print((misses.abs() <= 1).sum().to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
