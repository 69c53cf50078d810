import json
import re

import pytest
from django.template.loader import render_to_string
from django.utils.html import escape

from skillapp.catalog.lifecycle import roll_back_skill
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.calls import Call
from skillapp.web.playground.examples import curl_line
from tests.calls.test_whole_answers import REFUSAL, answer, call_service
from tests.console import ADMIN, eventually
from tests.web.test_editor import Browser
from tests.workflows.flows import flow, puppet, step

ACCOUNT = {
    "account": {"type": "string", "required": True, "from_context": "tenant"},
    "pin": {"type": "string", "secret": True},
}


def post(console, action, **fields):
    return console.pages("author").post(f"/playground/{action}/", {"skill": "echo", "mode": "json"} | fields)


def test_a_run_is_logged_as_a_trial_by_its_user_and_may_use_a_waiting_version(console):
    console.publish()
    waiting = console.publish(code="def run(params):\n    print('working')\n    return 'second'")
    page = post(console, "run", version=waiting).text
    call = Call.objects.get()
    assert (call.source, call.caller, call.version, call.result) == ("playground", "author", waiting, "second")
    assert "working" in page


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"raw": '{"text": }'}, "line 1 column 10"),
        ({"raw": "[1]"}, "must be a JSON object"),
        ({"raw": '{"text": NaN}'}, "NaN is not a JSON value"),
        ({"raw": '{"a":' * 100 + "1" + "}" * 100}, "nested more than 64"),
        ({"context": "tenant"}, "The context is not valid JSON"),
        ({"user_id": "x" * 201}, "at most 200"),
    ],
)
def test_bad_input_is_explained_and_calls_nothing(console, fields, message):
    console.publish()
    assert message in post(console, "run", **fields).text
    assert not Call.objects.exists()


def test_json_that_cannot_be_read_is_kept_when_switching_to_the_form(console):
    console.publish()
    draft = post(console, "edit", raw='{"text": "half', show="form").context["draft"]
    assert (draft.mode, draft.raw) == ("json", '{"text": "half')


def test_context_parameters_come_from_the_caller_fields_and_not_from_the_form(console):
    console.publish(parameters=ACCOUNT)
    page = console.pages("author").get("/playground/", {"skill": "echo"})
    assert [(control.label, control.secret) for control in page.context["controls"]] == [("pin", True)]
    [answer] = post(console, "run", context='{"tenant": "acme"}').context["answers"]
    assert answer.envelope["data"] == {"account": "acme"}


def test_a_logged_call_opens_with_its_caller_and_says_what_was_masked(console):
    console.publish(parameters=ACCOUNT)
    call_id = console.call("echo", {"pin": "hush-1234"}, user_id="u-7", context={"tenant": "acme"})["call_id"]
    page = console.pages("author").get("/playground/", {"call": call_id}).text
    assert 'value="u-7"' in page
    assert "acme" in page
    assert "masked or not logged" in page
    assert "hush-1234" not in page


def test_an_instruction_skill_is_neither_offered_nor_opened(console):
    console.publish("guide", None, parameters=None)
    client = console.pages("author")
    assert "No skill to call" in client.get("/playground/").text
    assert client.get("/playground/", {"skill": "guide"}).status_code == 409


def test_a_replay_does_not_ask_for_the_user_id_that_its_caller_gave(console):
    console.publish(parameters={"user_id": {"type": "string", "required": True}})
    pages, logged = console.pages("author"), console.call(user_id="u7")
    assert len(pages.get("/playground/", {"skill": "echo"}).context["controls"]) == 1
    assert pages.get("/playground/", {"call": logged["call_id"]}).context["controls"] == []


def test_repairs_are_shown_even_when_they_are_not_logged(console):
    console.publish(parameters={"n": {"type": "integer"}})
    configure_skill("echo", actor=ADMIN, log_payloads=False)
    [repair] = console.call("echo", {"n": "5"})["repairs"]
    assert escape(repair["message"]) in post(console, "run", raw='{"n": "5"}').text


