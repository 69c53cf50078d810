import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from skillapp.agent.evaluation.cases import read_cases
from skillapp.agent.evaluation.scoring import matches
from skillapp.errors import Refusal
from skillapp.gates.registry import chosen_gates
from skillapp.models.agent import Dispatch, Evaluation
from skillapp.models.calls import Call
from tests.agent.endpoint import Raw, call, dispatches
from tests.agent.shop import publish, track_order, weather
from tests.cli.conftest import invoke
from tests.console import eventually, run_command, write_files

CASES = [
    {"request": "Rain in Oslo?", "skill": "weather", "arguments": {"city": "oslo"}},
    {"request": "巴黎三天", "skill": "weather", "arguments": {"city": "巴黎", "days": "3"}},
    {"request": "Where is it?", "skill": "track_order", "missing": ["order_id"]},
    {"request": "Hello", "skill": None},
]
FIRST = [
    *dispatches("weather", city="Oslo", days=1),
    *dispatches("weather", city="巴黎"),
    *dispatches("weather"),
    call("no_skill_fits"),
]
SECOND = [call("teleport"), *dispatches("weather", city="巴黎", days="3"), *dispatches("track_order"), FIRST[-1]]


def start(pages, **fields):
    response = pages.post("/evaluations/start/", fields)
    eventually(lambda: not Evaluation.objects.filter(state="running").exists())
    return pages.get(response.url)


def upload(cases):
    return SimpleUploadedFile("mine.json", json.dumps(cases).encode())


def test_a_run_is_scored_and_the_next_says_what_changed(console, model, tmp_path):
    publish(console, track_order(), weather())
    model.script(*FIRST, *SECOND)

    page = start(console.pages("author"), cases="file", file=upload(CASES))
    score = page.context["findings"].score
    assert (str(score.selection), str(score.arguments)) == ("3 of 4 (75.0%)", "1 of 2 (50.0%)")
    assert [(each.expected, each.chosen) for each in score.confusions] == [("track_order", "weather")]
    assert "Wrong: days" in page.text

    write_files(tmp_path, {"mine.json": json.dumps({"cases": CASES})})
    done = console.command("evaluate", tmp_path / "mine.json", "--json", "--min", "0.8")
    report = json.loads(done.stdout)
    assert (done.returncode, report["selection_accuracy"], report["argument_accuracy"]) == (1, 0.75, 1)
    assert (report["last_run"]["fixed"], report["last_run"]["broken"]) == (
        ["巴黎三天", "Where is it?"],
        ["Rain in Oslo?"],
    )
    assert "Broken since the last run" in console.pages("viewer").get(f"/evaluations/{report['id']}/").text
    assert "75" in console.pages("viewer").get("/evaluations/").text
    assert not Call.objects.exists()
    assert not Dispatch.objects.exists()


