import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htefs_core import PluginError
from htefs_core.plugin_api.specs import normalize_name, split_spec


@pytest.mark.parametrize("written", ["τ-risk", "Tau Risk", "TAU_RISK", "tau–risk", " taurisk "])
def test_names_ignore_case_and_separators(written):
    assert normalize_name(written) == normalize_name("tau-risk")


@pytest.mark.parametrize(
    ("written", "parameters"),
    [
        ("x", {}),
        ("x:", {}),
        ("x:alpha=0.01, max-size = 2", {"alpha": 0.01, "max_size": 2}),
        ("x:alpha=.01", {"alpha": 0.01}),
        ("x:a=true,b=False,c=None,d=linear", {"a": True, "b": False, "c": None, "d": "linear"}),
        ("x:a=[1,2],b=3", {"a": [1, 2], "b": 3}),
        (r"x:graph=C:\my files\a,b.dot", {"graph": r"C:\my files\a,b.dot"}),
        ('x:learner={name="y",depth=2},folds=3', {"learner": {"name": "y", "depth": 2}, "folds": 3}),
        ('x:text="a,b=c",n=1', {"text": "a,b=c", "n": 1}),
        ({"name": "x", "max-size": 2}, {"max_size": 2}),
    ],
)
def test_parameters_are_read(written, parameters):
    assert split_spec(written) == ("x", parameters)


@pytest.mark.parametrize("written", ["x:alpha", "x:a=1,a=2", "x:name=y", {"alpha": 1}, {"name": 3}])
def test_what_cannot_be_read_is_refused(written):
    with pytest.raises(PluginError, match="name"):
        split_spec(written)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from("abcd"), st.integers() | st.booleans() | st.text("ab,=:[] ", max_size=6)))
def test_written_parameters_are_read_back(parameters):
    written = ",".join(f"{key}={json.dumps(value)}" for key, value in parameters.items())
    assert split_spec(f"x:{written}") == ("x", parameters)
