import base64
import hmac
import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from django.db.backends.utils import CursorWrapper

from skillapp.access.actor import Right, Role
from skillapp.access.authorization import RIGHTS
from skillapp.access.oidc import tokens
from skillapp.access.oidc.group_map import unmap_group
from skillapp.access.oidc.identities import Person, admit_person
from skillapp.access.users import change_user
from skillapp.models.agent import Dispatch
from skillapp.models.calls import Call
from tests.access.oidc.providers import AUDIENCE, CLIENT, http_client, mapped, signing_key
from tests.access.test_every_door import address, routes
from tests.agent.endpoint import call, dispatches, says, scripted_model
from tests.calllog.otlp import spans
from tests.console import ADMIN, TEXT
from tests.mcp.clients import REVISIONS, post
from tests.workflows.flows import flow, step

WHOAMI = "import os\ndef run(params):\n    return {**params, 'environment': dict(os.environ)}\n"


@pytest.fixture
def api(provider, console):
    """`api(token)` is a client of the API, and `api(sub="bo")` makes the token too."""
    with ExitStack() as stack:
        yield lambda token="", **claims: stack.enter_context(
            http_client(f"{console.url}/api/v1", token or provider.token(**claims))
        )


def encoded(part):
    return (
        base64.urlsafe_b64encode(part if isinstance(part, bytes) else json.dumps(part).encode()).rstrip(b"=").decode()
    )


def test_only_the_issuers_own_live_access_tokens_for_this_audience_are_taken(provider, console, api):
    mapped("support", "agent")
    now, body = int(time.time()), provider.token().split(".")[1]
    by_secret = f"{encoded({'alg': 'HS256', 'kid': 'first'})}.{body}"
    refused = {
        provider.token(exp=now - 1): "has expired",
        provider.token(exp=None): "cannot be used",
        provider.token(exp="never"): "cannot be used",
        provider.token(nbf=now + 600): "cannot be used",
        provider.token(aud="https://other.example.com"): "another audience",
        provider.token(aud=None): "another audience",
        provider.token(iss=f"{provider.issuer}/other"): "another issuer",
        provider.token(sub=""): "subject|sub",
        provider.token(sub="x" * 201): "subject",
        provider.token(cnf={"jkt": "x"}): "bound to a key",
        provider.token(header={"typ": "JWT"}, aud=[AUDIENCE, CLIENT]): "not an access token",
        provider.token(header={"typ": "JWT"}, nonce="n"): "not an access token",
        provider.token(key=signing_key("second"), header={"kid": "first"}): "not signed by any",
        f"{encoded({'alg': 'none'})}.{body}.": "not signed with a private key",
        f"{by_secret}.{encoded(hmac.digest(provider.key.as_pem(), by_secret.encode(), 'sha256'))}": "private key",
        f"{encoded({'alg': ['RS256']})}.{body}.AA": "private key",
        f"{encoded(['alg'])}.{body}.AA": "cannot be read",
        f"{encoded({'alg': 'RS256'})}.{encoded([1])}.AA": "cannot be read",
        "a.b": "cannot be read",
    }
    client = api()
    assert client.get("/skills").status_code == 200
    for token, cause in refused.items():
        headers = {"Authorization": f"Bearer {token}"}
        for reply in (client.get("/skills", headers=headers), post(client, "tools/list", headers=headers)):
            assert reply.status_code == 401, cause
            assert any(words in reply.text for words in cause.split("|"))
            assert reply.headers["WWW-Authenticate"].startswith('Bearer error="invalid_token", resource_metadata=')
    assert api(aud=["other", f"{AUDIENCE}/"], header={"typ": "JWT"}).get("/skills").status_code == 200


def test_each_door_says_where_to_get_a_token(provider, console):
    with http_client(console.url) as http:
        for door, resource in {
            "/mcp": "/mcp",
            "/mcp/search/": "/mcp/search/",
            "/api/v1/skills/echo/invoke": "/api/v1",
            "/api/v1/search": "/api/v1",
            "/v1/traces": "",
        }.items():
            where = f"{console.url}/.well-known/oauth-protected-resource{resource}"
            assert http.post(door).headers["WWW-Authenticate"] == f'Bearer resource_metadata="{where}"'
            document = http.get(where).json()
            assert (document["resource"], document["authorization_servers"]) == (
                console.url + resource,
                [provider.issuer],
            )
        assert http.options(where).headers["Access-Control-Allow-Origin"] == "*"
        assert http.get(f"{where}/other").status_code == 404
    assert "needs only this address" in console.pages().get("/connect/").text


