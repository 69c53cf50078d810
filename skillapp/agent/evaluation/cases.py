"""Reads evaluation cases from a file, the samples or feedback. Runs of one named set of cases are compared."""

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from skillapp.access.actor import Actor
from skillapp.agent.dispatch.feedback import kept_requests
from skillapp.calls.payloads import require_within_limits
from skillapp.catalog.snapshot import ServedVersion, skill_not_found
from skillapp.config.limits import MIB, Limits
from skillapp.config.message import Message, comma_list, joined
from skillapp.config.paths import SAMPLES
from skillapp.config.validation_errors import error_message
from skillapp.errors import Conflict, Malformed, Refusal, TooLarge
from skillapp.models.agent import DispatchFeedback, Evaluation
from skillapp.spec.schema.shape import shape_of

MOST_CASES = 2_000
LARGEST_FILE = 4 * MIB
_FORM = Message(
    "The file is a list such as {example}.",
    example='[{"request": "Is it raining?", "skill": "query_weather", "arguments": {}}]',
)
_SPELLINGS = {
    "request": ("request", "message", "query", "input"),
    "skill": ("skill", "expected_skill"),
    "arguments": ("arguments", "expected_arguments", "expected_params"),
}


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    request: str = Field(min_length=1, max_length=20_000, validation_alias=AliasChoices(*_SPELLINGS["request"]))
    skill: str | None = Field(max_length=100, validation_alias=AliasChoices(*_SPELLINGS["skill"]))
    """None when no skill should be chosen."""
    arguments: dict[str, Any] | None = Field(None, validation_alias=AliasChoices(*_SPELLINGS["arguments"]))
    """None leaves them unjudged."""
    missing: list[str] = []
    """The required parameters that the request gives no value for."""
    user_id: str = Field("", max_length=200)
    context: dict[str, Any] = {}
    note: str = ""

    @field_validator("skill")
    @classmethod
    def _blank_is_none(cls, skill: str | None) -> str | None:
        return skill or None

    @field_validator("arguments")
    @classmethod
    def _matchers_are_known(cls, arguments: dict[str, Any] | None) -> dict[str, Any] | None:
        _check_matchers(list((arguments or {}).values()))
        return arguments

    @model_validator(mode="after")
    def _arguments_need_a_skill(self) -> "Case":
        if self.skill is None and (self.arguments or self.missing):
            raise ValueError(Message("it expects no skill, so it cannot expect arguments."))
        return self


