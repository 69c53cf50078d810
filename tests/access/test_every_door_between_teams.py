"""Every page and route, as an admin of another team. None gives what is private to billing, or changes it.

The addresses are those of the URL configuration, filled with billing's names and ids, and all that the pages link to.
The console's own admin opens them too, which shows that each marker is there to be found.
"""

import html
import io
import itertools
import re
import zipfile
from collections import deque
from functools import cache
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

import pytest

from skillapp.mcp.endpoint import TOOLSETS
from skillapp.models.access import AuditEntry, User
from skillapp.models.alerts import Delivery
from tests.access.marked_team import MARKER, SKILLS, marked_console
from tests.access.test_every_door import BEHIND_A_KEY, address, pages, routes
from tests.browser.crawler import route_of

NEVER_SHOWN = {"secret"}
SHOWN_TO_ADMINS = {
    *("address", "argument", "case", "caseargument", "declined", "fault", "file", "flagged", "imported"),
    *("importerror", "input", "message", "named", "note", "printed", "reason", "request", "result", "rule"),
    *("session", "silence", "source", "step", "unknown", "user", "variable"),
    *("content", "filename", "waiting"),
}
QUERIES = (
    "",
    "team=@all",
    "team=billing&skill=refund&version=1.1.0&name=refund&old=1.0.0&new=1.1.0&query=refund&q=refund",
)
_route_of = cache(route_of)


def markers_in(reply, request=""):
    """Leaves out those that the request itself held."""
    body = b"".join(reply.streaming_content) if getattr(reply, "streaming", False) else reply.content
    if zipfile.is_zipfile(io.BytesIO(body)):
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            body = b" ".join(map(archive.read, archive.namelist()))
    found = (f"{body.decode(errors='replace')} {dict(reply.headers)}", unquote(request))
    given, known = (set(re.findall(rf"{MARKER}([a-z]+)", text.lower())) for text in found)
    return given - known


def filled(pattern, ids):
    """Yields the address with each of billing's things that it can name."""
    names = SKILLS if "skills/" in pattern else ("books", "billing", "LEDGER_TOKEN", "admin-1")
    values = ids | {"name": names, "team": ["billing"], "version": ["1.1.0"], "week": ["this"]}
    values |= {"number": ["1.1.0" if "versions/" in pattern else 1], "format": ["csv", "jsonl", "md", "html", "json"]}
    parts = [part for part in re.findall(r"[<{](?:\w+:)?(\w+)[>}]", pattern) if part in values and "(" not in pattern]
    for chosen in itertools.product(*(values[part] for part in parts)):
        yield address(pattern, **dict(zip(parts, map(str, chosen), strict=True)))


def asked(pattern, ids):
    first, *others = filled(pattern, ids)
    return [*(f"{first}?{query}" for query in QUERIES), *others]


def visit(client, addresses):
    """Opens these pages and what they link to. Returns the markers on each."""
    waiting, seen, tried = deque(addresses), {}, set()
    while waiting:
        if (url := waiting.popleft()) in seen:
            continue
        reply = client.get(url)
        assert reply.status_code < 500, url
        seen[url] = markers_in(reply, url)
        is_page = not reply.streaming and reply.get("Content-Type", "").startswith("text/html")
        for link in re.findall(r'(?:href|hx-get)="([^"#]+)', reply.text) if is_page else ():
            target = urlsplit(urljoin(url, html.unescape(link)))
            route = None if target.netloc or target.geturl() in seen else _route_of(target.path)
            # Filters combine without end, so a link counts as new only for a filter that has not been tried there.
            if route and (new := {(route, name) for name in ("", *parse_qs(target.query))} - tried):
                tried |= new
                waiting.append(target.geturl())
    return seen


def page_addresses(ids):
    for route, _ in pages():
        yield from (f"/{path}" for path in asked(route, ids))


