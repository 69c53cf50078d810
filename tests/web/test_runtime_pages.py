"""A skill's Runtime tab, the Secrets page and the Status page."""

import pytest

from skillapp.catalog.lookup import get_skill
from skillapp.catalog.skill_settings import configure_skill
from tests.console import ADMIN
from tests.pages import form_values
from tests.remote_servers import closed_port

TAB = "/skills/echo/runtime/"


def as_shown(pages):
    return form_values(pages.get(TAB))


def test_overrides_hold_at_once_and_an_empty_field_gives_the_authors_value_back(console):
    console.publish(timeout=12)
    pages, api = console.pages("operator"), console.api()
    typed = {"timeout": "2.5", "retries": "0", "max_concurrency": "3", "effects": "read", "fault_codes": "A, B，A"}
    assert pages.post(TAB, typed | {"variables": "# mine\r\nexport A = 'x y'\r\n\r\nB=c=d"}).status_code == 302
    served = console.runtime.snapshot.skills["echo"]
    spec = served.stable.spec
    assert (spec.timeout, spec.retries, spec.max_concurrency, spec.effects) == (2.5, 0, 3, "read")
    assert (served.fault_codes, served.variables, served.log_payloads) == ({"A", "B"}, {"A": "x y", "B": "c=d"}, False)

    pages.post(TAB, {"retries": "0"})
    state = api.get("/skills/echo/runtime").json()
    assert (state["limits"]["timeout"], state["overridden"]) == (12, ["retries"])


def test_saving_the_form_untouched_changes_nothing(console):
    console.publish()
    configure_skill("echo", actor=ADMIN, variables={"A": "two\nlines", "B": " padded ", "C": '"quoted"', "D": ""})
    pages, before = console.pages(), get_skill("echo").revision
    assert pages.post(TAB, as_shown(pages)).status_code == 302
    assert get_skill("echo").revision == before


def test_a_mistake_is_shown_and_loses_nothing_that_was_typed(console):
    console.publish()
    pages = console.pages()
    shown = as_shown(pages) | {"fault_codes": "KEPT"}
    for wrong, words in [({"variables": "A=1\nno sign"}, "Line 2"), ({"timeout": "nan"}, "Enter a number")]:
        text = pages.post(TAB, shown | wrong).text
        assert (words in text, "KEPT" in text) == (True, True)
    for field, text in (("fault_codes", "X" * 200), ("variables", "A=" + "x" * 10_001)):
        [error] = pages.post(TAB, shown | {field: text}).context["form"].errors[field]
        assert "is longer than" in error
    assert get_skill("echo").fault_codes == []


def test_a_save_leaves_what_a_colleague_changed_and_two_peoples_variables_combine(console):
    console.publish()
    first, second = console.pages("operator"), console.pages("admin")
    opened = as_shown(second)
    first.post(TAB, as_shown(first) | {"variables": "THEIRS=1", "log_payloads": []})
    assert second.post(TAB, opened | {"timeout": "5"}).status_code == 302
    skill = get_skill("echo")
    assert (skill.overrides, skill.variables, skill.log_payloads) == ({"timeout": 5}, {"THEIRS": "1"}, False)

    told = second.post(TAB, opened | {"variables": "MINE=2"})
    assert "changed to “THEIRS=1”" in told.context["form"].errors["variables"][0]
    second.post(TAB, form_values(told))
    skill = get_skill("echo")
    assert (skill.overrides, skill.variables, skill.log_payloads) == (
        {"timeout": 5},
        {"THEIRS": "1", "MINE": "2"},
        False,
    )


def test_a_viewer_sees_the_runtime_and_changes_nothing(console):
    console.publish()
    console.call()
    viewer = console.pages("viewer")
    assert viewer.get(f"{TAB}load/").context["state"].workers == 1
    assert "An operator can change these" in viewer.get(TAB).text
    assert viewer.post(TAB, {"retries": "5"}).status_code == viewer.get("/secrets/").status_code == 403


def test_the_tab_shows_each_instance_of_an_http_skill(console):
    with closed_port() as address:
        console.publish(code=None, retries=0, http={"method": "GET", "path": "/", "instances": [address]})
        console.call()
    text = console.pages().get(TAB).text
    assert (address in text, "100%" in text) == (True, True)


def test_a_missing_secret_leads_from_the_tab_to_being_set(console):
    console.publish(secrets=["PEM"])
    pages = console.pages()
    assert "PEM is not set" in pages.get(TAB).text
    assert "Missing" in pages.get("/secrets/").text
    pages.post("/secrets/set/", {"name": "PEM", "value": "one\r\ntwo\r\n"})
    assert console.runtime.snapshot.secrets == {"PEM": "one\ntwo"}
    assert "PEM is not set" not in pages.get(TAB).text
    pages.post("/secrets/delete/", {"name": "PEM"})
    assert console.runtime.snapshot.secrets == {}


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_SANDBOX", "off")
    monkeypatch.setenv("SKILL_CONSOLE_MAX_TOTAL_MEMORY_MB", "777")
    monkeypatch.setenv("SKILL_CONSOLE_MAX_WORKER_PROCESSES", "33")


def test_the_status_says_plainly_when_there_is_no_sandbox(no_sandbox, console):
    console.publish()
    console.call()
    page = console.pages("viewer").get("/status/").text
    assert all(said in page for said in ("Python skills run with the server's rights", "777 MB", "33 processes"))
    status = console.api("viewer").get("/status").json()
    assert (status["isolation"]["name"], status["log"]["writable"]) == ("process", True)
    assert status["workers"]["limits"] == {"enforced": True, "total_memory_mb": 777, "processes": 33, "niceness": 5}
    assert status["workers"]["skills"] == [{"name": "echo", "workers": 1, "running": 0, "waiting": 0}]
    assert min(status["workers"]["memory_bytes"], status["database"]["size_bytes"]) > 100_000
    assert console.api("agent").get("/status").status_code == 403
