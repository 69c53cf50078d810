import json
import re
from pathlib import Path

from skillapp.config import paths
from skillapp.publishing.publish import publish_tree
from skillapp.publishing.publisher import PublishOptions
from skillapp.spec.sources.tree import read_folder
from tests.console import ADMIN, run_command, skill_files, write_files
from tests.workflows.flows import flow, flow_files, invoke, puppet, step


def test_both_samples_answer_over_http_and_mcp(console):
    list(publish_tree(read_folder(paths.SAMPLES, console.runtime.limits), PublishOptions(samples=True), actor=ADMIN))
    api = console.api("agent")
    asked = {"get_project_briefing": {"project_id": "PRJ-2026-0007"}, "order_inquiry": {"keyword": "kettle"}}
    answers = {name: invoke(api, name, arguments)["data"] for name, arguments in asked.items()}
    assert answers["get_project_briefing"]["owner"]["email"] == "member-a@example.com"
    assert answers["order_inquiry"]["parcel"]["status"] == "in_transit"
    for name, arguments in asked.items():
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        reply = api.post(f"{console.url}/mcp", json=call, headers={"Accept": "application/json, text/event-stream"})
        assert reply.json()["result"]["structuredContent"] == answers[name]

    documented = re.search(
        r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/guides/workflows.md").read_text(), re.S
    )[1]
    console.publish_files({"get_briefing/describe.yaml": documented})
    briefing = invoke(api, "get_briefing", asked["get_project_briefing"])["data"]
    assert (briefing["owner"], bool(briefing["docs"])) == (answers["get_project_briefing"]["owner"], True)

    [real] = console.publish_files(skill_files("user_search"))
    warned = [problem.reason for problem in real.problems if "briefing" in problem.reason]
    assert [("workflow get_briefing" in text, "erased too" in text) for text in warned] == [
        (False, True),
        (True, False),
    ]
    list(publish_tree(read_folder(paths.SAMPLES, console.runtime.limits), PublishOptions(samples=True), actor=ADMIN))
    assert {*asked, "get_briefing"} - console.runtime.snapshot.skills.keys() == {"get_project_briefing"}


def test_a_workflow_runs_from_its_folder_beside_its_skills(tmp_path):
    write_files(tmp_path, skill_files() | flow_files("flow", [step("s", "echo", text="${input.text}!")], "${steps.s}"))
    arguments = ("--args", '{"text": "hi"}', "--beside", tmp_path / "echo")
    result = run_command("run", tmp_path / "flow", *arguments, env={"SKILL_CONSOLE_HOME": str(tmp_path / ".home")})
    assert json.loads(result.stdout)["data"] == {"text": "hi!"}


def test_the_tab_marks_the_failing_step_and_pages_keep_text_as_text(console):
    puppet(console)
    steps = [step("good", text="${input.text}"), step("bad", fail="crash", needs="good") | {"description": "<script>"}]
    flow(console, steps)
    run_id = console.call("flow", {"text": "<script>"})["call_id"]
    pages = console.pages("viewer")
    tab, run = pages.get("/skills/flow/workflow/"), pages.get(f"/runs/{run_id}/")
    assert [(row.step.id, row.failing) for row in tab.context["steps"]] == [("good", False), ("bad", True)]
    assert run_id in tab.text
    assert all("&lt;script&gt;" in page.text and "<script>" not in page.text for page in (tab, run))
    assert pages.get("/runs/%00/").status_code == 404
    assert pages.post("/skills/flow/workflow/grants/", {"grant": "puppet"}).status_code == 403
    console.pages("operator").post("/skills/flow/workflow/grants/", {"grant": "puppet"})
    assert console.runtime.snapshot.skills["flow"].grants == {"puppet"}
