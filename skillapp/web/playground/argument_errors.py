"""Finds the playground's field for each problem that the argument check reports."""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

from skillapp.spec.schema.subschemas import Path, field_name
from skillapp.web.playground.schema_form import Control
from skillapp.web.ui.language import recognized


class FieldError(TypedDict):
    ids: list[str]
    """The ids of the field and of the groups around it. The error stands at the first one that the page has."""
    message: str


def place_problems(problems: list[dict[str, Any]], controls: list[Control], *, otherwise: str) -> list[FieldError]:
    """`otherwise` is the id of the field for a problem that belongs to none of the controls."""
    places = dict(_places(controls, (), []))
    return [_placed(problem, places, otherwise) for problem in problems]


def _places(controls: list[Control], sent_at: Path, above: list[Control]) -> Iterator[tuple[str, list[Control]]]:
    """Yields each control's name in the call, with the controls that lead to it. Blank items are not sent."""
    for index, control in enumerate(each for each in controls if not (each.is_item and each.is_blank)):
        path = (*sent_at, index if control.is_item else control.path[-1])
        yield field_name(path), [*above, control]
        yield from _places(control.children, path, [*above, control])


def _placed(problem: dict[str, Any], places: dict[str, list[Control]], otherwise: str) -> FieldError:
    field, message = problem.get("field", ""), recognized(problem["message"])
    if problem.get("kind") == "context":
        return {"ids": ["id_user_id" if "caller's user_id" in problem["message"] else "id_context"], "message": message}
    holders = [name for name in places if f"{field}.".startswith((f"{name}.", f"{name}["))]
    if not holders:
        return {"ids": [otherwise], "message": message}
    name = max(holders, key=len)
    label = " › ".join(control.label for control in places[name])
    ids = [control.id for control in reversed(places[name])]
    return {
        "ids": [*ids, otherwise],
        "message": re.sub(f'(?<=["“]){re.escape(name)}', lambda _: label, message, count=1),
    }
