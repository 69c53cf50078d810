"""Each kind of skill returns files, and what compares results is not upset by their addresses."""

import base64
import gzip
import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hypothesis import given
from hypothesis import strategies as st

from skillapp.discovery.providers.formats import for_model
from skillapp.execution.worker.file_names import name_and_type
from skillapp.gates.cases.saved import draft_case
from skillapp.models.calls import Call
from skillapp.results.differences import differences
from skillapp.results.profile import learn_profile
from tests.calls.files.test_returned_files import MAKER, PNG, facts, make
from tests.console import run_command, skill_files, write_files
from tests.remote_servers import Service, answer, scripted_mcp

ENCODED = base64.b64encode(PNG).decode()
IMAGE = {"type": "image", "data": ENCODED, "mimeType": "image/png"}
PARTS = [
    {"type": "text", "text": "Here."},
    IMAGE,
    {"type": "audio", "data": "UklG\nRg", "mimeType": "audio/wav"},
    {"type": "resource", "resource": {"uri": "file:///out/my%20report.pdf", "blob": "JVBERi0="}},
    {"type": "resource", "resource": {"uri": "note://1", "text": "A note."}},
]
TOOLS = f"""
import base64, pathlib
from agents import function_tool
from agents.tool import ToolOutputImage
from fastmcp import FastMCP
from fastmcp.utilities.types import Image
from langchain_core.tools import tool
from skillapp.sdk import File, skill
PNG, server = {PNG!r}, FastMCP("s")

@skill
def plain() -> bytes:
    "Draws a plain picture."
    return PNG

@tool
def chained() -> File:
    "Draws a chained picture."
    return File(PNG)

@function_tool
def agents() -> ToolOutputImage:
    "Draws for an agent."
    return ToolOutputImage(image_url="data:image/png;base64,{ENCODED}")

@server.tool
def served() -> Image:
    "Draws a served picture."
    return Image(data=PNG, format="png")
"""
CLASS = """
import pathlib
from pydantic import BaseModel
from skillapp.sdk import BaseSkill, File, register_skill

class Output(BaseModel):
    named: File
    raw: bytes
    paths: list[pathlib.Path]

@register_skill
class Modelled(BaseSkill):
    name, description, output_schema = "modelled", "Returns files in a model.", Output

    def execute(self, given):
        own = pathlib.Path(__file__)
        return Output(named=File(b"a", "a.txt"), raw=b"\\xff", paths=[own, own.parent])
"""


def published(console, files):
    results = console.publish_files(files)
    assert {result.status for result in results} == {"published"}, [result.problems for result in results]


def content(console, file):
    return console.api().get(urlsplit(file["url"]).path.removeprefix("/api/v1")).content


def test_functions_classes_and_commands_return_files(console):
    command = [sys.executable, "-c", f"import sys; sys.stdout.buffer.write({PNG!r} * 20000)"]
    published(console, {"tools.py": TOOLS, "modelled.py": CLASS} | skill_files("printer", None, command=command))
    for name in ("plain", "chained", "agents", "served"):
        file = console.call(name)["data"]
        assert (file["mime_type"], content(console, file)) == ("image/png", PNG), name
    modelled = console.call("modelled")
    assert [file["name"] for file in modelled["files"]] == ["a.txt", "file", "modelled.py"], modelled
    assert content(console, console.call("printer")["data"]) == PNG * 20000


def test_a_service_s_binary_reply_is_a_file_and_its_text_is_not(console):
    named = "attachment; filename=\"plain.bin\"; filename*=UTF-8''%E5%8D%95.bin"
    large, unknown = b"\0" * 5_000_000 + b"\xff", "application/octet-stream"
    replies = [
        (answer(PNG, content_type="image/png"), ("file.png", "image/png", 264), PNG),
        (answer(b"<svg/>", content_type="image/svg+xml"), ("file.svg", "image/svg+xml", 6), b"<svg/>"),
        (answer(b"a\xe4", content_type=unknown, content_disposition=named), ("单.bin", unknown, 2), b"a\xe4"),
        (answer(gzip.compress(large), content_type=unknown, content_encoding="gzip"), None, large),
        (answer("文字".encode(), content_type=unknown), None, "文字"),
        (answer("文字".encode("utf-16"), content_type=unknown), None, "文字"),
        (answer(b"", content_type="image/png"), None, None),
    ]
    behaviours = [behaviour for behaviour, *_ in replies] + [answer(b"", content_type=unknown, content_length=2**27)]
    with Service(lambda handler: behaviours.pop(0)(handler)) as service:
        console.publish("remote", None, http={"instances": [service.url], "method": "GET"})
        for _, described, expected in replies:
            data = console.call("remote")["data"]
            assert (content(console, data) if isinstance(expected, bytes) else data) == expected
            assert described is None or facts(data) == described
        assert console.call("remote")["error"]["code"] == "RESULT_TOO_LARGE"


