"""Records this release's interface and a small console, which later releases are held to.

Run `uv run --group dev python -m tests.promises.record` once for each release, and never change what it wrote for an
earlier one.
"""

import json
import os
import shutil
import tempfile
import tomllib
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version

import django
import httpx2

from skillapp.config import paths
from skillapp.config.limits import Limits
from skillapp.spec.sources.tree import read_folder
from skillapp.spec.sources.zip_archive import pack_tree, write_zip
from tests.calllog.otlp import spans
from tests.promises.interface import RELEASES, ROOT, names, openapi

PASSWORD = "a-password-for-tests"
CALLS = {
    "query_weather": {"city": "上海市"},
    "project_info_query": {"project_id": "PRJ-1999-9999"},
    "search_orders": {},
    "order_inquiry": {"keyword": "kettle"},
    "token_length": {},
    "list_invoices": {},
}
_READ = "/skills /skills/token_length/versions /skills/token_length/settings /secrets /users /policy /calls /rollouts"
_READ += (
    " /alerts/rules /alerts/channels /alerts/silences /runs /skills/query_weather/cases /skills/query_weather/gates"
)
_READ += " /teams /teams/billing /group-map /tool-sources /calls?flag=empty /calls?source=import /calls?team=billing"
_DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/stock": {"get": {"operationId": "stock", "summary": "Lists the stock.", "responses": {}}}},
}
_CODE = "import os\n\n\ndef run(params):\n    return len(os.environ['TOKEN'] + os.environ['UNIT'])\n"


def request(api, method, path, **options):
    response = api.request(method, path, **options)
    assert response.is_success, response.text
    return response.json() if response.content else None


def publish(send, code, **spec):
    files = {f"{spec['name']}/SKILL.md": json.dumps(spec).encode(), f"{spec['name']}/main.py": code.encode()}
    send("POST", "/skills", files={"file": ("skill.zip", write_zip(files))})


def fill_team(send, url):
    """A team with a member, a source, a channel in Chinese, a flagged skill and a waiting call, which is returned."""
    send("POST", "/teams", json={"name": "billing"})
    send("PUT", "/teams/billing/members/operator", json={"role": "admin"})
    send("PUT", "/group-map", json={"group": "billing-staff", "role": "viewer", "team": "billing"})
    send("PUT", "/secrets/LEDGER", params={"team": "billing"}, json={"value": "not-a-real-secret-either"})
    source = {"name": "shop", "base_url": url, "team": "billing"}
    send("POST", "/openapi-documents", data=source, files={"file": ("shop.json", json.dumps(_DOCUMENT))})
    channel = {"name": "billing", "kind": "webhook", "url": f"{url}/healthz", "alerts": False}
    send("POST", "/alerts/channels", json=channel | {"team": "billing", "language": "zh-hans"})
    publish(send, "def run(params):\n    return []\n", name="list_invoices", description="Finds no invoice.")
    send("POST", "/skills/list_invoices/hand-over", json={"team": "billing"})
    refund = {"name": "refund", "description": "Pays back.", "parameters": {"amount": {"type": "integer"}}}
    publish(send, "def run(params):\n    return params\n", **refund, approval=True)
    key = send("POST", "/keys", json={"name": "billing-agent", "role": "agent", "team": "billing"})["key"]
    arguments, headers = {"amount": 120}, {"Authorization": f"Bearer {key}"}
    call = send("POST", "/skills/refund/invoke", json={"arguments": arguments}, headers=headers)
    return {"call_id": call["call_id"], "key": key, "data": arguments}


def fill(api, url):
    """Some of everything, through the API. Returns what the calls and a few readings gave."""
    send = partial(request, api)
    send("POST", "/skills", files={"file": ("samples.zip", pack_tree(read_folder(paths.SAMPLES, Limits())))})
    send("PUT", "/secrets/TOKEN", json={"value": "not-a-real-secret"})
    for number in ("1.0.0", "1.0.1"):
        publish(send, _CODE, name="token_length", description="Measures a secret.", version=number, secrets=["TOKEN"])
    send("PATCH", "/skills/token_length", json={"variables": {"UNIT": "cm"}, "timeout": 20})
    send("POST", "/skills/token_length/activate", json={"version": "1.0.0", "reason": "approved"})
    send("POST", "/skills/token_length/rollout", json={"version": "1.0.1", "percent": 50})
    send("POST", "/skills/token_length/rollout/promote")
    send("POST", "/users", json={"name": "operator", "role": "operator", "password": PASSWORD})
    send("PATCH", "/policy", json={"minimum_cases": 1, "allowed_hosts": ["127.0.0.1"]})
    send("POST", "/alerts/channels", json={"name": "hook", "kind": "webhook", "url": f"{url}/healthz", "alerts": False})
    waiting = fill_team(send, url)
    send("POST", f"{url}/v1/traces", json=spans.request(spans.tool(arguments={"id": 7}, result={"state": "sent"})))
    line = {"timestamp": datetime.now(UTC).isoformat(), "skill_name": "elsewhere", "result_status": "success"}
    send("POST", "/logs", content=json.dumps(line))
    envelopes = {name: send("POST", f"/skills/{name}/invoke", json=body(name)) for name in CALLS}
    first = envelopes["query_weather"]["call_id"]
    send("POST", f"/calls/{first}/feedback", json={"mark": "right"})
    send("POST", f"/calls/{first}/case", json={})
    start, end = (f"{datetime.now(UTC) + timedelta(days=days):%Y-%m-%d}" for days in (-1, 1))
    read = [*_READ.split(), f"/runs/{envelopes['order_inquiry']['call_id']}"]
    read.append(f"/skills/query_weather/health?from={start}&to={end}")
    replies = {path: send("GET", path) for path in read}
    assert [path for path, reply in replies.items() if reply.get("items") == [] and path != "/alerts/silences"] == []
    outcomes = {name: each["outcome"] for name, each in envelopes.items()}
    return {"outcomes": outcomes, "replies": replies, "waiting": waiting}


def body(name):
    return {"arguments": CALLS[name], "user_id": "customer-1", "session_id": "first"}


def this_release():
    """The backup names the installed release, so that must be the checkout's."""
    release = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    if version("skill-console") != release:
        raise SystemExit(f"{version('skill-console')} is installed, and this is {release}. Run `uv sync` first.")
    if (RELEASES / release).exists():
        raise SystemExit(f"{release} is recorded already.")
    return release


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.console import run_command, served

    folder = RELEASES / this_release()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as no_skills:
        env = {"SKILL_CONSOLE_HOME": home, "LOGNAME": "release"}
        key = run_command("key", "create", "recorded", "--role", "admin", env=env).stdout.strip()
        with served(env, "--skills", no_skills) as server:
            headers = {"Authorization": f"Bearer {key}"}
            with httpx2.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=300, trust_env=False) as api:
                recorded = fill(api, server.url)
        folder.mkdir()
        run_command("backup", folder / "backup.zip", "--with-key", env=env, check=True)
        shutil.make_archive(folder / "home", "gztar", home)
    recorded |= {"key": key, "password": PASSWORD, "calls": {name: body(name) for name in CALLS}}
    for name, value in {"console": recorded, "openapi": openapi(), "names": names()}.items():
        text = json.dumps(value, ensure_ascii=False, indent=0 if name == "names" else None)
        (folder / f"{name}.json").write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
