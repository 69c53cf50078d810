"""Builds a request from a remote skill's section, its environment and a call's arguments."""

import base64
import binascii
import json
import mimetypes
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from skillapp.config.message import Message, joined
from skillapp.execution.attempt import Ending, Reply
from skillapp.kinds.http import styles
from skillapp.kinds.http.styles import Unwritable, as_text, named_pairs, percent_encoded
from skillapp.kinds.http.target import MEDIA_TYPES, PLACEHOLDER, Layout, Placement, is_json
from skillapp.kinds.remote import CALLER_REFERENCE, CONTROL, REFERENCE, url_fault

_LONGEST_TARGET = 16_000
_LONGEST_HEADER = 8000
_FIELD = Placement.model_validate({"in": "body"})
# One pass fills both, so that neither a caller's value nor a secret is itself searched for references.
_ANY_REFERENCE = re.compile(f"{REFERENCE.pattern}|{CALLER_REFERENCE.pattern}")


class Unsendable(Exception):
    """No request can be made. `reply` says why."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply


@dataclass(frozen=True, slots=True)
class Outbound:
    """A request, less the instance that it goes to."""

    method: str
    path_and_query: str
    headers: dict[bytes, bytes]
    body: bytes | None


def build_request(
    layout: Layout, arguments: Mapping[str, Any], environment: Mapping[str, str], caller: Mapping[str, str]
) -> Outbound:
    """Raises `Unsendable`."""
    return _Builder(layout, arguments, environment, caller).build()


class _Builder:
    def __init__(
        self, layout: Layout, arguments: Mapping[str, Any], environment: Mapping[str, str], caller: Mapping[str, str]
    ) -> None:
        self._layout, self._target = layout, layout.target
        self._arguments, self._environment, self._caller = arguments, environment, caller
        self._given = [(name, value, layout.placement_of(name)) for name, value in arguments.items()]
        self._room_in_url = _LONGEST_TARGET

    def build(self) -> Outbound:
        path = "/".join(map(self._segment, self._target.path.split("/")))
        query, headers = self._query(), {b"accept": b"application/json, */*;q=0.5"} | self._headers()
        content_type, body = self._body()
        if body is not None and (b"content-type" not in headers or self._layout.encoding == "multipart"):
            headers[b"content-type"] = content_type.encode()
        return Outbound(self._target.method, f"{path}?{query}" if query else path, headers, body)

    def _segment(self, segment: str) -> str:
        names = PLACEHOLDER.findall(segment)
        filled = PLACEHOLDER.sub(lambda found: self._path_text(found[1]), segment)
        # Many servers decode %2F before they route, and would then step out of the path.
        if names and (dots := {".", ".."}.intersection(unquote(filled).split("/"))):
            raise _bad_argument(names[0], Message('goes into a URL\'s path, so it cannot be "{dots}".', dots=max(dots)))
        return filled

    def _path_text(self, name: str) -> str:
        value, placement = self._arguments.get(name), self._layout.placement_of(name)
        if self._layout.stored_by_1_0 and value is not None:
            value = as_text(value)
        plain = "" if value is None else "".join(styles.texts_of(value, placement))
        if not plain or "\\" in plain or CONTROL.search(plain) or ("/" in plain and not placement.allow_slash):
            if placement.allow_slash:
                raise _bad_argument(
                    name, Message("goes into a URL's path: it cannot be empty or hold a backslash or newline.")
                )
            raise _bad_argument(
                name,
                Message("goes into a URL's path: it cannot be empty or hold a slash or newline."),
            )
        with _writing(name):
            return self._fitted(name, styles.path_text(placement.sent_as or name, value, placement))

    def _query(self) -> str:
        fixed = self._fixed(self._target.query)
        pairs = [
            self._fitted(name, f"{key}={text}")
            for name, key, text in self._pairs("query")
            if unquote(key) not in self._target.query
        ]
        return "&".join([*pairs, *(f"{percent_encoded(key)}={percent_encoded(text)}" for key, text in fixed.items())])

    def _headers(self) -> dict[bytes, bytes]:
        headers = {}
        for name, value, placement in self._given:
            if placement.place == "header" and value is not None:
                with _writing(name):
                    headers[placement.sent_as or name] = _one_line(styles.header_text(value, placement))
        encoded = _encoded(headers | self._fixed(self._target.headers, in_header=True))
        if cookies := [f"{key}={text}".encode() for _, key, text in self._pairs("cookie")]:
            encoded[b"cookie"] = b"; ".join(filter(None, [encoded.get(b"cookie"), *cookies]))
        return encoded

    def _fixed(self, values: Mapping[str, str], *, in_header: bool = False) -> dict[str, str]:
        """Fills `headers` or `query`. A value whose `{name}` the call left out is not sent."""
        filled = {}
        for key, template in values.items():
            pieces = PLACEHOLDER.split(template)
            if not self._layout.in_values.intersection(pieces[1::2]):
                filled[key] = fill(template, self._environment, self._caller)
            elif all(self._arguments.get(name) is not None for name in self._layout.in_values & {*pieces[1::2]}):
                pieces[::2] = [fill(piece, self._environment, self._caller) for piece in pieces[::2]]
                pieces[1::2] = [self._in_value(name, in_header) for name in pieces[1::2]]
                filled[key] = "".join(pieces)
        return filled

    def _in_value(self, name: str, in_header: bool) -> str:
        if name not in self._layout.in_values:
            return f"{{{name}}}"
        value = self._arguments[name]
        text = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        with _writing(name):
            if in_header:
                return _one_line(text)
            self._fitted(name, percent_encoded(text))
        return text

    def _pairs(self, place: str) -> Iterator[tuple[str, str, str]]:
        """Yields a parameter's name with each escaped name and value that it is sent as."""
        for name, value, placement in self._given:
            if placement.place == place:
                with _writing(name):
                    escape = styles.cookie_encoded if place == "cookie" else percent_encoded
                    for key, text in named_pairs(placement.sent_as or name, value, placement, escape):
                        self._require_own(name, key, place)
                        yield name, escape(key).replace("=", "%3D"), text

    def _require_own(self, name: str, key: str, place: str) -> None:
        """An object's member or an undeclared argument must not pose as another parameter, such as the user's id."""
        if self._layout.owners.get((place, key), name) != name:
            raise _bad_argument(name, Message('would be sent as "{key}", which is another parameter\'s name.', key=key))

    def _fitted(self, name: str, text: str) -> str:
        self._room_in_url -= len(text)
        if self._room_in_url < 0:
            raise _bad_argument(
                name,
                Message(
                    "takes the arguments over {longest_target:,} characters of URL.", longest_target=_LONGEST_TARGET
                ),
            )
        return text

    def _body(self) -> tuple[str, bytes | None]:
        encoding = self._layout.encoding
        fields = [(name, value, placement) for name, value, placement in self._given if placement.place == "body"]
        if whole := self._layout.whole_body:
            if stray := [name for name, _, _ in fields if name != whole]:
                raise _bad_argument(
                    stray[0], Message("has no place in the request, since {whole} is the whole body.", whole=whole)
                )
            return self._whole_body(whole) if whole in self._arguments else ("", None)
        if not (fields or self._target.sends_body):
            return "", None
        if encoding == "form":
            return MEDIA_TYPES["form"], "&".join(f"{key}={text}" for _, key, text in self._pairs("body")).encode()
        for name, _, placement in fields:
            self._require_own(name, placement.sent_as or name, "body")
        if encoding == "multipart":
            return _multipart(fields)
        return MEDIA_TYPES["json"], _json({placement.sent_as or name: value for name, value, placement in fields})

    def _whole_body(self, name: str) -> tuple[str, bytes | None]:
        value, placement, encoding = self._arguments[name], self._layout.placements[name], self._layout.encoding
        if encoding == "json":
            return MEDIA_TYPES["json"], _json(value)
        if value is None:
            return "", None
        with _writing(name):
            if encoding == "text":
                return MEDIA_TYPES["text"], _content(value, placement)
            if not isinstance(value, dict):
                raise Unwritable(Message("is sent as a form, so it must be an object."))
            if encoding == "multipart":
                return _multipart([(key, member, _FIELD) for key, member in value.items()])
            nested = placement if placement.style == "deepObject" else _FIELD
            pairs = (pair for key, held in value.items() for pair in named_pairs(key, held, nested, percent_encoded))
            return MEDIA_TYPES["form"], "&".join(f"{percent_encoded(key)}={text}" for key, text in pairs).encode()


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _multipart(fields: list[tuple[str, Any, Placement]]) -> tuple[str, bytes | None]:
    """A list is one part for each item, unless its parameter is sent as JSON."""
    import httpx2

    parts = []
    for name, value, placement in fields:
        is_one_part = not isinstance(value, list) or (is_json(placement.content_type or "") and not placement.file)
        with _writing(name):
            key, items = placement.sent_as or name, [value] if is_one_part else value
            parts += [(key, _part(key, item, placement)) for item in items if item is not None]
    if not parts:
        return "", None
    with _writing(fields[0][0]):
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers["content-type"], request.read()


