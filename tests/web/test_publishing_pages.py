from datetime import timedelta

from django.utils import timezone

from skillapp.access.actor import Actor
from skillapp.models.access import AuditEntry
from skillapp.models.catalog import Skill
from skillapp.models.imports import Import
from skillapp.spec.sources.zip_archive import read_zip
from skillapp.web.publishing.forms import SourceForm
from tests.console import ECHO, eventually, skill_files
from tests.git_repositories import commit, served
from tests.spec.reading import DEMO, LIMITS, zipped


def finished(pages, reply):
    eventually(lambda: not Import.objects.filter(state="running").exists())
    return pages.get(reply.url).text


def test_dry_run_of_a_zip_is_published_without_sending_it_again(console):
    pages, file = console.pages("author"), zipped({"SKILL.md": DEMO.replace("name: demo\n", ""), "<i>/SKILL.md": "x"})
    file.name = "team.zip"
    dry = pages.post("/publish/", {"file": file, "dry_run": ""})
    shown = finished(pages, dry)
    assert "&lt;i&gt;/SKILL.md, line 1" in shown
    assert "Tick all that are shown" in shown
    assert not Skill.objects.exists()
    finished(pages, pages.post(f"{dry.url}again/"))
    assert Skill.objects.values_list("name", "source").get() == ("team", "upload:team.zip")


def test_known_repository_is_synced_again(console, tmp_path):
    commit(tmp_path / "team", {"demo/SKILL.md": DEMO})
    pages = console.pages("operator")
    with served(tmp_path / "team") as url:
        first = pages.post("/publish/", {"url": url})
        finished(pages, first)
        assert f"{first.url}again/" in pages.get("/publish/").text
        commit(tmp_path / "team", {"demo/SKILL.md": DEMO + "More"})
        finished(pages, pages.post(f"{first.url}again/", {"activate": "on"}))
    assert Skill.objects.get().stable.number == "1.0.1"


def test_form_keeps_what_was_typed_and_names_the_fault(console):
    reply = console.pages("author").post("/publish/", {"url": "example.com/skills", "ref": "v7"})
    assert reply.status_code == 422
    assert "is not a git URL" in reply.text
    assert 'value="v7"' in reply.text
    reply = console.pages("author").post("/publish/", {"file": zipped({"a/SKILL.md": DEMO}), "subfolder": "b"})
    assert "A zip is published whole" in reply.text


def test_import_shows_its_progress_until_its_process_falls_silent(console):
    pages, record = console.pages("author"), Import.objects.create(stage="publishing", done=40, total=1200)
    assert "40 of 1,200" in pages.get(f"/publish/{record.pk}/").text
    Import.objects.update(heard_at=timezone.now() - timedelta(hours=1))
    assert "stopped during this import" in pages.get(f"/publish/{record.pk}/").text


def test_viewer_downloads_a_version(console, tmp_path):
    console.publish()
    (tmp_path / "a.zip").write_bytes(console.pages("viewer").get("/skills/echo/versions/1.0.0/download/").content)
    with (tmp_path / "a.zip").open("rb") as file:
        assert set(read_zip(file, LIMITS).files) == {"SKILL.md", "main.py"}


def upload(pages, files, **values):
    file = zipped(files)
    file.name = "team.zip"
    return finished(pages, pages.post("/publish/", {"file": file} | values))


def test_the_command_line_finds_an_upload_by_its_files_name(console):
    for code in (ECHO, f"{ECHO}# The second edition.\n"):
        upload(console.pages(), skill_files("one", code))
    assert "+# The second edition." in console.command("sources", "waiting", "team.zip").stdout
    assert "No skill comes from 'other.zip'" in console.command("sources", "waiting", "other.zip").stderr


def test_an_error_that_several_skills_share_is_folded_after_the_first(console):
    code = "import no_such_module\nfrom skillapp.sdk import skill\n"
    code += "".join(f'@skill\ndef {name}():\n    """Gives {name}."""\n' for name in "abc")
    for choice in ({"dry_run": ""}, {}):
        assert upload(console.pages(), {"tools.py": code}, **choice).count("The same error as above") == 2


def test_a_forms_error_sets_what_is_between_backticks_as_code(db):
    form = SourceForm({}, actor=Actor("ana", None))
    form.add_error("url", "Give `<b>` a value.")
    assert "Give <code>&lt;b&gt;</code> a value." in form["url"].as_field_group()


def test_the_report_says_that_a_version_numbered_by_the_console_breaks_callers(console):
    console.publish(parameters={"x": "string", "y": "string"})
    for choice in ({"dry_run": ""}, {"activate": "on"}):
        report = upload(console.pages(), skill_files(parameters={"x": "string"}), **choice)
        assert "2.0.0" in report
        assert "breaks the contract of 1.0.0" in report.partition('<details class="small">')[0]


def test_the_report_marks_a_skill_that_is_switched_off(console):
    assert ">Disabled<" in upload(console.pages(), skill_files(enabled=False))


def test_a_reason_outlasts_a_dry_run_and_is_audited_but_brings_back_no_rolled_back_version(console):
    console.publish()
    pages, files = console.pages(), skill_files(code=ECHO + "#")
    assert 'name="reason" value="Spring"' in upload(pages, files, dry_run="", reason="Spring")
    upload(pages, files, activate="on", reason="Spring")
    entries = AuditEntry.objects.filter(reason="Spring").order_by("pk")
    assert [entry.action for entry in entries] == ["skill.publish", "skill.activate"]
    pages.post("/skills/echo/versions/rollback/")
    assert "Not activated" in upload(pages, files, activate="on", reason="Routine")
    assert Skill.objects.get().stable.number == "1.0.0"
