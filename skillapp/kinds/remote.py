"""The checks that the sections of HTTP and MCP skills share: their shape, URLs, headers and references."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ConfigDict, ValidationError

from skillapp.config.message import Message, comma_list
from skillapp.config.validation_errors import error_clause
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import Frozen, SkillSpec

REFERENCE = re.compile(r"\$\{\s*(secrets|vars)\.([A-Za-z_][A-Za-z0-9_]*)\s*\}")
CALLER_REFERENCE = re.compile(r"\$\{\s*(?:context\.([A-Za-z_][A-Za-z0-9_-]*)|user_id)\s*\}")
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
FRAMING_HEADERS = frozenset({"accept-encoding", "connection", "content-length", "transfer-encoding", "upgrade"})
_REFERENCES = Message("Write ${{secrets.NAME}} or ${{vars.NAME}}, or in a header ${{context.NAME}} or ${{user_id}}.")

Target = TypeVar("Target", bound=Frozen)
Fault = tuple[str, str, str]
"""The dotted path of a field, a sentence on what is wrong with it, and the way out."""


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[dict[str, Text], BeforeValidator(lambda value: {} if value is None else value)]


class Auth(Frozen):
    """The `auth` of a remote skill: a user name and password, or OAuth's client credentials."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["oauth2", "basic"] = "oauth2"
    username: Text = ""
    password: Text = ""
    token_url: str = ""
    client_id: Text = ""
    client_secret: Text = ""
    scopes: Annotated[
        list[Text], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)
    ] = []
    params: Texts = {}
    """More fields for the token request, such as `audience`."""
    client_auth: Literal["basic", "body"] = "basic"


_BASIC_FIELDS = frozenset({"username", "password"})
_GRANT_FIELDS = frozenset({"grant_type", "scope", "client_id", "client_secret"})


def with_header_context(spec: SkillSpec, section: Any) -> SkillSpec:
    """A copy that lists what the section's headers take from the caller. The section has not been checked yet."""
    headers = section.get("headers") if isinstance(section, dict) else None
    values = map(str, headers.values()) if isinstance(headers, dict) else ()
    keys = (key or "user_id" for value in values for key in CALLER_REFERENCE.findall(value))
    return spec.model_copy(update={"header_context": tuple(dict.fromkeys(keys))})


def check_section(
    spec: SkillSpec, name: str, shape: type[Target], check: Callable[[SkillSpec, Target], Iterator[Fault]]
) -> list[Problem]:
    """Holds the section to its shape and, if it fits, to `check`."""
    try:
        faults = check(spec, shape.model_validate(getattr(spec, name)))
    except ValidationError as error:
        faults = shape_faults(name, shape, error)
    return [
        Problem("error", reason, spec.definition, spec.line_of(path), "remote", fix) for path, reason, fix in faults
    ]


def url_fault(url: str, subject: str) -> str:
    """Says why requests cannot be sent to this URL, which the sentence calls `subject`, or returns ""."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return Message("{subject} has a malformed host or port.", subject=subject)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return Message("{subject} is not a URL that starts with http:// or https:// and names a host.", subject=subject)
    if port == 0 or re.search(r"[\s\\]", url) or CONTROL.search(url):
        return Message("{subject} has port 0, a space, a backslash or a control character.", subject=subject)
    if "@" in parts.netloc:
        return Message(
            "{subject} holds a user name or password. Send credentials in a header, from a secret.", subject=subject
        )
    return ""


def credential_faults(spec: SkillSpec, block: str, headers: dict[str, str], auth: Auth | None) -> Iterator[Fault]:
    """Checks a section's `headers` and `auth`."""
    where = f"{block}.headers"
    yield from header_faults(where, headers)
    yield from value_faults(spec, where, {name: CALLER_REFERENCE.sub("", value) for name, value in headers.items()})
    if auth is None:
        return
    yield from _auth_faults(spec, f"{block}.auth", auth)
    for path in (f"{where}.{name}" for name in headers if name.lower() == "authorization"):
        yield path, Message("{path} is the header that `auth` sets.", path=path), Message("Remove one of them.")