def _part(name: str, value: Any, placement: Placement) -> tuple[str | None, bytes, str | None]:
    content_type = placement.content_type
    if placement.file:
        filename = placement.filename or name
        content_type = content_type or mimetypes.guess_type(filename)[0] or "application/octet-stream"
        return filename, _content(value, placement), content_type
    if isinstance(value, dict | list) or is_json(content_type or ""):
        return None, _json(value), content_type or MEDIA_TYPES["json"]
    return None, as_text(value).encode(), content_type


def _content(value: Any, placement: Placement) -> bytes:
    if placement.file != "base64":
        return as_text(value).encode()
    try:
        return base64.b64decode("".join(as_text(value).split()).encode(), validate=True)
    except binascii.Error:
        raise Unwritable(Message("is a file's content, so it must be base64.")) from None


def _one_line(text: str) -> str:
    if CONTROL.search(text) or len(text.encode()) > _LONGEST_HEADER:
        raise Unwritable(
            Message(
                "goes into a header: it cannot hold a line break, or be over {longest_header:,} bytes.",
                longest_header=_LONGEST_HEADER,
            )
        )
    return text


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise _bad_argument(name, Message("holds half of a surrogate pair, which a request cannot carry.")) from None
    except Unwritable as error:
        raise _bad_argument(name, str(error)) from None


