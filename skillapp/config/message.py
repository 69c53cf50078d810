"""A sentence that is made where there is no reader yet, and translated when a page shows it."""

import gettext
import html
import json
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Self

from pydantic import WrapValidator

_SEPARATOR = "\x1f"
_JOINED = re.compile(r"\{s0\}([^{}]*)\{s1\}")
_CHINESE = "[\u4e00-\u9fff“”（）]"
_FROM_LOG = "{logged}"
_FULL_WIDTH_STOPS = tuple("。！？；：")


class Message(str):
    """A whole sentence with its parameters, such as `Message("{name} has {count:,} files.", name=name, count=n)`.

    As a string it is the English sentence, which is what the API, commands and models get. A template shows its
    translation. String operations give plain English, so use `joined` to put messages together.
    """

    translations: ClassVar[Any] = gettext.NullTranslations()
    """Whatever has `gettext` and `ngettext`. The pages put Django's here, which know the reader's language."""

    recognize: ClassVar[Callable[[str], str]] = str
    """Translates what `from_log` was given. The pages put theirs here, which knows the catalog's templates."""

    forms: tuple[str, ...]
    """The template, or its singular and its plural."""
    parameters: dict[str, Any]

    def __new__(cls, template: str, plural: str = "", /, **parameters: Any) -> Self:
        """With a `plural`, the parameter `count` chooses the form."""
        parameters = {name: _storable(value) for name, value in parameters.items()}
        message = super().__new__(
            cls, (plural if plural and parameters["count"] != 1 else template).format(**parameters)
        )
        message.forms, message.parameters = (template, plural) if plural else (template,), parameters
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, ...], dict[str, Any]]:
        return self.forms, self.parameters

    def __html__(self) -> str:
        return html.escape(translated(self))


Text = Annotated[str, WrapValidator(lambda value, check: value if isinstance(value, Message) else check(value))]
"""A pydantic field that keeps a `Message`, where `str` would keep only its English."""


def translated(text: str) -> str:
    """Returns a message in the reader's language, and any other text as it is."""
    if not isinstance(text, Message):
        return text
    if text.forms == (_FROM_LOG,):
        return Message.recognize(text.parameters["logged"])
    if between := _JOINED.match(text.forms[0]):
        return _punctuated([str(translated(part)) for part in text.parameters.values()], between[1])
    if len(text.forms) == 1:
        template = text.translations.gettext(text.forms[0])
    else:
        template = text.translations.ngettext(*text.forms, text.parameters["count"])
    parameters = {name: translated(value) for name, value in text.parameters.items()}
    for name, value in text.parameters.items():
        if isinstance(value, Message) and not template.isascii():
            template = _closed_up(template, f"{{{name}}}", parameters[name])
    return template.format(**parameters)


def _closed_up(template: str, field: str, words: str) -> str:
    """Chinese has spaces around a placeholder for the sake of Latin text, and none where Chinese fills it."""
    if re.match(_CHINESE, words[:1]):
        template = re.sub(f"(?<={_CHINESE}) (?={re.escape(field)})", "", template)
    if re.match(_CHINESE, words[-1:]):
        template = re.sub(f"(?<={re.escape(field)}) (?={_CHINESE})", "", template)
    return template


def joined(*sentences: str, separator: str = " ") -> str:
    """Puts sentences one after another, leaving out empty ones. Each stays translatable."""
    given = {f"s{number}": sentence for number, sentence in enumerate(filter(None, sentences))}
    if len(given) < 2 or not any(isinstance(sentence, Message) for sentence in given.values()):
        return given["s0"] if len(given) == 1 else separator.join(given.values())
    return comma_list(given.values(), separator)


def from_log(text: str) -> str:
    """Marks a logged error that a message quotes, so that the console's own sentences in it are translated too."""
    return Message(_FROM_LOG, logged=text)


def comma_list(items: Iterable[str], separator: str = ", ") -> str:
    """Returns "a, b, c", which a reader sees with the punctuation of their language."""
    given = {f"s{number}": item for number, item in enumerate(items)}
    if len(given) < 2:
        return given.get("s0", "")
    return Message(separator.join(f"{{{name}}}" for name in given), **given)


def _punctuated(parts: list[str], separator: str) -> str:
    if separator == " ":  # a full-width stop brings its own space
        return "".join(part if part.endswith(_FULL_WIDTH_STOPS) else f"{part} " for part in parts[:-1]) + parts[-1]
    return punctuation(separator).join(parts)


def punctuation(separator: str) -> str:
    """Returns a separator such as ", " as the reader's language writes it. "comma" is a comma outside a list."""
    return translated(_PUNCTUATION.get(separator, separator))


def dump_text(text: str) -> str:
    """Returns text for storing. A message's English comes first, so that a search of the column finds it."""
    if isinstance(text, Message):
        return f"{text}{_SEPARATOR}{json.dumps(_as_json(text))}"
    # A last separator with nothing after it keeps a person's own text from being read as a message.
    return text + _SEPARATOR if _SEPARATOR in text else text


def load_text(stored: str) -> str:
    """Reads what `dump_text` made. Text that an earlier release stored stays as it is."""
    text, separator, rest = stored.rpartition(_SEPARATOR)
    if separator and not rest:
        return text
    try:
        return _from_json(json.loads(rest)) if separator and rest.startswith('[["') else stored
    except (LookupError, TypeError, ValueError):
        return stored


def _storable(value: Any) -> Any:
    return value if isinstance(value, Message) or type(value) in (str, int, float, bool, type(None)) else str(value)


def _as_json(value: Any) -> Any:
    if not isinstance(value, Message):
        return value
    return [value.forms, {name: _as_json(each) for name, each in value.parameters.items()}]


def _from_json(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    forms, parameters = value
    return Message(*forms, **{name: _from_json(each) for name, each in parameters.items()})


_PUNCTUATION: dict[str, str] = {
    ", ": Message("{item}, {next_item}", item="", next_item=""),
    "; ": Message("{clause}; {next_clause}", clause="", next_clause=""),
    "comma": Message("{phrase}, {next_phrase}", phrase="", next_phrase=""),
    " ": Message("{sentence} {next_sentence}", sentence="", next_sentence=""),
    ".": Message("{reason}.", reason=""),
    ": ": Message("{label}: {value}", label="", value=""),
    " or ": Message("{choice} or {other_choice}", choice="", other_choice=""),
}
