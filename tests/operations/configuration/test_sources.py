"""Sources in a configuration file, read from real servers."""

import json
from pathlib import Path

import pytest
from django.db import connection

from skillapp.access.secrets import set_secret
from skillapp.access.teams import team_of_skill
from skillapp.catalog.lifecycle import disable_skill
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.local.packages import launcher_for
from skillapp.models.catalog import Skill
from skillapp.models.sources import Source
from skillapp.operations.configuration.apply import apply_configuration
from skillapp.operations.configuration.report import ApplyOptions
from skillapp.publishing.sources.openapi_import import import_document
from tests.console import ADMIN
from tests.operations.configuration.files import apply, content_of, errors, export, named, publish_notes, refused
from tests.remote_servers import Service, ToolServer, answer, closed_port, tool
from tests.workers import write_wheel

SERVER = (Path(__file__).parents[2] / "kinds" / "stdio_server.py").read_text()
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Pets", "version": "1"},
    "servers": [{"url": "https://pets.example.com"}],
    "paths": {"/pets": {"get": {"operationId": "list", "summary": "Lists the pets."}}},
}


@pytest.fixture
def server():
    with ToolServer([tool("add"), tool("third")], token="token-0005") as running:
        yield running


def file_for(server, rest=""):
    headers = {"Authorization": "Bearer ${secrets.TOKEN}"}
    return f"sources:\n  calc: {{type: mcp, url: '{server.url}', headers: {json.dumps(headers)}}}\n{rest}"


def test_a_team_imports_a_source_and_sets_its_skills_in_one_apply(console, server):
    console.team("billing")
    api = console.api("operator", team="billing")
    body = {"content": file_for(server, "team: billing\nskills: {calc_add: {timeout: 5}}")}
    assert ("not set: TOKEN" in api.post("/config/apply", json=body).text, server.requests) == (True, [])
    set_secret("TOKEN", "token-0005", actor=ADMIN, team="billing")
    planned = api.post("/config/plan", json=body).json()
    assert (Skill.objects.count(), api.post("/config/apply", json=body).json()) == (0, planned)
    assert [change["name"] for change in planned["changes"]] == ["calc", "calc_add", "calc_third", "calc_add"]
    assert (team_of_skill("calc_add"), console.call("calc_add", {"a": 2, "b": 3})["data"]) == ("billing", {"sum": 5})

    server.requests.clear()
    assert api.post("/config/apply", json=body).json() == {"changes": []}
    assert (apply(export(), prune=True).changes, server.requests) == ([], [])


def test_a_source_that_fails_takes_back_the_others(console, server):
    set_secret("TOKEN", "token-0005", actor=ADMIN)
    file = file_for(
        server, f"  down: {{type: mcp, url: 'http://127.0.0.1:{closed_port()}/mcp'}}\npolicy: {{strict_lint: no}}"
    )
    assert errors(refused(file)).keys() == {3}
    assert (Skill.objects.count(), Source.objects.count()) == (0, 0)


def test_a_source_is_read_under_the_files_policy(console, server):
    set_secret("TOKEN", "token-0005", actor=ADMIN)
    assert errors(refused(file_for(server, "policy: {allowed_hosts: [example.com]}"))).keys() == {2}
    assert server.requests == []
    apply("policy: {allowed_hosts: [example.com]}")
    apply(file_for(server, "policy: {allowed_hosts: [127.0.0.1], second_person: true}"))
    assert [skill.stable for skill in Skill.objects.all()] == [None, None]


def test_a_source_is_changed_handed_over_and_forgotten(console, server):
    set_secret("TOKEN", "token-0005", actor=ADMIN)
    apply(file_for(server))
    changed = file_for(server, "teams: {billing: }\nskills: {calc_add: }").replace(
        "mcp,", "mcp, session: shared, team: billing,"
    )
    applied = apply(changed)
    assert ({"waiting": "1.0.1"} in [change.after for change in applied.changes], applied.held) == (True, [])
    assert (team_of_skill("calc_third"), apply(changed).changes) == ("billing", [])
    assert "the team of its source" in refused("skills: {calc_add: {team: ''}}").message
    assert named(apply("sources:").held) == named(apply("sources:", prune=True).changes) == ["remove source calc"]
    assert (Source.objects.count(), Skill.objects.filter(retired=False).count()) == (0, 2)


def test_an_operator_is_not_kept_waiting_or_undone_while_a_source_is_read(console):
    publish_notes(console, "refund")

    def disable_then_answer(handler):
        disable_skill("refund", actor=ADMIN)
        connection.close()
        answer(DOCUMENT)(handler)

    with Service(disable_then_answer) as service:
        file = f"sources:\n  pets: {{type: openapi, url: '{service.url}/openapi.json'}}\nskills: {{refund: {{}}}}"
        applied = apply_configuration(content_of(file), "c.yaml", ApplyOptions(), actor=ADMIN)
    assert (named(applied.changes), named(applied.held)) == (
        ["add source pets", "add skill pets_list"],
        ["change skill refund"],
    )


def test_an_uploaded_document_stays_but_cannot_be_made_from_the_file(console):
    import_document(OpenApiSource(name="pets", file="pets.json"), actor=ADMIN, content=json.dumps(DOCUMENT).encode())
    file = export()
    assert apply(file, prune=True).changes == []
    assert "import the file again" in refused(file.replace(b"  pets:", b"  other:")).message


def test_a_local_server_gets_exactly_the_packages_of_the_file(console, tmp_path, monkeypatch):
    for version in ("1.0", "2.0"):
        write_wheel(tmp_path, "stdio_demo", version, SERVER.replace('= "1"', f'= "{version}"'))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    source = "sources:\n  s: {type: local-mcp, %s}"
    loose = refused(source % "command: [uvx, --from, stdio-demo, python, -m, stdio_demo]")
    assert '`packages: ["stdio-demo==2.0"]`' in loose.message
    assert "holds a credential" in refused(source % "command: [python], env: {API_KEY: abc}").message
    apply(source % "command: [python, -m, stdio_demo], packages: [stdio-demo==1.0]")
    assert console.call("s_one", {"do": ""})["data"]["version"] == "1.0"
    assert apply(export(), prune=True).changes == []
    assert launcher_for(["@scope/server@1.2.0"]) == ["npx", "--package=@scope/server@1.2.0"]
