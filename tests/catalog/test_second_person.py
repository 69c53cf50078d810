"""With the policy `second_person`, no one person's code reaches users."""

import pytest

from skillapp.access.actor import Actor, Role
from skillapp.access.keys import change_key
from skillapp.access.policy_store import change_policy
from skillapp.access.secrets import set_secret
from skillapp.access.users import actor_of_user, create_user
from skillapp.catalog.lifecycle import activate_version
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.models.access import AuditEntry, User
from skillapp.models.catalog import Version
from skillapp.publishing.sources.importing import import_source, refresh_source
from skillapp.publishing.sources.mcp_import import McpSource
from tests.console import ADMIN, PASSWORD, skill_files
from tests.pages import form_values
from tests.publishing.test_sources import an_hour_passes
from tests.releases.scene import LENIENT, judged, log_healthy_step
from tests.remote_servers import ToolServer, tool
from tests.web.test_editor import Browser
from tests.workflows.flows import flow, invoke, puppet, step

REQUIRED = (403, "SECOND_PERSON_REQUIRED")


def person(name, role=Role.OPERATOR):
    return actor_of_user(User.objects.filter(username=name).first() or create_user(name, role, PASSWORD, actor=ADMIN))


def pages_of(console, name):
    return console.pages(User.objects.get(username=name))


def publish(console, actor, mark, name="echo", options=None, **fields):
    """Publishes a version that answers `mark`."""
    files = skill_files(name, f"def run(params):\n    return {mark}\n", **fields)
    [result] = console.publish_files(files, actor, **options or {})
    return result


def refusal(reply):
    return reply.status_code, reply.json().get("error", {}).get("code")


def stable(name="echo"):
    version = get_skill(name).stable
    return version and version.number


@pytest.fixture
def ana(console):
    """The key of an operator whose 1.0.1 waits behind 1.0.0. Her colleague is ben."""
    publish(console, person("ana"), 0, effects="read")
    person("ben")
    console.api().patch("/policy", json={"second_person": True}).raise_for_status()
    publish(console, person("ana"), 1, effects="read")
    return console.api("operator", name="ana-ci", owner="ana")


@pytest.fixture
def ben(console, ana):
    return console.api("operator", name="ben-ci", owner="ben")


def test_the_policy_is_off_until_an_admin_sets_it_and_each_change_is_audited(console):
    console.publish()
    console.publish(description="Another text.", activate=True)
    assert stable() == "1.0.1"
    assert console.api("operator").patch("/policy", json={"second_person": True}).status_code == 403

    pages = console.pages()
    pages.post("/settings/", form_values(pages.get("/settings/")) | {"second_person": "on"})
    assert console.api().get("/policy").json()["second_person"] is True
    console.api().patch("/policy", json={"second_person": False})
    changes = AuditEntry.objects.filter(action="policy.change").order_by("pk")
    assert [entry.after for entry in changes] == [{"second_person": True}, {"second_person": False}]


def test_the_publisher_is_refused_every_way_into_service_and_a_colleague_is_not(console, ana, ben):
    version, forced = {"version": "1.0.1"}, {"override_gates": True, "reason": "Urgent."}
    for route, more in [
        ("activate", {}),
        ("activate", forced),
        ("approve", {}),
        ("rollout", {}),
        ("rollout", forced),
        ("rollout", {"shadow": True}),
        ("rollout", {"percent": 0, "named_users": ["u1"]}),
    ]:
        reply = ana.post(f"/skills/echo/{route}", json=version | more)
        assert refusal(reply) == REQUIRED
    assert reply.json()["error"]["hint"] == "These people can: ben."

    ben.post("/skills/echo/approve", json=version).raise_for_status()
    assert refusal(ana.post("/skills/echo/rollout", json=version)) == REQUIRED
    assert console.call()["data"] == 0
    ben.post("/skills/echo/activate", json=version).raise_for_status()
    assert console.call()["data"] == 1


def test_stopping_never_waits_and_what_was_rolled_back_needs_a_colleague_again(console, ana, ben):
    ben.post("/skills/echo/activate", json={"version": "1.0.1"})
    for action in ("disable", "enable", "rollback", "retire"):
        ana.post(f"/skills/echo/{action}").raise_for_status()
    assert not publish(console, person("ana"), 2).stable
    ana.post("/skills/echo/restore").raise_for_status()
    assert console.call()["data"] == 0
    assert refusal(ana.post("/skills/echo/activate", json={"version": "1.0.1", "reason": "Again."})) == REQUIRED


