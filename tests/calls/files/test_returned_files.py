import json
import re
import time
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from skillapp.calls.files import reading, store
from skillapp.execution.options import WorkerOptions
from skillapp.execution.sandbox import isolation_in_force
from skillapp.models.calls import Call
from skillapp.models.catalog import Version
from skillapp.models.files import FileChunk, StoredFile
from skillapp.sdk import File
from tests.console import eventually, needs

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
MAKER = f"""
import io, os, pathlib, tempfile
from skillapp.sdk import File
PNG = {PNG!r}
folder = pathlib.Path(tempfile.mkdtemp())

def written(name, content):
    (folder / name).write_bytes(content)
    return folder / name

def run(params):
    return eval(params["text"])
"""


def make(api, expression, name="maker", headers=None, **more):
    return api.post(f"/skills/{name}/invoke", json={"arguments": {"text": expression}, **more}, headers=headers).json()


def facts(file):
    return file["name"], file["mime_type"], file["size"]


@pytest.fixture
def api(console):
    console.publish("maker", MAKER, effects="read", retries=0)
    return console.api("agent")


def test_files_anywhere_in_a_result_become_descriptions_whose_addresses_give_the_bytes(console, api):
    large = "bytes(range(251)) * 3000"
    answer = make(
        api,
        f"{{'success': True, 'beside': io.BytesIO(b''), 'data': {{'a': [PNG, {{'b': written('r.csv', b'x,y')}}],"
        f" 'c': File({large}, '../报告 \"1\"\\r\\n\\u202e', 'Application/PDF; q=1'), 'folder': folder,"
        " 'named': pathlib.PurePath('a/b')}}",
    )
    data = answer["data"]
    files = [data["a"][0], data["a"][1]["b"], data["c"], answer["extra"]["beside"]]
    assert [*map(facts, files)] == [
        ("file.png", "image/png", 264),
        ("r.csv", "text/csv", 3),
        ('报告 "1".pdf', "application/pdf", 753_000),
        ("file", "application/octet-stream", 0),
    ]
    assert sorted(answer["files"], key=facts) == sorted(files, key=facts)
    assert (type(data["folder"]), data["named"]) == (str, "a/b")
    assert all(re.fullmatch(rf"{console.url}/api/v1/files/\w+", file["url"]) for file in files)
    assert [api.get(file["url"]).content for file in files] == [PNG, b"x,y", eval(large), b""]
    disposition = api.get(data["c"]["url"]).headers["content-disposition"]
    assert disposition == "attachment; filename*=utf-8''%E6%8A%A5%E5%91%8A%20%221%22.pdf"
    assert Call.objects.get(id=answer["call_id"]).result == data
    assert not any(b"PNG" in bytes(chunk.sealed)[:40] for chunk in FileChunk.objects.all())
    assert "files" not in make(api, repr(data["c"]))


def test_a_browser_is_given_a_download_or_an_inert_image(api):
    names = ["a.png", "a.svg", "a.html", "a.js", "a.pdf"]
    files = make(api, f"[File(b'<script>1</script>', name) for name in {names}]")["data"]
    sent = [api.get(file["url"]).headers for file in files]
    assert [(each["content-disposition"].partition(";")[0], each["content-type"]) for each in sent] == [
        ("inline", "image/png"),
        ("attachment", "image/svg+xml"),
        ("attachment", "text/html"),
        ("attachment", "application/octet-stream"),
        ("attachment", "application/pdf"),
    ]
    assert {(each["x-content-type-options"], each["content-security-policy"][:8]) for each in sent} == {
        ("nosniff", "sandbox;")
    }