def read_cases(content: bytes, name: str) -> list[Case]:
    if len(content) > LARGEST_FILE:
        raise TooLarge(
            Message("{name} is over {limit} MiB.", name=name, limit=LARGEST_FILE // MIB), hint=Message("Split it.")
        )
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Malformed(Message("{name} is not valid JSON: {error}.", name=name, error=error), hint=_FORM) from None
    require_within_limits(document, Message("The cases of {name}", name=name), Limits(argument_bytes=3 * LARGEST_FILE))
    items = document.get("cases") if isinstance(document, dict) else document
    if not isinstance(items, list) or not items:
        raise Refusal(Message("{name} holds no list of cases.", name=name), hint=_FORM)
    if len(items) > MOST_CASES:
        raise TooLarge(
            Message(
                "{name} has {count:,} cases. The limit is {limit:,}.", name=name, count=len(items), limit=MOST_CASES
            ),
            hint=Message("Split it."),
        )
    return [
        _case(item, Message("{name}, case {number}", name=name, number=number)) for number, item in enumerate(items, 1)
    ]


def fitted_to(cases: list[Case], versions: Mapping[str, ServedVersion]) -> list[Case]:
    """Checks the cases against the skills, so that a misspelt label is not scored as the model's mistake."""
    return [_fitted(case, versions, number) for number, case in enumerate(cases, 1)]


def _fitted(case: Case, versions: Mapping[str, ServedVersion], number: int) -> Case:
    if case.skill is None:
        return case
    if case.skill not in versions:
        near = skill_not_found(case.skill, versions).hint
        hint = (
            near if near.startswith("Did") else Message("Publish or enable it, or write null if no skill should serve.")
        )
        raise Refusal(
            Message(
                "Case {number} expects {skill!r}, which is no callable skill in service.",
                number=number,
                skill=case.skill,
            ),
            hint=hint,
        )
    version, expected = versions[case.skill], case.arguments or {}
    known = shape_of(version.spec.parameters).properties
    for name in (*expected, *case.missing) if known else ():
        if name not in known and re.split(r"[.\[]", name)[0] not in known:
            message = Message(
                "Case {number} names {name!r}, which is no parameter of {skill}.",
                number=number,
                name=name[:100],
                skill=case.skill,
            )
            raise Refusal(message, hint=Message("Its parameters are {known}.", known=comma_list(known)))
    literal = {name: value for name, value in expected.items() if value is not None and not _has_matcher(value)}
    checked = version.argument_check.check(literal, context=case.context, user_id=case.user_id)
    for problem in checked.problems:
        if problem["parameter"] in literal and problem["kind"] != "missing":
            message = Message(
                "Case {number} expects arguments that {skill} would refuse.", number=number, skill=case.skill
            )
            raise Refusal(joined(message, problem["message"]))
    repaired = {name: checked.values[name] for name in literal if name in checked.values}
    return case.model_copy(update={"arguments": case.arguments and expected | repaired})


def _has_matcher(value: Any) -> bool:
    if isinstance(value, dict):
        return "$any" in value or "$contains" in value or _has_matcher(list(value.values()))
    return isinstance(value, list) and any(map(_has_matcher, value))


def _case(item: Any, place: str) -> Case:
    if not isinstance(item, dict):
        raise Refusal(Message("{place} is not an object.", place=place), hint=_FORM)
    try:
        return Case.model_validate({key.strip().lower(): value for key, value in item.items()})
    except ValidationError as error:
        problems = joined(*map(_problem, error.errors()))
        raise Refusal(Message("{place}: {problems}", place=place, problems=problems), hint=_FORM) from None


def _problem(error: Any) -> str:
    field = ".".join(map(str, error["loc"]))[:100]
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(field, Case.model_fields, 1)
        message = Message('"{field}" is not a field of a case, or is given twice.', field=field)
        return joined(message, *(Message('Try "{name}".', name=name) for name in near))
    if error["type"] == "missing":
        hint = Message("Write null if no skill should serve.") if field == "skill" else ""
        return joined(Message('"{field}" is missing.', field=field), hint)
    reason = error_message(error)
    reason = reason if error["type"] == "value_error" else Message("{reason}.", reason=reason)
    return Message("{field}: {reason}", field=field, reason=reason) if field else reason


def _check_matchers(value: Any) -> None:
    if isinstance(value, dict):
        if "$any" in value and (len(value) > 1 or not isinstance(value["$any"], list)):
            raise ValueError(Message('"$any" stands alone, and takes a list.'))
        if "$contains" in value and (len(value) > 1 or not isinstance(value["$contains"], str)):
            raise ValueError(Message('"$contains" stands alone, and takes text.'))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _check_matchers(item)


def sample_cases() -> tuple[str, list[Case]]:
    return Message("Sample cases"), read_cases((SAMPLES / "evaluation.json").read_bytes(), "evaluation.json")


def kept_cases(*, actor: Actor, team: str = "") -> tuple[str, list[Case]]:
    cases = [
        Case.model_validate({"request": kept.request, "skill": kept.right_skill, "arguments": kept.arguments})
        for kept in kept_requests(actor=actor, team=team).filter(kept_as=DispatchFeedback.Use.CASE)
    ]
    if not cases:
        raise Conflict(
            Message("No request is kept as a case."),
            hint=Message("Give feedback on a dispatch, and keep it as a case."),
        )
    return Message("Kept cases"), cases


def cases_of_run(evaluation: Evaluation) -> tuple[str, list[Case]]:
    return evaluation.name, [Case.model_validate(case) for case in evaluation.cases]