def read_routes(console, client, ids):
    """Returns the markers in each answer of the API and MCP."""
    paths = [path for (method, route) in routes() if method == "GET" for path in asked(route, ids)]
    paths += [f"{console.url}/{path}" for route in BEHIND_A_KEY for path in filled(route, ids)]
    replies = {path: client.get(path) for path in paths}
    replies["search"] = client.post("/search", json={"query": "refund please"})
    for path, method in itertools.product(TOOLSETS, ("tools/list", "resources/list", "skills/list")):
        message = {"jsonrpc": "2.0", "id": 1, "method": method}
        replies[path, method] = client.post(console.url + path, json=message, headers={"Accept": "application/json"})
    assert [door for door, reply in replies.items() if reply.status_code >= 500] == []
    return {door: markers_in(reply, str(door)) for door, reply in replies.items()}


def try_every_change(person, key, ids):
    """Sends each form and route what would name billing's things. Returns the markers in each answer."""
    given = {"skill": "refund", "version": "1.2.0", "reason": "A trial.", "mark": "wrong_result"}
    form = given | {"name": "refund", "names": "refund", "team": "billing", "call": ids["call_id"][0], "confirmed": "1"}
    found = {}
    for route, _ in pages():
        for path in filled(route, ids):
            found["POST", path] = markers_in(person.post(f"/{path}", form), path)
    found["the messages that those left"] = markers_in(person.get("/skills/"), "marked0session")
    bodies = [{}, {"team": "billing"}, {"arguments": {"text": "x"}}, *({name: value} for name, value in given.items())]
    for method, route in routes():
        for path in filled(route, ids) if method != "GET" else ():
            for body in bodies:
                reply = key.request(method, path, json=body)
                found[method, path, str(body)] = markers_in(reply, path)
                if reply.status_code != 422:
                    break
    return found


@pytest.mark.timeout(900)
def test_no_door_gives_another_team_a_marker_or_lets_it_change_anything(console, monkeypatch, subtests):
    with marked_console(console, monkeypatch) as teams:
        person, key = console.pages(User.objects.get(username="outsider")), console.api("admin", team="search")
        admin, admins_pages = console.api(), visit(console.pages(), page_addresses(teams.ids))
        with subtests.test("The console's admin finds every marker but the secret"):
            found = set().union(*admins_pages.values(), *read_routes(console, admin, teams.ids).values())
            assert (SHOWN_TO_ADMINS - found, NEVER_SHOWN & found) == (set(), set())
        with subtests.test("Pages"):
            assert {url: found for url, found in visit(person, admins_pages).items() if found} == {}
        with subtests.test("Routes"):
            assert {url: found for url, found in read_routes(console, key, teams.ids).items() if found} == {}
        with subtests.test("The other team still has descriptions and figures"):
            assert "The refund test skill." in person.get("/skills/refund/").text
            assert key.get("/skills/refund/health").json()["calls"] > 40
            assert person.get("/skills/refund/health/").status_code == 200
        with subtests.test("Channels"):
            channels = [channel["id"] for channel in admin.get("/alerts/channels").json()["items"]]
            admin.post("/reviews/this/send", json={"channels": channels}).raise_for_status()
            while Delivery.objects.filter(state=Delivery.State.PENDING, attempts=[]).exists():
                console.run_job("deliveries")
            sent = {team: b" ".join(each.body for each in teams.receivers[team].requests) for team in teams.receivers}
            assert b"refund" in sent["billing"]
            assert sent["search"]
            assert not re.search(f"{MARKER}|{'|'.join(SKILLS)}".encode(), sent["search"])
        with subtests.test("Changes"):
            last = AuditEntry.objects.latest("pk").pk
            calls = admin.get("/calls", params={"limit": 1}).json()["items"]
            assert {door: found for door, found in try_every_change(person, key, teams.ids).items() if found} == {}
            changes = AuditEntry.objects.filter(pk__gt=last).exclude(team="search").exclude(subject="lookup")
            assert list(changes.values_list("action", "subject")) == []
            assert admin.get("/calls", params={"limit": 1}).json()["items"] == calls
