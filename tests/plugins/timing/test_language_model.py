import json
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError, PluginError, Problem, build, load
from tests.mock_language_model import create_completion, run_mock_server
from tests.plugins.tables.support import run_cli

API_KEY = "sk-test-0123456789"
STUDY = "Effect of a coaching call on spending"
FIT = ["fit", "study.csv", "-t", "call", "-y", "spend"]
MODEL_FLAGS = ["--language-model", "mock:1b", "--study", STUDY]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("htefs_plugins.timing.sources.language_model.client.user_cache_path", tmp_path.joinpath)
    with run_mock_server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        server.probabilities = {"v3": 0.97}
        yield server


@pytest.fixture
def table(server):
    """v3 is a mediator that is only a little imbalanced, so that neither its name nor the data date it."""
    rng = np.random.default_rng(0)
    v1, v2, noise = rng.normal(size=(3, 400))
    call = rng.random(400) < 1 / (1 + np.exp(-v1))
    v3 = 0.4 * call + noise
    spend = call + v1 + v2 + v3 + rng.normal(size=400)
    table = pd.DataFrame({"v1": v1, "v2": v2, "v3": v3, "call": call * 1, "spend": spend})
    table["region"] = rng.choice(["Ruritania", "Elbonia"], 400)
    table.to_csv("study.csv", index=False)
    return table


def fit_model(table, **options):
    return HTEFS(**options).fit(table.drop(columns=["call", "spend"]), table.spend, treatment=table.call)


def weigh_columns(labels=("a", "b"), **parameters):
    problem = Problem.from_arrays(np.zeros((2, len(labels))), [0, 1], [0, 1], labels)
    evidence = build("timing", {"name": "language-model", "model": "mock", **parameters}).weigh(
        problem, problem.columns
    )
    return {problem.label(node): value for node, value in evidence.items()}


def test_makes_no_request_without_a_model(table, server):
    fit_model(table, study=STUDY)
    assert server.requests == []


@pytest.mark.parametrize("probability", [0.02, 0.98])
def test_reply_decides_a_column_that_the_data_cannot_date(table, server, probability):
    server.probabilities = {"v3": probability}
    model = fit_model(table, language_model="mock", study=STUDY)
    assert set(model.features_) - {"region"} == ({"v1", "v2"} if probability > 0.5 else {"v1", "v2", "v3"})


def test_sends_exactly_the_displayed_prompt_and_no_cell(table, server):
    Path("codebook.csv").write_text("variable,description\nv3,Minutes in the app\n")
    arguments = [*FIT, *MODEL_FLAGS, "--codebook", "codebook.csv"]
    displayed = run_cli(*arguments, "--show-prompt").stdout
    assert server.requests == []
    run_cli(*arguments)
    (request,) = server.requests
    assert request["model"] == "mock:1b"
    assert "\n\n".join(message["content"] for message in request["messages"]) == displayed.rstrip("\n")
    assert json.loads(request["messages"][1]["content"]) == {
        "study": STUDY,
        "treatment": {"call": ""},
        "outcome": {"spend": ""},
        "columns": {"v1": "", "v2": "", "v3": "Minutes in the app", "region": ""},
    }
    assert "Ruritania" not in json.dumps(request)


def test_makes_one_request_for_all_arms(table, server):
    fit_model(table.assign(call=np.arange(400) % 3), control=0, language_model={"model": "mock", "cache": False})
    assert len(server.requests) == 1


def test_cache_is_keyed_by_model_and_prompt_and_survives_truncation(server, tmp_path):
    expected = weigh_columns()
    assert (weigh_columns(), len(server.requests)) == (expected, 1)
    next(tmp_path.rglob("*.json")).write_text('{"rand')
    assert (weigh_columns(), len(server.requests)) == (expected, 2)
    weigh_columns(model="another")
    weigh_columns(study=STUDY)
    assert len(server.requests) == 4


def test_splits_a_wide_table_and_matches_awkward_names(server):
    labels = ['say "x"', "say  x ", "a\nb", 7, "model_config", "", "τ"]
    server.probabilities = {"say  x _": 0.9, "7": 0.9, "τ": 1.0}
    evidence = weigh_columns(labels, columns_per_request=3)
    assert len(server.requests) == 3
    assert list(evidence) == labels
    assert [label for label in labels if evidence[label].log_odds > 0] == ["say  x ", 7, "τ"]
    assert np.isfinite(evidence["τ"].log_odds)


