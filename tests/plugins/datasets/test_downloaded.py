"""The published benchmarks, on small files in their formats. Downloads come from a server on loopback."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
import pytest

from htefs_core import HtefsError, build
from htefs_core.testing import check_plugin
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.datasets.downloaded import acic2016, ihdp100, twins

STUDIES = Path(__file__).parents[3] / "docs" / "studies"
INSTANCE_COUNT = 12


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("benchmarks"), np.random.default_rng(0)
    for name, row_count in zip(ihdp100.CHECKSUMS, (90, 10), strict=True):
        arrays = {key: rng.normal(size=(row_count, INSTANCE_COUNT)) for key in ("yf", "mu0", "mu1")}
        covariates, treatment = rng.normal(size=(row_count, 3, INSTANCE_COUNT)), arrays["mu0"] > 0
        np.savez(directory / name, x=covariates, t=treatment.astype(float), **arrays)

    pd.DataFrame({"x_1": rng.normal(size=102), "x_2": rng.choice(["A", "B"], 102)}).to_csv(
        directory / "x.csv", index=False
    )
    for number in range(1, INSTANCE_COUNT + 1):
        outcomes = {"y0": rng.normal(size=102), "y1": 50 + rng.normal(size=102), "mu0": 1, "mu1": 1 + number}
        pd.DataFrame({"z": rng.integers(2, size=102), **outcomes}).to_csv(directory / f"zymu_{number}.csv", index=False)
    with zipfile.ZipFile(directory / "causallib.whl", "w") as wheel:
        for path in directory.glob("*.csv"):
            wheel.write(path, acic2016.WHEEL_DIRECTORY + path.name)

    covariates = {"gestat10": rng.integers(1, 11, 3000), "anemia": rng.choice([0, 1, np.nan], 3000)}
    covariates |= {"infant_id_0": range(3000), "bord_0": rng.integers(1, 3, 3000), "bord_1": 1}
    weights = {"dbirwt_0": 1000, "dbirwt_1": np.resize([1500, 1999, 2000], 3000)}
    mortality = {"mort_0": rng.integers(2, size=3000), "mort_1": 0}
    for name, columns in zip(twins.CHECKSUMS, (covariates, weights, mortality), strict=True):
        pd.DataFrame(columns).to_csv(directory / name)
    return directory


@pytest.fixture(autouse=True)
def requested_paths(directory, tmp_path, monkeypatch):
    """Point every download at a loopback server. The value lists its requests."""
    paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            paths.append(self.path)

    def compute_checksum(name):
        return hashlib.sha256((directory / name).read_bytes()).hexdigest()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        base_url = f"http://127.0.0.1:{server.server_port}/"
        for module in (ihdp100, twins):
            monkeypatch.setattr(module, "BASE_URL", base_url)
            monkeypatch.setattr(module, "CHECKSUMS", {name: compute_checksum(name) for name in module.CHECKSUMS})
        monkeypatch.setattr(acic2016, "WHEEL_URL", base_url + "causallib.whl")
        monkeypatch.setattr(acic2016, "WHEEL_SHA256", compute_checksum("causallib.whl"))
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield paths
        server.shutdown()


@pytest.mark.parametrize(("name", "file_count"), [("ihdp100", 2), ("acic2016", 1), ("twins", 3)])
def test_a_download_is_cached_equals_the_local_files_and_conforms(directory, requested_paths, name, file_count):
    check_plugin("dataset", f"{name}:source=download")
    downloaded, local = (build("dataset", {"name": name, "source": s}).draw(3) for s in ("download", directory))
    assert len(requested_paths) == file_count
    assert downloaded.features.equals(local.features)
    assert downloaded.outcome.equals(local.outcome)


@pytest.mark.parametrize(
    ("attribute", "change", "message"),
    [("WHEEL_SHA256", lambda _: "0" * 64, "does not match"), ("WHEEL_URL", lambda url: url + ".absent", "404")],
)
def test_a_failed_download_is_reported_and_not_cached(tmp_path, monkeypatch, attribute, change, message):
    monkeypatch.setattr(acic2016, attribute, change(getattr(acic2016, attribute)))
    with pytest.raises(HtefsError, match=f"Cannot download.*{message}"):
        build("dataset", "acic2016:source=download")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("name", ["ihdp100", "acic2016", "twins"])
def test_a_directory_without_the_files_is_an_error(tmp_path, requested_paths, name):
    with pytest.raises(HtefsError, match="or a directory that contains"):
        build("dataset", {"name": name, "source": tmp_path})
    assert not requested_paths


def test_ihdp100_keeps_the_published_split(directory):
    sample = build("dataset", {"name": "ihdp100", "source": directory}).draw(INSTANCE_COUNT + 5)
    with np.load(directory / "ihdp_npci_1-100.test.npz") as test:
        assert sample.test_rows == 10
        assert (sample.features[-10:] == test["x"][:, :, 5]).all(axis=None)
        assert sample.effects[-10:].tolist() == (test["mu1"] - test["mu0"])[:, 5].tolist()


@pytest.mark.parametrize(("repeats", "expected_count"), [(None, INSTANCE_COUNT), (3, 3), (50, INSTANCE_COUNT)])
def test_a_study_uses_each_instance_once_and_in_order(directory, repeats, expected_count):
    study = read_study({"datasets": [{"name": "acic2016", "source": str(directory)}], "methods": [{}]}, repeats)
    samples = [draw.setting.dataset.draw(draw.seed) for draw in study.iterate_draws()]
    assert [sample.effects[0] for sample in samples] == list(range(1, expected_count + 1))
    assert samples[0].test_rows == 11
    assert ((samples[0].outcome > 25) == samples[0].treatment).all()


def test_twins_reveals_one_twin_of_each_light_pair(directory):
    def draw_twins(**parameters):
        return build("dataset", {"name": "twins", "source": directory, **parameters}).draw(0)

    sample, trial, with_proxies = draw_twins(), draw_twins(confounded=False), draw_twins(proxy_noise=0)
    assert (len(sample.features), list(sample.features)) == (2000, ["gestat10", "anemia", "bord_0"])
    assert (sample.outcome == (sample.treatment - 1) * sample.effects).all()
    gestation = sample.features["gestat10"]
    assert sample.treatment.corr(gestation) > 0.3
    assert abs(trial.treatment.corr(gestation)) < 0.07
    assert with_proxies.features.shape == (2000, 32)
    assert (with_proxies.features["proxy_13"] == (gestation == 4)).all()


@pytest.mark.parametrize("name", ["standard-benchmarks", "model-selection"])
def test_the_shipped_configs_are_valid(name):
    assert read_study(STUDIES / f"{name}.toml").run_count >= 100