def _bad_argument(name: str, fault: str) -> Unsendable:
    message = joined(name, fault)
    fields = [{"field": name, "kind": "unsendable", "message": message}]
    return Unsendable(Reply(Ending.FAILED, message=message, fields=fields))


def fill(text: str, environment: Mapping[str, str], caller: Mapping[str, str] | None = None) -> str:
    """Replaces each `${...}`. Arguments never pass through here."""

    def value_of(found: re.Match[str]) -> str:
        kind, name, key = found[1], found[2], found[3] or "user_id"
        if kind and name in environment:
            return environment[name].strip()
        if kind:
            raise _not_ready(
                Message("The secret {name} is not set.", name=name)
                if kind == "secrets"
                else Message("The variable {name} is not set.", name=name)
            )
        if caller and key in caller:
            return caller[key]
        raise Unsendable(
            Reply(
                Ending.NOT_STARTED, message=Message("{found} has a value only in an end user's call.", found=found[0])
            )
        )

    return _ANY_REFERENCE.sub(value_of, text)


def fill_headers(
    headers: Mapping[str, str], environment: Mapping[str, str], caller: Mapping[str, str] | None = None
) -> dict[bytes, bytes]:
    return _encoded({name: fill(value, environment, caller) for name, value in headers.items()})


def _encoded(filled: Mapping[str, str]) -> dict[bytes, bytes]:
    for name, value in filled.items():
        if CONTROL.search(value.strip()):
            raise _not_ready(
                Message(
                    "A secret or variable in the header {name} holds a line break or a control character.", name=name
                )
            )
    return {name.lower().encode(): value.strip().encode() for name, value in filled.items()}


def fill_url(template: str, environment: Mapping[str, str]) -> str:
    url = fill(template, environment)
    if reason := url_fault(url, template):
        raise _not_ready(Message("With its variables filled in, {reason}", reason=reason))
    return url


def shown_url(template: str, environment: Mapping[str, str]) -> str:
    """A URL for pages and the log: variables filled in, secrets not, and no query."""
    url = REFERENCE.sub(
        lambda found: environment.get(found[2], found[0]).strip() if found[1] == "vars" else found[0], template
    )
    return url.partition("?")[0].rstrip("/")


def _not_ready(message: str) -> Unsendable:
    return Unsendable(
        Reply(Ending.NOT_STARTED, message=message, hint=Message("An operator must set it in the console."))
    )
