import io

import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from sklearn.exceptions import NotFittedError

from htefs_core import HTEFS, InputError, analyse, plots
from tests.plugins.reports.studies import fit_known_graph, fit_model, make_stepped_study

EVERY_PLOT = pytest.mark.parametrize("plot", [getattr(plots, name) for name in plots.__all__ if name != "draw"])
AGE = r"$\nonsense$"


@pytest.fixture(scope="module")
def model():
    table, outcome, treatment = make_stepped_study()
    table = table.replace({"west": r"$\west$"}).rename(columns={"age": AGE, "later": r"$\later$"})
    return fit_known_graph(table, outcome.rename(r"$\score$"), treatment)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def list_texts(ax):
    return [text.get_text() for text in ax.texts]


@EVERY_PLOT
def test_it_draws_on_the_given_axes_with_names_as_plain_text(plot, model, ax):
    open_figures = pyplot.get_fignums()
    assert plot(model, ax=ax) is ax
    assert ax.lines or ax.patches
    ax.figure.savefig(io.BytesIO(), format="png")  # It would raise on a name that was read as mathematics.
    assert pyplot.get_fignums() == open_figures


@EVERY_PLOT
def test_with_nothing_to_show_it_says_why(plot, ax):
    table, outcome, treatment = make_stepped_study(30)
    plot(fit_model(table[[]], outcome, treatment, recipe="all-columns"), ax)
    assert plot in (plots.effect_comparison, plots.sensitivity) or (not ax.axison and list_texts(ax)[0].endswith("."))


@EVERY_PLOT
def test_an_unfitted_model_is_refused(plot):
    with pytest.raises(NotFittedError):
        plot(HTEFS())


def test_without_axes_it_makes_a_pyplot_figure(model):
    pyplot.switch_backend("agg")
    figure = plots.overlap(model).figure
    assert figure.number in pyplot.get_fignums()
    pyplot.close(figure)


def test_the_comparison_marks_the_models_effect_and_that_of_all_columns(model, ax):
    plots.effect_comparison(model, ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    marks = {names[int(row)]: value for value, row in ax.collections[-1].get_offsets()}
    all_columns = analyse(model.result_, "choice").numbers["all_columns_ate"]
    assert (marks["This model"], marks["All columns"]) == (model.ate_, all_columns)


def test_each_bar_is_a_dropped_columns_shift(model, ax):
    shifts = analyse(model.result_, "choice").numbers["shifts"]
    assert [bar.get_width() for bar in plots.column_shifts(model.result_, ax).patches] == list(shifts.values())


def test_each_arrow_points_from_cause_to_effect(model, ax):
    plots.causal_graph(model, ax)
    ax.figure.draw_without_rendering()
    places = {text.get_text(): text.get_position() for text in ax.texts}

    def find_nearest(point):
        return min(places, key=lambda name: abs(places[name][0] - point[0]) + abs(places[name][1] - point[1]))

    shafts = [patch.get_path().vertices for patch in ax.patches if isinstance(patch, FancyArrowPatch)]
    score = r"$\score$"
    expected = {
        (AGE, score),
        ("region", score),
        ("risk", score),
        ("drug", score),
        ("risk", "drug"),
        (score, r"$\later$"),
    }
    assert {(find_nearest(shaft[0]), find_nearest(shaft[3])) for shaft in shafts} == expected


def test_a_leak_is_drawn_although_the_graph_was_learned_without_it(ax):
    table, outcome, treatment = make_stepped_study(500)
    assert "twice" in list_texts(plots.causal_graph(fit_model(table.assign(twice=2 * outcome), outcome, treatment), ax))


def test_the_plane_is_tiled_with_each_subgroups_effect_in_its_place(model, ax):
    plots.subgroup_plane(model, ax, columns=(AGE, "region"))
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    assert sum(tile.get_width() * tile.get_height() for tile in ax.patches) == (right - left) * (top - bottom)
    rows = [label.get_text() for label in ax.get_yticklabels()]
    places = {text.get_position(): round(float(text.get_text())) for text in ax.texts}
    found = {(x > 1, rows[int(y)].startswith("not")): effect for (x, y), effect in places.items()}
    assert found == {(False, True): 1, (True, True): 3, (False, False): 4, (True, False): 6}


def test_a_wrong_column_is_named_with_the_nearest(model, ax):
    with pytest.raises(InputError, match=r"no column called 'regoin' among the kept ones\. Did you mean 'region'"):
        plots.effect_by(model, ax, column="regoin")
    with pytest.raises(InputError, match="two different kept columns"):
        plots.subgroup_plane(model, ax, columns=("risk", "risk"))