def test_a_check_makes_no_query_and_no_request_and_its_memory_is_bounded(provider, console, api, monkeypatch):
    console.publish()
    mapped("support", "agent")
    with_key, first = console.api("agent"), api()
    assert first.post("/skills/echo/invoke").json()["success"]
    queries, verified, check = [], [], console.runtime.authenticator.tokens
    for method in ("execute", "executemany"):
        real = getattr(CursorWrapper, method)
        monkeypatch.setattr(CursorWrapper, method, lambda *a, real=real: queries.append(a[1]) or real(*a))
    monkeypatch.setattr(check, "_verify", lambda token, real=check._verify: verified.append(token) or real(token))
    monkeypatch.setattr(tokens, "MOST_REMEMBERED", 3)

    def queries_of(client):
        queries.clear()
        assert client.post("/skills/echo/invoke").json()["success"]
        assert not post(client, "tools/call", name="echo", arguments={}).json()["result"].get("isError")
        return list(queries)

    provider.requests()
    queries_of(with_key)
    assert queries_of(first) == queries_of(api(sub="new")) == queries_of(with_key) != []
    assert len(verified) == 1
    for number in range(5):
        api(sub=f"user-{number}").get("/skills")
    assert len(check._remembered) == 3
    assert provider.requests() == []

    [*_, last] = check._remembered.values()
    monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: last.expires_at}))
    assert "has expired" in api(verified[-1]).get("/skills").text


def test_keys_are_fetched_in_the_background_and_outlast_the_provider(provider, console, api):
    mapped("support", "agent")
    issuer, old = console.runtime.authenticator.provider, api()
    provider.stop()
    assert (old.get("/skills").status_code, post(old, "tools/list").status_code) == (503, 503)
    assert console.api("agent").get("/skills").status_code == 200
    provider.start()
    console.run_job("signing-keys")
    issuer._fetch.result()
    assert old.get("/skills").status_code == 200

    provider.use_key("second")
    issuer._next_search = 0
    assert post(api(), "tools/list").status_code == 200
    issuer._next_search = float("inf")
    provider.requests()
    assert [old.get("/skills").status_code for _ in range(3)] == [401] * 3
    assert provider.requests() == []

    provider.stop()
    issuer.refresh().result()
    assert api(sub="bo").get("/skills").status_code == 200


def test_groups_give_the_scope_and_a_change_holds_at_once(provider, console, api):
    for name, fields in {
        "open": {},
        "order": {"group": "orders"},
        "refund": {"group": "orders", "visibility": "private"},
        "payroll": {"visibility": "private"},
    }.items():
        console.publish(name, **fields)
    mapped("admins", "admin")
    mapped("support", "agent", groups=["orders"])
    mapped("staff", "agent")
    mapped("pay", "agent", skills=["payroll"])

    def reach(client):
        names = {item["name"] for item in client.get("/skills").json()["items"]}
        assert names == {tool["name"] for tool in post(client, "tools/list").json()["result"]["tools"]}
        return names

    both = api(groups=["support", "staff"])
    assert reach(both) == {"open", "order", "refund"}
    assert reach(api(groups=["support", "pay"])) == {"order", "refund", "payroll"}
    assert reach(api(groups="staff")) == {"open", "order"}
    for groups in (None, [], ["admins"], ["Staff"]):
        client = api(groups=groups)
        assert (client.post("/skills/open/invoke").status_code, post(client, "tools/list").status_code) == (403, 403)
    unmap_group("staff", for_tokens=True, actor=ADMIN)
    assert reach(both) == {"order", "refund"}
    assert both.post("/skills/open/invoke").status_code == 403

    console.user("admin")
    admit_person(Person(provider.issuer, "ana", "ana", frozenset({"admins"})))
    admins = api(groups=["admins", "support"])
    closed = [route for route, right in routes().items() if right not in RIGHTS[Role.AGENT]]
    assert Right.OPERATE in routes().values()
    assert {admins.request(method, address(path)).status_code for method, path in closed} == {403}
    assert admins.get(f"{console.url}/metrics").status_code == 403
    assert admins.get(f"{console.url}/users/").status_code == 302
    change_user("ana", actor=ADMIN, active=False)
    assert "deactivated" in both.get("/skills").text


