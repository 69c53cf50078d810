"""pydantic's errors as messages. The English is pydantic's own, and an error that is not listed stays in English."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from skillapp.config.message import Message
from skillapp.config.recognition import Templates


def error_message(error: Mapping[str, Any]) -> str:
    """Returns the text of one item of `ValidationError.errors()`, or what the validator that raised it said."""
    text = str(error["msg"]).removeprefix("Value error, ")
    raised = (error.get("ctx") or {}).get("error")
    if isinstance(raised, ValueError) and raised.args == (text,):
        return raised.args[0] if isinstance(raised.args[0], Message) else text
    return _templates().recognize(text)


def error_clause(error: Mapping[str, Any]) -> str:
    """Returns an error's text as the end of a sentence."""
    return _templates().recognize(error["msg"][0].lower() + error["msg"][1:])


@cache
def _templates() -> Templates:
    known = [
        Message("Field required"),
        Message("Extra inputs are not permitted"),
        Message("Input should be a valid string"),
        Message("Input should be a valid string, unable to parse raw data as a unicode string"),
        Message("Input should be a valid integer"),
        Message("Input should be a valid integer, unable to parse string as an integer"),
        Message("Input should be a valid integer, got a number with a fractional part"),
        Message("Input should be a valid number"),
        Message("Input should be a valid number, unable to parse string as a number"),
        Message("Input should be a finite number"),
        Message("Input should be a valid boolean"),
        Message("Input should be a valid boolean, unable to interpret input"),
        Message("Input should be a valid list"),
        Message("Input should be a valid tuple"),
        Message("Input should be a valid dictionary"),
        Message("Input should be a valid dictionary or instance of {model}", model=""),
        Message("Input should be a valid datetime"),
        Message("Input should be a valid datetime or date, {cause}", cause=""),
        Message("Input should be a valid date or datetime, {cause}", cause=""),
        Message("Input should have timezone info"),
        Message("Input should be in the future"),
        Message("Input should be greater than {limit}", limit=0),
        Message("Input should be greater than or equal to {limit}", limit=0),
        Message("Input should be less than {limit}", limit=0),
        Message("Input should be less than or equal to {limit}", limit=0),
        Message("Input should be {others} or {last}", others="", last=""),
        Message("String should match pattern '{pattern}'", pattern=""),
        Message(
            "String should have at least {count} character", "String should have at least {count} characters", count=0
        ),
        Message(
            "String should have at most {count} character", "String should have at most {count} characters", count=0
        ),
        Message(
            "{kind} should have at least {count} item after validation, not {found}",
            "{kind} should have at least {count} items after validation, not {found}",
            kind="",
            count=0,
            found=0,
        ),
        Message(
            "{kind} should have at most {count} item after validation, not {found}",
            "{kind} should have at most {count} items after validation, not {found}",
            kind="",
            count=0,
            found=0,
        ),
        Message("Each step must be higher than the one before, as in 10, 25, 50"),
        Message("input should be a valid string"),
        Message("input should be a valid integer"),
        Message("input should be a valid number"),
        Message("input should be a valid boolean"),
        Message("input should be a valid list"),
        Message("input should be a valid tuple"),
        Message("input should be a valid dictionary"),
        Message("input should be a valid dictionary or instance of {model}", model=""),
        Message("input should be {others} or {last}", others="", last=""),
    ]
    return Templates(message.forms for message in known)
