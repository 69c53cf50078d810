"""Logged calls kept as cases. A version's files cannot change, so these belong to the skill and try every version."""

import dataclasses
from typing import Any

import yaml

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.calllog.queries import get_call
from skillapp.calllog.record import Outcome
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.config.limits import KIB, Limits
from skillapp.config.message import Message, joined
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.gates.cases.files import Cases, read_case_file
from skillapp.models.calls import Call
from skillapp.models.cases import SavedCase
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable
from skillapp.models.gates import GateReport
from skillapp.results.file_urls import file_id_in, without_file_urls
from skillapp.results.shortening import is_whole
from skillapp.spec.diagnostics import has_errors
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.validators import encodable

FILE = "saved cases"
_LARGEST_RESULT = 8 * KIB


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def draft_case(call: Call) -> str:
    """Writes the call as YAML for a case file. A call that failed becomes a case that expects success."""
    if call.incomplete or not isinstance(call.arguments, dict):
        hint = Message("Write the case in the skill's cases.yaml instead.")
        raise Conflict(Message("The log does not hold this call's whole arguments."), code="CALL_MASKED", hint=hint)
    case = {"name": " ".join(call.query.split())[:80] or f"call {call.id[-8:]}", "arguments": call.arguments}
    case |= {key: value for key, value in (("user_id", call.user_id), ("context", call.context)) if value}
    case["expect"] = _expectation(call)
    return yaml.dump([encodable(case)], Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)


def _expectation(call: Call) -> dict[str, Any]:
    error = call.error or {}
    if call.outcome == Outcome.DECLINED:
        return {"code": call.error_code}
    if call.outcome == Outcome.INVALID:
        return {"outcome": "invalid", "fields": [problem["field"] for problem in error.get("fields", ())]}
    known = call.result is not None and is_whole(call.result)
    if call.outcome == Outcome.OK and known and len(str(call.result)) <= _LARGEST_RESULT:
        return {"outcome": "ok"} if file_id_in(call.result) else {"result": without_file_urls(call.result)}
    return {"outcome": "ok"}


def save_case(call_id: str, text: str = "", *, actor: Actor, limits: Limits) -> SavedCase:
    """`text` is the draft as someone edited it. Saving a call again replaces its case."""
    authorize(actor, Right.PUBLISH, ANYWHERE)
    call = get_call(call_id, actor=actor)
    authorize(actor, Right.PUBLISH, call.skill)
    skill, text = get_skill(call.skill), storable(text).replace("\r\n", "\n").strip() or draft_case(call).strip()
    found = read_case_file(text.encode(), "case", shown_version(skill).spec, limits)
    if has_errors(found.problems) or len(found.cases) != 1:
        raise Refusal(
            joined(*(problem.message for problem in found.problems))
            or Message("There must be one case, and there are {count}.", count=len(found.cases))
        )
    with audited_change(actor, "case.save", skill.name) as change:
        values = {"name": found.cases[0].name, "text": text, "saved_by": actor.name}
        saved, _ = SavedCase.objects.update_or_create(skill=skill, call_id=call.id, defaults=values)
        # A version that waits must now pass this case too.
        GateReport.objects.filter(gate="errors", passed=True, version__skill=skill, version__was_stable=False).delete()
        change.after = {"call": call.id}
    return saved


def delete_case(name: str, case_id: int, *, actor: Actor, reason: str = "") -> None:
    authorize(actor, Right.PUBLISH, name)
    skill = get_skill(name)
    with audited_change(actor, "case.delete", skill.name, reason) as change:
        if (saved := SavedCase.objects.filter(skill=skill, pk=case_id).first()) is None:
            raise NotFound(
                Message("{name} has no saved case {case_id}.", name=skill.name, case_id=case_id),
                hint=Message("It may have been removed already."),
            )
        change.before = {"call": saved.call_id}
        saved.delete()


def saved_cases(skill: Skill, spec: SkillSpec, limits: Limits) -> Cases:
    found = Cases()
    for saved in SavedCase.objects.filter(skill=skill):
        found.extend(read_case_file(saved.text.encode(), FILE, spec, limits))
    found.cases = [dataclasses.replace(case, line=None, from_log=True) for case in found.cases]
    return found
