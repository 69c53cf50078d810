"""The switch between languages, and that every text of every page is marked for translation."""

import pytest
from django.test import Client
from playwright.sync_api import expect

from tests.browser.crawler import page_routes, route_of
from tests.browser.scene import STARTS, one_of_everything, variants_of
from tests.browser.test_every_action import UNREACHED
from tests.browser.unmarked import UnmarkedText, strings_in
from tests.translations.pseudo_locale import pseudo, pseudo_locale

SCENE = ["tests/browser/scene.py", "tests/console.py", "tests/remote_servers.py", "tests/kinds/stdio_server.py"]
SCENE += ["tests/calllog/records.py", "tests/workflows/flows.py", "tests/agent/endpoint.py"]
MADE_UP = ["It is one", "It is two", "Errno", "No such file or directory", "billing", "call"]
"""What the scene's code puts together, or gets from Python."""


@pytest.fixture(autouse=True)
def _pseudo_locale(tmp_path):
    with pseudo_locale(tmp_path / "locale"):
        yield


def test_a_person_switches_before_and_after_signing_in_and_loses_nothing(console, open_page):
    visitor = open_page(None, locale="zh-CN")
    visitor.goto("/sign-in/")
    expect(visitor.locator("h1")).to_have_text(pseudo("Sign in"))
    visitor.get_by_role("button", name="English").click()
    expect(visitor.locator("h1")).to_have_text("Sign in")

    page = open_page()
    page.goto("/skills/")
    page.goto("/keys/new/")
    page.fill("main [name=name]", "half-typed")
    page.click(".account summary")
    page.get_by_role("button", name="简体中文").click()
    expect(page.locator("html")).to_have_attribute("lang", "zh-hans")
    expect(page.locator("main [name=name]")).to_have_value("half-typed")
    page.go_back()
    expect(page.locator("h1")).to_have_text(pseudo("Skills"))


@pytest.mark.timeout(600)
def test_no_page_has_unmarked_text(console, page, monkeypatch, tmp_path):
    """The demo's pages are read by the test in test_figures.py, which has staged it."""
    with one_of_everything(console, monkeypatch, tmp_path):
        described = [
            f"The {skill} test skill." for skill in (*console.runtime.catalog.snapshot.skills, "old", "offered")
        ]
        unmarked = UnmarkedText(page, [*strings_in(*SCENE), *MADE_UP, *described])
        reached, actions = unmarked.crawl(console.pages(), *STARTS)
        unmarked.crawl(Client(), "/sign-in/")
        for address in ("/skills/lookup/health/?range=30d", "/skills/lookup/edit/", "/playground/?skill=lookup"):
            unmarked.open(address)
        page.fill("[name$='[\"count\"]']", "1.5")
        page.click("main button.primary")
        expect(page.locator("#request [aria-invalid=true]")).to_be_visible()
        unmarked.read("the playground, after a refusal")
    assert not unmarked.found, str(unmarked)
    reached |= {route_of(action.target) for action in [*actions, *variants_of(actions)]}
    assert page_routes() - reached <= {*UNREACHED, "manual/"}

    # It finds a word in each kind of place.
    page.evaluate("""() => document.body.insertAdjacentHTML("beforeend",
        '<p title="Stray title">Stray</p><input placeholder="Type here" aria-label="Lost label">'
        + '<svg><text>Jan 5</text></svg>')""")
    unmarked.read("a page with planted text")
    assert set(unmarked.found) == {"Stray title", "Stray", "Type here", "Lost label", "Jan"}