SECRET = {"type": "string", "secret": True, "examples": ["hush-example"]}
LOGIN = {"type": "object", "properties": {"pin": SECRET}, "required": ["pin"]}
HOLDERS = {
    "nested": (LOGIN, {"pin": "hush-1234"}),
    "list": ({"type": "array", "items": LOGIN}, [{"pin": "hush-1234"}]),
    "reference": ({"$ref": "#/$defs/Login"}, {"pin": "hush-1234"}),
    "optional": ({"anyOf": [{"$ref": "#/$defs/Login"}, {"type": "null"}]}, {"pin": "hush-1234"}),
    "map": ({"type": "object", "additionalProperties": SECRET}, {"pin": "hush-1234"}),
}


def publish_login(console, schema):
    properties = {"login": schema, "note": {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": ["login"], "$defs": {"Login": LOGIN}}
    console.publish(code="def run(params): return 1", parameters=parameters)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_nested_secret_is_hidden_in_the_form_the_json_the_snippet_and_the_log(console, holder):
    schema, login = HOLDERS[holder]
    publish_login(console, schema)
    raw = json.dumps({"login": login, "note": "plain"})
    for mode in ("form", "json"):
        page = post(console, "edit", raw=raw, show=mode).text
        hidden = re.findall(r'type="password" value="hush-1234"| concealed"[^>]*>[^<]*hush-1234', page)
        assert page.count("hush") == len(hidden) == 1
    assert "hush" not in post(console, "run", raw=raw).text
    assert Call.objects.get().arguments == {"login": "[masked]", "note": "plain"}
    assert "hush" not in curl_line(get_skill("echo").stable.spec, "http://console/")


def test_a_secret_in_a_branch_of_the_whole_schema_is_masked_in_the_log(console):
    console.publish(parameters={"type": "object", "allOf": [LOGIN]})
    console.call("echo", {"pin": "hush-1234"})
    assert Call.objects.get().arguments == {"pin": "[masked]"}


def test_recent_calls_hide_a_parameter_that_has_become_secret_since(console):
    console.publish(parameters={"pin": {"type": "string"}})
    console.call("echo", {"pin": "hush-1234"})
    console.publish(parameters={"pin": SECRET}, activate=True)
    page = console.pages("author").get("/playground/", {"skill": "echo"}).text
    assert "[masked]" in page
    assert "hush" not in page


def test_a_secret_is_sent_with_the_json_and_the_logs_mask_never_is(console):
    console.publish(parameters={"pin": SECRET, "note": {"type": "string"}})
    [sent] = post(console, "run", raw='{"note": "a"}', **{'arg:text:["pin"]': "hush-1234"}).context["answers"]
    assert sent.envelope["data"] == {"note": "a", "pin": "hush-1234"}
    again = console.pages("author").get("/playground/", {"call": sent.envelope["call_id"]})
    assert again.context["draft"].arguments == {"note": "a"}


def test_an_error_names_the_item_as_the_form_does_although_a_blank_one_is_not_sent(console):
    console.publish(parameters={"sizes": {"type": "array", "items": {"type": "integer"}}})
    typed = {'arg:json:["sizes", 0]': "", 'arg:json:["sizes", 1]': "big"}
    [error] = post(console, "run", mode="form", **typed).context["errors"]
    assert error["message"].startswith('"sizes › Item 2" must be')
    assert error["ids"][0] == post(console, "edit", mode="form", **typed).context["controls"][0].children[1].id


@pytest.mark.parametrize(
    ("fields", "at"),
    [
        ({}, "id_context"),
        ({"context": "{"}, "id_context"),
        ({"raw": "{"}, "id_raw"),
        ({"user_id": "x" * 201}, "id_user_id"),
    ],
)
def test_an_error_outside_the_arguments_stands_at_its_field_too(console, fields, at):
    console.publish(parameters=ACCOUNT)
    assert [error["ids"] for error in post(console, "run", **fields).context["errors"]] == [[at]]


def test_after_a_rollback_the_stable_version_runs_unless_another_was_chosen(console):
    console.publish()
    console.publish(code="def run(params): return 2", activate=True)
    waiting = console.publish(code="def run(params): return 3")
    roll_back_skill("echo", actor=ADMIN)
    assert "went to 1.0.0, which has replaced 1.0.1" in post(console, "run", version="1.0.1", stable="1.0.1").text
    post(console, "run", version=waiting, stable="1.0.1")
    post(console, "run", version="1.0.1", stable="1.0.0")
    assert list(Call.objects.order_by("at").values_list("version", flat=True)) == ["1.0.0", waiting, "1.0.1"]


def test_running_two_versions_asks_first_when_either_writes(console):
    console.publish(effects="read")
    writing = console.publish(effects="write")
    reply = console.pages("author").post(
        "/playground/run/", {"skill": "echo", "against": writing}, headers={"X-Form": "fields"}
    )
    assert reply.json()["confirm"]["question"] == "Write twice?"
    assert not Call.objects.exists()


def test_a_failed_workflow_links_to_its_run_and_advises_no_request(console):
    puppet(console, effects="write")
    flow(console, [step("a"), step("b", fail="decline", needs=["a"])], "${steps.b}")
    page = post(console, "run", skill="flow").text
    address = f"/runs/{Call.objects.get(skill='flow').id}/"
    assert f'href="{address}"' in page
    assert "POST" not in page
    assert console.pages("author").get(address).status_code == 200


def test_fields_beside_the_data_are_shown(console):
    console.publish(code="def run(params): return {'success': True, 'data': [1], 'next_cursor': 'p2'}")
    assert "next_cursor" in post(console, "run").text.partition("The reply as an agent gets it")[0]


def test_the_body_of_a_services_refusal_is_shown(console):
    envelope = call_service(console, answer(REFUSAL, 422))
    page = render_to_string("playground/answer.html", {"answer": {"envelope": envelope | {"call_id": None}}})
    assert "in the past" in page.partition("What the service answered")[2].partition("The reply as an agent")[0]


def test_a_call_that_waits_is_followed_and_no_draft_or_second_version_goes_round_it(console):
    first = console.publish(approval=True)
    second = console.publish(code="def run(params):\n    return 2\n")
    page = post(console, "run", version=first, against=second).text
    assert (page.count("Waits for approval"), "the same answer" in page) == (2, False)
    assert (
        "a draft cannot be approved" in Browser(console.pages(), "/skills/echo/edit/").send("run", arguments="{}").text
    )
    address = re.search(r'hx-get="(/playground/follow/([^/]+)/[^"]+)"', page)
    assert console.pages("author").get(address[1]).status_code == 204
    assert "There is no stored call" in console.pages("admin").get(address[1]).text
    console.api().post(f"/calls/{address[2]}/approve").raise_for_status()
    eventually(lambda: Call.objects.filter(outcome="ok").exists())
    assert "while you were away" in post(console, "run", version=first).text
    assert Call.objects.filter(outcome="ok").count() == 1


def test_a_long_skill_runs_in_the_background_and_shows_its_progress(console):
    code = "import time\nfrom skillapp.sdk import progress\n"
    code += "def run(params):\n    progress(1, 4, 'Adding up')\n    time.sleep(60)\n"
    console.publish(code=code, timeout=120, effects="read")
    address, pages = re.search(r"/playground/follow/[^/]+/", post(console, "run").text)[0], console.pages("author")
    eventually(lambda: console.run_job("background-calls") or "Adding up" in pages.get(address).text)
    pages.post(address)
    eventually(lambda: "CALL_CANCELLED" in pages.get(address).text)