def test_plan_and_saved_model_repeat_the_fit_without_the_server(table, server):
    options = {"language_model": {"model": "mock", "cache": False}, "study": STUDY}
    model = fit_model(table, **options)
    model.save_plan("plan.toml")
    model.save("model.htefs")
    repeated = HTEFS.from_plan("plan.toml").fit(table, "spend", treatment="call")
    assert (repeated.ate_, repeated.ate_interval()) == (model.ate_, model.ate_interval())
    roles = json.loads(run_cli("fit", "study.csv", "--plan", "plan.toml", "--json").stdout)["roles"]
    assert {name: role["p_post"] for name, role in roles.items()} == pytest.approx(model.roles_.p_post.to_dict())
    rows = {"X": table[["v1", "v2", "v3", "region"]], "y": table.spend, "treatment": table.call}
    assert len(load("model.htefs").subgroups("region", **rows)) >= 2
    assert len(server.requests) == 1
    with pytest.raises(InputError, match="no answer for 'v4'"):
        fit_model(table.rename(columns={"v3": "v4"}), language_model=repeated.language_model)


def test_timing_option_selects_and_configures_the_source(table, server):
    run_cli("plan", *FIT[1:], "--timing", "words", "--timing", "language-model:model=mock,temperature=0,cache=false")
    assert [request["temperature"] for request in server.requests] == [0]
    assert run_cli("fit", "study.csv", "--plan", "plan.toml").exit_code == 0
    assert len(server.requests) == 1
    with pytest.raises(InputError, match="needs a model's name"):
        fit_model(table, timing="language-model")
    with pytest.raises(PluginError, match="Did you mean 'timeout'"):
        fit_model(table, language_model={"model": "mock", "timout": 1})


def test_outputs_hold_no_key_and_escape_the_reason(table, server):
    server.reason = '<script>alert(1)</script>\x1b[2J\n"] `x`'
    run = run_cli(*FIT, *MODEL_FLAGS, "--out", "out")
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert "\x1b" not in run.output
    assert HTEFS.from_plan("out/plan.toml").language_model["reply"]["columns"]["v3"]["probability"] == 0.97
    assert not any(API_KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def format_reply(percent):
    answer = {"reason": "", "percent_post_treatment": percent}
    return create_completion(json.dumps({"percent_randomized": 5, "columns": {"a": answer, "b": answer}}))


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (None, "did not reply within timeout=0.2 seconds"),
        ((429, {"error": {"message": "Slow down"}}), "rate limit or quota .* 'Slow down'"),
        ((401, {"error": {"message": f"Bad key {API_KEY}"}}), "rejected the key"),
        ((404, {"error": {"message": f"No such model for {API_KEY}"}}), r"HTTP 404: 'No such model for \[key\]'"),
        ((200, create_completion(None, refusal="I cannot help")), "refused: 'I cannot help'"),
        ((200, create_completion('{"percent_ran', "length")), "truncated its reply"),
        ((200, create_completion(None, "content_filter")), "content filter"),
        ((200, create_completion("")), "empty reply"),
        ((200, create_completion("Sure! Here it is.")), "Invalid JSON"),
        ((200, create_completion('{"percent_randomized": 5, "columns": {}}')), "required at 'columns.a'"),
        ((200, format_reply(150)), "less than or equal to 100"),
        ((200, format_reply(0.9)), "valid integer"),
        ((200, "<html>Sign in</html>"), "did not respond with a chat completion"),
        ((200, {"choices": []}), "did not respond with a chat completion"),
    ],
)
def test_failure_is_an_error_that_is_not_cached(server, response, message):
    server.responses = [response]
    with pytest.raises(InputError, match=message) as raised:
        weigh_columns(max_retries=0, timeout=0.2 if response is None else 60)
    assert API_KEY not in "".join(traceback.format_exception(raised.value))
    assert weigh_columns()["a"].log_odds < 0


def test_retries_after_a_rate_limit(server):
    server.responses = [(429, {}), (503, {})]
    assert (len(weigh_columns()), len(server.requests)) == (2, 3)


def test_local_server_needs_no_key_and_a_stopped_one_is_an_error(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert len(weigh_columns(cache=False)) == 2
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="cannot be reached"):
        weigh_columns(max_retries=0)


@pytest.mark.parametrize("url", ["127.0.0.1:8080/v1", "http://user:secret@127.0.0.1:port/v1"])
def test_invalid_server_address_is_an_error_without_its_password(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(InputError, match="OPENAI_BASE_URL must be like") as raised:
        weigh_columns()
    assert "secret" not in str(raised.value)


def test_missing_server_address_is_an_error_before_any_client_exists(monkeypatch):
    monkeypatch.setattr("openai.OpenAI", None)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(InputError, match="Set OPENAI_BASE_URL"):
        weigh_columns()
