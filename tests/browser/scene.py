"""A small console that has one of everything, and that can be put back as it was."""

import io
import json
import re
import sys
import time
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from axes.models import AccessAttempt
from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from skillapp.access.actor import Role
from skillapp.access.secrets import set_secret
from skillapp.access.users import actor_of_user, change_user, create_user
from skillapp.calllog.importing import import_log
from skillapp.calllog.storage import write_records
from skillapp.calls.waiting.store import moved
from skillapp.catalog.lifecycle import disable_skill, retire_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.agent import ChatTurn, Evaluation
from skillapp.models.catalog import Skill
from skillapp.models.console import ConsoleState
from skillapp.models.imports import Import
from skillapp.models.leases import Lease
from skillapp.models.stored_calls import StoredCall
from skillapp.monitoring.alerts.channels import create_channel
from skillapp.monitoring.alerts.deliveries import send_test
from skillapp.monitoring.alerts.evaluation import check_rules
from skillapp.monitoring.alerts.rules import create_rule
from skillapp.monitoring.alerts.silences import create_silence
from skillapp.monitoring.review.review import acknowledge, review_week
from skillapp.monitoring.review.weeks import read_week
from skillapp.operations.backups.tables import tables_of
from skillapp.publishing.adding import Answers, add_source
from skillapp.publishing.imports import publish_source
from skillapp.publishing.publisher import PublishOptions
from skillapp.publishing.sources.files import PathSource
from skillapp.publishing.sources.links import parse_address
from skillapp.releases.rollouts import start_rollout
from tests.agent.endpoint import call, dispatches, says, scripted_model
from tests.agent.shop import send
from tests.calllog.records import AUTHOR, record
from tests.console import ADMIN, ECHO, PASSWORD, TEXT, eventually, skill_files, write_files
from tests.monitoring.alerts.receivers import receiving
from tests.remote_servers import ToolServer, tool
from tests.workflows.flows import flow, invoke, step

ASKING_CHAT, RUNNING_CHAT = "/chat/0123456789abcdef/", "/chat/fedcba9876543210/"
PREVIEW, SERVER_PREVIEW = "/publish/9000/", "/publish/9001/"
LOGGED_SETTINGS = "/skills/outside/settings/"
# No page lists the previews or the conversations, and only a new one takes a message.
# The crawler tries one value of each filter. /import-mcp/ is a bookmark from release 1.0.0.
STARTS = ("/", "/chat/", ASKING_CHAT, RUNNING_CHAT, "/skills/?state=retired", PREVIEW, "/import-mcp/")
LOCAL_SERVER = Path(__file__).parents[1] / "kinds" / "stdio_server.py"
CASES = json.dumps([{"request": "Tell me a joke", "skill": None}]).encode()
PARAMETERS = TEXT | {"count": {"type": "integer"}, "more": {"type": "array", "items": {"type": "string"}}}


class Scene:
    def __init__(self, console, receiver, folder):
        self.console, self._folder = console, folder
        self._addresses = {"alerts": receiver.terms("webhook")["url"]}
        # The server renews its lease by itself.
        self._tables = [table for table in tables_of(apps) if table.name != Lease._meta.db_table]
        self.save()

    def save(self):
        self._saved = self.rows()

    def rows(self):
        eventually(is_at_rest, 120)
        return {table.name: list(table.read()) for table in self._tables}

    def restore(self):
        now, revision = self.rows(), ConsoleState.objects.get().revision + 1
        with transaction.atomic(), connection.cursor() as cursor:
            for table in self._tables:
                if now[table.name] != self._saved[table.name]:
                    cursor.execute(f"DELETE FROM {connection.ops.quote_name(table.name)}")
                    table.write(self._saved[table.name])
            # The server's caches follow the revision, which must therefore never go back.
            ConsoleState.objects.update(revision=revision)
            Skill.objects.update(revision=revision)
        self.console.runtime.catalog.refresh()
        self.console.runtime.feedback.refresh()

    def entries(self, target):
        """What to type, by the field's name. Any other text field gets a word, if it is required."""
        entries = dict.fromkeys(["password", "again", "new_password1", "new_password2"], "another-long-password")
        entries |= dict.fromkeys(["current", "old_password"], PASSWORD)
        entries |= dict.fromkeys(["right_skill", "pin", "catch_all"], "lookup")
        entries |= dict.fromkeys(["reason", "note", "owner", "value", "message"], "typed")
        entries |= {"recipients": "ops@example.com", "sender": "console@example.com", "host": "127.0.0.1"}
        entries |= {"seconds": "1", "rate": "2", "variables": "TYPED=1"}
        entries |= {f'arg:json:["{name}"]': "1" for name in "ab"}  # the MCP tool's parameters, in the playground
        if url := self._addresses.get(target.split("/")[1]):
            entries["url"] = url
        if target.startswith(("/keys/", "/teams/")):
            entries |= {"owner": "author", "user": "author"}
        if target.endswith("/folders/"):
            entries |= {name: str(self._folder / name) for name in ("read", "write")}
        if target.startswith("/prompt-preview/"):
            entries |= {"name": "lookup", "skill": "lookup"}
        return entries | ({"skill": "lookup"} if target.startswith("/alerts/rules/") else {})

    def upload(self, accepted):
        """A file for an input with that `accept` attribute."""
        if ".zip" in accepted:
            with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
                for path, text in skill_files("uploaded").items():
                    zipped.writestr(path, text)
            name, content = "skills.zip", archive.getvalue()
        elif "application/json" in accepted and ".jsonl" not in accepted:
            name, content = "cases.json", CASES
        else:
            name, content = "log.jsonl", json.dumps(_log_line("elsewhere")).encode()
        return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def variants_of(actions):
    """The actions that read the same as one that the crawler found, but have a form or an address of their own."""
    moves = [
        (r"^/sources/(?=\w+/(refresh|forget)/)", "/import-mcp/"),
        (r"^/skills/\w+/settings/", LOGGED_SETTINGS),
        (f"^{PREVIEW}", SERVER_PREVIEW),
    ]
    variants = []
    for old, new in moves:
        found = [action for action in actions if re.search(old, action.target)]
        assert found, f"No action posts to {old}"
        variants += [
            replace(one, page=re.sub(old, new, one.page), target=re.sub(old, new, one.target)) for one in found
        ]
    return variants