def test_the_subject_is_the_user_at_every_door_and_the_token_goes_no_further(provider, console, api, monkeypatch):
    user = {"user": {"type": "string", "from_context": "user_id"}}
    console.publish("whoami", WHOAMI, parameters=TEXT | user, effects="read")
    flow(console, [step("first", "whoami")])
    mapped("support", "agent")
    token = provider.token()
    client, other = api(token), {"user_id": "bo", "context": {"user_id": "bo"}}
    client.headers.update({"X-User-Id": "bo", "baggage": "user.id=bo"})

    result = client.post("/skills/whoami/invoke?user_id=bo", json=other | {"arguments": {"user": "bo"}}).json()
    assert result["data"]["user"] == "ana"
    client.post("/skills/flow/invoke", json=other)
    for revision in REVISIONS:
        post(client, "tools/call", revision, name="whoami", arguments={}, _meta=other | {"baggage": "user.id=bo"})
    post(client, "tools/call", path="/mcp/search", name="call_skill", arguments={"name": "whoami"}, _meta=other)
    asked = {"id": "1", "type": "function", "function": {"name": "whoami", "arguments": "{}"}}
    client.post("/tool-calls", json=other | {"format": "openai", "calls": [asked]})
    with scripted_model(monkeypatch) as model:
        model.script(*dispatches("whoami"), call("whoami"), says("Done."))
        for door in ("/dispatch", "/agent"):
            client.post(door, json=other | {"message": "whoami"})
    line = {"timestamp": datetime.now(UTC).isoformat(), "skill_name": "outside", "result_status": "success"}
    client.post("/logs", content=json.dumps(line | {"user_id": "bo"}))
    parent = spans.span({"user.id": "bo"})
    for sent in (spans.tool(parent=parent, attributes={"user.id": "bo"}), spans.tool(parent=parent), parent):
        client.post(f"{console.url}/v1/traces", json=spans.request(sent))

    assert list(Call.objects.values_list("user_id", "caller")) == [("ana", "token/desktop")] * 12
    assert {call.result["user"] for call in Call.objects.filter(skill="whoami")} == {"ana"}
    assert list(Dispatch.objects.values_list("user_id", flat=True)) == ["ana"] * 2
    kept = repr([list(Call.objects.values()), list(Dispatch.objects.values()), model.requests, model.headers, result])
    assert token.split(".")[2] not in kept
    assert api(sub="bo").post("/logs", content=json.dumps(line | {"user_id": "bo"})).json()["imported"] == 1


def test_sessions_runs_marks_and_idempotency_keys_are_the_subjects_own(provider, console, api, monkeypatch):
    console.publish()
    flow(console, [step("first", "echo")])
    mapped("support", "agent")
    ana, again, bo = api(), api(jti="another"), api(sub="bo")
    first, repeat, bos = (
        client.post("/skills/flow/invoke", headers={"Idempotency-Key": "1"}).json()["call_id"]
        for client in (ana, again, bo)
    )
    assert first == repeat != bos
    assert [run["id"] for run in again.get("/runs").json()["items"]] == [first]
    assert (bo.get(f"/runs/{first}").status_code, bo.post(f"/runs/{first}/resume").status_code) == (404, 404)
    marks = [client.post(f"/calls/{first}/feedback", json={"mark": "right"}).status_code for client in (bo, again)]
    assert marks == [404, 200]
    with scripted_model(monkeypatch) as model:
        model.script(says("Hello."))
        dispatch = ana.post("/agent", json={"message": "Hello", "session_id": "s"}).json()["dispatch_id"]
    for route in ("/agent/sessions/s?user_id=ana", f"/dispatches/{dispatch}"):
        assert [client.get(route).status_code for client in (again, bo)] == [200, 404]
