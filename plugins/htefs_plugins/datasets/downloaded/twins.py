from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from attrs import define, field, validators
from scipy.special import expit

from htefs_core import Array, Sample, hookimpl

from .files import fetch_files

BASE_URL = "https://raw.githubusercontent.com/AMLab-Amsterdam/CEVAE/master/datasets/TWINS/"
CHECKSUMS = {
    "twin_pairs_X_3years_samesex.csv": "6ec6263e678f67205d584ebda083173c1ec44fb46ea7cfaafe3c87a31f612b86",
    "twin_pairs_T_3years_samesex.csv": "fbe6eb1cad27794c61cbbd8b11b72a26e96549e59d64fb88b07b30aaf2bae07d",
    "twin_pairs_Y_3years_samesex.csv": "d03428d23ed308673f9151e3934aa7712df27c1fed244ed44ecc80a98a60836b",
}
MAX_BIRTH_WEIGHT_GRAMS = 2000
# Row numbers, identifiers, and the heavier twin's birth order, which the lighter twin's determines.
EXCLUDED_COLUMNS = "Unnamed|infant_id|bord_1"
CONFOUNDER = "gestat10"
CONFOUNDER_LEVELS = range(1, 11)
PROXY_COPIES = 3


@define(eq=False)
class Twins:
    """First-year mortality of 11,984 same-sex pairs of US twins under 2 kg. The treatment is being the heavier twin.

    Each draw reveals one twin of each pair. A row's true effect is the difference within its pair: -1, 0 or 1.

    Args:
        source: "download", or a directory with the three files twin_pairs_{X,T,Y}_3years_samesex.csv.
        confounded: Whether the revealed twin depends on the length of gestation and on the other covariates, which
            are standardized for that. If false, it is chosen at random.
        proxy_noise: If given, the length of gestation is hidden, and replaced by three copies of its indicator
            columns in which each bit is flipped with this probability.
    """

    citation: ClassVar = "Louizos and others, NeurIPS 2017; data of Almond, Chay and Lee, QJE 2005"

    source: Path | Literal["download"]
    confounded: bool = field(default=True, validator=validators.instance_of(bool))
    proxy_noise: float | None = None
    _covariates: pd.DataFrame = field(init=False, repr=False)
    _potential_outcomes: Array = field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.proxy_noise is not None and not 0 <= self.proxy_noise <= 0.5:
            raise ValueError(f"proxy_noise must be a number from 0 to 0.5, but it is {self.proxy_noise!r}.")
        covariates, weights, mortality = map(pd.read_csv, fetch_files(self.source, BASE_URL, CHECKSUMS))
        is_light = (weights[["dbirwt_0", "dbirwt_1"]] < MAX_BIRTH_WEIGHT_GRAMS).all(axis=1)
        self._covariates = covariates.loc[is_light, ~covariates.columns.str.match(EXCLUDED_COLUMNS)]
        self._potential_outcomes = mortality.loc[is_light, ["mort_0", "mort_1"]].to_numpy(float)

    def draw(self, seed: int) -> Sample:
        rng, features = np.random.default_rng(seed), self._covariates.reset_index(drop=True)
        propensity = _draw_propensity(rng, features) if self.confounded else 0.5
        treatment = (rng.random(len(features)) < propensity).astype(int)
        if self.proxy_noise is not None:
            indicators = np.tile(features.pop(CONFOUNDER).to_numpy()[:, None] == CONFOUNDER_LEVELS, PROXY_COPIES)
            proxies = indicators ^ (rng.random(indicators.shape) < self.proxy_noise)
            features = features.join(pd.DataFrame(proxies.astype(int)).add_prefix("proxy_"))
        lighter, heavier = self._potential_outcomes.T
        return Sample(
            features,
            pd.Series(treatment, name="treatment"),
            pd.Series(np.where(treatment, heavier, lighter), name="outcome"),
            effects=heavier - lighter,
            post=frozenset(),
        )


def _draw_propensity(rng: np.random.Generator, covariates: pd.DataFrame) -> Array:
    """The published model: sigmoid(w_o'x + w_h (z / 10 - 0.1)), with w_o ~ N(0, 0.1 I) and w_h ~ N(5, 0.1)."""
    others = covariates.drop(columns=CONFOUNDER)
    standardized = ((others - others.mean()) / others.std()).fillna(0).to_numpy()
    gestation = covariates[CONFOUNDER].fillna(covariates[CONFOUNDER].median()).to_numpy()
    other_weights, gestation_weight = rng.normal(0, np.sqrt(0.1), others.shape[1]), rng.normal(5, np.sqrt(0.1))
    return expit(standardized @ other_weights + gestation_weight * (gestation / 10 - 0.1))


@hookimpl
def htefs_dataset() -> type[Twins]:
    return Twins