def test_a_path_that_is_no_regular_file_or_a_result_past_a_limit_is_a_clear_fault(api):
    for expression, code, words in [
        ("{'a': [folder / 'absent']}", "INVALID_RESULT", 'Field "a[0]" of the result is a file that cannot be opened'),
        ("os.mkfifo(folder / 'pipe') or folder / 'pipe'", "INVALID_RESULT", "not a regular file"),
        ("os.symlink('gone', folder / 'link') or folder / 'link'", "INVALID_RESULT", "No such file"),
        ("File(folder)", "INVALID_RESULT", "not a regular file"),
        ("os.truncate(written('big', b''), 2**26 + 1) or folder / 'big'", "RESULT_TOO_LARGE", "67,108,865 bytes"),
        ("[b'x'] * 101", "RESULT_TOO_LARGE", "limit of 100"),
    ]:
        error = make(api, expression)["error"]
        assert (error["code"], words in error["message"]) == (code, True), error
    assert not StoredFile.objects.exists()
    linked = make(api, "os.symlink(written('real', b'abc'), folder / 'to.txt') or folder / 'to.txt'")["data"]
    assert api.get(linked["url"]).content == b"abc"


def test_a_file_is_for_its_caller_and_for_those_who_may_read_its_payloads(console, api):
    console.team("billing", "maker")
    console.team("other")
    answer = make(api, "File(b'a,b', 'sums.csv')")
    url, page = answer["data"]["url"], f"/calls/{answer['call_id']}/"
    readers = [api, console.api(None), console.api("agent"), console.api("viewer", team="other")]
    readers += [viewer := console.api("viewer", team="billing")]
    assert [reader.get(url).status_code for reader in readers] == [200, 401, 404, 404, 200]
    assert readers[2].get(f"{url}/link").status_code == 404
    pages = console.pages("viewer")
    download = re.search(r'href="(/files/\w+/)"', shown := pages.get(page).text)[1]
    assert "a,b" in shown
    assert b"".join(pages.get(download).streaming_content) == b"a,b"
    assert console.pages(console.member("bo", other="admin")).get(download).status_code == 404
    look_alike = make(api, repr(answer["data"]))
    assert download not in pages.get(f"/calls/{look_alike['call_id']}/").text

    assert console.api().patch("/skills/maker", json={"log_payloads": False}).status_code == 200
    answer = make(api, "File(b'a,b', 'sums.csv')")
    assert [reader.get(answer["data"]["url"]).status_code for reader in (api, viewer, console.api())] == [200, 404, 404]
    shown = pages.get(f"/calls/{answer['call_id']}/").text
    assert "sums.csv" not in shown
    assert "One file is not shown" in shown


def test_a_signed_link_needs_no_key_for_a_while_and_is_of_no_use_from_the_log(console, api, monkeypatch):
    first, second = (file["url"] for file in make(api, "[b'one', b'two']")["data"])
    link, nobody = api.get(f"{first}/link").json()["url"], console.api(None)
    assert nobody.get(link).content == b"one"
    assert (nobody.head(link).headers["content-length"], nobody.head(first).status_code) == ("3", 401)
    altered = [link.replace(first, second), link.replace("=", "=9"), f"{first}?file_signature=é"]
    assert [nobody.get(each).status_code for each in altered] == [403] * 3
    logged = Call.objects.get(id=make(api, repr(link))["call_id"])
    assert link[-32:] not in json.dumps([logged.arguments, logged.result])
    monkeypatch.setattr(reading, "LINK_SECONDS", -1)
    lapsed = api.get(f"{first}/link").json()["url"]
    assert nobody.get(lapsed).json()["error"]["code"] == "LINK_EXPIRED"
    assert api.get(lapsed).content == b"one"


def test_files_expire_and_what_a_failed_attempt_left_is_deleted(console, api, monkeypatch):
    console.publish("strict", MAKER, returns={"type": "string"})
    kept = make(api, "PNG * 2000")
    assert make(api, "PNG", "strict")["error"]["code"] == "INVALID_RESULT"
    left = StoredFile.objects.get(call_id="")
    assert console.api().get(f"/files/{left.pk}").status_code == 404
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=23))
    console.run_job("expired-files")
    assert (StoredFile.objects.count(), FileChunk.objects.count()) == (1, 3)
    assert api.get(kept["data"]["url"]).content == PNG * 2000
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=25))
    assert api.get(kept["data"]["url"]).json()["error"]["code"] == "FILE_NOT_FOUND"
    assert "no longer kept" in console.pages().get(f"/calls/{kept['call_id']}/").text
    console.run_job("expired-files")
    assert (StoredFile.objects.count(), FileChunk.objects.count()) == (0, 0)


