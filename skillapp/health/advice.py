"""A cause in words, and the next step. The step is checked against the skill as it is today."""

import re

from django.utils import timezone
from django.utils.text import Truncator

from skillapp.calllog.facets import UNCODED
from skillapp.calllog.periods import local_time
from skillapp.config.dates import moment_text
from skillapp.config.message import Message, from_log
from skillapp.health.concerns import ConcernKind
from skillapp.health.diagnosis import Cause, Symptom
from skillapp.models.catalog import Skill
from skillapp.models.releases import Rollout
from skillapp.results.flags import FlagKind
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.samples import written_examples
from skillapp.spec.schema.shape import shape_of

_EXAMPLE_IN_TEXT = re.compile(r"e\.g\.|such as|example|例如|比如|示例", re.IGNORECASE)
_STEPS = {
    ConcernKind.FAULTS: Message("Read the failed calls, and fix their cause."),
    ConcernKind.FAILING: Message("Read the calls that did not succeed: they end in several ways."),
    ConcernKind.FLAGGED: Message("Read the flagged results, and check the service or the data behind the skill."),
    ConcernKind.REFUSED: Message("Read why the calls were refused, and remove that cause."),
    ConcernKind.INVALID: Message("Read some of the calls, and compare what they send with what it takes."),
    ConcernKind.DECLINED: Message("Check whether its data changed, or whether agents ask for what it cannot serve."),
    ConcernKind.SLOW: Message("Look at the slowest calls, and at the services that it waits for."),
    ConcernKind.SILENT: Message("Check that its callers are running, and that they can still find it."),
}
_STEPS_BY_CODE = {
    "SKILL_TIMEOUT": Message("Find what the calls wait for. If they need that long, raise its timeout."),
    "SKILL_DISABLED": Message("Take it away from the agents, or switch it on if it is still off."),
    "SKILL_BUSY": Message("Raise its concurrency, or make it quicker."),
}
_STEPS_BY_PROBLEM = {
    "unknown": Message("Add it as a parameter, or as an alias of the one that is meant."),
    "context": Message("Have the calling application send it in its context, and not among the arguments."),
}


def explain(symptom: Symptom, cause: Cause) -> list[Message]:
    """Returns the sentences that name the cause, leaving out what the symptom says already."""
    sentences = []
    if cause.parameter and not symptom.parameter:
        name = _short(cause.parameter)
        wordings = {
            "type": Message("Most often, {name} has the wrong type.", name=name),
            "missing": Message("Most often, {name} is missing.", name=name),
            "unknown": Message("Most often, {name} is sent, which is not one of its parameters.", name=name),
        }
        sentences.append(
            wordings.get(cause.problem, Message("Most often, {name} has a value that is not allowed.", name=name))
        )
    if cause.caller:
        sentences.append(Message("Nearly all are from {caller}.", caller=_short(cause.caller)))
    if cause.began and cause.version:
        version, time = _short(cause.version), _time(cause.began)
        sentences.append(Message("It came with {version}, first called on {time}.", version=version, time=time))
    elif cause.began:
        sentences.append(Message("It began around {time}.", time=_time(cause.began)))
    elif cause.seen_since:
        sentences.append(Message("It goes back to about {time}, or earlier.", time=_time(cause.seen_since)))
    if cause.error_code == UNCODED and cause.message:
        sentences.append(Message("Mostly with no error code: {message}", message=_short(cause.message)))
    elif cause.message and cause.error_code.endswith(("Error", "Exception")) and cause.error_code not in cause.message:
        # An exception's text can say little without its class, as that of a KeyError does.
        sentences.append(Message("Mostly: {message}", message=_short(f"{cause.error_code}: {cause.message}")))
    elif cause.message or (cause.error_code and not symptom.error_code):
        sentences.append(Message("Mostly: {message}", message=_short(cause.message or cause.error_code)))
    return sentences


def next_step(symptom: Symptom, cause: Cause, skill: Skill | None) -> Message:
    """`skill` is None for one that is known only from imported logs."""
    spec = skill.stable.spec if skill and skill.stable else None
    if cause.version and symptom.kind is not ConcernKind.REFUSED:
        version = _short(cause.version)
        if is_withdrawn(cause.version, skill):
            return Message("{version} is out of service. Save its bad calls as test cases.", version=version)
        return Message("Fix {version}, or take it out of service.", version=version)
    if cause.parameter:
        return _STEPS_BY_PROBLEM.get(cause.problem) or _parameter_step(cause, spec)
    if symptom.kind is ConcernKind.DECLINED and cause.error_code == UNCODED:
        if spec and not symptom.error_code:
            return Message(
                "Read the declined calls. If they are breakdowns, count {code} as a fault on its Runtime tab.",
                code=UNCODED,
            )
        return Message("Give each such error a code and a hint, so that a model can tell what to do next.")
    if symptom.error_code:
        return Message("Fix its cause, or add it to the skill's exceptions with a hint.")
    if symptom.flag == FlagKind.ERROR_LIKE:
        return Message("Fix what the results complain of, and have the skill report a failure as an error.")
    return _STEPS_BY_CODE.get(cause.error_code) or _STEPS[symptom.kind]


def is_withdrawn(number: str, skill: Skill | None) -> bool:
    version = skill.versions.filter(number=number).first() if skill and number else None
    if skill is None or version is None or version.pk == skill.stable_id:
        return False
    return not Rollout.objects.filter(state=Rollout.State.RUNNING, canary=version).exists()


def _parameter_step(cause: Cause, spec: SkillSpec | None) -> Message:
    name = _short(cause.parameter)
    if cause.caller:
        return Message("Correct what {caller} sends for {name}.", caller=_short(cause.caller), name=name)
    if spec is None:
        return Message("Compare what the calls send for {name} with the tool's definition.", name=name)
    if cause.problem == "missing":
        return Message("Have the agents ask for {name} before they call, or give it a default.", name=name)
    if cause.problem == "enum":
        return Message("See which values are sent for {name}, and add those that it should take.", name=name)
    if _has_example(spec, cause.parameter):
        return Message(
            "{name} has an example already. Correct the prompt or the code that fills it, or accept what is sent.",
            name=name,
        )
    return Message("Add an example to the description of {name}.", name=name)


def _has_example(spec: SkillSpec, parameter: str) -> bool:
    """An example of a list or an object is also one of what it holds."""
    shape, steps = shape_of(spec.parameters), re.findall(r"\[\]|[^.\[\]]+", parameter)
    for step in steps:
        shape = shape.items if step == "[]" else shape.child(step)
        if written_examples(shape) or _EXAMPLE_IN_TEXT.search(str(shape.keywords.get("description", ""))):
            return True
    return any(action.parameters.keys() & steps[:1] for example in spec.examples for action in example.actions)


def _short(text: str) -> str:
    return text if isinstance(text, Message) else from_log(Truncator(" ".join(text.split())).chars(200))


def _time(seconds: float) -> str:
    moment = local_time(seconds)
    return moment_text(moment, year=moment.year != timezone.now().year)
