"""A secret goes to the skills that were meant to have it, and nowhere else."""

import json

import pytest

from skillapp.access.secrets import delete_secret, set_secret
from skillapp.models.access import AuditEntry, Secret
from skillapp.models.calls import Call
from tests.console import ADMIN, skill_files

TOKEN = "made-up/token+4711"
READER = """
    import os
    def run(params):
        return {name: os.environ.get(name, "")[::-1] for name in ("TOKEN", "DB_HOST")}
"""


def token_seen(console, name="reader", **fields):
    return console.call(name, **fields)["data"]["TOKEN"][::-1]


def test_only_an_approved_version_that_declares_a_secret_gets_it(console):
    set_secret("TOKEN", TOKEN, actor=ADMIN)
    console.publish("stranger", READER)
    console.publish("reader", READER, secrets=["TOKEN"], activate=True)
    newer = console.publish("reader", READER + "    # changed", secrets=["TOKEN"])
    assert (token_seen(console), token_seen(console, "stranger")) == (TOKEN, "")
    assert "approved" in console.call("reader", version=newer)["error"]["message"]

    assert console.api("author").post("/skills/reader/approve", json={"version": newer}).status_code == 403
    state = console.api("operator", name="ops").post("/skills/reader/approve", json={"version": newer}).json()
    assert state["secret_needs"][0]["approved_by"] == "ops"
    assert token_seen(console, version=newer) == TOKEN


def test_a_missing_secret_is_named_before_the_version_serves_and_when_it_is_deleted(console):
    [result] = console.publish_files(skill_files("reader", READER, secrets=["TOKEN"]))
    api, activation = console.api(), {"version": result.version}
    assert any("TOKEN" in str(problem) for problem in result.problems)
    assert "TOKEN" in api.post("/skills/reader/activate", json=activation).json()["error"]["message"]
    [listed] = api.get("/secrets").json()["items"]
    assert (listed["state"], listed["needed_by"]) == ("missing", ["reader"])

    set_secret("TOKEN", TOKEN, actor=ADMIN)
    api.post("/skills/reader/activate", json=activation).raise_for_status()
    delete_secret("TOKEN", actor=ADMIN)
    assert "TOKEN" in console.call("reader")["error"]["message"]


def test_secrets_and_variables_change_with_no_restart_and_no_new_version(console):
    api = console.api()
    api.put("/secrets/TOKEN", json={"value": "first value"}).raise_for_status()
    console.publish("reader", READER, secrets=["TOKEN"], activate=True)
    assert token_seen(console) == "first value"
    api.put("/secrets/TOKEN", json={"value": "second value"})
    api.patch("/skills/reader", json={"variables": {"DB_HOST": "db"}})
    assert console.call("reader")["data"] == {"TOKEN": "second value"[::-1], "DB_HOST": "bd"}


def test_a_value_is_never_stored_in_the_clear_or_shown_again(console):
    api = console.api()
    shown = [api.put("/secrets/TOKEN", json={"value": TOKEN}).text, api.get("/secrets").text]
    shown += [console.pages().get("/secrets/").text, str([*Secret.objects.values(), *AuditEntry.objects.values()])]
    assert all("TOKEN" in text and TOKEN not in text for text in shown)
    assert console.api("operator").get("/secrets").status_code == 403
    assert api.put("/secrets/not a name", json={"value": TOKEN}).status_code == 422
    assert [api.delete("/secrets/TOKEN").status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("value", [TOKEN, 'line "4711"\nline\\two é'])
def test_a_secret_is_masked_in_results_output_and_errors_however_it_is_quoted(console, value):
    source = """
        import json, os, urllib.parse
        def run(params):
            token = os.environ["TOKEN"]
            print(token, repr(token), json.dumps(token))
            print(urllib.parse.urlencode({"t": token}), urllib.parse.quote(token))
            if params["text"] == "raise":
                raise KeyError(token)
            return {"success": params["text"] == "return", "data": {token: token}, "message": f"Bad token {token}"}
    """
    set_secret("TOKEN", value, actor=ADMIN)
    console.publish("leaky", source, secrets=["TOKEN"], activate=True)
    envelopes = [console.call("leaky", {"text": text}) for text in ("raise", "return", "decline")]
    told = [(envelope["data"], envelope["error"]) for envelope in envelopes]
    kept = [
        (call.result, call.error, call.attempts[0]["output"], call.attempts[0]["detail"]) for call in Call.objects.all()
    ]
    assert "4711" not in json.dumps([told, kept])
    assert envelopes[2]["error"]["message"] == "Bad token [masked]"


def test_a_secret_argument_that_spells_a_word_of_the_envelope_leaves_it_whole(console):
    source = "def run(params): return {'success': False, 'error_code': 'NO', 'message': params['password']}"
    console.publish("login", source, parameters={"password": {"type": "string", "secret": True}})
    error = console.call("login", {"password": "message"})["error"]
    assert (error["code"], error["message"]) == ("NO", "[masked]")
    console.call("login", {"password": "declined"})
    assert {call.attempts[0]["outcome"] for call in Call.objects.all()} == {"declined"}


def test_the_command_line_sets_a_secret_from_stdin(console):
    assert console.command("secret", "set", "TOKEN", input=f"\ufeff{TOKEN}\r\n").returncode == 0
    assert console.runtime.snapshot.secrets == {"TOKEN": TOKEN}
    [listed] = json.loads(console.command("secret", "list", "--json").stdout)["secrets"]
    assert (listed["name"], listed["state"]) == ("TOKEN", "set")


def test_a_version_gets_its_own_teams_secret_before_the_shared_one_and_never_another_teams(console):
    set_secret("TOKEN", "shared value", actor=ADMIN)
    for team in ("billing", "search", "support"):
        console.publish(team, READER, secrets=["TOKEN"], activate=True)
        console.team(team, team)
    set_secret("TOKEN", "billing value", actor=ADMIN, team="billing")
    set_secret("TOKEN", "search value", actor=ADMIN, team="search")
    seen = [token_seen(console, name) for name in ("billing", "search", "support")]
    assert seen == ["billing value", "search value", "shared value"]

    Secret.objects.filter(team="search").update(sealed="under another key")
    set_secret("OTHER", "moves the revision", actor=ADMIN)
    assert "cannot be decrypted: TOKEN" in console.call("search")["error"]["message"]
    delete_secret("TOKEN", actor=ADMIN)
    assert "not set: TOKEN" in console.call("support")["error"]["message"]
    assert token_seen(console, "billing") == "billing value"