def test_an_imported_tool_s_media_become_files_from_a_remote_and_a_local_server(console, tmp_path):
    script = (Path(__file__).parents[2] / "kinds" / "stdio_server.py").read_text()
    results = f"{{'content': {PARTS} if params['arguments'] else [{IMAGE} | {{'data': 'AAAA' * 4_000_000}}]}}"
    (tmp_path / "server.py").write_text(script.replace("    try:\n", f"    return {results}\n    try:\n"))
    config = {"mcpServers": {"local": {"command": sys.executable, "args": [str(tmp_path / "server.py")]}}}
    console.api().post("/mcp-servers/import-config", json={"config": config}).raise_for_status()
    result = {"content": PARTS}
    with Service(scripted_mcp(result=result)) as service:
        console.publish("remote", None, mcp={"url": service.url, "tool": "draw"})
        for envelope in (console.call("remote"), console.call("local_one", {"do": "draw"})):
            text, *files, note = envelope["data"]["content"]
            assert (text, files, note) == (PARTS[0], envelope["files"], PARTS[-1])
            assert [(file["name"], file["mime_type"], content(console, file)) for file in files] == [
                ("image.png", "image/png", PNG),
                ("audio.wav", "audio/wav", b"RIFF"),
                ("my report.pdf", "application/pdf", b"%PDF-"),
            ]
        structured = {"picture": ENCODED}
        result |= {
            "content": [{"type": "text", "text": json.dumps(structured)}, IMAGE],
            "structuredContent": structured,
        }
        repeated = console.call("remote")
    assert repeated["data"] == {"picture": repeated["files"][0]["url"]}
    assert ENCODED not in json.dumps(repeated)
    assert console.call("local_one")["files"][0]["size"] == 12_000_000


def test_a_model_is_not_handed_the_base64_of_media_that_stayed_text():
    for data in (IMAGE, ["A chart.", IMAGE], {"content": PARTS}):
        told = json.dumps(for_model({"success": True, "data": data, "extra": {"content": [IMAGE]}}))
        assert ENCODED[:20] not in told
        assert told.count("352 characters of base64 are left out") == 2


def test_results_that_differ_only_in_their_addresses_agree(console):
    console.publish("maker", MAKER, effects="read")
    api = console.api()
    first, second, longer = (make(api, f"{{'chart': PNG * {times}}}") for times in (1, 1, 2))
    assert list(differences(first["data"], second["data"])) == []
    assert [each.field for each in differences(first["data"], longer["data"])] == ["chart.size"]
    case = draft_case(Call.objects.get(id=first["call_id"]))
    assert ("image/png" in case, "/files/" in case) == (True, False)
    rules = learn_profile([({}, first["data"])] * 40).rules()
    assert [rule.kind for rule in rules if rule.at == "chart.url"] == ["type"]


def test_run_writes_files_to_a_folder(tmp_path):
    write_files(tmp_path, skill_files("maker", MAKER))
    arguments = json.dumps({"text": "[File(PNG, '../a b.png'), File(b'2', 'a b.png')]"})
    done = run_command("run", tmp_path / "maker", "--args", arguments, "--files", tmp_path / "out")
    paths = [Path(unquote(urlsplit(file["url"]).path)) for file in json.loads(done.stdout)["data"]]
    assert [(path.parents[1].name, path.name, path.read_bytes()) for path in paths] == [
        ("out", "a b.png", PNG),
        ("out", "a b.png", b"2"),
    ]


@given(st.text(st.characters(), max_size=300), st.text(max_size=30), st.binary(max_size=16))
def test_any_name_and_type_are_made_fit_for_a_header_and_a_folder(name, mime_type, start):
    name, mime_type = name_and_type(name, mime_type, start)
    assert 0 < len(name.encode()) < 900
    assert not set(name) & set("/\\\r\n\0\u202e")
    assert not name.startswith(".")
    assert mime_type.isascii()
    assert mime_type.count("/") == 1
