from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from htefs_core import Problem, build
from htefs_plugins.shared.names import tokenize_text
from htefs_plugins.timing.names.lexicon import load_lexicon
from htefs_plugins.timing.names.splitting import split_compound


def build_problem(names, descriptions=None, outcome="y", treatment="t", rows=None):
    described = descriptions or {}
    rows = np.full((2, len(names)), 0.5) if rows is None else rows
    problem = Problem.from_arrays(
        rows,
        np.arange(len(rows)) % 2,
        np.arange(len(rows)),
        names,
        treatment_label=treatment,
        outcome_label=outcome,
        treatment_description=described.get(treatment, ""),
        outcome_description=described.get(outcome, ""),
    )
    columns = {node: evolve(one, description=described.get(one.label, "")) for node, one in problem.columns.items()}
    return evolve(problem, columns=columns)


def get_nodes(problem, labels):
    return frozenset(node for node in problem.columns if problem.label(node) in labels)


def get_evidence(names, *args, pre=(), post=(), **options):
    problem = build_problem(names.split() if isinstance(names, str) else names, *args, **options)
    problem = evolve(problem, pre=get_nodes(problem, pre), post=get_nodes(problem, post))
    result = build("timing", "words").weigh(problem, list(problem.columns))
    return {problem.label(node): one for node, one in result.items()}


def get_log_odds(*args, **options):
    return Counter({label: one.log_odds for label, one in get_evidence(*args, **options).items()})


def compute_mean_auc(studies):
    """Of later against earlier columns, within each study that has both."""
    scores = []
    for problem, later in studies:
        result = build("timing", "words").weigh(problem, list(problem.columns))
        if 0 < len(later) < len(problem.columns):
            ranks = [result[node].log_odds if node in result else 0 for node in problem.columns]
            scores.append(roc_auc_score([node in later for node in problem.columns], ranks))
    return np.mean(scores)


@pytest.fixture(scope="module")
def synthetic_studies():
    studies = []
    for block in Path(__file__).with_name("words_studies.txt").read_text("utf-8").split("\n\n")[1:]:
        marks, names, descriptions = zip(*(line.split(" ", 2) for line in block.splitlines()), strict=True)
        problem = build_problem(names[2:], dict(zip(names, descriptions, strict=True)), names[1], names[0])
        studies.append((problem, get_nodes(problem, [n for n, mark in zip(names, marks, strict=True) if mark == "+"])))
    return studies


PRE_TREATMENT_NAMES = """
    sex baseline_bmi bmi0 preBMI pre.score prescore blsbp before hx_mi famhist mumage ageAtEntry score_t1 wk0
    post_code PostCode postgraduate visits_last_30d spend_l90d sales_lag1 days_since_last_visit prior_event age_days
    baseline_pain_24h smoking_status churn_score mortality_risk
"""
POST_TREATMENT_NAMES = """
    after futime sessions_d7 sessions_7d bmi6mo bmi.12wk sbpfu postscore score_t2 earny2 age_at_death pre_eclampsia
    preterm change_from_baseline wt_change time2event days_since_randomisation dropout clicks cost side_effects
    followup_t1
"""
NEUTRAL_NAMES = """
    prescription pressure preference premium president posture post_count fuel baseball fever width heart_failure
    employment_status co2 sf36 x7 v12 X_1 var3 Column_12 f0 q12 w2 d7
"""


@pytest.mark.parametrize("name", PRE_TREATMENT_NAMES.split())
def test_a_name_reads_as_earlier(name):
    assert get_log_odds([name])[name] < 0


@pytest.mark.parametrize("name", POST_TREATMENT_NAMES.split())
def test_a_name_reads_as_later(name):
    assert get_log_odds([name])[name] > 0.5


@pytest.mark.parametrize("name", [*NEUTRAL_NAMES.split(), 7, "", "体重", ("a", 1)])
def test_a_name_says_nothing(name):
    assert get_evidence([name]) == {}


@pytest.mark.parametrize(
    ("description", "sign"),
    [
        ("Pain score at baseline", -1),
        ("Hospital visits in the 12 months before randomisation", -1),
        ("Number of children under 6 years old", -1),
        ("Costs, first wave", -1),
        ("WEIGHT AT 6 MONTHS", 1),
        ("Change in weight from baseline", 1),
        ("Earnings in the second year", 1),
        ("0 = alive, 1 = dead", 1),
    ],
)
def test_a_description_speaks_for_a_placeholder(description, sign):
    assert sign * get_log_odds(["v12"], {"v12": description})["v12"] > 0.5


