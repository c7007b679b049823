import json

import pytest

from tests.plugins.tables.support import run_cli


def test_demo_reproduces_published_nhefs_estimate(tmp_path):
    run = run_cli("demo", "--out", tmp_path, "--verbose")
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["ate"] == pytest.approx(3.4, abs=0.4)
    assert result["all_columns_ate"] == pytest.approx(0, abs=0.01)
    assert result["roles"]["wt71"]["kept"]
    assert not any(result["roles"][column]["kept"] for column in ("wt82", "sbp", "dbp", "death"))
    printed = " ".join(run.stdout.split())
    assert f"Average effect on weight change in kilograms: +{result['ate']:.2f}" in printed
    assert "all columns would give 0.00" in printed
    assert "For whom?" in printed
    for column, row in result["roles"].items():
        assert column in printed
        assert row["reason"] in printed
