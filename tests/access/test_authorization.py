"""One function decides all access, so a rule about one skill holds at every door."""

import ast
import re
from pathlib import Path

import pytest

import skillapp
from skillapp.access import authorization
from skillapp.access.actor import Actor, Right, Role
from skillapp.catalog.lifecycle import disable_skill
from skillapp.errors import Forbidden
from skillapp.models.access import AuditEntry
from skillapp.releases.rollouts import start_rollout
from tests.access.test_every_door import address, pages, routes
from tests.console import ADMIN, ECHO, skill_files

OPERATOR = Actor("operator", Role.OPERATOR)
ROOT = Path(skillapp.__file__).parent.parent
NOT_ABOUT_ACCESS = {
    "skillapp/access/keys.py: key.role != Role.AGENT",  # only an agent key takes a scope
    "skillapp/access/keys.py: role is not Role.AGENT",  # an agent key's reach is its scope
    "skillapp/access/oidc/group_map.py: RIGHTS",  # orders roles by how wide they are
    "skillapp/access/oidc/group_map.py: self.role is Role.AGENT",  # that role is for tokens
    "skillapp/access/oidc/identities.py: identity.user.role == Role.ADMIN",  # the loss of the last admin is logged
    "skillapp/access/teams.py: role is Role.AGENT",  # no person has that role
    "skillapp/access/users.py: _personal(role) != user.role",  # the provider's users keep the roles of their groups
    "skillapp/access/users.py: change.before['role'] == Role.ADMIN",  # the last admin stays
    "skillapp/access/users.py: role is Role.AGENT",  # no person has that role
    "skillapp/api/routes/skills.py: request.auth.role is Role.AGENT",  # only agents' reads are counted
    "skillapp/catalog/scope.py: (state := (workflow.name, actor.granted, needed)) in seen",  # ends a cycle
    "skillapp/cli/commands/access.py: holder.role is Role.AGENT",  # only a scope can have gaps
    "skillapp/cli/commands/group_map.py: entry['role'] != Role.AGENT",  # chooses the words
    "skillapp/monitoring/review/review.py: advice.role is Role.OPERATOR",  # whom the advice is for
    "skillapp/web/access/forms.py: role is not Role.AGENT",  # the roles that a form offers
    "skillapp/web/access/key_views.py: role is Role.AGENT",  # the fields that a form keeps
}


def close_payroll_to_operators(monkeypatch):
    usual = authorization.decide

    def decide(actor, right, name, skill):
        return not (actor.role is Role.OPERATOR and name == "payroll") and usual(actor, right, name, skill)

    monkeypatch.setattr(authorization, "decide", decide)


def test_a_skill_closed_to_an_operator_is_refused_at_every_door_and_another_is_not(console, monkeypatch):
    calls, releases = {}, {}
    for name in ("payroll", "echo"):
        console.publish(name)
        calls[name] = console.call(name)["call_id"]
        canary = console.publish(name, ECHO + "# changed\n")
        releases[name] = start_rollout(name, canary, {}, actor=ADMIN, override_gates=True, reason="A trial.").pk
    api, browser = console.api("operator"), console.pages("operator")
    close_payroll_to_operators(monkeypatch)

    def statuses(name):
        known = {"name": name, "call_id": calls[name], "id": str(releases[name])}
        found = {
            route: browser.post(f"/{address(route, **known)}").status_code
            for route, _ in pages()
            if re.match(r"skills/<|releases/<", route)
        }
        found["call"] = browser.get(f"/calls/{calls[name]}/").status_code
        found["mark"] = api.post(f"/calls/{calls[name]}/feedback", json={"mark": "right"}).status_code
        for method, path in sorted(routes(), key=lambda route: "retire" in route[1]):
            if re.match(r"/skills/\{|/rollouts/\{|/calls/\{call_id\}$", path):
                body = None if method == "GET" else {}
                found[method, path] = api.request(method, address(path, **known), json=body).status_code
        return found

    entries, closed = AuditEntry.objects.count(), statuses("payroll")
    assert len(closed) > 40
    assert {door: status for door, status in closed.items() if status != 403} == {}
    assert AuditEntry.objects.count() == entries
    with pytest.raises(Forbidden):
        disable_skill("payroll", actor=OPERATOR)
    with pytest.raises(Forbidden):
        console.publish_files(skill_files("payroll", ECHO + "# again\n"), actor=OPERATOR)
    assert console.call("payroll", actor=OPERATOR)["error"]["code"] == "FORBIDDEN"

    listing = browser.get("/skills/").text
    assert "/skills/echo/switch/" in listing
    assert "/skills/payroll/switch/" not in listing

    opened = {door: status for door, status in statuses("echo").items() if "hand-over" not in str(door)}  # an admin's
    assert {door: status for door, status in opened.items() if status in (403, 500)} == {}
    assert opened["POST", "/skills/{name}/disable"] == 200


def test_a_skill_that_an_operator_may_only_read_shows_no_buttons(console, monkeypatch):
    usual = authorization.decide

    def decide(actor, right, name, skill):
        return (name != "payroll" or right in (Right.FIND, Right.VIEW)) and usual(actor, right, name, skill)

    for name in ("payroll", "echo"):
        console.publish(name)
        console.publish(name, ECHO + "# changed\n")
    browser = console.pages("operator")
    monkeypatch.setattr(authorization, "decide", decide)

    def buttons(name):
        reply = browser.get(f"/skills/{name}/versions/")
        assert reply.status_code == 200
        return set(re.findall(rf"/skills/{name}/(switch|edit|settings|versions/activate)/", reply.text))

    assert buttons("echo") >= {"switch", "edit", "versions/activate"}
    assert buttons("payroll") <= {"settings"}


def decisions_in(source):
    """Yields each comparison with a role or a right, and each use of the table of rights or of an actor's scope."""
    role_or_right = r"\b(Role|Right)\.[A-Z]|\b(actor|auth|user)\.role\b"
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            pattern = rf"{role_or_right}|\b(actor|auth)\.(skills|groups|granted)\b"
        elif isinstance(node, ast.Name | ast.Attribute | ast.alias):
            pattern = r"\bRIGHTS\b"
        else:
            continue
        if re.search(pattern, text := ast.unparse(node)):
            yield text


def test_nothing_else_decides_by_role_or_right():
    found = {
        f"{path.relative_to(ROOT).as_posix()}: {decision}"
        for package in ("skillapp", "console")
        for path in (ROOT / package).rglob("*.py")
        if path != Path(authorization.__file__)
        and re.search(r"Role|Right|RIGHTS|actor|\.role", path.read_text("utf-8"))
        for decision in decisions_in(path.read_text("utf-8"))
    }
    assert found == NOT_ABOUT_ACCESS
    by_role = re.compile(r"\{% (el)?if [^%]*\b(actor|user)\.role\b")
    assert [path for path in (ROOT / "templates").rglob("*.html") if by_role.search(path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "source",
    ["actor.role == 'admin'", "who.role in (Role.ADMIN,)", "right is Right.VIEW", "RIGHTS[role]", "x in actor.skills"],
)
def test_a_decision_made_elsewhere_is_noticed(source):
    assert list(decisions_in(source))