def _auth_faults(spec: SkillSpec, where: str, auth: Auth) -> Iterator[Fault]:
    basic = auth.type == "basic"
    for name in sorted(auth.model_fields_set - {"type"}):
        if (name in _BASIC_FIELDS) != basic:
            reason = Message(
                "{where}.{name} is not a field of the type {type}.", where=where, name=name, type=auth.type
            )
            yield f"{where}.{name}", reason, Message("Remove it, or change `type`.")
            return
    needed = ("username",) if basic else ("token_url", "client_id", "client_secret")
    for path in (f"{where}.{name}" for name in needed if not getattr(auth, name)):
        yield path, Message("{path} is missing or empty.", path=path), ""
    texts = auth.model_dump(include={"username", "password", "client_id", "client_secret"})
    yield from value_faults(spec, where, texts)
    yield from value_faults(spec, f"{where}.params", auth.params)
    if auth.token_url:
        yield from url_faults(spec, f"{where}.token_url", auth.token_url)
    for name in ("password", "client_secret"):
        if texts[name] and "secrets" not in dict(REFERENCE.findall(texts[name])):
            reason = Message("{where}.{name} does not come from a secret.", where=where, name=name)
            yield f"{where}.{name}", reason, Message("Write ${{secrets.NAME}}, and list NAME in `secrets`.")
    for path in (f"{where}.params.{name}" for name in auth.params if name in _GRANT_FIELDS):
        yield path, Message("{path} is set by the other fields of `auth`.", path=path), Message("Remove it.")


def header_faults(where: str, headers: dict[str, str]) -> Iterator[Fault]:
    for name, value in headers.items():
        path = f"{where}.{name}"
        if not HEADER_NAME.fullmatch(name):
            yield path, Message("{path} is not a header name.", path=path), Message("Use letters, digits and hyphens.")
        elif name.lower() in FRAMING_HEADERS:
            yield path, Message("{path} is a header that the console sets itself.", path=path), Message("Remove it.")
        elif CONTROL.search(value.strip()):
            reason = Message("{path} holds a line break or another control character.", path=path)
            yield (path, reason, Message("Write it on one line."))


def shape_faults(block: str, shape: type[Frozen], error: ValidationError) -> Iterator[Fault]:
    for found in error.errors():
        path = ".".join(map(str, (block, *found["loc"])))
        owner, model = (f"{block}.auth", Auth) if path.startswith(f"{block}.auth.") else (block, shape)
        known = [field.alias or name for name, field in model.model_fields.items()]
        fields = Message("The fields of {block} are {model_fields}.", block=owner, model_fields=comma_list(known))
        if found["type"] == "extra_forbidden":
            reason = Message("{path} is not a field.", path=path)
            yield (path, reason, near(str(found["loc"][-1]), known) or fields)
        elif found["type"] in ("missing", "too_short", "string_too_short"):
            yield path, Message("{path} is missing or empty.", path=path), fields
        else:
            cause = error_clause(found)
            yield path, Message("{path} cannot be used: {cause}.", path=path, cause=cause), ""


def url_faults(spec: SkillSpec, where: str, url: str) -> Iterator[Fault]:
    yield from _reference_faults(spec, where, url)
    # A variable may stand for the whole origin, or for a host or a port: its value is checked at each call.
    example = REFERENCE.sub(lambda found: "1" if found.start() else "http://host", url)
    if "${" not in example and (reason := url_fault(example, where)):
        yield where, reason, ""


def value_faults(spec: SkillSpec, where: str, values: dict[str, str]) -> Iterator[Fault]:
    for name, value in values.items():
        yield from _reference_faults(spec, f"{where}.{name}", value)


def _reference_faults(spec: SkillSpec, where: str, text: str) -> Iterator[Fault]:
    if found := CALLER_REFERENCE.search(text):
        reason = Message("{where} holds {reference}, which only a header can.", where=where, reference=found[0])
        yield where, reason, Message("Use a parameter with `from_context`.")
    elif "${" in REFERENCE.sub("", text):
        reason = Message("{where} holds a ${{...}} that is neither a secret nor a variable.", where=where)
        yield (where, reason, _REFERENCES)
    for kind, name in REFERENCE.findall(text):
        if kind == "secrets" and name not in spec.secrets:
            fix = near(name, list(spec.secrets)) or Message("Add {name} to the skill's secrets.", name=name)
            reason = Message(
                "{where} uses the secret {name}, which the skill does not declare.", where=where, name=name
            )
            yield (where, reason, fix)
        elif kind == "vars" and name in spec.secrets:
            reason = Message("{where} uses the secret {name} as a variable.", where=where, name=name)
            yield (where, reason, Message("Write ${{secrets.{name}}}.", name=name))


def near(word: str, known: list[str]) -> str:
    return next((Message('Did you mean "{match}"?', match=match) for match in get_close_matches(word, known, n=1)), "")
