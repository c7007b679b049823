import re

import numpy as np
import pandas as pd
import pytest
from attrs import evolve

from htefs_core import HTEFS, Reading, Recipe, Verdict
from htefs_plugins.reports.layout import REQUIRED, Block, Entry, format_blocks
from tests.support import mediated_study


class MarkMediatorUncertain:
    def run(self, problem, selection, parts):
        node = next(node for node in problem.columns if problem.label(node) == "mediator")
        dropped = selection.drop({node: Verdict("uncertain", "could be either")})
        return evolve(dropped, readings=(Reading([node], selection.adjusters),), questions=(node,))


class DropInstrument:
    def run(self, problem, selection, parts):
        node = next(node for node in problem.columns if problem.label(node) == "noise")
        return selection.drop({node: Verdict("instrument", "predicts the treatment")})


def fit_study(change=lambda table: table, recipe="all-columns", **options):
    table, outcome, treatment, _ = mediated_study()
    return HTEFS(recipe, **options).fit(change(table), outcome, treatment=treatment)


def test_the_answer_names_the_control_and_the_dropped_column_that_matters_most_comes_first():
    model = fit_study(lambda table: table.assign(blank=None), post=["noise", "mediator"])
    text = model.summary()
    assert text.startswith(
        f"Average effect on outcome: +{model.ate_:.2f} (95% interval {model.ate_interval()[0]:.2f} to"
    )
    assert "treatment = 1 against the control, treatment = 0" in text
    assert text.index("  mediator") < text.index("  noise") < text.index("  blank")
    assert "declared to come after the treatment" in text


def test_an_open_question_gives_the_average_under_each_answer():
    model = fit_study(recipe=Recipe([MarkMediatorUncertain()], {"estimator": "t-learner"}))
    text = " ".join(model.summary().split())
    assert "Was `mediator` measured before the treatment?" in text
    assert f"If before, the average effect is {fit_study().ate_:.2f}; if after, {model.ate_:.2f}." in text
    low, high = model.result_.ordinary_interval()
    assert f"widened for the open questions; the ordinary one is {low:.2f} to {high:.2f}." in text


def test_a_recipe_that_does_not_look_at_timing_asks_nothing():
    text = fit_study().summary()
    assert "Open questions" not in text
    assert "widened" not in text


def test_sixty_columns_fit_on_one_screen():
    more = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 55))).add_prefix("a rather long name of a column ")
    lines = fit_study(lambda table: table.join(more), "auto", post=more.columns[:20]).summary().splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100


def test_a_name_cannot_command_the_terminal():
    name = "\x1b[2J[red]\n"
    text = fit_study(lambda table: table.rename(columns={"noise": name}), post=[name]).summary()
    assert "\x1b" not in text
    assert r"\x1b[2J[red]\n" in text


@pytest.mark.parametrize("arm_count", [8, 20])
def test_arms_are_one_table_within_the_line_limit(arm_count):
    table, outcome, _, _ = mediated_study()
    arms = np.random.default_rng(0).integers(arm_count, size=len(table))
    model = HTEFS(pre=["noise"], post=["mediator"]).fit(table[["noise", "mediator"]], outcome + arms, treatment=arms)
    lines = model.summary().splitlines()
    assert len(lines) <= 30
    assert [line.split()[0] for line in lines if re.match(r"  \d+ ", line)][:8] == list("01234567")
    assert any(line.startswith("  mediator") for line in lines)


def test_verbose_gives_every_reason_and_no_covariate_is_called_an_instrument():
    model = fit_study(recipe=Recipe([DropInstrument()], {"estimator": "t-learner"}))
    text = " ".join(model.summary(verbose=True).split())
    assert all(label in text and reason in text for label, reason in model.roles_.reason.items())
    assert model.roles_.role["noise"] == "instrument"
    for output in (text, model.summary(), model._repr_html_()):
        assert ("treatment-only" in output, "instrument" in output) == (True, False)


def test_entries_get_lines_in_order_of_priority():
    entries = [Entry([(3, "c")]), Entry([(1, "a"), (2, "a\nin detail")]), Entry([(REQUIRED, "required")])]
    blocks = [Block(entries, "Title")]
    assert [format_blocks(blocks, limit).splitlines()[1:-1] for limit in (1, 3, 4, None)] == [
        [],
        ["a"],
        ["a", "in detail"],
        ["c", "a", "in detail"],
    ]
