"""Whether an envelope is what a case expects, and if not, where it differs."""

from dataclasses import dataclass
from typing import Any

from skillapp.calllog.record import Outcome
from skillapp.config.message import Message
from skillapp.results.file_urls import file_id_in
from skillapp.spec.parsing.scalars import Plain, as_number, as_switch, is_null, settle
from skillapp.spec.schema.formatting import listed, shortened, shown
from skillapp.spec.schema.subschemas import Path, field_name

Envelope = dict[str, Any]


@dataclass(frozen=True)
class Expectation:
    outcome: Outcome | None = Outcome.OK
    """It is None when any outcome with the right code will do."""
    code: str = ""
    fields: tuple[str, ...] = ()
    """Parameters that the error must name."""
    result: tuple[Any, ...] = ()
    """It is empty, or holds the part of `data` that must be there, which may be null."""

    def unmet_by(self, envelope: Envelope) -> str:
        """Says how the envelope differs from this expectation, or returns ""."""
        error = envelope["error"] or {}
        if self.outcome not in (None, envelope["outcome"]) or self.code not in ("", error.get("code")):
            expected = " ".join(filter(None, (self.outcome, self.code)))
            return Message("Expected {expected}, but got {answer}", expected=expected, answer=described(envelope))
        named = [name for problem in error.get("fields", ()) for name in (problem["field"], problem.get("parameter"))]
        if absent := [name for name in self.fields if name not in named]:
            return Message(
                "Expected a problem with {fields}, but got {answer}", fields=listed(absent), answer=described(envelope)
            )
        return _difference(self.result[0], envelope["data"], ()) if self.result else ""


def described(envelope: Envelope) -> str:
    if not (error := envelope["error"]):
        return "ok."
    return f"{envelope['outcome']} {error['code']}: {shortened(error['message'], 400)}"


def _difference(part: Any, whole: Any, path: Path) -> str:
    if isinstance(part, dict) and isinstance(whole, dict):
        for name, held in part.items():
            if name not in whole and not is_null(held):
                return Message('Expected "{field}" in the result, but it is absent.', field=field_name((*path, name)))
            if found := _difference(held, whole.get(name), (*path, name)):
                return found
        return ""
    if isinstance(part, list) and isinstance(whole, list) and part:
        return _list_difference(part, whole, path)
    if _same(part, whole) or (file_id_in(part) and file_id_in(whole)):
        return ""
    values = {"expected": shown(settle(part), 120), "actual": shown(whole, 120)}
    if path:
        return Message('Expected "{field}" to be {expected}, but got {actual}.', field=field_name(path), **values)
    return Message("Expected the result to be {expected}, but got {actual}.", **values)


def _list_difference(part: list[Any], whole: list[Any], path: Path) -> str:
    """Each expected item must match an item of its own, in order."""
    remaining = iter(whole)
    for index, wanted in enumerate(part):
        if not any(not _difference(wanted, item, path) for item in remaining):
            in_place = _difference(wanted, whole[index], (*path, index)) if len(part) == len(whole) else ""
            return in_place or _missing_item(shown(settle(wanted), 120), path, first=not index)
    return ""


def _missing_item(item: str, path: Path, *, first: bool) -> str:
    values = {"item": item, "field": field_name(path) if path else ""}
    if path and first:
        return Message('Expected "{field}" to hold {item}, but it does not.', **values)
    if path:
        return Message('Expected "{field}" to hold {item} after the items before it, but it does not.', **values)
    if first:
        return Message("Expected the result to hold {item}, but it does not.", item=item)
    return Message("Expected the result to hold {item} after the items before it, but it does not.", item=item)


def _same(wanted: Any, value: Any) -> bool:
    if not isinstance(wanted, Plain):
        return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)
    # Unquoted, 19.90 is both the number and the text.
    if is_null(wanted) or value is None:
        return is_null(wanted) and value is None
    if isinstance(value, bool):
        return as_switch(wanted) is value
    return bool(value == (wanted if isinstance(value, str) else as_number(wanted)))
