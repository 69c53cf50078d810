"""A skill as text for a model, at two levels: one line, and in full."""

import copy
import re

from skillapp.discovery.search.tokenizer import sentences
from skillapp.execution.worker.compact_json import compact_encoder
from skillapp.spec.model import Example, Schema, SkillSpec
from skillapp.spec.schema.subschemas import subschemas
from skillapp.spec.serving import context_parameters, model_parameters, served_description, with_current_time

_PIECE = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|[^\s!-~]")


def estimate_tokens(text: str) -> int:
    """An estimate, with no model's vocabulary: a token for each short word, number, pair of marks or CJK character."""
    return len(_PIECE.findall(text)) + text.count("\n")


_LINE_CHARACTERS = 160
_ENOUGH_CHARACTERS = 30
_EXAMPLES = 5


def one_line(spec: SkillSpec) -> str:
    """Returns the name, and as many sentences of the description as it takes to say something."""
    description = " ".join(served_description(spec).split())
    end = 0
    for sentence in sentences(description):
        end = description.index(sentence, end) + len(sentence)
        if end >= _ENOUGH_CHARACTERS:
            break
    summary = description[: end + 1].strip()
    if len(summary) > _LINE_CHARACTERS:
        summary = summary[:_LINE_CHARACTERS] + "…"
    note = " (to read, not to call)" if not spec.callable else " (may wait for approval)" if spec.approval else ""
    return f"- {spec.name}{note}: {summary}"


def tool_description(spec: SkillSpec) -> str:
    first = f"\nCall first: {', '.join(spec.requires)}." if spec.requires else ""
    # The condition is left out, or a model could shape its calls to stay under it.
    waits = "\nA call may wait for a person's approval before it runs." if spec.approval else ""
    return served_description(spec).strip() + first + waits


def in_full(spec: SkillSpec, *, has_user_id: bool) -> str:
    lines = [f"## {spec.name}", tool_description(spec)]
    if spec.callable:
        lines.append(f"Parameters: {_schema_text(model_parameters(spec, has_user_id=has_user_id))}")
    else:
        lines.append("These are instructions to follow. There is nothing to call.")
    if spec.returns:
        lines.append(f"Returns: {_schema_text(copy.deepcopy(spec.returns))}")
    if spec.exceptions:
        lines += ["Errors:", *(f"- {error.code}: {error.message} {error.hint}".rstrip() for error in spec.exceptions)]
    if spec.examples:
        hidden = {*context_parameters(spec, has_user_id=has_user_id), *spec.secret_parameters}
        lines += ["Examples:", *(_example(example, hidden) for example in spec.examples[:_EXAMPLES])]
    if spec.body.strip():
        lines.append(with_current_time(spec.body.strip()))
    return "\n".join(lines)


as_json = compact_encoder(ensure_ascii=False)


def _schema_text(schema: Schema) -> str:
    """Drops the titles that only repeat a name. Pydantic puts one on every field."""
    for each in subschemas(schema):
        for name, inner in (*each.get("properties", {}).items(), *each.get("$defs", {}).items()):
            if isinstance(inner, dict) and inner.get("title") in (name, name.replace("_", " ").title()):
                del inner["title"]
    return as_json(schema)


def _example(example: Example, hidden: set[str]) -> str:
    calls = [
        f"{action.skill}({as_json({name: value for name, value in action.parameters.items() if name not in hidden})})"
        for action in example.actions
    ]
    return " -> ".join([f"- {as_json(example.user)}", *calls])
