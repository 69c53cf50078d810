"""Publishing checks a rule of approval, an operator can replace it, and everyone is told which one is in force."""

import json

from skillapp.catalog.lifecycle import activate_version
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill, Version
from tests.console import ADMIN, ECHO, skill_files
from tests.pages import form_values
from tests.remote_servers import ToolServer, tool
from tests.workflows.flows import flow, step

AMOUNT = {"amount": {"type": "number", "description": "How much.", "required": True, "aliases": ["sum"]}}
OVER = "input.amount > `100`"
HEAD = "name: pay\ndescription: Pays.\nparameters:\n  amount: {type: number, required: true, aliases: [sum]}\n"
FUNCTION = '''from skillapp.sdk import skill


@skill(
    {}
)
def pay(amount: float):
    """Pays."""
'''


def problems(console, files):
    [result] = console.publish_files(files)
    return result.status, [str(problem) for problem in result.problems if not problem.rule]


def waits(console, **arguments):
    return console.call("pay", arguments).get("state") == "pending"


def test_a_rule_that_does_not_fit_is_refused_with_its_file_and_line(console):
    for rule, line, words in [
        ("\n  when: input.amout > `100`", 7, 'Did you mean "amount"?'),
        ("\n  when: input.sum > `100`", 7, "Write input.amount."),
        ("\n  when: amount > `100`", 7, "amount"),
        ("\n  when: input.amount > 100", 7, "Put a number in backticks"),
        ("\n  when: ${input.amount} > `100`", 7, "is not valid JMESPath"),
        ("\n  when: input.amount > '100'", 7, "always the same"),
        ("\n  expires: 8 days", 7, "from 1 to 604,800"),
        ("\n  approver: finance", 7, 'Did you mean "approvers"?'),
        ("\n  approvers: finance", 7, "There is no team named 'finance'."),
        (" sometimes", 6, "It must be true, false, or a map"),
    ]:
        status, [said] = problems(console, {"pay/SKILL.md": f"---\n{HEAD}approval:{rule}\n---\n", "pay/main.py": ECHO})
        assert (status, said.startswith(f"pay/SKILL.md, line {line}: "), words in said) == ("refused", True, True), said
    [said] = problems(console, {"tools.py": FUNCTION.format('approval={"when": "input.amout"}')})[1]
    assert said.startswith("tools.py, line 5: ")
    listed = {"tools.py": FUNCTION.format(""), "skills.yaml": "pay:\n  approval:\n    approvers: finance\n"}
    assert problems(console, listed)[1][0].startswith("skills.yaml, line 3: ")


def test_every_form_of_skill_can_ask_for_approval(console):
    rule = "approval:\r\n  When: ${input.amount > `100`}\r\n  expires: 2 h\r\n"
    forms = [
        {"pay/SKILL.md": f"\ufeff---\n{HEAD}{rule}---\n", "pay/main.py": ECHO},
        {"pay/describe.yaml": HEAD + rule, "pay/handler.py": "def run(amount):\n    return amount\n"},
        {"tools.py": FUNCTION.format(f'approval={{"when": "{OVER}", "expires": 7200}}')},
        {
            "tools.py": FUNCTION.format(""),
            "skills.yaml": json.dumps({"*": {"approval": {"when": OVER, "expires": "2h"}}}),
        },
    ]
    api = console.api()
    for files in forms:
        assert console.publish_files(files, activate=True)[0].stable
        assert api.get("/skills/pay").json()["approval"] == {"when": OVER, "approvers": "", "expires": 7200}
        assert (waits(console, amount=5), waits(console, amount="500")) == (False, True)
    told = console.api("agent").get("/skills/pay").json()
    assert (told["may_wait"], told["approval"]) == (True, None)
    tools = console.api("agent").get("/tools", params={"format": "openai"}).text
    assert ("may wait for a person's approval" in tools, "100" in tools) == (True, False)


def test_a_field_that_is_no_rule_says_that_none_is_in_force(console):
    for field in ("requires_approval", "needsConfirmation", "approve", "aproval"):
        [said] = problems(console, skill_files(field.lower(), **{field: True}))[1]
        assert f"`{field}` is not a known field, and no approval is in force." in said
    assert problems(console, skill_files("signed", approved_by="Legal", requires_approval=False))[1] == []
    files = skill_files("pay", approval=True)
    console.publish_files(files)
    version = Version.objects.get(skill__name="pay")
    version.spec_json["extra"]["approval"] = bool(version.spec_json.pop("approval"))
    version.save()
    console.api().patch("/skills/pay", json={"owner": "Shop"})
    assert console.call("pay")["outcome"] == "ok"
    assert "no approval is in force" in console.pages().get("/skills/pay/").text
    status, [said] = problems(console, files)
    assert (status, "no approval is in force" in said) == ("unchanged", True)
    console.api().patch("/skills/pay", json={"approval": True})
    assert "no approval is in force" not in console.pages().get("/skills/pay/").text


