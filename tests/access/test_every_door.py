"""Every page and route, as every role.

They are found in the URL configuration and the OpenAPI document, and what is expected comes from the guard that each
declares. One that declares none fails here until it gets one, or a line in a list below.
"""

import re

import httpx2
from django.test import Client
from django.urls import URLResolver, get_resolver

from skillapp.access.actor import Right, Role
from skillapp.access.authorization import RIGHTS
from skillapp.api.app import api
from skillapp.mcp.endpoint import TOOLSETS
from skillapp.models.access import AuditEntry
from tests.console import skill_files

OPEN = {
    "language/",
    "sign-in/",
    "sign-in/oidc/",
    "sign-in/oidc/callback/",
    "sign-out/",
    "recover/<str:token>/",
    ".well-known/oauth-protected-resource",
    ".well-known/oauth-protected-resource/<path:resource>",
    "setup/<str:token>/",
    "demo/<str:token>/",
    "assets/plotly-<str:version>.js",
    "api/v1/",
    "api/v1/docs",
    "api/v1/openapi.json",
}
FOR_EVERY_USER = {"password/"}
BEHIND_A_KEY = {
    "metrics": Right.MONITOR,
    ".well-known/agent-skills/index.json": Right.FIND,
    ".well-known/agent-skills/<slug:name>.zip": Right.FIND,
    ".well-known/agent-skills/<slug:name>/<path:file>": Right.FIND,
}
POSTS_THAT_ONLY_READ = {"/search", "/config/plan"}
PEOPLE = [role for role in Role if role is not Role.AGENT]


def patterns(resolver, prefix=""):
    for pattern in resolver.url_patterns:
        if isinstance(pattern, URLResolver):
            yield from patterns(pattern, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern), pattern.callback


def pages():
    listed = OPEN | FOR_EVERY_USER | BEHIND_A_KEY.keys()
    return [each for each in patterns(get_resolver()) if each[0] not in listed and not each[0].startswith("api/v1/")]


def routes():
    """(method, path) -> the right that it declares."""
    return {
        (method, re.sub(r"\{\w+:", "{", path)): getattr(next(iter(operation.auth_callbacks), None), "right", None)
        for router in api._get_bound_routers()
        for path, view in router.path_operations.items()
        for operation in view.operations
        for method in operation.methods
    }


def zeros_matching(expression):
    return next("0" * length for length in range(1, 65) if re.fullmatch(expression, "0" * length))


def address(pattern, **values):
    """Parts that are not given name something that does not exist, so that a change which is let in does nothing."""
    pattern = re.sub(r"\(\?P<\w+>([^)]*)\)", lambda part: zeros_matching(part[1]), pattern.strip("^$"))
    return re.sub(r"[<{](?:\w+:)?(\w+)[>}]", lambda part: values.get(part[1], "404"), pattern)


def test_every_page_and_route_declares_who_may_use_it():
    assert [route for route, view in pages() if getattr(view, "right", None) is None] == []
    assert [route for route, view in pages() if getattr(view, "csrf_exempt", False)] == []
    assert [route for route, right in routes().items() if right is None] == []
    assert {route for route, _ in patterns(get_resolver())} >= OPEN | FOR_EVERY_USER | BEHIND_A_KEY.keys()


def test_the_openapi_document_and_the_url_configuration_hold_the_same_routes():
    paths = api.get_openapi_schema(path_prefix="")["paths"]
    documented = {("GET" if method == "HEAD" else method, path) for method, path in routes()}  # a HEAD is its GET's
    assert {(method.upper(), path) for path in paths for method in paths[path]} == documented
    served = {address(f"/{route}") for route, _ in patterns(get_resolver()) if route.startswith("api/v1/")}
    assert served - {f"/{route}" for route in OPEN} == {address(f"/api/v1{path}") for path in paths}


def test_no_route_that_changes_something_is_open_to_a_viewer():
    open_to_viewers = (route for route, right in routes().items() if right in RIGHTS[Role.VIEWER])
    assert {path for method, path in open_to_viewers if method not in ("GET", "HEAD")} == POSTS_THAT_ONLY_READ


def test_every_page_lets_in_exactly_the_roles_that_have_its_right(console):
    console.publish()
    known = {"name": "echo", "number": "1.0.0", "call_id": console.call()["call_id"]}
    visitor, clients = Client(), {role: console.pages(role) for role in PEOPLE}
    entries, wrong = AuditEntry.objects.count(), []
    for route, view in pages():
        url = f"/{address(route) if '<int:number>' in route else address(route, **known)}"
        if not visitor.get(url).get("Location", "").startswith("/sign-in/"):
            wrong.append((route, "nobody"))
        for role, client in clients.items():
            status = client.get(url).status_code
            if (status == 403) == (view.right in RIGHTS[role]):
                wrong.append((route, role, status))
        if (status := clients[Role.VIEWER].post(url).status_code) != 403 and view.right not in RIGHTS[Role.VIEWER]:
            wrong.append((route, "a viewer's POST", status))
    assert wrong == []
    assert AuditEntry.objects.count() == entries


def test_no_page_fails_on_an_empty_form(console):
    admin = console.pages("admin")
    admin.raise_request_exception = False
    assert [route for route, _ in pages() if admin.post(f"/{address(route)}").status_code == 500] == []


def test_every_route_lets_in_exactly_the_keys_that_have_its_right(console):
    clients = {role: console.api(role) for role in (None, *Role)}
    outside = {("GET", f"{console.url}/{route}"): right for route, right in BEHIND_A_KEY.items()}
    outside |= {("POST", f"{console.url}{path}"): Right.FIND for path in TOOLSETS}
    wrong = []
    for (method, path), right in (routes() | outside).items():
        for role, client in clients.items():
            status = client.request(method, address(path), json=None if method == "GET" else {}).status_code
            expected = 401 if role is None else None if right in RIGHTS[role] else 403
            if status == 500 or (status if status in (401, 403) else None) != expected:
                wrong.append((method, path, role, status))
    assert wrong == []


def test_a_session_is_no_key_and_a_key_is_no_session(console):
    assert console.pages("admin").get("/api/v1/keys").status_code == 401
    reply = httpx2.get(f"{console.url}/keys/", headers=console.api("admin").headers, trust_env=False, verify=False)
    assert reply.headers["Location"].startswith("/sign-in/")


def test_no_route_tells_an_agent_of_a_private_skill_that_it_was_not_granted(console):
    console.publish_files(skill_files("payroll", description="Pays the hidden salaries.", visibility="private"))
    asked = {"query": "payroll salaries"}

    def told(agent):
        replies = {
            path: agent.request(
                method, address(path, name="payroll"), **{"params" if method == "GET" else "json": asked}
            )
            for (method, path), right in routes().items()
            if right in RIGHTS[Role.AGENT]
        }
        return {path for path, reply in replies.items() if "hidden salaries" in reply.text or '"1.0.0"' in reply.text}

    assert told(console.api("agent", granted=["payroll"])) >= {"/skills", "/skills/{name}", "/search", "/tools"}
    assert told(console.api("agent")) == set()