@pytest.mark.parametrize(
    ("earlier", "later", "outcome"),
    [
        ("wt71", "wt82", "wt82_71"),
        ("re74 re75", "ue78", "re78"),
        ("re99", "ue04", "re04"),
        ("qq1 zz1", "zz2", "qq2"),
        ("zz", "zz_6m", "y"),
        ("zz_bl", "zz", "y"),
        ("before", "after", "y"),
        ("y0", "y2", "y1"),
    ],
)
def test_names_are_read_beside_one_another(earlier, later, outcome):
    result = get_log_odds(f"{earlier} {later}", outcome=outcome)
    assert all(result[name] < 0 for name in earlier.split())
    assert all(result[name] > 1 for name in later.split())


def test_years_in_descriptions_are_compared_but_codes_and_prices_are_not():
    descriptions = {
        "t": "Moved house in 1990",
        "y": "Rent in 1995",
        "a": "Savings in 1989  1: under 2000, 2: more",
        "b": "Savings in 1988 (US$2008)",
        "c": "Savings in 1993",
    }
    result = get_evidence("a b c", descriptions)
    assert max(result["a"].log_odds, result["b"].log_odds) < -0.5 < 0.5 < result["c"].log_odds
    assert result["c"].reason == "its description has `1993`, later than the treatment's `1990`"


def test_the_numbers_of_items_and_dummies_are_no_times():
    assert get_evidence([f"gene{number}" for number in range(2000)]) == {}
    dummies = np.eye(3)[np.arange(30) % 3]
    assert get_evidence("zz0 zz1 zz2", rows=dummies) == {}
    assert get_log_odds("zz0 zz1 zz2", rows=1 - dummies)["zz2"] > 1


def test_a_number_that_is_part_of_a_name_or_a_power_is_no_time():
    assert get_evidence(["sf36"], outcome="hamd17") == {}
    assert get_log_odds("age age2", outcome="zz2")["age2"] < -1


def test_the_length_of_a_treatment_is_not_its_start():
    assert get_log_odds(["zz_6wk"], {"t": "A 12-week course"})["zz_6wk"] > 1


def test_a_reason_quotes_the_words():
    assert (
        get_evidence("baseline_bmi")["baseline_bmi"].reason
        == "its name has `baseline`, which marks the start of a study"
    )


PIECES = st.sampled_from(
    ["pre", "post", "age", "wt", "y", "t", "w", "_", " ", "0", "1", "04", "82", "1990", "6m", "é", "²"]
)
TEXTS = st.lists(PIECES, max_size=4).map("".join) | st.text(max_size=12)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(TEXTS, TEXTS, min_size=3, max_size=8))
def test_any_text_gives_bounded_evidence_with_a_reason(descriptions):
    treatment, outcome, *names = descriptions
    result = get_evidence(names, descriptions, outcome, treatment, post=names[:1])
    assert all(0 < abs(one.log_odds) < 10 and one.reason for one in result.values())
    assert all("".join(split_compound(run)) == run for name in names for run in tokenize_text(name))


def test_no_phrase_belongs_to_two_categories():
    entries = {entry for phrases in load_lexicon(for_names=True).entries.values() for entry in phrases}
    assert [phrase for phrase, count in Counter(phrase for phrase, _ in entries).items() if count > 1] == []


def test_studies_from_many_fields_are_ranked_well(synthetic_studies):
    assert compute_mean_auc(synthetic_studies) > 0.95


@pytest.mark.parametrize(
    ("earlier", "outcome", "later"),
    [
        ("spend_jan", "spend_mar", "spend_apr"),
        ("spend_nov", "spend_dec", "spend_jan"),
        ("sales_dec_2023", "sales_feb_2024", "sales_mar_2024"),
        ("September", "October", "November"),
        ("base", "week4", "week8"),
        ("pre", "post1", "followup"),
        ("visit1", "visit2", "visit3"),
        ("y1", "y2", "y3"),
        ("bmd1", "bmd2", "bmd3"),
    ],
)
def test_the_outcomes_other_measurements_are_known_by_their_side(earlier, outcome, later):
    problem = build_problem([later, "sep_ever", earlier, "age"], {}, outcome, "treatment")
    result = build("timing", "words").weigh(problem, list(problem.columns))
    sides = {problem.label(node): evidence.of_outcome for node, evidence in result.items() if evidence.of_outcome}
    assert sides == {earlier: "earlier", later: "later"}


def test_first_numbered_name_is_a_repeat_beside_an_unnumbered_one():
    assert get_log_odds("health12 health30")["health12"] == 0 < get_log_odds("health health12 health30")["health12"]