def test_a_store_that_fails_or_is_too_slow_ends_the_call_and_spares_the_next(console, api, monkeypatch):
    def full(*_):
        raise OperationalError("disk full")

    console.publish("hasty", MAKER, timeout=1, retries=0)
    eventually(lambda: make(api, "1", "hasty")["success"])
    for step in ("_add_chunk", "_keep"):
        with monkeypatch.context() as patch:
            patch.setattr(store, step, full)
            answer = make(api, "PNG * 2000")
        assert (answer["outcome"], answer["data"]) == ("fault", None)
        assert "could not store" in answer["error"]["message"]
    with monkeypatch.context() as patch:
        patch.setattr(store, "_add_chunk", lambda *_: time.sleep(0.3))
        assert make(api, "PNG * 9000", "hasty")["outcome"] == "timeout"
    assert api.get(make(api, "PNG")["data"]["url"]).content == PNG
    assert StoredFile.objects.exclude(call_id="").count() == 1


def test_a_repeat_a_stored_call_and_a_workflow_list_the_files_too(console, api):
    once = [make(api, "PNG", headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert once[0]["files"] == once[1]["files"] == [once[0]["data"]]

    call_id = make(api, "PNG", headers={"Prefer": "respond-async"})["call_id"]
    [later] = api.get(f"/calls/{call_id}/result?wait=30").json()["files"]
    assert later["url"].startswith(console.url)

    texts = {"hidden": "b'scratch'", "shown": "{'chart': PNG}", "forged": repr(later)}
    steps = [{"id": name, "skill": "maker", "with": {"text": text}} for name, text in texts.items()]
    output = {"chart": "${steps.shown.chart}", "forged": "${steps.forged}"}
    console.publish("flow", None, workflow={"steps": steps, "output": output})
    answer = make(api, "", "flow")
    assert (answer["files"], answer["data"]["forged"]) == ([answer["data"]["chart"]], later)
    assert api.get(answer["files"][0]["url"]).content == PNG
    assert "<img" in console.pages().get(f"/calls/{answer['call_id']}/").text


def test_a_version_stored_before_files_keeps_its_paths_as_text(console, api):
    version = Version.objects.get()
    del version.spec_json["returns_files"]
    version.save()
    console.api().patch("/skills/maker", json={"timeout": 20})
    data = make(api, "[written('a.txt', b'a'), pathlib.Path('absent'), PNG]")["data"]
    assert (data[0][-6:], data[1], data[2]["mime_type"]) == ("/a.txt", "absent", "image/png")


def test_a_backup_holds_the_files(console, api, tmp_path):
    url = make(api, "PNG * 2000")["data"]["url"]
    assert console.command("backup", tmp_path / "console.zip").returncode == 0
    StoredFile.objects.all().delete()
    assert console.command("restore", tmp_path / "console.zip", "--overwrite").returncode == 0
    assert api.get(url).content == PNG * 2000


@pytest.fixture
def sandbox(monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_SANDBOX", "auto")
    needs(isolation_in_force(WorkerOptions()).sandboxed, "bubblewrap")


def test_a_path_is_read_inside_the_sandbox(sandbox, api, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("The server's own.")
    for expression in (f"File({str(outside)!r})", f"os.symlink({str(outside)!r}, folder / 'to') or folder / 'to'"):
        assert "cannot be opened" in make(api, expression)["error"]["message"]
    assert api.get(make(api, "written('inside.txt', b'Its own.')")["data"]["url"]).text == "Its own."


def test_an_extension_given_as_the_media_type_is_an_error_that_says_so():
    with pytest.raises(ValueError, match="'png' is not a media type"):
        File(b"", "chart", "png")
