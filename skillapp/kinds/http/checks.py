"""Checks at publish that an HTTP skill's requests can be sent as they are written."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from skillapp.config.message import Message, comma_list
from skillapp.kinds.http.target import MEDIA_TYPES, PLACEHOLDER, HttpTarget, Layout, Placement, is_json, media_type
from skillapp.kinds.remote import (
    CONTROL,
    FRAMING_HEADERS,
    HEADER_NAME,
    Fault,
    credential_faults,
    near,
    shape_faults,
    url_faults,
    value_faults,
)
from skillapp.spec.model import SkillSpec

_NAMED_STYLES = ("form", "spaceDelimited", "pipeDelimited", "deepObject")
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "header": ("simple",),
    "cookie": ("form",),
    "query": _NAMED_STYLES,
    "form": _NAMED_STYLES,
}
# The keywords that have an effect in each place. The body's are listed by its encoding.
_STYLED = {"sent_as", "style", "explode", "content_type"}
_KEYWORDS = {
    "path": _STYLED | {"allow_slash"},
    **dict.fromkeys(("query", "header", "cookie", "form"), _STYLED),
    "json": {"sent_as"},
    "multipart": {"sent_as", "content_type", "file", "filename"},
    "whole form": {"style"},
    "whole text": {"file"},
}
_RESERVED_HEADERS = FRAMING_HEADERS | {"host", "content-type", "cookie", "proxy-authorization"}


def http_faults(spec: SkillSpec, target: HttpTarget) -> Iterator[Fault]:
    for index, url in enumerate(target.instances):
        where = f"http.instances.{index}"
        yield from url_faults(spec, where, url)
        if re.search(r"[?#{]", url.replace("${", "")):
            reason = Message("{where} has a query, a fragment or a placeholder.", where=where)
            yield (where, reason, Message("Move it to http.query or http.path."))
        if url.rstrip("/") in (other.rstrip("/") for other in target.instances[:index]):
            yield where, Message("{where} repeats an earlier instance.", where=where), Message("List each one once.")
    yield from _path_faults(spec, target.path)
    yield from credential_faults(spec, "http", target.headers, target.auth)
    yield from value_faults(spec, "http.query", target.query)
    if spec.placements is not None:
        yield from _layout_faults(spec, target)


def _path_faults(spec: SkillSpec, path: str) -> Iterator[Fault]:
    if path and not path.startswith("/"):
        yield "http.path", Message("http.path does not start with a slash."), Message('Write "/{path}".', path=path)
    if "${" in path:
        reason = Message("http.path holds ${{...}}.")
        fix = Message("Write a parameter as {{name}}; secrets and variables go in other fields.")
        yield ("http.path", reason, fix)
        return
    if re.search(r"[?#{}\s]", fixed := PLACEHOLDER.sub("", path)) or CONTROL.search(fixed):
        reason = Message("http.path has a query, a fragment, a space or an unpaired brace.")
        yield ("http.path", reason, Message("Fixed values go in http.query."))
    properties = spec.parameters.get("properties") or {}
    for name in PLACEHOLDER.findall(path):
        if name not in properties:
            reason = Message("http.path uses {{{name}}}, which is not a parameter.", name=name)
            yield ("http.path", reason, near(name, list(properties)))
        elif not _always_given(spec, name):
            reason = Message("http.path uses {{{name}}}, which a call may leave out.", name=name)
            yield ("http.path", reason, Message("Make it required, or give a default."))


def _always_given(spec: SkillSpec, name: str) -> bool:
    schema = spec.parameters["properties"][name]
    has_default = isinstance(schema, dict) and schema.get("default") is not None
    return has_default or name in (spec.parameters.get("required") or ())


def _layout_faults(spec: SkillSpec, target: HttpTarget) -> Iterator[Fault]:
    if faults := list(_keyword_shape_faults(spec.placements or {})):
        yield from faults
        return
    layout = Layout(spec, target)
    for name, placement in layout.placements.items():
        yield from _place_faults(layout, name, placement)
        yield from _keyword_faults(layout, name, placement)
    yield from _name_faults(layout)
    yield from _body_faults(spec, layout)


def _keyword_shape_faults(placements: dict[str, dict[str, Any]]) -> Iterator[Fault]:
    for name, written in placements.items():
        try:
            Placement.model_validate(written)
        except ValidationError as error:
            yield from shape_faults(f"parameters.{name}", Placement, error)


def _place_faults(layout: Layout, name: str, placement: Placement) -> Iterator[Fault]:
    where = f"parameters.{name}.in"
    if placement.place == "path" and name not in layout.in_path:
        reason = Message('Parameter "{name}" is `in: path`, but http.path has no {{{name}}}.', name=name)
        yield where, reason, Message("Add it to http.path.")
    elif placement.place != "path" and name in layout.in_path:
        reason = Message('Parameter "{name}" is in http.path, and names another place too.', name=name)
        yield where, reason, Message("To send one name in two places, add a second parameter with `sent_as`.")
    elif placement.place == "body" and (layout.encoding == "none" or layout.target.method == "HEAD"):
        reason = Message('Parameter "{name}" goes in the body, but the request has none.', name=name)
        yield where, reason, Message("Give it another place, or change http.method or http.body.")
    elif placement.whole_body and placement.place != "body":
        reason = Message('Parameter "{name}" is the whole body, and names another place too.', name=name)
        yield where, reason, Message("Remove one of them.")


def _keyword_faults(layout: Layout, name: str, placement: Placement) -> Iterator[Fault]:
    place = layout.encoding if placement.place == "body" else placement.place or ""
    usable = _KEYWORDS.get(f"whole {place}" if placement.whole_body else place, set())
    if placement.content_type and place != "multipart":
        usable = usable - {"style", "explode"}
    if not placement.file:
        usable = usable - {"filename"}
    written = placement.model_dump(exclude_defaults=True, exclude={"place", "whole_body"})
    for keyword in (keyword for keyword in written if keyword not in usable):
        reason = Message('`{keyword}` has no effect where "{name}" is sent.', keyword=keyword, name=name)
        yield f"parameters.{name}.{keyword}", reason, Message("Remove it, or change the place or http.body.")
    if placement.style and "style" in usable and placement.style not in _STYLES[place]:
        reason = Message('The style "{style}" does not fit where "{name}" is sent.', style=placement.style, name=name)
        yield f"parameters.{name}.style", reason, Message("Choose from {names}.", names=comma_list(_STYLES[place]))
    content_type = placement.content_type if "content_type" in usable else None
    if content_type and not (content_type.isprintable() if place == "multipart" else is_json(content_type)):
        reason = Message('Parameter "{name}" cannot be sent as {type!r}.', name=name, type=content_type)
        yield f"parameters.{name}.content_type", reason, Message("Write application/json, or remove it.")


def _name_faults(layout: Layout) -> Iterator[Fault]:
    target = layout.target
    taken = {("query", key): f"http.query.{key}" for key in target.query}
    taken |= {("header", key.lower()): f"http.headers.{key}" for key in target.headers}
    if target.auth:
        taken["header", "authorization"] = "http.auth"
    for name, placement in layout.placements.items():
        place, key, where = placement.place, placement.sent_as or name, f"parameters.{name}"
        if place is None or place == "path" or placement.whole_body:
            continue
        key = key.lower() if place == "header" else key
        if place in ("header", "cookie") and not HEADER_NAME.fullmatch(key):
            reason = Message("{key!r} cannot be the name of a header or a cookie.", key=key)
            yield where, reason, Message("Give the parameter a `sent_as` of letters, digits and hyphens.")
        elif place == "header" and key in _RESERVED_HEADERS:
            reason = Message(
                'Parameter "{name}" would set the header {key}, which no argument may.', name=name, key=key
            )
            yield where, reason, Message("Remove it. A cookie is `in: cookie`, and a body's type is in http.headers.")
        elif (other := taken.setdefault((place, key), where)) != where:
            reason = Message('{where} and {other} are both sent as "{key}".', where=where, other=other, key=key)
            yield where, reason, Message("Remove one, or change its `in` or `sent_as`.")


def _body_faults(spec: SkillSpec, layout: Layout) -> Iterator[Fault]:
    encoding, named = layout.encoding, media_type(layout.target.content_type)
    in_body = [name for name, placement in layout.placements.items() if placement.place == "body"]
    if (whole := layout.whole_body) and (others := [name for name in in_body if name != whole]):
        reason = Message('"{whole}" is the whole body, so "{name}" cannot be in it too.', whole=whole, name=others[0])
        yield f"parameters.{others[0]}", reason, Message("Give it another place with `in`.")
    elif encoding == "text" and not whole:
        reason = Message("http.body is text, but no parameter is that text.")
        yield "http.body", reason, Message("Give one `whole_body: true`.")
    elif whole and encoding != "json" and not _may_be(spec, whole, "string" if encoding == "text" else "object"):
        reason = Message('The type of "{name}" does not fit a body of {encoding}.', name=whole, encoding=encoding)
        yield f"parameters.{whole}", reason, Message("A text is a string, and a form is an object.")
    elif named and "{" not in named and in_body and not _is_label_for(named, layout):
        reason = Message("The Content-Type is {named}, but the body is {encoding}.", named=named, encoding=encoding)
        fix = Message("Set http.body to match, or give the parameter that holds such a text `whole_body: true`.")
        yield "http.headers", reason, fix


def _is_label_for(named: str, layout: Layout) -> bool:
    if layout.encoding in ("form", "multipart"):
        return named == MEDIA_TYPES[layout.encoding]
    if layout.encoding == "json" and layout.target.body:  # services have types of their own for JSON
        return named not in (MEDIA_TYPES["form"], MEDIA_TYPES["multipart"])
    return layout.encoding != "json" or "json" in named or named == "text/plain"


def _may_be(spec: SkillSpec, name: str, json_type: str) -> bool:
    schema = spec.parameters["properties"][name]
    return json_type in schema.get("type", json_type)