def test_a_run_can_try_a_waiting_version_and_is_not_scored_if_the_endpoint_fails(console, model):
    publish(console, track_order(), weather())
    publish(console, weather(description="A better forecast.", version="1.0.1"))
    pages = console.pages("author")
    model.script(Raw(429, "", {"Retry-After": "0"}), *FIRST[:2], Raw(500, "out of memory"))

    page = start(pages, cases="file", file=upload(CASES), version="weather@1.0.1")

    assert model.tools(1)["weather"]["description"] == "A better forecast."
    assert "It stopped after 1 of 4 cases" in page.text
    assert "out of memory" in page.text
    assert Evaluation.objects.get().selection is None
    model.script(*FIRST)
    assert start(pages, cases=Evaluation.objects.get().pk).context["change"] is None

    for fields, words in [
        ({"file": upload([{"request": "x", "skill": "wether"}])}, "Did you mean weather?"),
        ({"file": upload([CASES[0] | {"missing": ["City"]}])}, "Its parameters are city, days."),
        ({"file": upload([CASES[0] | {"arguments": {"days": "n/a"}}])}, "that weather would refuse"),
        ({"cases": "kept"}, "No request is kept"),
        ({"cases": "samples", "version": "weather"}, "SKILL@VERSION"),
        ({}, "Choose a JSON file"),
    ]:
        assert words in pages.post("/evaluations/start/", fields, HTTP_REFERER="/evaluations/", follow=True).text
    assert console.pages("viewer").post("/evaluations/start/", {"cases": "samples"}).status_code == 403


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    typed = [{"Query": " 巴黎 ", "expected_skill": "weather", "Expected_Arguments": {}}, {"request": "Hi", "skill": ""}]
    cases = read_cases(json.dumps(typed, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding), "f")
    assert [(c.request, c.skill, c.arguments) for c in cases] == [("巴黎", "weather", {}), ("Hi", None, None)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'[{"request": "a",}]', "line 1 column"),
        (b"[]", "no list of cases"),
        (b"[" * 100_000, "not valid JSON"),
        ('[{"request": "巴黎"}]'.encode("gbk"), "utf-8"),
        (b'[{"request": "a", "skill": null}, 5]', "case 2 is not an object"),
        (b'[{"request": "a"}]', '"skill" is missing'),
        (b'[{"request": "a", "skill": "s", "argument": {}}]', 'Try "arguments"'),
        (b'[{"request": "a", "skill": null, "missing": ["x"]}]', "expects no skill"),
        (b'[{"request": "a", "skill": "s", "arguments": {"x": {"$any": 1}}}]', "takes a list"),
        (b'[{"request": "a", "skill": "s", "arguments": {"x": NaN}}]', "JSON cannot carry"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_cause(content, words):
    with pytest.raises(Refusal, match=words):
        read_cases(content, "cases.json")


def test_matchers():
    assert matches({"$any": ["a", None]}, None)
    assert matches({"to": [{"$contains": "ANN"}], "n": 2}, {"to": ["Mr Anne"], "n": 2.0})
    assert not any(matches(*pair) for pair in [(1, True), ("1", 1), ([1], [1, 2]), ({}, {"a": 1}), (None, "")])


def test_the_model_gate_asks_each_example_without_showing_it(console, model):
    publish(console, track_order(), weather())
    publish(console, weather(examples=["Will it rain?", "Brolly or not?"], version="1.0.1"))
    api = console.api("author")

    def report(**body):
        gates = api.post("/skills/weather/gates", json=body).json()["gates"]
        return next((gate for gate in gates if gate["gate"] == "model"), None)

    model.script(call("weather"), call("track_order"))
    model.otherwise = call("track_order")
    found = report(gates=["model"])
    assert [result["status"] for result in found["results"][:2]] == ["passed", "failed"]
    assert "The model chose track_order" in found["results"][1]["message"]
    system, asked = model.requests[0]["messages"]
    assert (asked["content"], "Will it rain?" in system["content"]) == ("Will it rain?", False)

    model.otherwise = Raw(500, "out of memory")
    assert not report(gates=["model"])["passed"]
    model.otherwise = call("weather")
    assert report(gates=["model"])["passed"]


def test_the_model_gate_runs_unasked_only_if_the_policy_requires_it():
    assert "model" not in chosen_gates([])
    assert "model" in chosen_gates([], required=["model"])


def test_the_model_gate_works_on_a_folder(model, tmp_path):
    model.otherwise = call("weather")
    write_files(tmp_path, weather() | track_order(description="Tracks a parcel through any weather."))
    done = run_command("test", tmp_path, "--gate", "model", "--json")
    statuses = {skill["name"]: skill["gates"][0]["status"] for skill in json.loads(done.stdout)["skills"]}
    assert statuses == {"weather": "warning", "track_order": "failed"}


def test_the_command_runs_the_cases_on_another_console(console, model, tmp_path):
    publish(console, track_order(), weather())
    model.script(*FIRST)
    write_files(tmp_path, {"mine.json": json.dumps(CASES)})
    remote = ["--url", console.url, "--key", console.key("author")]
    done = invoke(f"evaluate {tmp_path}/mine.json --min 0.6", *remote)
    assert (done.exit_code, done.stderr.count("FAIL"), done.stderr.count("pass")) == (1, 2, 2)
    assert "Right skill      3 of 4 (75.0%)" in done.stdout
    assert invoke(f"evaluate {tmp_path}/mine.json --try weather@9", *remote).exception.code == "VERSION_NOT_FOUND"
