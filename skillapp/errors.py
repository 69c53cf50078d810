"""Refusals, which an operation raises and which are shown as an HTTP status, a message on a page or an exit code."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from skillapp.config.message import joined
from skillapp.config.validation_errors import error_message


class Refusal(Exception):
    """Something was asked that will not be done. The message names the thing, the cause and the way out."""

    status = 422
    code = "INVALID_REQUEST"
    retryable = False

    def __init__(
        self, message: str, *, code: str = "", hint: str = "", fields: list[dict[str, Any]] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.hint = hint
        self.fields = fields or []

    @classmethod
    def of_validation(cls, errors: Iterable[Mapping[str, Any]]) -> Self:
        """Makes a refusal from pydantic's list of errors."""
        fields = [{"field": ".".join(map(str, error["loc"])), "message": error_message(error)} for error in errors]
        each = (joined(field["field"], field["message"], separator=": ") for field in fields)
        return cls(joined(*each, separator="; "), fields=fields)

    def at(self, field: str) -> Self:
        """Names the field that is at fault, so that a form can show the refusal beside it."""
        self.fields = [{"field": field, "message": self.text}]
        return self

    @property
    def text(self) -> str:
        """The message and the hint together."""
        return joined(self.message, self.hint)

    def as_error(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "message": self.message,
            "retryable": self.retryable,
            "hint": self.hint,
            "fields": self.fields,
        }


class Malformed(Refusal):
    status = 400
    code = "MALFORMED_REQUEST"


class Unauthenticated(Refusal):
    status = 401
    code = "UNAUTHENTICATED"


class Forbidden(Refusal):
    status = 403
    code = "FORBIDDEN"


class NotFound(Refusal):
    status = 404
    code = "NOT_FOUND"


class Conflict(Refusal):
    status = 409
    code = "CONFLICT"


class TooLarge(Refusal):
    status = 413
    code = "TOO_LARGE"


class Busy(Refusal):
    status = 429
    code = "SKILL_BUSY"
    retryable = True

    def __init__(self, message: str, *, code: str = "", hint: str = "", retry_after: int = 1) -> None:
        super().__init__(message, code=code, hint=hint)
        self.retry_after = retry_after


class Unavailable(Refusal):
    status = 503
    code = "UNAVAILABLE"
    retryable = True
