"""A client that listens is told when its own tools change, for as long as it may list them."""

import asyncio
from contextlib import contextmanager
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from skillapp.access.keys import revoke_key
from skillapp.catalog.lifecycle import disable_skill
from skillapp.mcp import list_changes, streams
from skillapp.models.threads import with_connection
from tests.console import ADMIN, eventually, served
from tests.mcp.clients import REVISIONS, events, post, request, with_client

OLD, NEW = REVISIONS
CHANGED = "notifications/tools/list_changed"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(list_changes, "POLL_SECONDS", 0.02)


@contextmanager
def listening(api, revision=OLD, path="/mcp", **headers):
    kinds = {"toolsListChanged": True, "resourcesListChanged": True}
    message, usual = request("subscriptions/listen", revision, notifications=kinds)
    how = {"method": "POST", "json": message} if revision == NEW else {"method": "GET"}
    with api.stream(url=api.base_url.join(path), headers=usual | headers, **how) as reply:
        yield reply


def caught_up(console):
    listeners = console.runtime.part(list_changes.Listeners)._open
    eventually(lambda: all(each.revision == console.runtime.snapshot.revision for each in list(listeners)))


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_python_client_hears_of_a_new_tool(console, revision):
    heard = asyncio.Queue()

    async def work(client):
        assert client.server_capabilities.tools.list_changed
        assert not (client.server_capabilities.resources.list_changed)
        assert not (client.server_capabilities.resources.subscribe)
        if revision == NEW:
            async with client.listen(tools_list_changed=True) as changes:
                await asyncio.to_thread(with_connection, console.publish)
                await anext(changes)
        else:
            await asyncio.to_thread(eventually, lambda: any(each.digest for each in list(listeners._open)))
            await asyncio.to_thread(with_connection, console.publish)
            assert (await heard.get()).method == CHANGED
        return [tool.name for tool in (await client.list_tools()).tools]

    listeners = console.runtime.part(list_changes.Listeners)
    assert with_client(console, console.key("agent"), work, revision, message_handler=heard.put) == ["echo"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_only_a_change_to_the_key_s_own_list_is_told_and_a_revoked_key_s_stream_ends(console, revision):
    console.publish("hats", group="shop")
    console.publish("boats", group="shop")
    api = console.api("agent", name="bot", groups=["shop"])
    with listening(api, revision) as reply:
        heard = events(reply)
        if first := next(heard):
            assert first["params"]["notifications"] == {"toolsListChanged": True}
        for change in (
            lambda: console.publish("payroll", group="office"),
            lambda: console.publish("hats", "def run(params): return 1", group="shop", activate=True),
            lambda: console.publish("hats", group="shop", description="Sells hats at {{now}}.", activate=True),
            lambda: disable_skill("boats", actor=ADMIN),
        ):
            change()
            caught_up(console)
        revoke_key("bot", actor=ADMIN)
        told = [message.get("method", "the end") for message in heard if message]
    assert told == [CHANGED, CHANGED] + ["the end"] * (revision == NEW)


def test_a_stream_is_kept_alive_until_its_key_expires(console, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0)
    with listening(console.api("agent", expires_at=timezone.now() + timedelta(hours=1))) as reply:
        heard = events(reply)
        assert [next(heard) for _ in range(3)] == [None] * 3
        [key] = console.runtime.snapshot.keys.values()
        key.expires_at = 1
        assert not any(heard)


def test_a_client_that_reconnects_is_told_of_what_it_missed(console):
    api = console.api("agent")

    def first_event(**headers):
        with listening(api, **headers) as reply:
            lines = reply.iter_lines()
            return next(lines).removeprefix("id: "), next(lines)

    last = {"Last-Event-ID": first_event()[0]}
    assert CHANGED not in first_event(**last)[1]
    console.publish()
    assert CHANGED in first_event(**last)[1]
    assert first_event(**{"MCP-Protocol-Version": "2025-06-18"})[0].startswith(":")


def test_streams_are_bounded_and_the_search_tools_have_none(console, monkeypatch):
    monkeypatch.setattr(list_changes, "MOST_FOR_A_KEY", 1)
    monkeypatch.setattr(list_changes, "MOST_STREAMS", 2)
    first, second, third = (console.api("agent") for _ in range(3))

    def status(api, **options):
        with listening(api, **options) as reply:
            return reply.status_code

    assert (status(first, path="/mcp/search"), status(console.api(None))) == (405, 401)
    assert not post(first, "server/discover", NEW, "/mcp/search").json()["result"]["capabilities"]["tools"][
        "listChanged"
    ]
    session = {"Mcp-Session-Id": "one"}
    with listening(first, **session) as replaced, listening(first, **session) as kept:
        assert (list(events(replaced)), kept.status_code, status(first)) == ([None], 200, 405)
        with listening(second, NEW):
            assert status(third) == 405
            refused = post(third, "subscriptions/listen", NEW, notifications={"toolsListChanged": True})
            assert "Too many" in refused.json()["error"]["message"]
        eventually(lambda: status(third) == 200)


def test_streams_end_in_order_when_the_server_is_told_to_stop(console):
    headers = {"Authorization": f"Bearer {console.key('agent')}"}
    with (
        served(console.environment()) as server,
        httpx2.Client(base_url=server.url, headers=headers, timeout=120, verify=False, trust_env=False) as api,
        listening(api) as old,
        listening(api, NEW) as new,
    ):
        server.terminate()
        # A stream that uvicorn had to cut would raise here.
        assert not any(events(old))
        assert list(filter(None, events(new)))[-1]["result"]["resultType"] == "complete"
