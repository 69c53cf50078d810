"""A console with two teams, in which everything that is private to billing holds a marker."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass

from skillapp.access.actor import Role
from skillapp.access.teams import set_member
from skillapp.monitoring.alerts.evaluation import check_rules
from tests.agent.endpoint import dispatches, says, scripted_model
from tests.console import ADMIN, eventually, skill_files
from tests.monitoring.alerts.receivers import Receiver, receiving
from tests.remote_servers import ToolServer, tool
from tests.workflows.flows import flow_files, step

MARKER = "marked0"
"""Every marker is this and then what it marks."""
SKILLS = ("refund", "settle", "ledger", "books_add")
CODE = """
import os
from skillapp.sdk import File

def run(params):  # marked0file {version}
    text = params["text"]
    print("marked0printed", os.environ["LEDGER_TOKEN"])
    if text == "crash":
        raise RuntimeError("marked0fault")
    if text == "file":
        return File(b"marked0content", "marked0filename.txt")
    if text == "decline":
        return {{"success": False, "error_code": "NO_SUCH", "message": "marked0declined"}}
    return "Error: marked0flagged" if text == "flag" else {{"state": "marked0result{version}"}}
"""
CASES = [
    {"name": "marked0case", "arguments": {"text": "marked0caseargument"}, "expect": {"result": {"state": "other"}}}
]


@dataclass
class Teams:
    ids: dict[str, list]
    """Billing's things, by the name that an address gives them."""
    receivers: dict[str, Receiver]


@contextmanager
def marked_console(console, monkeypatch):
    with (
        scripted_model(monkeypatch) as model,
        receiving() as billings,
        receiving() as searchs,
        ToolServer([tool("add")]) as tool_server,
    ):
        model.otherwise = says("Done.")
        receivers = {"billing": billings, "search": searchs}
        for team in receivers:
            console.team(team)
        set_member("search", console.member("outsider"), Role.ADMIN, actor=ADMIN)
        billing, search = (console.api("admin", team=team) for team in receivers)
        _publish(console, "search", skill_files("lookup", effects="read"))
        _ok(search.post("/skills/lookup/invoke", json={"arguments": {"text": "plain"}}))
        _add_skills(console, billing, tool_server)
        ids = _add_calls(console, billing, model) | _add_release(billing)
        for team, api in (("search", search), ("billing", billing)):
            terms = receivers[team].terms("webhook") | {"name": f"{team}-hook", "weekly_review": True}
            channel = _ok(api.post("/alerts/channels", json=terms))
        ids["id"] += [channel["id"], *_add_alerts(billing)]
        yield Teams(ids, receivers)


def _ok(reply):
    assert reply.is_success, f"{reply.request.method} {reply.url}: {reply.text}"
    return reply.json()


def _publish(console, team, files):
    [result] = console.publish_files(files, team=team, source="marked0source" if team == "billing" else "")
    assert result.status == "published", [str(problem) for problem in result.problems]


def _refund(version):
    fields = {"effects": "read", "retries": 0, "secrets": ["LEDGER_TOKEN"], "version": f"1.{version}.0"}
    return skill_files("refund", CODE.format(version=version), **fields) | {"refund/cases.yaml": json.dumps(CASES)}


def _add_skills(console, api, tool_server):
    _ok(api.put("/secrets/LEDGER_TOKEN", json={"value": "marked0secret-value"}))
    for version in range(3):
        _publish(console, "billing", _refund(version))
    _ok(api.post("/skills/refund/activate", json={"version": "1.0.0", "reason": "marked0reason"}))
    settings = {"variables": {"REGION": "marked0variable"}, "approval": {"when": "ends_with(input.text, 'waiting')"}}
    _ok(api.patch("/skills/refund", json=settings))
    steps = [step("first", "refund", text="marked0step"), step("second", "refund", text="crash", needs=["first"])]
    _publish(console, "billing", flow_files("settle", steps))
    _ok(api.post("/mcp-servers", json={"name": "books", "url": f"{tool_server.url}?tenant=marked0address"}))


def _add_calls(console, api, model):
    caller = {"user_id": "marked0user", "session_id": "marked0session", "query": "refund marked0request please"}

    def invoke(name, **arguments):
        return api.post(f"/skills/{name}/invoke", json={"arguments": arguments} | caller).json()["call_id"]

    calls = [invoke("refund", text=text) for text in ("marked0argument", "crash", "decline", "flag")]
    calls += [invoke("refund", marked0unknown="x"), invoke("settle", text="marked0input")]
    calls += [invoke("refund", text="marked0waiting"), invoke("refund", text="file")]
    for text in ["marked0argument"] * 24 + ["crash"] * 20:
        invoke("refund", text=text)
    console.run_job("learning")
    _ok(api.post(f"/calls/{calls[0]}/feedback", json={"mark": "right", "note": "marked0note"}))
    _ok(api.post(f"/calls/{calls[0]}/case", json={}))
    line = {"timestamp": time.time() - 60, "skill_name": "ledger", "result_status": "error", "latency_ms": 5}
    line |= {"params": {"text": "marked0imported"}, "error_message": "marked0importerror"}
    _ok(api.post("/logs", content="\n".join(json.dumps(line | {"latency_ms": n}) for n in range(30))))
    model.script(*dispatches("refund", text="marked0message"))
    agent = console.api("agent", team="billing")
    dispatch = _ok(agent.post("/dispatch", json={"message": "Refund marked0message", "session_id": "marked0session"}))
    _ok(api.post(f"/dispatches/{dispatch['dispatch_id']}/feedback", json={"right_skill": "refund"}))
    console.run_job("feedback")
    console.run_job("search-learning")
    runs = [run["id"] for run in _ok(api.get("/runs"))["items"]]
    return {
        "file_id": [_ok(api.get(f"/calls/{calls[-1]}"))["result"]["url"].split("/files/")[1].split("/")[0]],
        "call_id": calls,
        "run_id": runs,
        "session_id": ["marked0session"],
        "dispatch_id": [dispatch["dispatch_id"]],
    }


def _add_release(api):
    _ok(api.post("/skills/refund/approve", json={"version": "1.1.0"}))
    _ok(api.post("/skills/refund/gates", json={"version": "1.1.0", "gates": ["errors"]}))
    _ok(api.post("/skills/refund/versions/1.1.0/replay", json={}))
    terms = {"version": "1.1.0", "auto": False, "named_users": ["marked0named"], "reason": "marked0reason"}
    release = _ok(api.post("/skills/refund/rollout", json=terms))
    api.post("/skills/refund/invoke", json={"arguments": {"text": "crash"}, "user_id": "marked0named"})
    return {"id": [release["id"]], "case_id": [case["id"] for case in _ok(api.get("/skills/refund/cases"))["items"]]}


def _add_alerts(api):
    terms = {"name": "marked0rule", "measure": "calls_above", "threshold": 5, "window_minutes": 60}
    rule = _ok(api.post("/alerts/rules", json=terms))
    silence = _ok(api.post("/alerts/silences", json={"minutes": 60, "skill": "settle", "reason": "marked0silence"}))
    eventually(lambda: check_rules() or _ok(api.get("/alerts"))["items"])
    return [rule["id"], silence["id"]]