def test_the_publisher_may_narrow_a_release_but_not_take_it_further(console, ana, ben):
    release = "/skills/echo/rollout"
    ben.post(release, json={"version": "1.0.1", "shadow": True}).raise_for_status()
    assert refusal(ana.patch(release, json={"shadow": False})) == REQUIRED
    ben.patch(release, json={"percent": 20, "named_users": ["u1", "u2"]}).raise_for_status()
    for wider in [
        {"percent": 21},
        {"auto": True},
        {"named_users": ["u3"]},
        {"named_keys": ["ana-ci"]},
        {"min_calls": 1},
        {"watch_results": False},
        {"ignore": ["price"]},
        {"steps": [100]},
    ]:
        assert refusal(ana.patch(release, json=wider)) == REQUIRED, wider
    assert refusal(ana.post(f"{release}/promote")) == REQUIRED
    ana.patch(release, json={"percent": 5, "named_users": ["u1"]}).raise_for_status()
    ana.post(f"{release}/pause").raise_for_status()
    assert refusal(ana.post(f"{release}/resume")) == REQUIRED
    ana.post("/skills/echo/disable")
    ana.post("/skills/echo/enable")
    assert ana.get(release).json()["paused"]
    ana.post(f"{release}/abort").raise_for_status()


def test_an_automatic_release_that_a_colleague_started_ends_by_itself(console, ana, ben):
    plan = {
        "version": "1.0.1",
        "auto": True,
        "steps": [50],
    } | LENIENT
    ben.post("/skills/echo/rollout", json=plan).raise_for_status()
    log_healthy_step()
    judged()
    assert stable() == "1.0.1"


def test_a_first_version_waits_and_publishing_activates_nothing(console, ana):
    first = publish(console, person("ana"), 1, "fresh")
    assert (first.status, first.stable) == ("published", False)
    assert "second_person" in [problem.rule for problem in first.problems]
    assert console.api("agent").get("/skills/fresh").status_code == 409
    assert "fresh" not in console.api("agent").get("/tools").text

    for mark, options in enumerate([{"activate": True}, {"activate": True, "dev": True}], 2):
        result = publish(console, person("ana"), mark, options=options)
        assert (result.status, result.stable) == ("published", False)
        assert "a second person must approve it" in result.problems[-1].reason
    assert stable() == "1.0.0"


def test_the_same_files_keep_their_first_publisher(console, ana):
    assert publish(console, person("ben"), 1, effects="read").status == "unchanged"
    assert refusal(ana.post("/skills/echo/activate", json={"version": "1.0.1"})) == REQUIRED
    assert publish(console, person("ben"), 1, options={"activate": True}, effects="read").stable


def test_an_edit_and_a_skill_that_replaces_a_sample_wait(console):
    console.publish_files(skill_files("demo", tags=["sample"]), samples=True)
    console.publish()
    change_policy(actor=ADMIN, second_person=True)
    assert not publish(console, person("ana"), 1, "demo").stable
    assert stable("demo") is None

    editor = Browser(pages_of(console, "ana"), "/skills/echo/edit/")
    editor.replace("SKILL.md", "test skill", "tool to prefer")
    editor.send("save")
    assert "until a second person approves it" in editor.client.get("/skills/echo/versions/").text
    reply = editor.client.post("/skills/echo/versions/activate/", {"version": "1.0.1"})
    assert (reply.status_code, stable()) == (403, "1.0.0")


def test_a_key_is_an_actor_of_its_own_or_counts_as_its_owner_then_and_now(console, ana):
    def barred(version, actor):
        return SecondPersonRule(actor).bars(Version.objects.get(number=version))

    def key(name):
        console.runtime.catalog.refresh()
        return next(each.actor for each in console.runtime.catalog.snapshot.keys.values() if each.actor.name == name)

    console.key("operator", "ci")
    console.key("operator", "other")
    by_ci, by_ana_ci = publish(console, key("ci"), 2).version, publish(console, key("ana-ci"), 3).version
    assert [barred(by_ci, actor) for actor in (key("ci"), key("other"), person("ana"))] == [True, False, False]
    assert [barred(by_ana_ci, actor) for actor in (key("ana-ci"), key("ci"), person("ana"))] == [True, False, True]

    change_key("ci", actor=ADMIN, owner="ana")
    change_key("ana-ci", actor=ADMIN, owner="")
    assert all(barred(by_ci, actor) for actor in (key("ci"), person("ana")))
    assert all(barred(by_ana_ci, actor) for actor in (key("ana-ci"), person("ana")))

    Version.objects.update(publisher="")  # as an earlier release stored them
    assert all(barred(number, actor) for number in ("1.0.1", by_ci) for actor in (key("ci"), person("ana")))
    assert not any(barred(number, person("ben")) for number in ("1.0.1", by_ci))

    by_command = publish(console, Actor("cli:ben", Role.ADMIN), 4).version
    actors = Actor("cli:ben", Role.ADMIN), person("ben"), person("ana"), Actor("cli:ana", Role.ADMIN)
    assert [barred(by_command, actor) for actor in actors] == [True, True, False, False]


