import pandas as pd
from htefs_example.arff import ArffReader

from htefs_core import read_table
from htefs_core.testing import check_plugin


def test_reads_nominal_attribute_as_category(tmp_path):
    check_plugin("reader", "arff")
    (tmp_path / "trial.arff").write_bytes(ArffReader.sample)
    expected = pd.DataFrame({"age": [41, None, 35], "site": pd.Categorical(["3", "1", None], ["1", "2", "3"])})
    pd.testing.assert_frame_equal(read_table(tmp_path / "trial.arff"), expected)