def test_an_operator_sets_the_rule_on_the_page_by_the_api_and_in_the_file(console):
    console.publish("pay", parameters=AMOUNT, approval={"when": OVER})
    console.team("finance")
    api, pages = console.api(), console.pages()
    for rule in ({"when": "input.amout"}, {"approvers": "nobody"}, {"expires": 0}, {"wen": OVER}, "maybe"):
        assert api.patch("/skills/pay", json={"approval": rule}).status_code in (400, 422)
    assert console.api("author").patch("/skills/pay", json={"approval": False}).status_code == 403
    # The amounts differ, since a repeat joins the call that waits whatever the rule has become.
    for rule, amount, expected in ((False, 5, [False, False]), (True, 6, [True, True]), (None, 7, [False, True])):
        api.patch("/skills/pay", json={"approval": rule}).raise_for_status()
        assert [waits(console, amount=amount), waits(console, sum=100 * amount)] == expected

    def save(**typed):
        return pages.post("/skills/pay/settings/", form_values(pages.get("/skills/pay/settings/")) | typed)

    assert "Did you mean" in save(when="input.amout > `5`").context["form"].errors["when"][0]
    save(approvers="finance", expires="90 min")
    assert Skill.objects.get().overrides == {"approval": {"when": OVER, "approvers": "finance", "expires": 5400}}
    assert "Its operators or finance decide within 90 min." in pages.get("/skills/pay/").text
    exported = json.dumps(api.get("/config").json())
    save(approvers="", expires="24h")
    assert Skill.objects.get().overrides == {}
    for content, changes in ((exported, 1), (exported, 0), ("skills:\n  pay:\n    approval: yes\n", 1)):
        assert len(api.post("/config/apply", json={"content": content}).json()["changes"]) == changes
    assert Skill.objects.get().overrides == {"approval": True}


def test_an_imported_tool_waits_under_an_operators_rule(console):
    api = console.api()
    with ToolServer([tool("add")]) as server:
        api.post("/mcp-servers", json={"name": "calc", "url": server.url}).raise_for_status()
        api.patch("/skills/calc_add", json={"approval": {"when": "input.a > `5`"}}).raise_for_status()
        assert [console.call("calc_add", {"a": a, "b": 1}).get("state") for a in (1, 9)] == [None, "pending"]


def test_a_version_that_drops_the_rule_says_so_and_cannot_be_pinned_round_it(console):
    old = console.publish("pay", parameters=AMOUNT, approval={"when": OVER})
    [result] = console.publish_files(skill_files("pay", parameters=AMOUNT))
    dropped, api = "It drops the rule of approval", console.api()
    assert any(dropped in str(problem) for problem in result.problems)
    assert dropped in console.pages().get("/skills/pay/versions/compare/", {"old": old, "new": result.version}).text
    assert console.call("pay", {"amount": 500}, version=result.version)["state"] == "pending"
    assert dropped in api.post("/skills/pay/activate", json={"version": result.version}).json()["warnings"][0]


def test_gates_replay_and_shadow_leave_out_what_needs_approval_and_do_not_fail_for_it(console):
    fields = {"parameters": AMOUNT, "effects": "read", "exceptions": [{"code": "TOO_MUCH"}]}
    console.publish("pay", **fields)
    console.call("pay", {"amount": 500})
    console.call("pay", {"amount": 5})
    cases = [
        {"name": "small", "arguments": {"amount": 5}},
        {"name": "large", "arguments": {"amount": 500}},
        {"name": "huge", "arguments": {"amount": 5000}, "expect": {"code": "TOO_MUCH"}},
        {"name": "rule", "arguments": {"amount": 101}, "expect": {"code": "APPROVAL_REQUIRED"}},
    ]
    files = skill_files("pay", approval={"when": OVER}, **fields) | {"pay/cases.yaml": json.dumps(cases)}
    number, api = console.publish_files(files)[0].version, console.api()
    path = f"/skills/pay/versions/{number}"
    terms = {"gates": ["errors", "load"], "load": {"seconds": 0.3}}
    reports = api.post("/skills/pay/gates", json=terms | {"version": number}).json()
    statuses = {each["name"]: each["status"] for gate in reports["gates"] for each in gate["results"]}
    assert [statuses[case["name"]] for case in cases] == ["passed", "skipped", "skipped", "passed"]
    assert "failed" not in statuses.values()
    assert statuses["fault rate"] == "passed"
    replayed = api.post(f"{path}/replay", json={}).json()
    assert (replayed["passed"], replayed["counts"]["needs_approval"], replayed["counts"]["same"]) == (True, 1, 1)
    activate_version("pay", number, actor=ADMIN)
    flow(console, [step("first", "pay", amount=500)])
    reports = api.post("/skills/flow/gates", json=terms).json()
    assert [each for gate in reports["gates"] for each in gate["results"] if each["status"] == "failed"] == []
    ran = Call.objects.filter(source="test", outcome="ok", skill="pay").values_list("arguments", flat=True)
    assert {arguments["amount"] for arguments in ran} == {5}
    always = console.publish("pay", approval=True, **fields)
    refused = api.post("/skills/pay/rollout", json={"version": always, "shadow": True})
    assert refused.json()["error"]["code"] == "APPROVAL_REQUIRED"