def test_a_source_s_tools_wait_and_a_scheduled_refresh_counts_as_its_importer_s(console, ana, ben):
    def activate_all(api):
        seen = api.get("/waiting", params={"source": "calc"}).json()["seen"]
        return api.post("/waiting/activate", json={"source": "calc", "seen": seen})

    set_secret("TOKEN", "a-secret-value", actor=ADMIN)
    with ToolServer([tool("add")]) as server:
        terms = McpSource(name="calc", url=server.url, headers={"X-Token": "${secrets.TOKEN}"})
        assert not import_source(terms, actor=person("ana")).skills[0].stable
        assert refusal(activate_all(ana)) == REQUIRED
        activate_all(ben).raise_for_status()

        server.tools[:] = [tool("add", "Changed once.")]
        an_hour_passes(console)
        assert refusal(activate_all(ana)) == REQUIRED
        activate_all(ben).raise_for_status()
        assert get_skill("calc_add").description == "Changed once."

        server.tools[:] = [tool("add", "Changed twice.")]
        refresh_source("calc", actor=person("ben"))
        assert refusal(activate_all(ben)) == REQUIRED
        activate_all(ana).raise_for_status()
        assert get_skill("calc_add").description == "Changed twice."


def test_no_pin_grant_or_fallback_brings_an_agent_to_a_version_that_waits(console):
    puppet(console)
    waiting = puppet(console, mark=2)
    flow(console, [step("a", version=waiting)], "${steps.a.by}")
    console.api().patch("/skills/flow", json={"grants": ["puppet"]}).raise_for_status()
    console.publish("crash", "def run(params):\n    raise OSError\n", fallback="spare", effects="read")
    agent = console.api("agent")
    assert invoke(agent)["data"] == 2

    change_policy(actor=ADMIN, second_person=True)
    publish(console, ADMIN, 7, "spare", effects="read")
    assert invoke(agent)["error"]["cause"] == "FORBIDDEN"
    assert agent.post("/skills/puppet/invoke", json={"version": waiting}).status_code == 403
    assert not invoke(agent, "crash")["success"]

    activate_version("puppet", waiting, actor=person("ben"))
    activate_version("spare", "1.0.0", actor=person("ben"))
    assert (invoke(agent)["data"], invoke(agent, "crash")["data"]) == (2, 7)


def test_no_page_offers_the_publisher_a_button_that_would_be_refused(console, ana, ben):
    set_secret("TOKEN", "a-secret-value", actor=ADMIN)
    publish(console, person("ana"), 2, options={"source": "upload:tools"}, effects="read", secrets=["TOKEN"])
    hers, his = pages_of(console, "ana"), pages_of(console, "ben")

    def check(address, *buttons):
        mine, theirs = hers.get(address).text, his.get(address).text
        assert [button for button in buttons if button in mine or button not in theirs] == []
        assert "These people can: ben." in mine
        assert "These people can" not in theirs

    check("/skills/echo/versions/", "/versions/activate/", "/versions/approve/", "Release gradually")
    check("/skills/echo/release/", "Start releasing")
    check("/skills/echo/runtime/", "/versions/approve/")
    check("/sources/waiting/?source=upload:tools", 'name="release"', "Activate the ticked")
    check("/waiting/", 'value="release"', 'value="activate"')

    release = ben.post("/skills/echo/rollout", json={"version": "1.0.1", "shadow": True}).json()["id"]
    check(f"/releases/{release}/", 'value="promote"', 'value="leave_shadow"', 'data-open="change-release"')
    ana.post("/skills/echo/rollout/pause")
    check("/skills/echo/release/", 'value="resume"')
    assert 'value="abort"' in hers.get("/skills/echo/release/").text