@contextmanager
def one_of_everything(console, monkeypatch, folder):
    tools = [tool("add"), tool("sum")]  # The first box of a form is unticked, and another must be left.
    with scripted_model(monkeypatch) as model, receiving() as receiver, ToolServer(tools) as tool_server:
        model.otherwise = says("Done.")
        _add_people(console)
        _add_skills(console, folder)
        _add_sources(console, tool_server, folder)
        _add_profile(console)
        _add_calls(console, folder)
        _add_running_call(console)
        _add_approvals(console)
        _add_alerts(receiver)
        _add_conversations(console, model)
        yield Scene(console, receiver, folder)


def is_at_rest():
    """What the scene itself keeps running has a day to live, and is not waited for."""
    working = {"state": "running", "alive_until__lt": timezone.now() + timedelta(hours=12)}
    turns, evaluations = ChatTurn.objects.filter(**working), Evaluation.objects.filter(**working)
    return not (turns.exists() or evaluations.exists() or Import.objects.filter(state="running").exists())


def _keep_running(rows):
    eventually(is_at_rest, 120)
    rows.update(state="running", alive_until=timezone.now() + timedelta(days=1))


def _add_people(console):
    for role in ("admin", "author", "viewer"):
        console.user(role)
    create_user("a-colleague", Role.ADMIN, PASSWORD, actor=ADMIN)  # The first row is the one that is acted on.
    change_user("viewer", actor=ADMIN, active=False)
    Client().post("/sign-in/", {"username": "author", "password": "wrong"})
    AccessAttempt.objects.update(failures_since_start=100, attempt_time=timezone.now() + timedelta(days=1))
    console.key("agent", "shop")
    set_secret("TOKEN", "a-secret-value", actor=ADMIN)
    console.member("teammate", billing="author")


def _add_skills(console, folder):
    usual = {"parameters": PARAMETERS, "effects": "read", "examples": [{"user": "Say hi", "params": {"text": "hi"}}]}
    for name in ("echo", "lookup"):
        console.publish(name, version="1.0.0", **usual)
        console.publish(name, f"{ECHO}# second\n", version="1.1.0", activate=name == "lookup", **usual)
    start_rollout("echo", "1.1.0", {"auto": False}, actor=ADMIN)
    console.publish("lookup", f"{ECHO}# third\n", version="1.2.0", **usual)
    console.publish_files(skill_files("lookup", version="1.3.0", secrets=["TOKEN"], **usual), AUTHOR)
    configure_skill("echo", actor=ADMIN, pinned=True)
    console.publish("refund", effects="write", visibility="private")
    console.publish("crash", f"def run(params):\n    return open({str(folder / 'mended')!r}).read()\n", effects="write")
    flow(console, [step("first", "refund"), step("second", "crash", needs=["first"])])
    console.publish_files(skill_files("paused", tags=["sample"]), samples=True)
    disable_skill("paused", actor=ADMIN)
    publish_source(PathSource(write_files(folder / "source", skill_files("old"))), PublishOptions(), actor=ADMIN)
    retire_skill("old", actor=ADMIN)
    offered = PathSource(write_files(folder / "offered", skill_files("offered", None, parameters={})))
    publish_source(offered, PublishOptions(dry_run=True), actor=ADMIN)
    _move_preview(PREVIEW)


