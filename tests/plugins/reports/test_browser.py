"""The report as Chromium shows it, with the network off."""

import shutil

import pytest

from tests.plugins.reports.studies import fit_known_graph, make_stepped_study

MARKUP = "</svg><script>console.error(1)</script>"
NAMES = {"age": r"$\frac$ 年齢", "region": '"><img src=x>', "risk": MARKUP, "later": "a_very_long_name_" * 12}
PICTURE_COUNT = 15

CUT_OFF_TEXT = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    return own.left < frame.left - 2 || own.right > frame.right + 2 || own.top < frame.top - 2
        || own.bottom > frame.bottom + 2;
}).map(text => text.textContent)"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].map(
    text => parseFloat(text.style.fontSize) * text.ownerSVGElement.getScreenCTM().a))"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the package playwright")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def report_url(browser, tmp_path_factory):
    table, outcome, treatment = make_stepped_study()
    table = table.replace({"west": "<i>$west$"}).rename(columns=NAMES)
    path = tmp_path_factory.mktemp("report") / "report.html"
    fit_known_graph(table, outcome.rename("</title>{{ 7 * 7 }}"), treatment.rename("_drug & co")).report(path)
    return path.as_uri()


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def test_it_opens_with_its_figures_and_no_error_or_request(page, report_url):
    events = []
    for kind in ("console", "pageerror", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(report_url)
    assert events == [report_url]
    figures = page.locator("figure svg[aria-label]").all()
    assert len(figures) == PICTURE_COUNT
    assert all(figure.bounding_box()["height"] > 100 and figure.locator("text").count() for figure in figures)


def test_names_and_values_stay_text(page, report_url):
    page.goto(report_url)
    assert page.locator("script, img, i").count() == 0
    assert page.title() == "The effect of _drug & co on </title>{{ 7 * 7 }}"
    assert set(page.locator(".columns .name").all_inner_texts()) == set(NAMES.values())
    assert {NAMES["age"], NAMES["region"], "<i>$west$"} <= set(page.locator("svg text").all_text_contents())


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (768, "screen"), (360, "screen"), (673, "print")])
def test_it_fits_and_can_be_read_at_each_width(page, report_url, width, media):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.goto(report_url)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(CUT_OFF_TEXT) == []
    assert page.evaluate(SMALLEST_TEXT) > 7.5
