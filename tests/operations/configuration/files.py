"""Plans and applies a configuration that is given as text."""

import textwrap

import pytest

from skillapp.errors import Refusal
from skillapp.operations.configuration.apply import apply_configuration, plan_configuration
from skillapp.operations.configuration.export import export_configuration
from skillapp.operations.configuration.report import ApplyOptions
from skillapp.operations.configuration.writing import as_yaml
from tests.console import ADMIN

HOOK = "https://hooks.example.com/services/T0/token-0001"
SIGNING = "whsec_" + "A" * 32


def content_of(text):
    return text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()


def export(actor=ADMIN, **choices):
    return as_yaml(export_configuration(actor=actor, **choices)).encode()


def plan(text, actor=ADMIN, **options):
    return plan_configuration(content_of(text), "c.yaml", ApplyOptions(**options), actor=actor)


def apply(text, actor=ADMIN, **options):
    """Also checks that the plan changed nothing, and said what was then done."""
    before = export(versions=True)
    planned = plan(text, actor, **options)
    assert export(versions=True) == before
    applied = apply_configuration(content_of(text), "c.yaml", ApplyOptions(**options), actor=actor)
    assert applied == planned
    return applied


def refused(text, actor=ADMIN, **options):
    """Returns the refusal, once plan and apply are found to give the same one and to change nothing."""
    before, refusals = export(versions=True), []
    for operation in (plan_configuration, apply_configuration):
        with pytest.raises(Refusal) as caught:
            operation(content_of(text), "c.yaml", ApplyOptions(**options), actor=actor)
        refusals.append(caught.value)
    assert refusals[0].as_error() == refusals[1].as_error()
    assert export(versions=True) == before
    return refusals[0]


def errors(refusal):
    return {field["line"]: field["message"] for field in refusal.fields}


def named(differences):
    return [f"{each.action} {each.kind} {each.name}" for each in differences]


def publish_notes(console, *names):
    """Instruction skills, which need no worker."""
    console.publish_files(
        {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: On {name}.\n---\nText." for name in names}
    )