def _move_preview(address):
    eventually(is_at_rest, 120)
    Import.objects.filter(pk=Import.objects.latest("started_at").pk).update(id=int(address.split("/")[2]))


def _add_sources(console, tool_server, folder):
    api = console.api()
    api.post("/mcp-servers", json={"name": "calc", "url": tool_server.url}).raise_for_status()
    for each in tool_server.tools:
        each["description"] = "Adds two whole numbers, exactly."
    api.post("/tool-sources/calc/refresh").raise_for_status()
    for name in ("local", "read", "write"):
        (folder / name).mkdir()
    (script := folder / "local" / "server.py").write_text(LOCAL_SERVER.read_text())
    servers = {"local": {"command": sys.executable, "args": [str(script)]}}
    api.post("/mcp-servers/import-config", json={"config": {"mcpServers": servers}}, timeout=120).raise_for_status()
    add_source(parse_address(tool_server.url), Answers(name="more"), PublishOptions(dry_run=True), actor=ADMIN)
    _move_preview(SERVER_PREVIEW)


def _log_line(skill):
    return {"timestamp": time.time() - 60, "skill_name": skill, "result_status": "success", "latency_ms": 5}


def _add_calls(console, folder):
    for number in range(4):
        for name in ("lookup", "echo"):
            answer = console.call(name, {"text": f"order-{number}"}, session_id=f"session-{number}")
    console.pages().post(f"/calls/{answer['call_id']}/case/")
    invoke(console.api())
    (folder / "mended").write_text("The run can be resumed.")
    outcomes = ["fault", "ok"] * 60
    write_records(record(name, outcome) for name in ("lookup", "refund") for outcome in outcomes)
    import_log(io.BytesIO(json.dumps(_log_line("outside")).encode()), actor=ADMIN)
    week = read_week("this")
    acknowledge(week, review_week(week, actor=ADMIN).findings[0].topic.id, "It is known.", actor=ADMIN)


def _add_running_call(console):
    """Another process seems to run it, so it stays as it is."""
    moved.disconnect(console.runtime.background.wake)
    call_id = console.call("refund", {"text": "slowly"}, detached=True)["call_id"]
    progress = {"done": 1, "total": 3, "message": "Reading"}
    StoredCall.objects.filter(pk=call_id).update(begun=True, progress=progress, **StoredCall.renewal(24 * 3600))
    moved.connect(console.runtime.background.wake)


def _add_approvals(console):
    """The first call is someone else's to decide. The admin may only withdraw the second."""
    console.publish("transfer", approval=True)
    for actor in (actor_of_user(console.user("author")), actor_of_user(console.user())):
        console.call("transfer", {"text": "All of it"}, actor, session_id="session-1")


def _add_profile(console):
    for number in range(24):
        console.call("lookup", {"text": f"order-{number}"})
    console.run_job("learning")
    api = console.api()
    rule = api.get("/skills/lookup/profile").json()["rules"][0]
    api.post("/skills/lookup/profile/rules", json={"id": rule["id"], "state": "set_aside"}).raise_for_status()


def _add_alerts(receiver):
    channel, _ = create_channel(receiver.terms("webhook"), actor=ADMIN)
    rule = {"name": "Busy", "measure": "calls_above", "threshold": 5, "window_minutes": 60}
    create_rule(rule, actor=ADMIN)
    check_rules()
    create_silence({"minutes": 600, "skill": "echo"}, actor=ADMIN)
    receiver.replies.append((400, "No."))
    send_test(channel.pk, actor=ADMIN)


def _add_conversations(console, model):
    pages, agent = console.pages(), console.api("agent")
    for message in ("Say hello", "Say hello again"):
        model.script(*dispatches("echo", text="hello"))
        dispatch = f"/dispatches/{send(agent, '/dispatch', message)['dispatch_id']}/"
    pages.post(f"{dispatch}right/")
    pages.post(f"{dispatch}keep/", {"use": "case"})
    for _ in range(2):
        pages.post("/evaluations/start/", {"cases": "kept"})
        eventually(is_at_rest, 120)
    _keep_running(Evaluation.objects.filter(pk=Evaluation.objects.latest("pk").pk))
    pages.post(f"{RUNNING_CHAT}say/", {"message": "Hello", "route": "agent"})
    _keep_running(ChatTurn.objects.all())
    model.script(call("refund", text="this"))
    pages.post(f"{ASKING_CHAT}say/", {"message": "Refund this", "route": "agent"})
