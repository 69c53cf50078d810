"""What a plan or an apply is asked, and what it answers. It needs no Django, since a command sends it to a console."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from skillapp.config.limits import MIB
from skillapp.config.message import Message, Text
from skillapp.errors import TooLarge

FILE_BYTES = 4 * MIB

Kind = Literal["policy", "team", "member", "group", "secret", "source", "skill", "channel", "rule"]


class ApplyOptions(BaseModel):
    prune: bool = Field(False, description="Remove what the file's sections do not list.")
    force: bool = Field(False, description="Undo an operator's disable, retirement or rollback, if the file says so.")
    skip_missing: bool = Field(False, description="Hold back what needs a skill, secret or user that is not there yet.")
    reason: str = Field("", description="Kept in the audit log.")


class PlannedChange(BaseModel):
    action: Literal["add", "change", "remove"]
    kind: Kind
    name: str
    before: dict[str, Any] = Field(description="The fields that differ, as the console has them.")
    after: dict[str, Any] = Field(description="The same fields, as the file has them.")


class HeldBack(PlannedChange):
    reason: Text


class ConfigurationPlan(BaseModel):
    changes: list[PlannedChange]
    held: list[HeldBack] = Field(
        default=[], exclude_if=lambda held: not held, description="Differences that are left. Absent if there is none."
    )
    warnings: list[Text] = Field(
        default=[], exclude_if=lambda warnings: not warnings, description="Absent if there is none."
    )


def difference(kind: Kind, name: str, before: dict[str, Any] | None, after: dict[str, Any] | None) -> PlannedChange:
    """A side is None where the thing does not exist."""
    if before is None or after is None:
        action: Any = "add" if before is None else "remove"
        return PlannedChange(action=action, kind=kind, name=name, before=before or {}, after=after or {})
    fields = [field for field in after | before if before.get(field) != after.get(field)]
    old, new = ({field: side.get(field) for field in fields} for side in (before, after))
    return PlannedChange(action="change", kind=kind, name=name, before=old, after=new)


def require_small(size: int, file: str) -> None:
    if size > FILE_BYTES:
        raise TooLarge(
            Message("{file} is larger than the limit of {limit:,} bytes.", file=file, limit=FILE_BYTES),
            hint=Message("Keep each team's part in a file of its own."),
        )
