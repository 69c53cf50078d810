import json

from skillapp.catalog.lookup import get_skill
from skillapp.models.access import AuditEntry
from skillapp.models.catalog import Skill, Version
from skillapp.spec.files import digest_of_files
from skillapp.spec.sources.zip_archive import write_zip
from tests.cli.conftest import command, invoke  # noqa: F401
from tests.console import ECHO, skill_files, write_files
from tests.git_repositories import commit

TOOLS = '''from skillapp.sdk import skill

@skill
def one() -> int:
    """Gives one."""
    return 1

@skill
def other() -> int:
    """Gives another number."""
    return %d
'''


def published(run, source):
    done = run(f"publish {source} --json")
    assert done.exit_code == 0, (done.output, done.exception)
    return {skill["name"]: skill for skill in json.loads(done.stdout)["skills"]}


def test_a_version_records_the_commit_only_if_its_files_are_that_commits(console, command, tmp_path):  # noqa: F811
    names = ("clean", "edited", "added", "ignored", "deleted", "executable")
    files = {f"skills/{path}": text for name in names for path, text in skill_files(name, None).items()}
    files |= {f"skills/{name}/notes.txt": name for name in names} | {".gitignore": "*.out"}
    skills = write_files(tmp_path, files) / "skills"
    head = commit(tmp_path, {})
    changes = {"edited/notes.txt": "x", "added/new.txt": "", "ignored/a.out": "", "stray.txt": "3"}
    write_files(skills, changes | {"clean/__pycache__/a.pyc": ""})
    (skills / "deleted/notes.txt").unlink()
    (skills / "executable/notes.txt").chmod(0o755)
    local = published(command, skills)
    assert {name: skill["commit"] for name, skill in local.items()} == dict.fromkeys(names, "") | {"clean": head}
    assert "edited/notes.txt is not as it was committed" in local["edited"]["note"]
    fetched = published(command, f"{tmp_path} --ref main --subfolder skills")
    assert {skill["commit"] for skill in fetched.values()} == {head}
    assert [name for name, skill in fetched.items() if skill["status"] == "unchanged"] == ["clean"]
    assert f"  digest {local['clean']['digest'][:12]}, commit {head[:12]}\n" in command(f"publish {skills}").stdout

    assert console.api().get("/skills/clean/versions").json()["items"][0]["commit"] == head
    assert AuditEntry.objects.get(action="skill.publish", subject="clean").after["commit"] == head
    assert all(head[:12] in console.pages().get(f"/skills/clean/{tab}").text for tab in ("", "versions/"))


def test_a_zip_is_told_its_commit(console, command, tmp_path):  # noqa: F811
    def archive(name):
        return write_zip({path: text.encode() for path, text in skill_files(name, None).items()})

    def post(given):
        return console.api().post("/skills", files={"file": ("a.zip", archive("sent"))}, data={"commit": given})

    assert post("main").status_code == 422
    assert post("abc1234").json()["commit"] == get_skill("sent").stable.commit == "abc1234"
    write_files(tmp_path, {"built.zip": archive("built")})
    assert published(command, f"{tmp_path}/built.zip --commit ABC1234")["built"]["commit"] == "abc1234"


def test_one_commit_has_one_digest_whatever_the_console_had_before(console, tmp_path):
    commit(tmp_path, {"tools.py": TOOLS % 2})
    published(invoke, tmp_path)
    commit(tmp_path, {"tools.py": TOOLS % 3})
    staging = published(invoke, tmp_path)
    Skill.objects.update(stable=None)
    Skill.objects.all().delete()
    production = published(invoke, tmp_path)
    assert (staging["one"]["status"], staging["other"]["version"]) == ("unchanged", "1.0.1")
    for name, skill in staging.items():
        shown, digest = console.api().get(f"/skills/{name}").json(), skill["content_digest"]
        assert production[name]["content_digest"] == digest == shown["content_digest"]
        assert console.call(name, version=digest[:8])["version"] == "1.0.0"
        [listed] = console.api().get(f"/skills/{name}/versions").json()["items"]
        of_files = digest_of_files(get_skill(name).stable.read_files())
        assert production[name]["digest"] == shown["digest"] == listed["digest"] == of_files != digest
        assert f"digest {digest[:12]}" in invoke(f"publish {tmp_path}").stdout


def test_a_digest_names_a_version_wherever_a_number_does(console):
    console.publish(effects="read")
    console.publish(code=f"{ECHO}# 2\n", effects="read")
    api, (old, new) = console.api(), (version.digest for version in Version.objects.order_by("pk"))
    for name in (new, new[:6], f"sha256:{new[:12].upper()}"):
        assert api.post("/skills/echo/invoke", json={"arguments": {}, "version": name}).json()["version"] == "1.0.1"
    agent = console.api("agent")
    assert agent.post("/skills/echo/invoke", json={"arguments": {}, "version": new}).status_code == 403
    for route in ("zip", "impact", "release"):
        assert api.get(f"/skills/echo/versions/{new[:12]}/{route}").status_code == 200
    assert api.get("/skills/echo/compare", params={"old": old, "new": new}).status_code == 200
    assert len(api.get(f"/skills/echo/versions/{new[:12]}/affected").json()["items"]) == 1
    assert len(api.get("/calls", params={"skill": "echo", "version": new[:12]}).json()["items"]) == 3
    by_number, by_digest = (api.get("/skills/echo/health", params={"version": name}).json() for name in ("1.0.1", new))
    assert by_digest["calls"] == by_number["calls"] == 3
    assert "1.0.1 is stable" in invoke(f"activate echo {new[:12]}").stdout
    assert "1.0.0 is stable" in invoke(f"rollback echo --from {new}").stdout

    Version.objects.filter(number="1.0.0").update(digest=new[:8] + "x" * 56)
    codes = [api.get(f"/skills/echo/versions/{name}/zip").json()["error"]["code"] for name in (new[:8], new[:5])]
    assert codes == ["AMBIGUOUS_VERSION", "VERSION_NOT_FOUND"]


def test_older_files_are_told_which_version_they_are_and_whether_it_serves(console, tmp_path):
    for edit in (1, 2, 3):
        console.publish(code=f"{ECHO}# {edit}\n", activate=True)
    invoke("rollback echo")

    def said(edit):
        return invoke(f"publish {write_files(tmp_path, skill_files(code=f'{ECHO}# {edit}' + chr(10)))}").stdout

    assert "files of 1.0.0. Another version has taken the place of 1.0.0. 1.0.1 is the stable version." in said(1)
    assert said(2).startswith("unchanged echo 1.0.1\n")
    assert "files of 1.0.2. 1.0.2 was rolled back. 1.0.1 is the stable version." in said(3)
    assert "These are" not in said(2)
    invoke("rollout start echo 1.0.0")
    assert "It is the stable version, but 1.0.0 is being released." in said(2)
