"""What a skill's own code imports.

It needs nothing outside the standard library, so that it loads in any skill's environment.
"""

from __future__ import annotations

from skillapp.sdk.file import File

__all__ = ["BaseSkill", "File", "progress", "register_skill", "skill"]

FIELDS_ATTRIBUTE = "__skill_fields__"

# Every worker imports this package, and `typing` would add a third to the time that its own imports take.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar, overload

    _Function = TypeVar("_Function")
    _Skill = TypeVar("_Skill", bound=type)
else:
    Any = object  # pydantic reads the annotations of a class's bases

if TYPE_CHECKING:

    @overload
    def skill(name: str | None = None, /, **fields: Any) -> Callable[[_Function], _Function]: ...
    @overload
    def skill(function: _Function, /, **fields: Any) -> _Function: ...


def skill(first: Any = None, /, **fields: Any) -> Any:
    """Marks a typed function as a skill, and leaves it callable as it was.

    Write `@skill`, or give it any fields of the skill format, as in `@skill(effects="read", timeout=5)`.
    """
    if isinstance(first, str):
        return skill(**fields, name=first)

    def mark(function: _Function) -> _Function:
        # Another framework's tool may refuse new attributes.
        vars(function)[FIELDS_ATTRIBUTE] = fields
        return function

    return mark if first is None else mark(first)


progress_listener: Callable[[Any, Any, Any], None] | None = None
"""The console's worker sets this. It is not for a skill's own use."""


def progress(done: float, total: float | None = None, message: str = "") -> None:
    """Reports how far the call has got, as in `progress(3, 10, "Reading March")`.

    Call it as often as you like, from any thread. It never raises, and outside the console it does nothing.
    """
    if progress_listener:
        progress_listener(done, total, message)


class BaseSkill:
    """A skill as a class.

    `input_schema` and `output_schema` are pydantic models. Any other field of the skill format, such as `version`,
    `effects` or `timeout`, can be set as a class attribute too.
    """

    name: str = ""
    description: str = ""
    input_schema: Any = None
    output_schema: Any = None

    def execute(self, input_data: Any) -> Any:
        """Answer one call. It may be `async`. A result whose `error` field is not empty is a failure."""
        raise NotImplementedError(f"{type(self).__name__} has no execute() method")


def register_skill(skill: _Skill) -> _Skill:
    """Mark a class as a skill. The console finds the mark in the source, so nothing is registered at run time."""
    return skill
