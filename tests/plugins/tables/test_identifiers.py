import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import HTEFS, prepare


def simulate_study(trend, seed=0):
    rng, time = np.random.default_rng(seed), np.linspace(-2, 2, 2000)
    treatment = 1 * (rng.random(2000) < expit(trend * time))
    visits = treatment + rng.normal(size=2000)
    outcome = trend * time + visits + rng.normal(size=2000)
    tier = np.array(["silver", "bronze", "gold"])[np.digitize(visits, [0, 1])]
    return pd.DataFrame({"t": treatment, "y": outcome, "visits": visits, "tier": tier})


def test_confounding_sequence_number_is_adjusted_for():
    table = simulate_study(trend=1).assign(customer_id=np.arange(1000, 3000)).sample(frac=1, random_state=0)
    model = HTEFS().fit(table[["customer_id"]], table.y, treatment=table.t)
    assert model.features_ == ["customer_id"]
    assert model.ate_ == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("keys", [[], ["t"], ["y"], ["t", "y"], ["visits"], ["tier"], ["tier", "y"]])
def test_row_number_of_sorted_table_is_excluded(keys, ascending):
    table = simulate_study(trend=0).sort_values(keys, ascending=ascending).assign(row=np.arange(2000))
    assert "identifier" in prepare(table, "y", "t").unusable["row"]
