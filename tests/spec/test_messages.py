import re

import pytest

from skillapp.config.limits import Limits
from skillapp.config.message import Message, dump_text, load_text, translated
from skillapp.kinds.linter import lint
from skillapp.kinds.registry import KINDS
from skillapp.spec.contract import diff_contracts
from skillapp.spec.parsing.scanner import Scanner
from skillapp.spec.schema.checks import check_schemas
from skillapp.spec.sources.tree import Tree
from skillapp.spec.workflow.checks import Usable, check_workflow

HTTP = "http: {instances: [https://orders.example]}\n"


class Blanks:
    """Translates each letter of a template to `_`, so that any English which is left was not translated."""

    def gettext(self, template):
        return re.sub(r"\{\{|\}\}|\{[^}]*\}|[A-Za-z]", lambda found: found[0] if found[0][1:] else "_", template)


@pytest.fixture(autouse=True)
def blanks(monkeypatch):
    monkeypatch.setattr(Message, "translations", Blanks())


def read(definition):
    files = {"describe.yaml": f"name: x\ndescription: y\n{definition}".encode()}
    [found] = Scanner(Tree(files, "x"), None, Limits(), KINDS.values())
    return found


def words_left(texts):
    assert texts
    return {word for text in texts for word in re.findall("[A-Za-z]{2,}", translated(load_text(dump_text(text))))}


@pytest.mark.parametrize(
    ("definition", "names"),
    [
        (HTTP + "network: z", "network"),
        (HTTP + "parameters: {a: strng}", "strng string"),
        (HTTP + "parameters: {a: {type: string, pattern: '('}}", ""),
        ("http: {instances: [z], path: z}", "http instances"),
        ("workflow: {steps: [{id: a, skill: b, if: '${input.c == }'}]}", "input"),
        ("workflow: {steps: [{id: a, skill: b, with: {c: '${d}'}}]}", "input steps"),
    ],
)
def test_a_problem_is_translated_whole_but_for_its_names(definition, names):
    found = read(definition)
    problems = found.problems or [
        *check_schemas(found.spec),
        *KINDS[found.spec.kind].validate(found.spec),
        *check_workflow(found.spec, Usable({}), Limits()),
    ]
    assert words_left([problem.text for problem in problems]) == set(names.split())


def test_lint_findings_are_translated_whole():
    found = read(HTTP + "parameters: {a: string}")
    assert words_left([problem.text for problem in lint(found.spec, found.files, [])]) == set()


def test_contract_changes_are_translated_whole():
    old = read(HTTP + "parameters: {a: string, b: string}\nreturns: {c: string}")
    new = read(HTTP + "parameters: {b: {type: string, required: true}, d: string}\nreturns: {e: string}")
    assert words_left([change.text for change in diff_contracts(old.spec, new.spec).changes]) == set()
