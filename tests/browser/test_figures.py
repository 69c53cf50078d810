"""Every figure equals the list that it links to."""

import json
import re
import time
from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from skillapp.access.teams import team_names
from skillapp.calllog.periods import HOUR
from skillapp.calllog.storage import write_records
from skillapp.models.calls import Call
from skillapp.operations.demo.staging import stage_demo
from skillapp.releases.rollouts import abort_rollout
from tests.browser import chromium
from tests.browser.unmarked import UnmarkedText, strings_in
from tests.calllog.records import record
from tests.console import ADMIN
from tests.figures import CallList, Page, compare_point, untrue_figures
from tests.releases.scene import publish_two, start
from tests.translations.pseudo_locale import pseudo_locale

ROWS = 50
PATIENCE_MS = 120_000
MARKS = {"bar": ".barlayer .trace", "scatter": ".scatterlayer .trace"}


@pytest.fixture
def demo(browser, transactional_db):
    """It runs a runtime of its own, so it must come before the console's fixture."""
    stage_demo()


def click_mark(page, address, chart_number, name, press=None):
    """Clicks the series' last mark that no other covers. Returns the series, and the index of that mark."""
    page.set_default_timeout(PATIENCE_MS)
    page.goto(address)
    chromium.wait_for_charts(page)
    chart = page.locator(".chart").nth(chart_number)
    chart.scroll_into_view_if_needed()
    data = json.loads(chart.get_attribute("data-figure"))["data"]
    number = [trace["name"] for trace in data].index(name)
    trace = data[number]
    drawn = [index for index, y in enumerate(trace["y"]) if y is not None]
    marks = chart.locator(MARKS[trace["type"]]).nth(number).locator(".point")
    boxes = marks.evaluate_all("marks => marks.map((mark) => mark.getBoundingClientRect().toJSON())")
    places = dict(zip(drawn, [box for box in boxes if box["height"]], strict=True))
    pixel = chart.evaluate("({ layout: { yaxis: { range } }, clientHeight }) => (range[1] - range[0]) / clientHeight")
    for index in reversed(drawn):
        box, others = places[index], [each["y"][index] for each in data if each is not trace]
        apart = all(y is None or abs(y - trace["y"][index]) > 4 * pixel for y in others)
        if box["height"] >= 3 if trace["type"] == "bar" else apart:
            (press or page.mouse.click)(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            page.wait_for_url("**/calls/?*")
            return trace, index
    pytest.fail(f"No mark of {name} can be clicked.")


def test_every_figure_of_the_demo_equals_its_list_and_every_text_is_marked(demo, console, page, tmp_path):
    pages, waiting = console.pages("viewer"), ["/", "/?range=24h", "/releases/", "/review/", "/review/?week=this"]
    seen, untrue, kinds = set(waiting), [], set()
    for address in waiting:
        reply = pages.get(address)
        assert reply.status_code == 200, address
        kind = reply.resolver_match.url_name
        if kind not in ("home", "skill-health", "releases", "release", "review"):
            continue
        kinds.add(kind)
        if kind != "releases" and "There were no calls" not in reply.text:
            untrue += untrue_figures(reply.text)
        for target, link in Page(reply.text).links:
            path = urlsplit(target).path
            if path in ("", "/calls/"):
                continue
            assert not re.fullmatch(r"[\d,.%]+", link.text.strip()), f"Teach this test to count the list at {target}"
            # One range of each page is enough, and the review's arrows lead on for years.
            if path not in seen and resolve(path).url_name != "review-file":
                seen.add(path)
                waiting.append(target)
    assert not untrue, "\n".join(map(str, untrue))
    assert kinds == {"home", "skill-health", "releases", "release", "review"}

    for number, name in ((0, "OK"), (2, "p50"), (3, "1.0.0"), (4, "1.1.0")):
        trace, index = click_mark(page, "/skills/query_logistics/health/", number, name)
        assert page.url == console.url + trace["links"][index]
        shown, listed = compare_point(trace, index)
        assert shown == listed
        expect(page.locator("tbody tr")).to_have_count(min(CallList(page.url).count, ROWS))

    with pseudo_locale(tmp_path / "locale"):
        requests = Call.objects.values_list("query", flat=True).distinct()
        data = [*strings_in("skills/**/*", "skillapp/operations/demo/**/*"), *filter(None, requests), *team_names()]
        # The samples put their own errors together, and the review draws calls at random.
        data += {error["message"] for error in Call.objects.filter(outcome="declined").values_list("error", flat=True)}
        unmarked = UnmarkedText(page, [*data, "viewer"])
        unmarked.crawl(console.pages(), "/", paths=3, queries=2)
        unmarked.open("/skills/query_logistics/health/")
    assert not unmarked.found, str(unmarked)


def test_a_click_or_a_tap_opens_the_series_under_it(console, open_page):
    at = time.time() - HOUR
    for outcome, calls, version in (("ok", 30, "1.0.0"), ("fault", 3, "1.1.0"), ("refused", 9, "1.1.0")):
        write_records(record("orders", outcome, at, version=version, latency_ms=10 + n**2) for n in range(calls))
    page, phone = open_page(), open_page(width=390, has_touch=True)
    for device, number, name, rows in (
        (page, 0, "Fault", 3),
        (page, 1, "1.0.0", 30),
        (page, 2, "p50", 17),
        (phone, 0, "Fault", 3),
    ):
        press = phone.touchscreen.tap if device is phone else None
        trace, index = click_mark(device, "/skills/orders/health/?range=24h", number, name, press)
        assert device.url == console.url + trace["links"][index]
        expect(device.locator("tbody tr")).to_have_count(rows)


def test_the_label_of_a_release_covers_no_bar(console, open_page):
    publish_two(console)
    start()
    abort_rollout("echo", actor=ADMIN)
    write_records(record("echo") for _ in range(5))
    for width in (1440, 390):
        page = open_page(width=width)
        page.goto("/skills/echo/health/")
        chromium.wait_for_charts(page)
        chart = page.locator(".chart").first
        legend, label, bar = (chart.locator(part).last.bounding_box() for part in (".legend", ".annotation", ".point"))
        assert legend["y"] + legend["height"] <= label["y"]
        assert label["y"] + label["height"] <= bar["y"]
